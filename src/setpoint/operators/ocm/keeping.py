"""Writes objects without server-side apply.

The hub gives its add-on manager no right to patch most kinds, and objects that Go's controllers made must
be taken over without being rewritten. So they are created, or changed by a guarded update.
"""

from collections.abc import Callable, Mapping
from typing import TypeVar

from setpoint import AlreadyExists, Conflict, Context, NotFound, Resource, replace
from setpoint.kinds.rbac_v1 import ClusterRole, ClusterRoleBinding, Role, RoleBinding
from setpoint.operators.ocm.common import owned_by

R = TypeVar("R", bound=Resource)

RBAC_GROUP = "rbac.authorization.k8s.io"
WITHOUT_PATCH = ("get", "list", "watch", "create", "update", "delete")


class Immutable(Exception):
    """An object that is in the way cannot be changed into the one that is wanted."""


async def keep(ctx: Context, wanted: R) -> R:
    """Creates a ServiceAccount, role or binding, or brings the one that is there into line."""
    stored = ctx.get(type(wanted), wanted.metadata.name, namespace=wanted.metadata.namespace)
    return await change(ctx, stored or await create_or_get(ctx, wanted), lambda held: merged(held, wanted))


async def create_or_get(ctx: Context, wanted: R) -> R:
    """The object may exist and yet be outside the cache, for lack of our labels."""
    try:
        return await ctx.create(wanted, owner=None)
    except AlreadyExists:
        pass
    try:
        return await ctx.client.get(type(wanted), wanted.metadata.name, namespace=wanted.metadata.namespace)
    except NotFound as error:
        raise Conflict(error.message) from None


async def change(ctx: Context, stored: R, changed: Callable[[R], R]) -> R:
    """Updates the object if `changed` makes it differ. One that was deleted meanwhile is a lost race."""
    kind, name, namespace = type(stored), stored.metadata.name, stored.metadata.namespace
    wanted = changed(stored)
    if wanted == stored:
        return stored
    try:
        return await ctx.update(stored, wanted)
    except NotFound as error:
        # A binding to a role that does not exist is refused with a 404 too.
        try:
            await ctx.client.get(kind, name, namespace=namespace)
        except NotFound:
            raise Conflict(error.message) from None
        raise


def merged(stored: R, wanted: R) -> R:
    """`stored` with the labels, annotations, owners, rules and subjects of `wanted`."""
    meta = replace(
        stored.metadata,
        labels={**stored.metadata.labels, **wanted.metadata.labels},
        annotations={**stored.metadata.annotations, **wanted.metadata.annotations},
    )
    for owner in wanted.metadata.owner_references:
        meta = owned_by(meta, owner)
    return replace(stored, metadata=meta, **_content(stored, wanted))


def _content(stored: Resource, wanted: Resource) -> Mapping[str, object]:
    if isinstance(wanted, ClusterRole) and wanted.aggregation_rule:
        return {"aggregation_rule": wanted.aggregation_rule}  # its rules are the controller manager's
    if isinstance(wanted, (Role, ClusterRole)):
        return {"rules": wanted.rules}
    bindings = (RoleBinding, ClusterRoleBinding)
    if isinstance(wanted, bindings) and isinstance(stored, bindings):
        check_role(stored, wanted)
        return {"subjects": wanted.subjects}
    return {}


def check_role(stored: RoleBinding | ClusterRoleBinding, wanted: RoleBinding | ClusterRoleBinding) -> None:
    held, role = stored.role_ref, wanted.role_ref
    if (held.kind, held.name) != (role.kind, role.name):
        path = "/".join(filter(None, (stored.metadata.namespace, stored.metadata.name)))
        raise Immutable(
            f"{stored.kind} {path} binds {held.kind} {held.name}, not {role.kind} {role.name}, "
            "and a roleRef cannot change; delete the binding"
        )
