"""Keeps each admitted IngressController's router and status, and removes the router of a deleted one."""

from setpoint import (
    Context,
    LabelSelector,
    LabelSelectorRequirement,
    Operator,
    Pending,
    Requeue,
    Resource,
    Scope,
)
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Event, Namespace, Pod, Secret, Service
from setpoint.kinds.networking_v1 import NetworkPolicy
from setpoint.kinds.policy_v1 import PodDisruptionBudget
from setpoint.operators.ingress import (
    admission,
    certificates,
    companions,
    dns,
    load_balancer,
    names,
    services,
)
from setpoint.operators.ingress.api import IngressController, Misconfigured
from setpoint.operators.ingress.conditions import Observed, router_status
from setpoint.operators.ingress.controllers.common import (
    CONFIGS,
    RECHECK_SECONDS,
    Troubles,
    in_router_namespace,
    keep,
    put,
    read_deployment,
    read_platform,
    remove,
    wait_for_namespace,
)
from setpoint.operators.ingress.controllers.routes import ROUTES, clear_all_routes
from setpoint.operators.ingress.deployment import router_deployment
from setpoint.operators.ingress.names import CONFIG_NAMESPACE, ROUTER_NAMESPACE
from setpoint.operators.ingress.operand_api import DNSRecord, ServiceMonitor
from setpoint.operators.ingress.overlay import renewed
from setpoint.operators.ingress.rollout import why_unscheduled
from setpoint.operators.ingress.router import Router, effective_secret, router_of
from setpoint.operators.ingress.settings import Settings
from setpoint.operators.ingress.strategy import storable

_ROUTER_PODS = LabelSelector(
    match_expressions=(LabelSelectorRequirement(key=names.POD_LABEL, operator="Exists"),)
)


def add_to(operator: Operator, settings: Settings) -> None:
    @operator.controller(
        Scope(IngressController, namespace=settings.namespace),
        reads=[
            *CONFIGS,
            Namespace,
            Scope(Pod, namespace=ROUTER_NAMESPACE, labels=_ROUTER_PODS),
            Scope(Event, namespace=ROUTER_NAMESPACE, fields={"reason": load_balancer.FAILURE_REASON}),
            Scope(ConfigMap, namespace=CONFIG_NAMESPACE),
        ],
        writes=[
            in_router_namespace(Deployment),
            in_router_namespace(Service),
            in_router_namespace(Secret),
            in_router_namespace(ConfigMap),
            in_router_namespace(NetworkPolicy),
            in_router_namespace(PodDisruptionBudget),
            in_router_namespace(ServiceMonitor, optional=True),
            Scope(DNSRecord, namespace=settings.namespace, optional=True),
            ROUTES,
        ],
    )
    async def router(ctx: Context, ic: IngressController) -> Requeue | None:
        if ic.metadata.deletion_timestamp:
            await _remove_router(ctx, ic)
        elif admission.is_admitted(ic):
            return await _keep_router(ctx, ic, router_of(ic, read_platform(ctx), settings))
        return None


async def _keep_router(ctx: Context, ic: IngressController, router: Router) -> Requeue | None:
    wait_for_namespace(ctx, ROUTER_NAMESPACE)
    latest = await ctx.add_finalizer(ic, names.FINALIZER)
    if router.spec.client_ca_name:
        latest = await ctx.add_finalizer(ic, names.CLIENT_CA_FINALIZER)
    if (latest.spec, latest.status, latest.metadata.deletion_timestamp) != (ic.spec, ic.status, None):
        return Requeue(after=0)  # adding a finalizer has shown a newer version
    troubles = Troubles(ctx, ic)
    with troubles.reported():
        await _keep_objects(ctx, ic, router, troubles)
    deployment = read_deployment(ctx, router.name)
    if deployment is not None and ic.status is not None:
        status, grace_left = router_status(
            ic.status, router, _observe(ctx, ic, router, deployment), ctx.now()
        )
        troubles.again_in(grace_left)
        await ctx.set_status(ic, storable(status))
    return troubles.outcome()


async def _keep_objects(ctx: Context, ic: IngressController, router: Router, troubles: Troubles) -> None:
    _check(router)
    is_current = False
    if await _keep_client_ca(ctx, router, troubles):
        balancer = _balancer(ctx, router)
        if balancer and load_balancer.is_to_be_replaced(router, balancer):
            await ctx.delete(balancer)
        with troubles.reported():
            stored = read_deployment(ctx, router.name)
            await put(ctx, stored, router_deployment(stored, router, _balancer(ctx, router)))
            is_current = True
    deployment = read_deployment(ctx, router.name)
    if deployment is None:
        return
    for exposure in services.exposures(router):
        with troubles.reported():
            await _keep_service(ctx, router, exposure, deployment)
    with troubles.reported():
        stats = ctx.get(Secret, names.stats_secret(router.name), namespace=ROUTER_NAMESPACE)
        await put(ctx, stats, renewed(stats or companions.stats_secret(router), deployment), owner=deployment)
    for kind, name, wanted in _companions(ctx, router):
        with troubles.reported():
            if wanted is not None:
                await keep(ctx, wanted, owner=deployment)
            elif is_current:  # or else the Deployment may still mount it
                await remove(ctx, kind, name, ROUTER_NAMESPACE)
    record = dns.wildcard_record(router, ic.metadata.namespace, _balancer(ctx, router))
    if record is not None and ctx.served(DNSRecord):
        await keep(ctx, record, owner=ic)


