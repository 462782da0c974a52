"""A plan for people, as a coloured difference for each object; and for programs, as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import yaml

from setpoint._journal.differences import between_values
from setpoint._model.printable import printable
from setpoint._model.resource import path_of
from setpoint._plan.changes import ACTIONS, Change, Plan
from setpoint._plan.requests import Json

_STYLES = {"+": "green", "-": "red", "~": "yellow", "±": "magenta", " ": "dim"}
_SIGNS = {"create": "+", "update": "~", "replace": "±", "delete": "-"}
_CONTEXT = 1  # unchanged lines on each side of a change


class Line(NamedTuple):
    """Any text, with nothing in it that could drive a terminal, and rich's name for its style."""

    text: str
    style: str = ""


def as_json(plan: Plan) -> Json:
    counts = Counter(change.action for change in plan.changes)
    return {
        "operator": plan.operator,
        "summary": {
            "keys": plan.passes,
            **{action: counts[action] for action in ACTIONS},
            "pending": len(plan.pending),
            "failed": len(plan.failed),
        },
        "changes": [_change_json(change) for change in plan.changes],
        "pending": [asdict(each) for each in plan.pending],
        "failed": [asdict(each) for each in plan.failed],
    }


def _change_json(change: Change) -> Json:
    is_edit = change.before is not None and change.after is not None
    return {
        "action": change.action,
        "cluster": change.cluster or None,
        "apiVersion": change.place.api_version,
        "kind": change.kind,
        "namespace": change.place.namespace or None,
        "name": change.place.name,
        "by": change.by,
        "note": change.note or None,
        "checked": change.checked,
        "fields": [each._asdict() for each in between_values(change.before, change.after)] if is_edit else [],
        "object": change.after if change.action in ("create", "replace") else None,
    }


def as_lines(plan: Plan) -> Iterator[Line]:
    return (line._replace(text=printable(line.text)) for line in _lines(plan))


def _lines(plan: Plan) -> Iterator[Line]:
    for change in plan.changes:
        sign, where = _SIGNS[change.action], change.cluster and f" in the cluster {change.cluster}"
        name = path_of(change.place.namespace, change.place.name)
        yield Line(f"{sign} {change.action} {change.kind} {name}{where}", f"bold {_STYLES[sign]}")
        notes = [f"by {', '.join(change.by[:3])}" + f" and {len(change.by) - 3} more" * (len(change.by) > 3)]
        notes += filter(
            None, [change.note, "" if change.checked else "the server could not check all of this"]
        )
        yield Line(f"  {'; '.join(notes)}", "italic")
        if change.after is not None:
            for sign, text in _difference(_yaml_lines(change.before), _yaml_lines(change.after)):
                yield Line(f"  {sign} {text}", _STYLES[sign])
        yield Line("")
    for word, style, problems in (("pending", "yellow", plan.pending), ("failed", "red", plan.failed)):
        yield from (Line(f"{word}: {each.key}: {each.reason}", style) for each in problems)
        yield from [Line("")] * bool(problems)
    yield Line(_summary(plan), "bold")


def _summary(plan: Plan) -> str:
    counts = Counter(change.action for change in plan.changes)
    changes = ", ".join(f"{counts[action]} to {action}" for action in ACTIONS if counts[action])
    keys = [f"{plan.passes} key{'s' * (plan.passes != 1)}"]
    keys += [
        f"{len(each)} {word}" for word, each in (("pending", plan.pending), ("failed", plan.failed)) if each
    ]
    return f"{plan.operator}: {changes or 'no changes'} ({', '.join(keys)}). Nothing was stored."


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        """A file in a ConfigMap is then compared line by line."""
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def _yaml_lines(data: Json | None) -> list[str]:
    """Without what the heading says."""
    if data is None:
        return []
    rest = {key: value for key, value in data.items() if key not in ("apiVersion", "kind", "metadata")}
    meta = {key: value for key, value in data["metadata"].items() if key not in ("name", "namespace")}
    parts = filter(None, (meta and {"metadata": meta}, rest))
    return "".join(
        yaml.dump(part, Dumper=_Dumper, allow_unicode=True, width=1 << 30) for part in parts
    ).split("\n")[:-1]


def _difference(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """The changed lines with their neighbours, and with the keys above them, which say where they are."""
    rows: list[tuple[str, str]] = []
    for tag, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes():
        rows += [(" " if tag == "equal" else "-", line) for line in old[old_from:old_to]]
        rows += [("+", line) for line in new[new_from:new_to] if tag != "equal"]
    shown: set[int] = set()
    above: list[tuple[int, int]] = []  # the depth and place of each enclosing line
    for at, (sign, line) in enumerate(rows):
        depth = 2 * (len(line) - len(line.lstrip(" "))) + line.lstrip(" ").startswith("- ")
        while line and above and above[-1][0] >= depth:
            above.pop()
        if sign != " ":
            shown.update(range(max(at - _CONTEXT, 0), min(at + _CONTEXT + 1, len(rows))))
            shown.update(place for _, place in above)
        above.append((depth, at))
    return (rows[at] for at in sorted(shown))
