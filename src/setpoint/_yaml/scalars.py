"""What an unquoted scalar means to kubectl.

PyYAML's own rules differ from Go's: they read `1:30` as 90 and `1e3` as text, make date objects, and fail
on `=`.
"""

import math
import re

WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
}
_INTEGER = r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(0[0-7]*)|[1-9][0-9]*)"
_FLOAT = r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
_NOT_FINITE = r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"


def plain_value(text: str) -> str | float | bool | None:
    if text in WORDS:
        return WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > 100:
        return text
    digits = text.replace("_", "")
    if integer := re.fullmatch(_INTEGER, digits):
        return int(digits, 8 if integer[2] else 0)
    if re.fullmatch(_FLOAT, digits) and math.isfinite(float(digits)):
        return number_from(digits)
    return math.nan if re.fullmatch(_NOT_FINITE, text) else text


def number_from(text: str) -> float:
    """kubectl sends `2.0` and `1e3` as integers."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value