def _check(router: Router) -> None:
    """Raises `Misconfigured` before anything is written, so that such a router's objects stay as they are."""
    router_deployment(None, router, None)
    for exposure in services.exposures(router):
        if exposure.is_wanted:
            services.router_service(None, exposure, router)


async def _keep_client_ca(ctx: Context, router: Router, troubles: Troubles) -> bool:
    """Returns whether the Deployment may be written: no router comes up without its check of clients."""
    source, copy = router.spec.client_ca_name, names.client_ca(router.name)
    with troubles.reported():
        if wanted := companions.client_ca(router, _source(ctx, source)):
            await keep(ctx, wanted)
        else:
            await remove(ctx, ConfigMap, copy, ROUTER_NAMESPACE)
            if source:
                raise Misconfigured(
                    f"spec.clientTLS.clientCA names the ConfigMap {CONFIG_NAMESPACE}/{source}, which does "
                    "not exist; until it does, the router is neither made nor changed"
                )
    return not source or ctx.exists(ConfigMap, copy, namespace=ROUTER_NAMESPACE)


def _source(ctx: Context, name: str) -> ConfigMap | None:
    return ctx.get(ConfigMap, name, namespace=CONFIG_NAMESPACE) if name else None


def _balancer(ctx: Context, router: Router) -> Service | None:
    if not router.has_load_balancer:
        return None
    return services.if_ours(
        ctx.get(Service, names.router(router.name), namespace=ROUTER_NAMESPACE), router.name
    )


async def _keep_service(
    ctx: Context, router: Router, exposure: services.Exposure, deployment: Deployment
) -> None:
    stored = ctx.get(Service, exposure.name, namespace=ROUTER_NAMESPACE)
    if exposure.is_wanted:
        wanted = renewed(services.router_service(stored, exposure, router), deployment)
        await put(ctx, stored, wanted, owner=deployment)
    elif ours := services.if_ours(stored, router.name):
        await ctx.delete(ours)


def _companions(ctx: Context, router: Router) -> list[tuple[type[Resource], str, Resource | None]]:
    name, pages = router.name, _source(ctx, router.spec.error_pages_name)
    monitor = companions.service_monitor(router) if ctx.served(ServiceMonitor) else None
    return [
        (NetworkPolicy, names.router(name), companions.network_policy(router)),
        (PodDisruptionBudget, names.router(name), companions.disruption_budget(router)),
        (ServiceMonitor, names.router(name), monitor),
        (ConfigMap, names.rsyslog_config(name), companions.rsyslog_config(router)),
        (ConfigMap, names.error_pages(name), companions.error_pages(router, pages)),
    ]


def _observe(ctx: Context, ic: IngressController, router: Router, deployment: Deployment) -> Observed:
    balancer, domain = _balancer(ctx, router), router.domain
    failures = []
    if balancer is not None and not load_balancer.addresses(balancer):
        reports = ctx.list(Event, namespace=ROUTER_NAMESPACE, view=load_balancer.failure_in, keep=bool)
        failures = sorted(each[1:] for each in reports if each and each[0] == balancer.metadata.uid)
    labels = {names.POD_LABEL: router.name}
    unscheduled = ctx.list(Pod, namespace=ROUTER_NAMESPACE, labels=labels, view=why_unscheduled, keep=bool)
    lacks_dns_name = ctx.get(
        Secret,
        effective_secret(router.name, router.spec),
        namespace=ROUTER_NAMESPACE,
        view=lambda secret: certificates.lacks_dns_name(secret, domain),
    )
    return Observed(
        deployment,
        balancer,
        balancer_failure=failures[-1][1] if failures else None,
        record=ctx.get(DNSRecord, names.wildcard_record(router.name), namespace=ic.metadata.namespace),
        unscheduled=tuple(filter(None, unscheduled)),
        certificate_lacks_dns_name=bool(lacks_dns_name),
    )


async def _remove_router(ctx: Context, ic: IngressController) -> None:
    """In this order: clients stop coming, the router stops, and only then do its Routes stay cleared."""
    name = ic.metadata.name
    if await remove(ctx, ConfigMap, names.client_ca(name), ROUTER_NAMESPACE):
        await ctx.remove_finalizer(ic, names.CLIENT_CA_FINALIZER)
    if not await remove(ctx, DNSRecord, names.wildcard_record(name), ic.metadata.namespace):
        raise Pending(f"DNSRecord {names.wildcard_record(name)} is still there", after=RECHECK_SECONDS)
    if not await remove(ctx, Deployment, names.router(name), ROUTER_NAMESPACE):
        raise Pending(f"Deployment {names.router(name)} is still there", after=RECHECK_SECONDS)
    labels = {names.POD_LABEL: name}
    cached = ctx.list(Pod, namespace=ROUTER_NAMESPACE, labels=labels, view=lambda pod: pod.metadata.name)
    # The cache may not have heard of a new Pod yet, and a finalizer cannot be put back.
    if cached or await ctx.client.list(Pod, namespace=ROUTER_NAMESPACE, labels=labels):
        raise Pending("the router's Pods are still there", after=RECHECK_SECONDS)
    if names.FINALIZER in ic.metadata.finalizers:
        await clear_all_routes(ctx, name)
        await ctx.remove_finalizer(ic, names.FINALIZER)
