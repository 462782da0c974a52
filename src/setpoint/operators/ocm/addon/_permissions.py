"""The roles and bindings that give an agent its rights on the hub."""

from collections.abc import Iterable

from setpoint import Context, ObjectMeta, replace
from setpoint.kinds.rbac_v1 import (
    ClusterRole,
    ClusterRoleBinding,
    PolicyRule,
    Role,
    RoleBinding,
    RoleRef,
    Subject,
)
from setpoint.operators.ocm.api import ADDON_NAME, ManagedClusterAddOn
from setpoint.operators.ocm.common import Malformed, controller_reference
from setpoint.operators.ocm.keeping import RBAC_GROUP, keep

Permission = Role | RoleBinding | ClusterRole | ClusterRoleBinding


def role(
    name: str, rules: Iterable[PolicyRule], *, user: str | None = None, group: str | None = None
) -> list[Permission]:
    """A Role in the cluster's namespace, bound to that user or group or, by default, to the agent."""
    meta, bound = ObjectMeta(name=name), RoleRef(api_group=RBAC_GROUP, kind="Role", name=name)
    return [
        Role(metadata=meta, rules=tuple(rules)),
        RoleBinding(metadata=meta, role_ref=bound, subjects=_subjects(user, group)),
    ]


def cluster_role(
    name: str, rules: Iterable[PolicyRule], *, user: str | None = None, group: str | None = None
) -> list[Permission]:
    """A ClusterRole, bound to that user or group. All clusters share it, and it is never deleted."""
    if not (user or group):
        raise TypeError(f"all clusters share the ClusterRole {name}; give it a user= or a group=")
    meta, bound = ObjectMeta(name=name), RoleRef(api_group=RBAC_GROUP, kind="ClusterRole", name=name)
    return [
        ClusterRole(metadata=meta, rules=tuple(rules)),
        ClusterRoleBinding(metadata=meta, role_ref=bound, subjects=_subjects(user, group)),
    ]


async def grant(
    ctx: Context, addon: ManagedClusterAddOn, given: Permission, agent: tuple[Subject, ...]
) -> bool:
    """Keeps one role or binding. False if it is a binding for the agent, who has no subjects yet."""
    wanted = placed(given, addon)
    if isinstance(wanted, (RoleBinding, ClusterRoleBinding)):
        if not wanted.subjects and wanted.metadata.namespace != addon.metadata.namespace:
            raise Malformed(
                f"all clusters share the {wanted.kind} {wanted.metadata.name}, so it cannot be for one "
                "agent; give it subjects, such as the group of all the add-on's agents"
            )
        subjects = tuple(map(_as_stored, wanted.subjects)) or agent
        if not subjects:
            return False
        wanted = replace(wanted, subjects=subjects)
    await keep(ctx, wanted)
    return True


def placed(given: Permission, addon: ManagedClusterAddOn) -> Permission:
    """With the label that it is watched by and, in the cluster's namespace, the add-on as its owner."""
    meta, cluster = given.metadata, addon.metadata.namespace
    meta = replace(meta, labels={**meta.labels, ADDON_NAME: addon.metadata.name})
    if given.namespaced and (meta.namespace or cluster) == cluster:
        owner = replace(controller_reference(addon), controller=None)
        meta = replace(meta, namespace=cluster, owner_references=(*meta.owner_references, owner))
    return replace(given, metadata=meta)


def _subjects(user: str | None, group: str | None) -> tuple[Subject, ...]:
    return tuple(Subject(kind=kind, name=name) for kind, name in (("User", user), ("Group", group)) if name)


def _as_stored(subject: Subject) -> Subject:
    return replace(subject, api_group=None if subject.kind == "ServiceAccount" else RBAC_GROUP)
