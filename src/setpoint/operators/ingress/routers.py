"""The reads and writes that keep one IngressController's router, and that remove it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from setpoint import Context, Forbidden, Invalid, NotFound, Pending, Requeue, Resource
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import Pod, Service
from setpoint.operators.ingress import api, services
from setpoint.operators.ingress.admission import Router
from setpoint.operators.ingress.api import ROUTER_NAMESPACE, IngressController, Misconfigured
from setpoint.operators.ingress.conditions import router_status
from setpoint.operators.ingress.deployment import deployment_name, router_deployment, selects_our_pods
from setpoint.operators.ingress.platform import Platform

R = TypeVar("R", bound=Resource)

RECHECK_SECONDS = 15


async def keep_router(
    ctx: Context, ic: IngressController, router: Router, platform: Platform, image: str
) -> Requeue | None:
    await ctx.add_finalizer(ic, api.FINALIZER)
    timers: list[float] = []
    with _reporting(ctx, timers):
        stored = _deployment(ctx, router.name)
        if stored is not None and not selects_our_pods(stored, router):
            replacement = router_deployment(None, router, platform, image)  # first, for it may raise
            await ctx.delete(stored)
            if _deployment(ctx, router.name) is None:
                await ctx.create(replacement, owner=None)
        else:
            await _put(ctx, stored, router_deployment(stored, router, platform, image), owner=None)
    deployment = _deployment(ctx, router.name)
    if deployment is not None and ic.status is not None:
        for exposure in services.exposures(router):
            service = ctx.get(Service, exposure.name, namespace=ROUTER_NAMESPACE)
            if service is None and not await _can_own(ctx, deployment):
                continue  # the Deployment's going will bring another pass
            with _reporting(ctx, timers):
                await _put(
                    ctx, service, services.router_service(service, exposure, router, deployment), deployment
                )
        balancer = None
        if router.strategy.type == api.LOAD_BALANCER:
            balancer = ctx.get(Service, services.load_balancer_name(router.name), namespace=ROUTER_NAMESPACE)
        status, grace_left = router_status(ic.status, router, deployment, balancer, ctx.now())
        await ctx.set_status(ic, status)
        if grace_left is not None:
            timers.append(grace_left)
    return Requeue(after=min(timers)) if timers else None


async def remove_router(ctx: Context, ic: IngressController, *, has_pods: bool) -> None:
    name = ic.metadata.name
    if deployment := _deployment(ctx, name):
        await ctx.delete(deployment)
    if _deployment(ctx, name) is not None:
        raise Pending(f"Deployment {deployment_name(name)} is still there", after=RECHECK_SECONDS)
    # The cache may not have heard of a new Pod yet, and a finalizer cannot be put back.
    if has_pods or await ctx.client.list(Pod, namespace=ROUTER_NAMESPACE, labels={api.POD_LABEL: name}):
        raise Pending("the router's Pods are still there", after=RECHECK_SECONDS)
    await ctx.remove_finalizer(ic, api.FINALIZER)


def _deployment(ctx: Context, ic_name: str) -> Deployment | None:
    return ctx.get(Deployment, deployment_name(ic_name), namespace=ROUTER_NAMESPACE)


async def _can_own(ctx: Context, deployment: Deployment) -> bool:
    """Asks the server: the garbage collector would remove a dead owner's Service as fast as we make it."""
    try:
        stored = await ctx.client.get(Deployment, deployment.metadata.name, namespace=ROUTER_NAMESPACE)
    except NotFound:
        return False
    return stored.metadata.uid == deployment.metadata.uid and not stored.metadata.deletion_timestamp


async def _put(ctx: Context, stored: R | None, wanted: R, owner: Resource | None) -> None:
    """Not `apply`: that would leave other people's entries in the lists that must be exactly ours."""
    await (ctx.create(wanted, owner=owner) if stored is None else ctx.update(stored, wanted))


@contextmanager
def _reporting(ctx: Context, timers: list[float]) -> Iterator[None]:
    """Lets the pass go on after a lasting error. Raising it would stop the status and the grace periods."""
    try:
        yield
    except (Misconfigured, Invalid, Forbidden) as error:
        ctx.log.error("%s", error)
        ctx.event("SyncFailed", str(error), warning=True)
        if not isinstance(error, Misconfigured):  # a quota or a policy may change, and we do not watch those
            timers.append(RECHECK_SECONDS)
