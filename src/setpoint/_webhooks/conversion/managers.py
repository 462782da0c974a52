"""Moves an object's `managedFields` to another version of its kind.

Each entry names the version that its manager wrote in. Once a CRD has dropped that version, the server can no
longer work with the entry, and the record of who owns what is lost.
"""

from collections.abc import Callable, Iterator
from typing import Any

from setpoint._model.diff import same
from setpoint._model.unconverted import ANNOTATION
from setpoint._reconcile.writes.managed_fields import Tree, union
from setpoint._webhooks.conversion.annotation import carried_in

Path = tuple[str, ...]
Convert = Callable[[Tree, str], Tree]
"""An object in the given API version."""

_ABSENT: Any = object()


def records_in_its_version(stored: Tree, convert: Convert) -> list[Tree]:
    """A manager keeps each field that stems from one of its own. One that is left with none is dropped."""
    merged: dict[tuple[str, ...], Tree] = {}
    for record in stored["metadata"].get("managedFields") or ():
        fields = record.get("fieldsV1") or {}
        if record.get("apiVersion") != stored["apiVersion"]:
            fields = _translated(fields, convert(stored, record["apiVersion"]), stored, convert)
        name = tuple(record.get(key, "") for key in ("manager", "operation", "subresource"))
        if fields:
            fields = union([merged[name]["fieldsV1"], fields]) if name in merged else fields
            merged[name] = {**record, "apiVersion": stored["apiVersion"], "fieldsV1": fields}
    return list(merged.values())


def _translated(fields: Tree, old: Tree, new: Tree, convert: Convert) -> Tree:
    trees = [_still_there(fields, old, new)]
    body = {key: each for key, each in new.items() if key != "metadata"}
    fresh = {path: value for path, value in _leaves(body) if _at(old, path) is _ABSENT}
    for path in _claimed(fields):
        before, after = _at(old, path), _at(new, path)
        if type(before) is not dict and before is not _ABSENT and (after is _ABSENT or type(after) is dict):
            rest = convert(_without(old, path), new["apiVersion"])
            trees += map(_tree, _stemming_from(before, fresh, rest))
    return union(trees)


def _stemming_from(value: Any, fresh: dict[Path, Any], rest: Tree) -> list[Path]:
    """`rest` is the converted object less one field, whose value that was."""
    if not carried_in((rest["metadata"].get("annotations") or {}).get(ANNOTATION)).incomplete:
        return [path for path, each in fresh.items() if not same(_at(rest, path), each)]
    missing = [path for path in fresh if _at(rest, path) is _ABSENT]
    # The function could not do without the field, so only the values can tell where it went.
    return missing or [
        path for path, each in fresh.items() if str(each) in str(value) or str(value) in str(each)
    ]


def _is_mapping(fields: Tree) -> bool:
    return any(name.startswith("f:") for name in fields)


def _claimed(fields: Tree, above: Path = ()) -> Iterator[Path]:
    for name, inner in fields.items():
        if name.startswith("f:"):
            yield from _claimed(inner, (*above, name[2:])) if _is_mapping(inner) else [(*above, name[2:])]


def _tree(path: Path) -> Tree:
    return {f"f:{path[0]}": _tree(path[1:])} if path else {}


def _without(value: Tree, path: Path) -> Tree:
    rest = {key: each for key, each in value.items() if key != path[0]}
    return {**rest, path[0]: _without(value[path[0]], path[1:])} if path[1:] else rest


def _still_there(fields: Tree, old: Any, new: Any) -> Tree:
    found: Tree = {}
    for name, inner in fields.items():
        before, after = (_at(each, (name[2:],)) for each in (old, new))
        if name == ".":
            found[name] = inner
        elif after is _ABSENT or (type(before) is dict) != (type(after) is dict):
            continue
        elif not _is_mapping(inner):
            found[name] = inner
        elif kept := _still_there(inner, before, after):
            found[name] = kept
    return found


def _leaves(value: Tree, above: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, each in value.items():
        if type(each) is dict and each:
            yield from _leaves(each, (*above, key))
        else:
            yield (*above, key), each


def _at(value: Any, path: Path) -> Any:
    for key in path:
        value = value.get(key, _ABSENT) if type(value) is dict else _ABSENT
    return value
