"""Owner references: who owns what a pass makes, and whose objects it may take over."""

from typing import Any

from setpoint._model.errors import SetpointError, UsageError
from setpoint._model.resource import Resource, describe, group_of, path_of

Reference = dict[str, Any]


class NotOurs(SetpointError):
    """The object belongs to someone else, so `apply` leaves it alone."""


class _PassObject:
    def __repr__(self) -> str:
        return "<the pass's object>"


PASS_OBJECT: Any = _PassObject()


def controller_of(data: dict[str, Any]) -> Reference | None:
    for reference in data["metadata"].get("ownerReferences") or ():
        if reference.get("controller"):
            return reference  # type: ignore[no-any-return]
    return None


def is_namesake(one: Reference, other: Reference) -> bool:
    """Whether two references differ at most in UID and API version."""
    return all(one[k] == other[k] for k in ("kind", "name")) and (
        group_of(one["apiVersion"]) == group_of(other["apiVersion"])
    )


def is_same_object(data: dict[str, Any], obj: Resource | None) -> bool:
    meta = data["metadata"]
    return (
        obj is not None
        and data["kind"] == obj.kind
        and (meta.get("name"), meta.get("namespace") or None) == (obj.metadata.name, obj.metadata.namespace)
        and group_of(data["apiVersion"]) == group_of(obj.api_version)
    )


def add_owner(data: dict[str, Any], pass_object: Resource | None, owner: Any) -> bool:
    """Makes `owner` the controller of the object about to be written. Returns whether it then has one."""
    meta = data["metadata"]
    others = meta.get("ownerReferences")
    has_controller = bool(others and controller_of(data))
    if owner is PASS_OBJECT:
        owner = pass_object
        if owner is None or has_controller or not _may_own(owner, data):
            return has_controller
    elif owner is None:
        return has_controller
    elif not isinstance(owner, Resource) or not owner.metadata.uid:
        raise UsageError("owner= takes an object as it was read, with its UID, or None")
    elif not _may_own(owner, data):
        child = f"{data['kind']} {path_of(meta.get('namespace'), meta['name'])}"
        raise UsageError(
            f"{describe(owner)} cannot own {child}: an owner "
            "is another object, cluster-scoped or in the same namespace; pass owner=None"
        )
    reference = {
        "apiVersion": owner.api_version,
        "kind": owner.kind,
        "name": owner.metadata.name,
        "uid": owner.metadata.uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }
    meta["ownerReferences"] = [*_beside(reference, others), reference] if others else [reference]
    return True


def _beside(controller: Reference, others: list[Reference]) -> list[Reference]:
    return [each for each in others if each.get("uid") != controller["uid"] and not each.get("controller")]


def _may_own(owner: Resource, data: dict[str, Any]) -> bool:
    near = owner.metadata.namespace == data["metadata"].get("namespace") or not owner.namespaced
    return near and not is_same_object(data, owner)
