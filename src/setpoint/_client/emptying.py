"""Prepares an apply that empties a map, or a list with keys, in a custom resource.

When an apply takes the last entry out, the server leaves null in place of the `{}` or `[]` that was sent. It
then refuses the null, or fills in the default. So a patch takes those entries out first.
"""

from typing import Any

from setpoint._client.bodies import Patch, guarded_patch
from setpoint._client.entry import Entry
from setpoint._model.resource import Resource, group_of
from setpoint._model.wire import parse


def may_empty(kind: type[Resource], body: dict[str, Any]) -> bool:
    """Whether `emptying_patch` can have anything to do. Built-in kinds take a null for empty."""
    return (
        "." in group_of(kind.api_version)
        and not kind.__module__.startswith("setpoint.kinds.")
        and any(_holds_empty(value) for key, value in body.items() if key != "metadata")
    )


def _holds_empty(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list) and (not value or any(map(_holds_empty, value)))


def emptying_patch(body: dict[str, Any], stored: Entry, manager: str) -> Patch | None:
    """What to send before `manager` applies `body`, if anything."""
    held = parse(stored.raw)
    for record in held["metadata"].get("managedFields") or ():
        if (record.get("manager"), record.get("operation"), record.get("subresource")) == (
            manager,
            "Apply",
            None,
        ):
            wanted = _emptied({**body, "metadata": None}, held, record.get("fieldsV1") or {})
            return guarded_patch(held, wanted, stored.version)
    return None


def _emptied(wanted: Any, held: Any, owned: dict[str, Any]) -> Any:
    """`held` without the entries on the record `owned`, wherever `wanted` is empty."""
    if isinstance(wanted, dict) and isinstance(held, dict):
        if not wanted:
            return {key: value for key, value in held.items() if f"f:{key}" not in owned}
        return {
            key: _emptied(wanted.get(key), value, owned.get(f"f:{key}", {})) for key, value in held.items()
        }
    members = {name: child for name, child in owned.items() if name.startswith(("k:", "v:"))}
    if not (members and isinstance(wanted, list) and isinstance(held, list)):
        return held
    if not wanted:
        return [] if len(members) >= len(held) else held
    records = {
        _identity(key := parse(name[2:].encode()), key): child
        for name, child in members.items()
        if name[0] == "k"
    }
    if not records:
        return held
    names = dict(next(iter(records)))
    items = {_identity(item, names): item for item in wanted}
    return [_emptied(items.get(key := _identity(item, names)), item, records.get(key, {})) for item in held]


def _identity(item: Any, names: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    return tuple((name, repr(item.get(name))) for name in sorted(names)) if isinstance(item, dict) else ()
