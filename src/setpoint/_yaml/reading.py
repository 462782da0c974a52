"""YAML to JSON values. PyYAML parses; this builds from its events, so that limits hold while it reads.

PyYAML's own builder has no limit on aliases, lets a repeated key win silently, and in C can overflow the
stack on deep nesting.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from setpoint._model.errors import UsageError
from setpoint._yaml.scalars import plain_value

MAX_ALIASED_BYTES = 4 << 20

_TAG = "tag:yaml.org,2002:"
_ODD_SPACES = "\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000"
_CURES = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^\s*```", "remove the ``` lines of Markdown"),
    (r"^\s*(//|/\*)", "a comment begins with #"),
    (f"[{_ODD_SPACES}]", "a character here only looks like a space; type it again"),
)


class NotYaml(UsageError):
    """The parser gave up at this line of this document."""

    def __init__(self, name: str, document: int, line: int, problem: str) -> None:
        super().__init__(f"{name}, document {document}, line {line}: this is not YAML: {problem}")
        self.document, self.line = document, line


class _Refused(Exception):
    """YAML that parses, but stands for no JSON."""

    def __init__(self, event: Any, problem: str) -> None:
        super().__init__(f"line {event.start_mark.line + 1}: {problem}")


def yaml_values(text: str, name: str, max_depth: int, *, last_key_wins: bool = False) -> list[Any]:
    """The value of each document. `name` is the file's, for messages."""
    values: list[Any] = []
    builder = _Builder(text, max_depth, last_key_wins)
    try:
        for value in builder.documents():
            values.append(value)
    except _Refused as error:
        raise UsageError(f"{name}, document {len(values) + 1}, {error}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        problem = str(error.problem)
        if "nesting depth" in problem:  # the parser looks ahead, and can meet its own limit before ours
            problem = f"it is nested deeper than the limit of {max_depth} levels"
        elif error.context and error.context_mark:
            problem += f", {error.context} from line {error.context_mark.line + 1}"
        nearby = "\n".join(text.split("\n", line + 1)[max(line - 3, 0) : line + 1])
        problem += next((f"; {cure}" for sign, cure in _CURES if re.search(sign, nearby, re.MULTILINE)), "")
        raise NotYaml(name, len(values) + 1, line + 1, problem) from None
    except yaml.reader.ReaderError as error:
        character = chr(error.character)
        line = text.count("\n", 0, text.find(character)) + 1
        raise UsageError(
            f"{name}, line {line}: YAML cannot hold the character {character!a}; remove it"
        ) from None
    return values


def _scalar(event: Any) -> Any:
    tag = event.tag and event.tag.removeprefix(_TAG)
    if tag in ("!", "str", "timestamp", "binary") or (tag is None and event.style):
        return event.value
    if tag not in (None, "int", "float", "bool", "null"):
        raise _Refused(
            event, f"the tag {event.tag} means nothing to Kubernetes; remove it or quote the value"
        )
    return plain_value(event.value)


class _Builder:
    def __init__(self, text: str, max_depth: int, last_key_wins: bool) -> None:
        self._text, self._max_depth, self._last_key_wins = text, max_depth, last_key_wins
        self._anchors: dict[str, Any] = {}
        self._aliased = 0

    def documents(self) -> Iterator[Any]:
        self._next: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(self._text).get_event
        self._next()
        while type(self._next()) is yaml.DocumentStartEvent:
            self._anchors.clear()
            value = self._value(self._next(), 0)
            self._next()
            yield value

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = _scalar(event)
        elif kind is yaml.AliasEvent:
            return self._copy(event)
        elif depth >= self._max_depth:
            raise _Refused(event, f"it is nested deeper than the limit of {self._max_depth} levels")
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event, depth)
            value = self._value(self._next(), depth)
            if key == "<<" and not getattr(event, "style", None):
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _Refused(event, "<< merges a mapping, or a list of them")
                    merged.update({name: each for name, each in source.items() if name not in merged})
            elif key in own and not self._last_key_wins:
                cure = "is a `---` missing between two objects?" if depth == 1 else "remove one"
                raise _Refused(event, f"the key {key[:80]!r} stands twice in one mapping; {cure}")
            else:
                own[key] = value
        return {**merged, **own} if merged else own

    def _key(self, event: Any, depth: int) -> str:
        """A key stays as typed: a field named `on` or `y` is not meant as `true`."""
        key = self._value(event, depth)
        key = event.value if type(event) is yaml.ScalarEvent else key
        if not isinstance(key, str):
            raise _Refused(event, "a key must be text; if this is a template, render it first")
        if key and key[0] in _ODD_SPACES and not getattr(event, "style", None):
            raise _Refused(
                event, f"it is indented with {key[0]!a}, which only looks like a space; use spaces"
            )
        return key

    def _copy(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _Refused(
                event, f"*{event.anchor} names no anchor that ends before it; quote it if it is text"
            )
        try:
            text = json.dumps(self._anchors[event.anchor])
            self._aliased += len(text)
            if self._aliased <= MAX_ALIASED_BYTES:
                return json.loads(text)
        except RecursionError:
            raise _Refused(event, f"it is nested deeper than the limit of {self._max_depth} levels") from None
        raise _Refused(event, f"its aliases expand to more than the limit of {MAX_ALIASED_BYTES >> 20} MiB")
