"""Who owns which fields, and how each write changes that: an object's `managedFields`."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from setpoint.testing._simulator.server import fields
from setpoint.testing._simulator.server.errors import Refusal
from setpoint.testing._simulator.server.fields import Path
from setpoint.testing._simulator.server.kinds import Kind
from setpoint.testing._simulator.server.shapes import Shape
from setpoint.testing._simulator.server.versions import converted

Data = dict[str, Any]


class Manager(NamedTuple):
    operation: str  # Apply or Update
    name: str
    subresource: str = ""
    version: str = ""  # the API version that it wrote in, unless that is the stored one

    def writing(self, kind: Kind) -> "Manager":
        return self._replace(version=kind.api_version) if kind.stored_as else self


Owners = dict[Manager, frozenset[Path]]
Difference = tuple[set[Path], set[Path]]

_NOBODYS: frozenset[Path] = frozenset(
    [(), ("f:apiVersion",), ("f:kind",), ("f:metadata",)]
    + [("f:metadata", f"f:{key}") for key in ("name", "namespace", "uid", "resourceVersion", "generation")]
    + [("f:metadata", "f:creationTimestamp")]
)
_ABSENT = object()


def _difference(old: Data, new: Data, shape: Shape) -> Difference:
    """The paths that were added or changed, and those that were removed."""
    keys = [key for key in {**old, **new} if old.get(key, _ABSENT) is not new.get(key, _ABSENT)]
    before, after = (fields.flatten({k: data[k] for k in keys if k in data}, shape) for data in (old, new))
    changed = {path for path, value in after.items() if fields.differs(before.get(path, _ABSENT), value)}
    return changed - _NOBODYS, before.keys() - after.keys()


class _Versions:
    """Each manager's fields are those of the version that it wrote in, so the object is compared in each."""

    def __init__(self, kind: Kind, owners: Owners) -> None:
        self._kind, self._owners = kind, owners

    def shape(self, version: str) -> Shape:
        return self._kind.in_version(version).shape

    def convert(self, data: Data, version: str) -> Data:
        kind = self._kind.in_version(version)
        if not kind.storage.versions or data.get("apiVersion", kind.api_version) == kind.api_version:
            return data
        return converted(data, kind, managed_fields(self._owners, kind.storage.api_version))

    def differences(self, managers: Iterable[Manager], old: Data, new: Data) -> dict[str, Difference]:
        return {
            version: _difference(self.convert(old, version), self.convert(new, version), self.shape(version))
            for version in {each.version for each in managers}
        }


def _less(owners: Owners, differences: dict[str, Difference]) -> Owners:
    return {each: paths.difference(*differences[each.version]) for each, paths in owners.items()}


def after_update(owners: Owners, manager: Manager, old: Data, new: Data, kind: Kind) -> Owners:
    manager = manager.writing(kind)
    differences = _Versions(kind, owners).differences([*owners, manager], old, new)
    result = _less(owners, differences)
    result[manager] = result.get(manager, frozenset()) | differences[manager.version][0]
    return {each: paths for each, paths in result.items() if paths}


def apply(
    owners: Owners, manager: Manager, live: Data, body: Data, kind: Kind, *, force: bool
) -> tuple[Data, Owners]:
    manager, versions = manager.writing(kind), _Versions(kind, owners)
    claim = frozenset(fields.claimed(body, kind.shape) - _NOBODYS)
    result = fields.merged(live, body, kind.shape)
    former = next((each for each in owners if each[:3] == manager[:3]), manager)  # in any version
    others = {other: paths for other, paths in owners.items() if other != former}
    last = owners.get(former, frozenset())
    if last and not (last <= claim and all(each.version == manager.version for each in owners)):
        result = _pruned(result, versions, former.version, last, {**others, manager: claim})
        result = versions.convert(result, manager.version)
    differences = versions.differences(others, live, result)
    rivals = sorted(other.name for other, paths in others.items() if paths & differences[other.version][0])
    if rivals and not force:
        raise Refusal(409, "Conflict", f"Apply failed: conflict with {', '.join(rivals)}")
    after = {**_less(others, differences), manager: claim}
    return result, {each: paths for each, paths in after.items() if paths}


def _pruned(data: Data, versions: _Versions, version: str, last: frozenset[Path], owners: Owners) -> Data:
    """Drops what the manager applied last time, in `version`, unless it or another still wants it."""

    def present(value: Data, shape: Shape) -> set[Path]:
        return fields.with_parents(fields.claimed(value, shape), shape)

    whole, before = versions.convert(data, version), fields.with_parents(last, versions.shape(version))
    rest = fields.without(whole, versions.shape(version), before)
    in_use = sorted({each.version for each in owners}, key=lambda each: (each != version, each))
    for other in in_use:
        merged, shape = versions.convert(whole, other), versions.shape(other)
        wanted = [path for each, paths in owners.items() if each.version == other for path in paths]
        keep = present(versions.convert(rest, other), shape) | fields.with_parents(wanted, shape)
        rest = fields.without(merged, shape, present(merged, shape) - keep)
    shape = versions.shape(version)
    lost = present(whole, shape) - present(versions.convert(rest, version), shape) - _NOBODYS
    result: Data = fields.without(whole, shape, lost & before)
    return result


def managed_fields(owners: Owners, api_version: str) -> list[Data]:
    return [
        {
            "manager": manager.name,
            "operation": manager.operation,
            "apiVersion": manager.version or api_version,
        }
        | {"fieldsType": "FieldsV1", "fieldsV1": _tree(owners[manager])}
        | ({"subresource": manager.subresource} if manager.subresource else {})
        for manager in sorted(owners)
    ]


def owners_in(records: list[Data], kind: Kind) -> Owners:
    """The reverse of `managed_fields`, for a write that sets them. One empty record clears them all."""
    return {
        Manager(each["operation"], each["manager"], each.get("subresource", "")).writing(
            kind.in_version(each.get("apiVersion", ""))
        ): paths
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
