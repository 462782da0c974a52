"""Who owns which fields, and how each write changes that: an object's `managedFields`."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from setpoint.testing._simulator.server import fields
from setpoint.testing._simulator.server.errors import Refusal
from setpoint.testing._simulator.server.fields import Path
from setpoint.testing._simulator.server.shapes import Shape

Data = dict[str, Any]


class Manager(NamedTuple):
    operation: str  # Apply or Update
    name: str
    subresource: str = ""


Owners = dict[Manager, frozenset[Path]]

_NOBODYS: frozenset[Path] = frozenset(
    [(), ("f:apiVersion",), ("f:kind",), ("f:metadata",)]
    + [("f:metadata", f"f:{key}") for key in ("name", "namespace", "uid", "resourceVersion", "generation")]
    + [("f:metadata", "f:creationTimestamp")]
)
_ABSENT = object()


def _difference(old: Data, new: Data, shape: Shape) -> tuple[set[Path], set[Path]]:
    """The paths that were added or changed, and those that were removed."""
    keys = [key for key in {**old, **new} if old.get(key, _ABSENT) is not new.get(key, _ABSENT)]
    before, after = (fields.flatten({k: data[k] for k in keys if k in data}, shape) for data in (old, new))
    changed = {path for path, value in after.items() if fields.differs(before.get(path, _ABSENT), value)}
    return changed - _NOBODYS, before.keys() - after.keys()


def after_update(owners: Owners, manager: Manager, old: Data, new: Data, shape: Shape) -> Owners:
    changed, removed = _difference(old, new, shape)
    result = {other: paths - changed - removed for other, paths in owners.items()}
    result[manager] = result.get(manager, frozenset()) | changed
    return {each: paths for each, paths in result.items() if paths}


def apply(
    owners: Owners, manager: Manager, live: Data, body: Data, shape: Shape, *, force: bool
) -> tuple[Data, Owners]:
    claim = frozenset(fields.claimed(body, shape) - _NOBODYS)
    result = fields.merged(live, body, shape)
    if not (last := owners.get(manager, frozenset())) <= claim:
        wanted = claim.union(_NOBODYS - {()}, *(paths for other, paths in owners.items() if other != manager))
        result = _pruned(result, shape, last, wanted)
    others = {other: paths for other, paths in owners.items() if other != manager}
    changed, removed = _difference(live, result, shape) if others else (set(), set())
    if not force and (rivals := sorted(other.name for other, paths in others.items() if paths & changed)):
        raise Refusal(409, "Conflict", f"Apply failed: conflict with {', '.join(rivals)}")
    after = {**{other: paths - changed - removed for other, paths in others.items()}, manager: claim}
    return result, {each: paths for each, paths in after.items() if paths}


def _pruned(data: Data, shape: Shape, last: frozenset[Path], wanted: frozenset[Path]) -> Data:
    """Drops what the manager applied last time, unless it or another still wants it."""

    def present(value: Data) -> set[Path]:
        return fields.with_parents(fields.claimed(value, shape), shape)

    everything, before = present(data), fields.with_parents(last, shape)
    keep = present(fields.without(data, shape, before)) | fields.with_parents(wanted, shape)
    lost = everything - present(fields.without(data, shape, everything - keep))
    result: Data = fields.without(data, shape, lost & before)
    return result


def managed_fields(owners: Owners, api_version: str) -> list[Data]:
    return [
        {"manager": manager.name, "operation": manager.operation, "apiVersion": api_version}
        | {"fieldsType": "FieldsV1", "fieldsV1": _tree(owners[manager])}
        | ({"subresource": manager.subresource} if manager.subresource else {})
        for manager in sorted(owners)
    ]


def owners_in(records: list[Data]) -> Owners:
    """The reverse of `managed_fields`, for a write that sets them. One empty record clears them all."""
    return {
        Manager(each["operation"], each["manager"], each.get("subresource", "")): paths
        for each in records
        if (paths := frozenset(_paths(each.get("fieldsV1", {}), ())))
    }


def _paths(node: Data, above: Path) -> Iterator[Path]:
    for step, child in node.items():
        if step == "." or not child:
            yield above if step == "." else (*above, step)
        else:
            yield from _paths(child, (*above, step))


@lru_cache(maxsize=1024)
def _tree(paths: frozenset[Path]) -> Data:
    root: Data = {}
    for path in sorted(paths, key=len, reverse=True):
        node = root
        for step in path:
            node = node.setdefault(step, {})
        if node:
            node["."] = {}
    return root
