"""Go's spellings of booleans, durations and strings, which OpenShift's API and its router use."""

import re
from fractions import Fraction

# Durations are whole nanoseconds, as in Go. A `timedelta` would round them.
MICROSECOND = 1000
MILLISECOND = 1000 * MICROSECOND
SECOND = 1000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE

_UNITS = {"h": HOUR, "ms": MILLISECOND, "m": MINUTE, "s": SECOND, "ns": 1}
_UNITS |= dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), MICROSECOND)
_TERM = re.compile(rf"([0-9]{{1,30}}(?:\.[0-9]{{0,30}})?|\.[0-9]{{1,30}})({'|'.join(_UNITS)})")
_DURATION = re.compile(rf"[-+]?(0|({_TERM.pattern})+)")
_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_BOOLEANS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)
_ESCAPES = dict(zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True))


def boolean(text: str | None) -> bool | None:
    """None for what is no boolean."""
    return _BOOLEANS.get(text or "")


def duration(text: str) -> int | None:
    """The nanoseconds in a text such as `1h30m`, or None for what is no duration."""
    if not _DURATION.fullmatch(text):
        return None
    total = sum(int(Fraction(number) * _UNITS[unit]) for number, unit in _TERM.findall(text))
    if total >= 2**63:
        return None
    return -total if text.startswith("-") else total


def duration_text(nanoseconds: int) -> str:
    """As Go prints a duration that is not negative: `1m30s`, `2.5s`, `250ms`."""

    def decimal(amount: int, unit: int) -> str:
        return f"{amount // unit}.{amount * SECOND // unit % SECOND:09}".rstrip("0").rstrip(".")

    if 0 < nanoseconds < SECOND:
        name = next(each for each in ("ms", "\N{MICRO SIGN}s", "ns") if nanoseconds >= _UNITS[each])
        return decimal(nanoseconds, _UNITS[name]) + name
    hours = f"{nanoseconds // HOUR}h" if nanoseconds >= HOUR else ""
    minutes = f"{nanoseconds % HOUR // MINUTE}m" if nanoseconds >= MINUTE else ""
    return f"{hours}{minutes}{decimal(nanoseconds % MINUTE, SECOND)}s"


def quoted(text: str) -> str:
    """As `%q`: one line in double quotes, whatever the text holds."""
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    code = ord(character)
    if character in _ESCAPES:
        return "\\" + _ESCAPES[character]
    if character.isprintable():
        return character
    if code < 0x80:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
