"""Sets of fields, and merging by them, as server-side apply does it.

A path's steps are written as in `managedFields`: `f:name`, `k:{"key":"value"}` or `v:"member"`.
"""

from collections.abc import Iterable, Set
from typing import Any

import msgspec

from setpoint._model.diff import same
from setpoint.testing._simulator.server.shapes import FREE, Shape

Path = tuple[str, ...]

_BRANCH = object()
_sorted_json = msgspec.json.Encoder(order="sorted").encode


def _step(item: Any, shape: Shape) -> str:
    if shape.keys is None or not isinstance(item, dict):
        return "v:" + _sorted_json(item).decode()
    key = {name: item.get(name, default) for name, default in shape.keys.items()}
    return "k:" + _sorted_json({name: value for name, value in key.items() if value is not None}).decode()


def _children(value: Any, shape: Shape) -> list[tuple[str, Any, Shape]] | None:
    """None for a value that is owned and replaced as a whole."""
    if type(value) is dict:
        return None if shape.atomic else [("f:" + key, each, shape.of(key)) for key, each in value.items()]
    if type(value) is list and (shape.keys or shape.is_set):
        return [(_step(item, shape), item, shape.inner or FREE) for item in value]
    return None


def flatten(
    value: Any, shape: Shape, above: Path = (), into: dict[Path, Any] | None = None
) -> dict[Path, Any]:
    """Every path, with its value if it is a leaf."""
    into = {} if into is None else into
    children = _children(value, shape)
    into[above] = _BRANCH if children else value
    for step, child, inner in children or ():
        if type(child) is str:
            into[(*above, step)] = child
        else:
            flatten(child, inner, (*above, step), into)
    return into


def differs(before: Any, after: Any) -> bool:
    """Of two values of `flatten`. A map or list that only gains or loses members has not changed itself."""
    if before is _BRANCH or after is _BRANCH:
        return (after if before is _BRANCH else before) not in (_BRANCH, None, {}, [])
    return not same(before, after)


def claimed(value: Any, shape: Shape, above: Path = ()) -> set[Path]:
    """What applying `value` claims: leaves, list items, and keys that are not declared fields."""
    found: set[Path] = set()
    for step, child, inner in _children(value, shape) or ():
        path = (*above, step)
        branches = _children(child, inner) is not None
        if not branches or child == {} or step[0] != "f" or not shape.declares(step[2:]):
            found.add(path)
        if branches:
            found |= claimed(child, inner, path)
    return found


def with_parents(paths: Iterable[Path], shape: Shape) -> set[Path]:
    """Adds the declared fields that the paths lead through."""
    found = set()
    for path in paths:
        found.add(path)
        at = shape
        for depth, step in enumerate(path[:-1], 1):
            if step[0] == "f" and at.declares(step[2:]):
                found.add(path[:depth])
            at = at.of(step[2:]) if step[0] == "f" else at.inner or FREE
    return found


def repeated(value: Any, shape: Shape, above: str = "") -> str | None:
    """Names a list item that has the key of an earlier one."""
    seen = set()
    for step, child, inner in _children(value, shape) or ():
        where = f"{above}.{step[2:]}" if step[0] == "f" else f"{above}[{step[2:]}]"
        if step in seen:
            return where.lstrip(".")
        seen.add(step)
        if type(child) in (dict, list) and (found := repeated(child, inner, where)):
            return found
    return None


def without(value: Any, shape: Shape, paths: Set[Path]) -> Any:
    """A copy with the paths removed. What that leaves empty becomes null."""
    parents = {path[:depth] for path in paths for depth in range(len(path))}

    def strip(value: Any, shape: Shape, above: Path) -> Any:
        children = _children(value, shape) if above in parents else None
        if children is None:
            return value
        kept = [
            (s, strip(child, inner, (*above, s))) for s, child, inner in children if (*above, s) not in paths
        ]
        if not kept:
            return None
        return (
            {step[2:]: child for step, child in kept} if type(value) is dict else [each for _, each in kept]
        )

    return strip(value, shape, ()) or {}


def merged(live: Any, applied: Any, shape: Shape) -> Any:
    if applied is None and _children(live, shape):
        return live
    if type(live) is not type(applied) or _children(applied, shape) is None:
        return applied
    if type(applied) is dict:
        return {**live, **{key: merged(live.get(key), each, shape.of(key)) for key, each in applied.items()}}
    held = {_step(item, shape): item for item in live}
    given = {_step(item, shape): item for item in applied}
    return [
        merged(held.get(step), given[step], shape.inner or FREE) if step in given else held[step]
        for step in _order(list(held), list(given))
    ]


def _order(held: list[str], given: list[str]) -> list[str]:
    """The applied items keep their order, and the others stay as near to their places as that allows."""
    order: list[str] = []
    waiting = list(given)
    for step in held:
        if step not in given:
            order.append(step)
        elif step == next((each for each in waiting if each in held), None):
            upto = waiting.index(step) + 1
            order += waiting[:upto]
            del waiting[:upto]
    return order + waiting
