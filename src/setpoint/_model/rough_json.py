"""JSON that the API server stores and Python cannot hold: deep nesting, half a surrogate pair, bad UTF-8.

One such object must harm only those who read the bad part (G9). So that part is masked, in a copy of the same
length, and what lies around it is decoded as usual. The copy is never stored or sent.
"""

import re
from collections.abc import Callable
from itertools import accumulate
from typing import TypeVar

T = TypeVar("T")

MAX_DEPTH = 200
"""Code that walks an object recurses, with up to three frames a level, and Python allows 1,000."""

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STRING_OR_BRACKET = rb'(?s)"(?:[^"\\]++|\\.)*+"?|[\[\]{}]'
_ESCAPE = rb"(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)"
_BAD_BYTE = "[\udc80-\udcff]"


def is_too_deep(raw: bytes) -> bool:
    # Most of an object's braces are the empty leaves of managedFields, and only one leaf can be on a path.
    if len(raw) <= 2 * MAX_DEPTH or raw.count(b"{") + raw.count(b"[") - raw.count(b"{}") < MAX_DEPTH:
        return False
    if b"\\" in raw:
        raw = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    pieces = raw.translate(_STEPS, _ALL_BUT_STRUCTURE).replace(b'""', b"").split(b'"')
    return max(accumulate(memoryview(b"".join(pieces[::2])).cast("b")), default=0) > MAX_DEPTH


def masked(raw: bytes, digit: bytes = b"0") -> bytes:
    """`raw` with `digit` in place of each part that cannot be held. Every offset stays as it was."""
    raw = re.sub(_BAD_BYTE, digit.decode(), raw.decode(errors="surrogateescape")).encode()
    raw = re.sub(_ESCAPE, lambda found: digit * 6 if found[1] else found[0], raw)
    if not is_too_deep(raw):
        return raw
    result, depth, start = bytearray(raw), 0, 0
    for token in re.finditer(_STRING_OR_BRACKET, raw):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == MAX_DEPTH + 1:
                start = token.start()
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth == MAX_DEPTH:
                result[start : token.end()] = digit.ljust(token.end() - start)
    return bytes(result[:start] if depth > MAX_DEPTH else result)


def decode_around(decode: Callable[[bytes], T], raw: bytes) -> T:
    """For what the runtime itself needs of every object, such as its name and labels."""
    try:
        return decode(raw)
    except (ValueError, RecursionError):
        return decode(masked(raw))


class Unmasker:
    """Gives back the true bytes of pieces that were cut, in order, from `text`, a masked copy of `raw`."""

    def __init__(self, raw: bytes) -> None:
        self.text = masked(raw)
        self._raw, self._end = raw, 0

    def original(self, piece: bytes) -> bytes:
        start = self.text.index(piece, self._end)
        self._end = start + len(piece)
        return self._raw[start : self._end]
