"""The one reader of users' YAML and JSON files: whatever kubectl writes, or a person types for it."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from setpoint._model.errors import UsageError
from setpoint._yaml.scalars import number_from
from setpoint._yaml.text import text_of

MAX_BYTES = 32 << 20
MAX_DEPTH = 150

_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
_BLANK = re.compile(r"\s*")
_NOUNS = {str: "text", list: "a list", bool: "a boolean", int: "a number", float: "a number"}


class Document(NamedTuple):
    """One object, in plain dicts and lists, and words that tell a user where it stands."""

    data: dict[str, Any]
    where: str


def read_documents(paths: Iterable[str]) -> Iterator[Document]:
    """The objects in each file, `-` being standard input. Lists are flattened, empty documents skipped.

    Raises `UsageError`, naming the file and the place in it.
    """
    for path in paths:
        name = "standard input" if path == "-" else path
        text = _decode(_read(path, name), name)
        for number, value in enumerate(_parse(text, name), 1):
            where = f"{name}, document {number}"
            _check(value, where)
            yield from _objects(value, where)


def yaml_documents(text: str, *, name: str = "the text") -> list[Any]:
    """The documents of YAML that a program wrote, read as Kubernetes reads them. Empty ones are left out.

    Of a repeated key the last wins. Raises `ValueError`, naming `name` and the place.
    """
    from setpoint._yaml.reading import yaml_values  # PyYAML is slow to import

    documents = yaml_values(text, name, MAX_DEPTH, last_key_wins=True)
    for number, value in enumerate(documents, 1):
        _check(value, f"{name}, document {number}")
    return [each for each in documents if each is not None]


def _read(path: str, name: str) -> bytes:
    try:
        if path == "-":
            raw = sys.stdin.buffer.read(MAX_BYTES + 1) if sys.stdin else b""
        else:
            with open(path, "rb") as file:
                raw = file.read(MAX_BYTES + 1)
    except IsADirectoryError:
        raise UsageError(f"{name} is a folder; name the files in it, as in {name.rstrip('/')}/*") from None
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise UsageError(
            f"{name} is larger than the limit of {MAX_BYTES >> 20} MiB; split it into several files"
        )
    return raw


def _decode(raw: bytes, name: str) -> str:
    try:
        text = text_of(raw)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{name}, line {line}: this is not {error.encoding.upper()} text; save it as UTF-8"
        ) from None
    if "\0" in text or (b"\0" in raw[:4] and raw[:4].isascii()):  # like kubectl, UTF-16 only with its mark
        raise UsageError(f"{name} is not text, for it holds a NUL byte; save it as UTF-8")
    # Joining files with `cat` leaves their byte order marks inside.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")


def _parse(text: str, name: str) -> Iterable[Any]:
    not_json = None
    if text.lstrip().startswith(("{", "[")):
        try:
            return _json_values(text, name)
        except json.JSONDecodeError as error:  # it may be YAML's flow style, or JSON with comments
            not_json = error
    from setpoint._yaml.reading import NotYaml, yaml_values  # PyYAML is slow to import

    try:
        return yaml_values(text, name, MAX_DEPTH)
    except NotYaml as error:
        if not_json is None or not re.match(r'[\s\[]*\{\s*"', text) or error.line > not_json.lineno + 1:
            raise
        place = f"document {error.document}, line {not_json.lineno}, column {not_json.colno}"
        raise UsageError(f"{name}, {place}: this is not JSON: {not_json.msg}") from None


def _json_values(text: str, name: str) -> list[Any]:
    """One value, or several in a row, as `jq` writes them."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_float=number_from)
    values: list[Any] = []
    at = 0
    while (blank := _BLANK.match(text, at)) and blank.end() < len(text):
        try:
            value, at = decoder.raw_decode(text, blank.end())
        except json.JSONDecodeError:
            raise
        except (ValueError, RecursionError) as error:
            problem = error if isinstance(error, ValueError) else _TOO_DEEP
            raise UsageError(f"{name}, document {len(values) + 1}: {problem}") from None
        values.append(value)
    return values


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key[:80]!r} stands twice in one object; remove one")
            seen.add(key)
    return result


def _check(value: Any, where: str) -> None:
    """Refuses what would otherwise break, far from here, the code that walks or encodes it."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        groups = [
            each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)
        ]
        if not groups:
            break
        level = [inner for group in groups for inner in group]
    else:
        raise UsageError(f"{where}: {_TOO_DEEP}")
    if problem := _unsendable(value):
        path = ""
        while isinstance(value, (dict, list)):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            if (found := next((part for part in parts if _unsendable(part[1])), None)) is None:
                break
            step, value = found
            path += f"[{step}]" if isinstance(step, int) else f".{step}"
        raise UsageError(f"{where}: {path.lstrip('.') or 'it'} holds {_unsendable(value) or problem}")


def _unsendable(value: Any) -> str | None:
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError as error:
        return f"{error.object[error.start]!a}, half of a surrogate pair; write the whole character"
    except ValueError:
        return "NaN or an infinity, which JSON cannot carry; quote it if it is text"
    return None


def _objects(value: Any, where: str) -> Iterator[Document]:
    if value is None or value == {}:
        return
    implied = {}
    if isinstance(value, dict):
        kind = value.get("kind")
        if not (kind == "List" or (isinstance(kind, str) and kind.endswith("List") and "items" in value)):
            yield Document(value, where)
            return
        if kind != "List":  # the server leaves these out of a typed list's items
            implied = {"kind": kind.removesuffix("List")}
            implied.update({key: value[key] for key in ("apiVersion",) if key in value})
        value = [] if value.get("items") is None else value["items"]
        if not isinstance(value, list):
            raise UsageError(f"{where}: items: expected a list of objects")
    if not isinstance(value, list):
        raise UsageError(f"{where}: expected an object with apiVersion and kind, found {_NOUNS[type(value)]}")
    for number, item in enumerate(value, 1):
        whole = {**implied, **item} if implied and isinstance(item, dict) else item
        yield from _objects(whole, f"{where}, item {number}")
