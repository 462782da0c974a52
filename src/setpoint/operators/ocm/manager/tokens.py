"""The ServiceAccount that a managed cluster asks tokens of, for an add-on whose agent uses them."""

from setpoint import (
    Condition,
    Conflict,
    Context,
    ObjectMeta,
    Resource,
    find_condition,
    replace,
    with_condition,
)
from setpoint.kinds.core_v1 import ServiceAccount
from setpoint.kinds.rbac_v1 import PolicyRule, Role, RoleBinding, RoleRef, Subject
from setpoint.operators.ocm.api import ADDON_GROUP, ManagedClusterAddOn
from setpoint.operators.ocm.common import kube_clients
from setpoint.operators.ocm.keeping import RBAC_GROUP, keep

KINDS: tuple[type[Resource], ...] = (ServiceAccount, Role, RoleBinding)
MARK = {f"{ADDON_GROUP}/token-infrastructure": "true"}
READY = "TokenInfrastructureReady"

_NAME = f"{ADDON_GROUP}/name"


def uses_tokens(addon: ManagedClusterAddOn) -> bool:
    clients = kube_clients(addon)
    return bool(clients) and clients[0].driver == "token" and not addon.metadata.deletion_timestamp


def inputs_of(addon: ManagedClusterAddOn) -> object:
    """What `provide` reads and writes of the add-on."""
    return uses_tokens(addon), find_condition(addon.status.conditions, READY)


def infrastructure(addon: str, cluster: str) -> tuple[ServiceAccount, Role, RoleBinding]:
    account = ObjectMeta(name=f"{addon}-agent", namespace=cluster, labels={_NAME: addon, **MARK})
    meta = replace(account, name=f"{addon}-token-role")
    on_tokens = PolicyRule(api_groups=("",), resources=("serviceaccounts/token",), verbs=("subscribe",))
    groups = (f"system:open-cluster-management:{cluster}", f"open-cluster-management:{cluster}")
    return (
        ServiceAccount(metadata=account),
        Role(
            metadata=meta,
            rules=(replace(on_tokens, resource_names=[account.name], verbs=["create"]), on_tokens),
        ),
        RoleBinding(
            metadata=meta,
            role_ref=RoleRef(api_group=RBAC_GROUP, kind="Role", name=meta.name),
            subjects=tuple(Subject(api_group=RBAC_GROUP, kind="Group", name=each) for each in groups),
        ),
    )


async def provide(ctx: Context, addon: ManagedClusterAddOn) -> None:
    status, cluster = addon.status, addon.metadata.namespace or ""

    async def report(value: str, reason: str, message: str) -> None:
        condition = Condition(type=READY, status=value, reason=reason, message=message)
        conditions = with_condition(status.conditions, condition, ctx.now())
        await ctx.set_status(addon, replace(status, conditions=conditions))

    if not uses_tokens(addon):
        if find_condition(status.conditions, READY):
            others = [each for each in status.conditions if each.type != READY]
            await ctx.set_status(addon, replace(status, conditions=others))
        return
    try:
        account, _, _ = [await keep(ctx, each) for each in infrastructure(addon.metadata.name, cluster)]
    except Conflict:
        raise
    except Exception as error:
        await report(
            "False", "TokenInfrastructureApplyFailed", f"Failed to apply token infrastructure: {error}"
        )
        raise
    meta = account.metadata  # the managed cluster reads the UID from this message
    await report("True", READY, f"ServiceAccount {cluster}/{meta.name} (UID: {meta.uid}) is ready")


async def remove_if_unused(ctx: Context, part: Resource) -> None:
    """A pass for each labelled object: it has no owner, and an add-on that is gone gets no pass."""
    meta = part.metadata
    addon, cluster = meta.labels.get(_NAME), meta.namespace or ""
    if not addon or all(
        (each.kind, each.metadata.name) != (part.kind, meta.name) for each in infrastructure(addon, cluster)
    ):
        return
    if not ctx.get(ManagedClusterAddOn, addon, namespace=cluster, view=uses_tokens):
        await ctx.delete(part)
