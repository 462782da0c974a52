"""What the rest of the cluster gets: shared objects, IngressClasses, component rights, status and metrics."""

from setpoint import Context, ObjectMeta, Operator, Pending, Requeue, Scope
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Endpoints, Namespace, Pod, Secret, ServiceAccount
from setpoint.kinds.networking_v1 import IngressClass, NetworkPolicy
from setpoint.kinds.rbac_v1 import ClusterRole, ClusterRoleBinding, Role, RoleBinding
from setpoint.operators.ingress import (
    admission,
    cluster_operator,
    companions,
    component_routes,
    metrics,
    names,
    shared,
)
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.config_api import ClusterOperator, IngressConfig
from setpoint.operators.ingress.controllers.common import (
    INGRESS_CONFIG,
    Troubles,
    in_router_namespace,
    keep,
    keep_namespace,
    own_namespace,
    put,
    wait_for_namespace,
)
from setpoint.operators.ingress.names import CONFIG_NAMESPACE, ROUTER_NAMESPACE
from setpoint.operators.ingress.overlay import only_metadata_over, whole_over
from setpoint.operators.ingress.settings import Settings


def add_to(operator: Operator, settings: Settings) -> None:
    namespace = settings.namespace
    ics = Scope(IngressController, namespace=namespace)

    @operator.singleton(writes=[own_namespace(ROUTER_NAMESPACE)])
    async def router_namespace(ctx: Context) -> None:
        await keep_namespace(ctx, ROUTER_NAMESPACE)

    @operator.singleton(
        # The uncached kinds are never read. An account must hold a right to grant it.
        reads=[
            ics,
            Namespace,
            in_router_namespace(Deployment),
            *(Scope(kind, namespace=ROUTER_NAMESPACE, cache=False) for kind in (Endpoints, Pod)),
        ],
        writes=[
            *(
                Scope(kind, name=name)
                for kind in (ClusterRole, ClusterRoleBinding)
                for name in (shared.ROUTER_ROLE, shared.MONITORING_ROLE)
            ),
            *(
                Scope(kind, namespace=ROUTER_NAMESPACE, name=shared.PROMETHEUS)
                for kind in (Role, RoleBinding)
            ),
            Scope(ServiceAccount, namespace=ROUTER_NAMESPACE, name=names.ROUTER_ACCOUNT),
            in_router_namespace(ConfigMap),
            in_router_namespace(NetworkPolicy),
        ],
    )
    async def shared_objects(ctx: Context) -> Requeue | None:
        served = ctx.list(IngressController, namespace=namespace, view=_name_if_admitted, keep=bool)
        if not served:
            return None
        wait_for_namespace(ctx, ROUTER_NAMESPACE)
        troubles = Troubles(ctx, None)
        for objects, over in ((shared.filled_by_others(), only_metadata_over), (shared.rights(), whole_over)):
            for each in objects:
                with troubles.reported():
                    await keep(ctx, each, over=over)
        deny_all = shared.deny_all(ROUTER_NAMESPACE)
        # Made before a running router has its own policy, it would cut that router off.
        running = [name for name in map(names.router, filter(None, served)) if _has(ctx, Deployment, name)]
        are_safe = running and all(_has(ctx, NetworkPolicy, name) for name in running)
        if are_safe or _has(ctx, NetworkPolicy, deny_all.metadata.name):
            await keep(ctx, deny_all)
        return troubles.outcome()

    @operator.controller(ics, writes=[IngressClass], wake_on=lambda ic: None)
    async def ingress_class(ctx: Context, ic: IngressController) -> None:
        if not ic.metadata.deletion_timestamp:
            await keep(ctx, companions.ingress_class(ic.metadata.name))

    @operator.singleton(reads=[ics], writes=[IngressClass])
    async def stale_classes(ctx: Context) -> None:
        for stored in ctx.list(IngressClass, keep=companions.ic_of):
            name = companions.ic_of(stored) or ""
            if not ctx.get(
                IngressController,
                name,
                namespace=namespace,
                view=lambda ic: not ic.metadata.deletion_timestamp,
            ):
                await ctx.delete(stored)

    @operator.singleton(
        reads=[INGRESS_CONFIG, Namespace, Scope(Secret, namespace=CONFIG_NAMESPACE, cache=False)],
        writes=[Scope(kind, namespace=CONFIG_NAMESPACE) for kind in (Role, RoleBinding)],
    )
    async def components(ctx: Context) -> Requeue | None:
        grants = ctx.get(IngressConfig, names.CONFIG, view=component_routes.grants)
        if grants is None:
            raise Pending(f"ingresses.config.openshift.io/{names.CONFIG} does not exist")
        if grants:
            wait_for_namespace(ctx, CONFIG_NAMESPACE)
        return await _keep_grants(ctx, grants)

    @operator.singleton(
        reads=[ics, INGRESS_CONFIG, Namespace], writes=[Scope(ClusterOperator, name=names.CLUSTER_OPERATOR)]
    )
    async def status(ctx: Context) -> None:
        ours = ctx.get(ClusterOperator, names.CLUSTER_OPERATOR)
        ours = ours or await ctx.create(ClusterOperator(metadata=ObjectMeta(name=names.CLUSTER_OPERATOR)))
        healths = ctx.list(IngressController, namespace=namespace, view=cluster_operator.health_of)
        related = cluster_operator.related_objects(
            namespace,
            [each for each in (ROUTER_NAMESPACE, names.CANARY_NAMESPACE) if ctx.exists(Namespace, each)],
            ctx.get(IngressConfig, names.CONFIG, view=cluster_operator.component_objects) or (),
        )
        versions = cluster_operator.wanted_versions(settings)
        await ctx.set_status(
            ours, cluster_operator.operator_status(ours.status, healths, versions, related, ctx.now())
        )

    @operator.singleton(reads=[ics])
    async def controller_metrics(ctx: Context) -> None:
        samples = ctx.list(IngressController, namespace=namespace, view=metrics.sample_of)
        metrics.show_controllers([each for each in samples if each])


def _name_if_admitted(ic: IngressController) -> str | None:
    return ic.metadata.name if admission.held_domains(ic) else None


def _has(ctx: Context, kind: type[Deployment | NetworkPolicy], name: str) -> bool:
    return ctx.exists(kind, name, namespace=ROUTER_NAMESPACE)


async def _keep_grants(ctx: Context, grants: tuple[component_routes.Grant, ...]) -> Requeue | None:
    label, troubles = component_routes.HASH_LABEL, Troubles(ctx, None)
    roles = ctx.list(Role, namespace=CONFIG_NAMESPACE, labels=label)
    # Of several with one label, the oldest stays.
    oldest = {each.metadata.labels[label]: each for each in sorted(roles, key=_age, reverse=True)}
    kept = {oldest[grant.label].metadata.name for grant in grants if grant.label in oldest}
    for stale in (*ctx.list(RoleBinding, namespace=CONFIG_NAMESPACE, labels=label), *roles):
        if stale.metadata.name not in kept:
            await ctx.delete(stale)
    for grant in grants:
        with troubles.reported():
            stored = oldest.get(grant.label)
            role = await put(ctx, stored, whole_over(stored, grant.role()) if stored else grant.role())
            if role is not None:
                await keep(ctx, grant.binding(role), owner=role)
    return troubles.outcome()


def _age(role: Role) -> tuple[str, str]:
    return str(role.metadata.creation_timestamp), role.metadata.name
