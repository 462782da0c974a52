"""Takes a router's entries off the Routes that it no longer serves, and counts those that it does."""

from collections.abc import Mapping
from contextlib import suppress

from setpoint import Context, NotFound, Operator, Pending, Scope, replace
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import Namespace
from setpoint.operators.ingress import admission, metrics, routes
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.controllers.common import CHANGE_ONLY, in_router_namespace, read_deployment
from setpoint.operators.ingress.operand_api import Route
from setpoint.operators.ingress.routes import Shard
from setpoint.operators.ingress.settings import Settings

ROUTES = Scope(Route, optional=True, verbs=CHANGE_ONLY)


def add_to(operator: Operator, settings: Settings) -> None:
    ics = Scope(IngressController, namespace=settings.namespace)

    @operator.controller(ics, reads=[Namespace, in_router_namespace(Deployment)], writes=[ROUTES])
    async def shard(ctx: Context, ic: IngressController) -> None:
        status, name, wanted = ic.status, ic.metadata.name, _shard_of(ic)
        if ic.metadata.deletion_timestamp or status is None or not admission.is_admitted(ic):
            return
        if wanted == (status.route_selector, status.namespace_selector):
            return
        deployment = read_deployment(ctx, name)
        if deployment is None or not routes.selectors_have_rolled_out(ic.spec, deployment):
            return
        for route in await _judged_by(ctx, name):
            labels = _labels_of(ctx, route.metadata.namespace) if wanted.namespaces else {}
            if labels is None:
                raise Pending(f"the namespace {route.metadata.namespace} is not known yet")
            if not wanted.takes(route.metadata.labels, labels):
                await _clear(ctx, route, name)
        await ctx.set_status(
            ic, replace(status, route_selector=wanted.routes, namespace_selector=wanted.namespaces)
        )

    @operator.singleton(reads=[ics, Namespace, ROUTES], rate=1)  # each pass goes through all Routes
    async def route_metrics(ctx: Context) -> None:
        counts = {}
        for name, selectors in filter(
            None, ctx.list(IngressController, namespace=settings.namespace, view=_live_shard)
        ):
            admitted = ctx.list(
                Route,
                index=(routes.admitted_by, name),
                view=lambda route: (route.metadata.namespace, route.metadata.labels),
            )
            with suppress(ValueError):  # an invalid selector, which the router's pass reports
                counts[name] = sum(
                    selectors.takes(labels, (selectors.namespaces and _labels_of(ctx, namespace)) or {})
                    for namespace, labels in admitted
                )
        metrics.show_routes(counts)


async def clear_all_routes(ctx: Context, ic_name: str) -> None:
    for route in await _judged_by(ctx, ic_name):
        await _clear(ctx, route, ic_name)


async def _judged_by(ctx: Context, ic_name: str) -> list[Route]:
    """From the server: the cache may lack a router's last entries, and nothing would clear them later."""
    stored = await ctx.client.list(Route) if ctx.served(Route) else ()
    return [each for each in stored if ic_name in routes.judged_by(each)]


async def _clear(ctx: Context, route: Route, ic_name: str) -> None:
    with suppress(NotFound):
        await ctx.set_status(route, routes.cleared(route, ic_name))


def _shard_of(ic: IngressController) -> Shard:
    return Shard(ic.spec.route_selector, ic.spec.namespace_selector)


def _live_shard(ic: IngressController) -> tuple[str, Shard] | None:
    is_live = admission.held_domains(ic) and not ic.metadata.deletion_timestamp
    return (ic.metadata.name, _shard_of(ic)) if is_live else None


def _labels_of(ctx: Context, namespace: str | None) -> Mapping[str, str] | None:
    return ctx.get(Namespace, namespace or "", view=lambda each: each.metadata.labels)
