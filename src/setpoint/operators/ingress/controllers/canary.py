"""Keeps the canary's objects, and turns its checks into a condition of the default IngressController."""

from setpoint import Context, Operator, ReadContext, Requeue, Scope, replace, with_condition
from setpoint.kinds.apps_v1 import DaemonSet
from setpoint.kinds.core_v1 import Secret, Service, ServiceAccount
from setpoint.kinds.networking_v1 import NetworkPolicy
from setpoint.operators.ingress import admission, metrics, names, outside, routes, shared
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.canary import check, objects
from setpoint.operators.ingress.controllers.common import (
    CONFIGS,
    Troubles,
    in_router_namespace,
    keep,
    keep_namespace,
    own_namespace,
    put,
    read_platform,
)
from setpoint.operators.ingress.names import CANARY_NAMESPACE
from setpoint.operators.ingress.operand_api import Route
from setpoint.operators.ingress.overlay import only_metadata_over, owned
from setpoint.operators.ingress.router import effective_secret
from setpoint.operators.ingress.settings import Settings

_ROUTE = Scope(Route, namespace=CANARY_NAMESPACE, name=objects.ROUTE, optional=True)


def add_to(operator: Operator, settings: Settings, image: str) -> None:
    ics = Scope(IngressController, namespace=settings.namespace)
    tally = check.Tally()

    @operator.singleton(
        reads=[ics, *CONFIGS, in_router_namespace(Secret)],
        writes=[
            own_namespace(CANARY_NAMESPACE),
            *(
                Scope(kind, namespace=CANARY_NAMESPACE)
                for kind in (ServiceAccount, DaemonSet, Service, Secret, NetworkPolicy)
            ),
            _ROUTE,
        ],
    )
    async def canary(ctx: Context) -> Requeue | None:
        default = ctx.get(
            IngressController,
            names.DEFAULT,
            namespace=settings.namespace,
            view=lambda ic: (effective_secret(names.DEFAULT, ic.spec), objects.rotates(ic)),
        )
        if default is None:
            return None
        secret_name, rotates = default
        await keep_namespace(ctx, CANARY_NAMESPACE)
        await keep(ctx, objects.service_account(), over=only_metadata_over)
        await keep(ctx, objects.network_policy())
        await keep(ctx, shared.deny_all(CANARY_NAMESPACE))
        pods = await _keep_pods(ctx, image, ctx.get(Secret, secret_name, namespace=names.ROUTER_NAMESPACE))
        if pods is None:
            return None
        troubles = Troubles(ctx, pods)
        with troubles.reported():
            service = ctx.get(Service, objects.NAME, namespace=CANARY_NAMESPACE)
            await put(ctx, service, owned(objects.service(service), pods), owner=pods)
        if ctx.served(Route):
            port = ctx.get(Route, objects.ROUTE, namespace=CANARY_NAMESPACE, view=objects.port_of)
            with troubles.reported():
                await keep(ctx, objects.route(port if rotates else None), owner=pods)
        return troubles.outcome()

    @operator.source(every=check.INTERVAL_SECONDS, reads=[_ROUTE], show=True)
    async def finding(ctx: ReadContext, host: str) -> check.Finding:
        # Untracked: a check right after a move of the Route would fail before the router has reloaded.
        port = ctx.get(Route, objects.ROUTE, namespace=CANARY_NAMESPACE, view=objects.port_of, track=False)
        outcome = await ctx.use(outside.network).probe(host, port)
        if outcome.error:
            ctx.log.warning("the canary's check failed: %s", outcome.error)
        metrics.show_check(host, outcome)
        return tally.add(outcome, port)

    @operator.singleton(writes=[ics, _ROUTE])
    async def canary_check(ctx: Context) -> None:
        def read_default() -> IngressController | None:
            ic = ctx.get(IngressController, names.DEFAULT, namespace=settings.namespace)
            return ic if ic and admission.held_domains(ic) and not ic.metadata.deletion_timestamp else None

        if read_default() is None:
            return
        hosts = ctx.get(Route, objects.ROUTE, namespace=CANARY_NAMESPACE, view=routes.admitted_by)
        if hosts and hosts.get(names.DEFAULT):
            found = await ctx.read(finding, hosts[names.DEFAULT])
        else:
            found = check.Finding(check.NO_ROUTE if hosts is None else check.NOT_ADMITTED)
        ic = read_default()  # again, for the check may have taken seconds
        if ic is None or ic.status is None or found.condition is None:
            return
        conditions = with_condition(ic.status.conditions, found.condition, ctx.now())
        await ctx.set_status(ic, replace(ic.status, conditions=conditions))
        if found.port_to_leave and objects.rotates(ic):
            route = ctx.get(Route, objects.ROUTE, namespace=CANARY_NAMESPACE)
            if route and objects.port_of(route) == found.port_to_leave:
                await ctx.update(route, objects.rotated(route))


async def _keep_pods(ctx: Context, image: str, source: Secret | None) -> DaemonSet | None:
    """The DaemonSet owns the certificate's copy, yet new Pods must find the new copy there."""
    stored = ctx.get(DaemonSet, objects.NAME, namespace=CANARY_NAMESPACE)
    if stored and source:
        await keep(ctx, objects.secret(source), owner=stored)
    certificate = source or ctx.get(Secret, objects.SECRET, namespace=CANARY_NAMESPACE)
    pods = await put(ctx, stored, objects.daemon_set(stored, image, read_platform(ctx), certificate))
    if pods and certificate:
        await keep(ctx, objects.secret(certificate), owner=pods)
    return pods
