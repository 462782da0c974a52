"""A Python regular expression in Go's dialect, so that the API server and the model take the same text."""

import re
import unicodedata

from setpoint._model.errors import DefinitionError

_MOST_REPEATS = 1000
_ESCAPE = r"\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|N\{[^}]*\}|[0-7]{3}|.)"
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?(?:<?[=!]|P=|[>(#]|[-a-zA-Z]+(?=[:)]))"
    r"|(?:[*+?]|\{[0-9]*,[0-9]*\}|\{[0-9]+\})[+?]?",
    re.DOTALL,
)
# Python's classes are Unicode's, and Go's are ASCII. These stand between brackets.
_SPACES = r"\t-\r\x1c-\x20\x85\p{Z}"
_NOT_SPACES = (
    r"\x00-\x08\x0e-\x1b\x21-\x84\x86-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}"
    r"\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{10ffff}"
)
_CLASSES = {"d": r"\p{Nd}", "D": r"\P{Nd}", "w": r"\p{L}\p{N}_", "s": _SPACES, "S": _NOT_SPACES}


def go_pattern(pattern: str, where: str) -> str:
    """Raises `DefinitionError` for what Go cannot say."""
    classes = {} if re.compile(pattern).flags & re.ASCII else _CLASSES

    def in_brackets(found: re.Match[str]) -> str:
        token = found[0]
        if token in ("[", r"\b"):  # Go would take `[:` for the start of a named class
            return r"\[" if token == "[" else r"\x08"
        return classes.get(token[1]) or _character(token)

    def translated(found: re.Match[str]) -> str:
        token = found[0]
        if _is_not_in_go(token):
            raise DefinitionError(
                f"the pattern of {where} uses {token}, which the API server's regular expressions lack; "
                "write it without look-around, back-references, verbose mode, possessive repeats, "
                f"or counts over {_MOST_REPEATS}"
            )
        if token[0] == "[":
            return "[" + re.sub(rf"(?s){_ESCAPE}|\[", in_brackets, token[1:])
        if token[0] == "(":
            return re.sub("[au]", "", token)
        if token[0] != "\\":
            return token.replace("{,", "{0,")
        if token[1] in "dwsDWS" and classes:
            return f"[{'^' * token[1].isupper()}{classes[token[1].lower()]}]"
        return r"\z" if token == r"\Z" else _character(token)

    return _TOKEN.sub(translated, pattern).removeprefix("(?)")


def _is_not_in_go(token: str) -> bool:
    if token[0] == "(":
        return not re.fullmatch(r"\(\?[-aimsu]+", token)
    if token[0] in "[\\":
        return bool(re.fullmatch(r"\\[1-9]", token))
    return token[1:].endswith("+") or any(int(n) > _MOST_REPEATS for n in re.findall("[0-9]+", token))


def _character(escape: str) -> str:
    if escape[1] in "uU":
        return rf"\x{{{escape[2:]}}}"
    if escape[1] == "N":
        return rf"\x{{{ord(unicodedata.lookup(escape[3:-1])):x}}}"
    return escape if escape.isascii() else escape[1]
