"""Carries a server-side apply over to an object that the server has not stored.

The server can only dry-run an apply against what it holds. Its answer still says which fields the apply
claims, and how it reads their values. That is enough to do the same to the planned object.
"""

from typing import Any

from setpoint._model.diff import same
from setpoint._plan.requests import Json
from setpoint._reconcile.writes.managed_fields import Members, Tree, applied_by, union


def reapplied(planned: Json, answer: Json, manager: str) -> Json:
    """What `manager`'s apply, which gave `answer` elsewhere, makes of `planned`."""
    others = [each for each in _records(planned) if not _is_apply_of(manager, each)]
    claimed = applied_by(manager, answer)
    wanted = union([claimed, {"f:metadata": {}}, *(each.get("fieldsV1") or {} for each in others)])
    result: Json = _merged(_pruned(planned, applied_by(manager, planned), wanted), answer, claimed)
    ours = [each for each in _records(answer) if _is_apply_of(manager, each)]
    return {**result, "metadata": {**result["metadata"], "managedFields": [*ours, *others]}}


def with_fields_taken(old: Json, new: Json, applier: str | None) -> Json:
    """`new`, in which each field that differs from `old` is off every record but the applier's."""
    records = [
        each
        if applier and _is_apply_of(applier, each)
        else {**each, "fieldsV1": _unchanged(each.get("fieldsV1") or {}, old, new)}
        for each in _records(new)
    ]
    return {**new, "metadata": {**new["metadata"], "managedFields": records}} if records else new


def _unchanged(node: Tree, old: Any, new: Any) -> Tree:
    before, after, kept = _children(node, old), _children(node, new), {}
    for name, child in node.items():
        if same(before.get(name), after.get(name)):
            kept[name] = child
        elif name in after and (rest := _unchanged(child, before.get(name), after[name])):
            kept[name] = rest
    return kept


def _children(node: Tree, value: Any) -> dict[str, Any]:
    """By the names that a record has for them."""
    if isinstance(value, dict):
        return {f"f:{key}": child for key, child in value.items()}
    return members.among(value) if (members := Members(node)) else {}


def _records(data: Json) -> list[Tree]:
    return data["metadata"].get("managedFields") or []


def _is_apply_of(manager: str, record: Tree) -> bool:
    return (record.get("manager"), record.get("operation")) == (manager, "Apply") and not record.get(
        "subresource"
    )


def _pruned(held: Any, before: Tree, wanted: Tree) -> Any:
    """`held` without what was applied `before`, and is no longer `wanted` by anyone."""
    if isinstance(held, dict):
        named = ((key, f"f:{key}", value) for key, value in held.items())
        return {
            key: _pruned(value, before[name], wanted[name]) if name in before else value
            for key, name, value in named
            if name in wanted or name not in before
        }
    if isinstance(held, list) and (members := Members(before)):
        items = ((members.name_of(item), item) for item in held)
        return [
            item if name is None else _pruned(item, before[name], wanted[name])
            for name, item in items
            if name is None or name in wanted
        ]
    return held


def _merged(held: Any, given: Any, claimed: Tree) -> Any:
    """`held` with the `claimed` fields as `given` has them."""
    if isinstance(held, dict) and isinstance(given, dict) and claimed:
        names = (name for name in claimed if name.startswith("f:") and name[2:] in given)
        return {**held, **{n[2:]: _merged(held.get(n[2:]), given[n[2:]], claimed[n]) for n in names}}
    if isinstance(held, list) and isinstance(given, list) and (members := Members(claimed)):
        old, new = members.among(held), members.among(given)
        ours = [_merged(old.get(name), item, claimed[name]) for name, item in new.items()]
        # The applied items take their new order, in the places that they had.
        kept = [ours.pop(0) if members.name_of(item) in new and ours else item for item in held]
        return kept + ours
    return given
