"""A `timedelta` as Kubernetes writes it: Go's `90s` or `1h30m`. Stored ISO 8601 values still read."""

import re
from datetime import timedelta

_MICROSECONDS = {"h": 3_600_000_000, "m": 60_000_000, "s": 1_000_000, "ms": 1000, "us": 1}
_NUMBER = r"([0-9]{1,%d}(\.[0-9]{0,30})?|\.[0-9]{1,30})"
_TERM = re.compile(r"([0-9.]+)([^0-9.]+)")
# The digits and terms are counted, so that nothing which matches overflows a timedelta.
_GO = rf"[-+]?(0|({_NUMBER % 9}[hm]|{_NUMBER % 12}m?s|{_NUMBER % 18}[nu{chr(0xB5)}{chr(0x3BC)}]s){{1,8}})"
_ISO_TIME = r"T([0-9]{1,9}H([0-9]{1,9}M)?(%s)?|[0-9]{1,9}M(%s)?|%s)" % ((r"[0-9]{1,12}(\.[0-9]{1,9})?S",) * 3)
_ISO = rf"[-+]?P([0-9]{{1,8}}D({_ISO_TIME})?|{_ISO_TIME})"

PATTERN = f"^({_GO}|{_ISO})$"
"""For a CRD: whatever matches can be read."""


def duration_text(value: timedelta) -> str:
    rest, text = abs(value) // timedelta(microseconds=1), ""
    for unit, size in _MICROSECONDS.items():
        count, rest = divmod(rest, size)
        text += f"{count}{unit}" if count else ""
    return "-" * (value < timedelta()) + (text or "0s")


def as_iso(text: str) -> str:
    """Go's form in the one that msgspec reads. Other text is left for msgspec to read or refuse."""
    if not re.fullmatch(_GO, text):
        return text
    from fractions import Fraction  # slow to import

    sizes: dict[str, int | Fraction] = {"\u00b5s": 1, "\u03bcs": 1, "ns": Fraction(1, 1000), **_MICROSECONDS}
    total = sum(Fraction(number) * sizes[unit] for number, unit in _TERM.findall(text))
    seconds, microseconds = divmod(round(total), 1_000_000)
    return f"{'-' * text.startswith('-')}PT{seconds}.{microseconds:06}S"
