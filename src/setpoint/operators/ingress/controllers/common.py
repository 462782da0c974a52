"""What several controllers need: the cluster's config, and writes that make an object exactly as wanted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from setpoint import (
    Context,
    Forbidden,
    Invalid,
    NotFound,
    ObjectMeta,
    Pending,
    ReadContext,
    Requeue,
    Resource,
    Scope,
    replace,
)
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import Namespace
from setpoint.operators.ingress import names, shared
from setpoint.operators.ingress.api import Misconfigured
from setpoint.operators.ingress.config_api import (
    DNS,
    APIServer,
    Infrastructure,
    IngressConfig,
    Network,
    Proxy,
)
from setpoint.operators.ingress.overlay import immutable_part, only_metadata_over, owned, whole_over
from setpoint.operators.ingress.platform import Platform, platform_of

R = TypeVar("R", bound=Resource)

RECHECK_SECONDS = 15

CHANGE_ONLY = ("get", "list", "watch", "patch")
"""The verbs for other people's objects, which the operator must not be able to make or delete."""

INGRESS_CONFIG = Scope(IngressConfig, name=names.CONFIG)
CONFIGS: list[Scope[Resource]] = [
    INGRESS_CONFIG,
    Scope(Infrastructure, name=names.CONFIG),
    *(Scope(kind, name=names.CONFIG, optional=True) for kind in (APIServer, DNS, Network, Proxy)),
]


def in_router_namespace(kind: type[Resource], *, optional: bool = False) -> Scope[Resource]:
    return Scope(kind, namespace=names.ROUTER_NAMESPACE, optional=optional)


def own_namespace(name: str) -> Scope[Namespace]:
    return Scope(Namespace, name=name, verbs=(*CHANGE_ONLY, "create"))


def read_platform(ctx: ReadContext) -> Platform:
    """Waits for the two config objects that every cluster has. The other four read as empty."""
    config, infrastructure = _config(ctx, IngressConfig), _config(ctx, Infrastructure)
    if config is None or infrastructure is None:
        missing = "infrastructures" if config else "ingresses"
        raise Pending(f"{missing}.config.openshift.io/{names.CONFIG} does not exist")
    optional = _config(ctx, APIServer), _config(ctx, DNS), _config(ctx, Network), _config(ctx, Proxy)
    return platform_of(config, infrastructure, *optional)


def _config(ctx: ReadContext, kind: type[R]) -> R | None:
    return ctx.get(kind, names.CONFIG, view=_content)


def _content(obj: Any) -> Any:
    """Without its version, so that a change of a field that the model leaves out wakes nobody."""
    annotations = obj.metadata.annotations if isinstance(obj, IngressConfig) else {}
    return replace(obj, metadata=ObjectMeta(annotations=annotations))


def read_deployment(ctx: ReadContext, ic_name: str) -> Deployment | None:
    return ctx.get(Deployment, names.router(ic_name), namespace=names.ROUTER_NAMESPACE)


def wait_for_namespace(ctx: ReadContext, name: str) -> None:
    if not ctx.exists(Namespace, name):
        raise Pending(f"the namespace {name} does not exist")


async def keep_namespace(ctx: Context, name: str) -> None:
    stored = ctx.get(Namespace, name)
    wanted = shared.namespace(name, is_new=stored is None)
    await put(ctx, stored, only_metadata_over(stored, wanted) if stored else wanted)


async def keep(
    ctx: Context, wanted: R, *, owner: Resource | None = None, over: Callable[[R, R], R] = whole_over
) -> R | None:
    """Creates the object, or lays it `over` the stored one. `overlay` says why this is no `ctx.apply`."""
    stored = ctx.get(type(wanted), wanted.metadata.name, namespace=wanted.metadata.namespace)
    merged = over(stored, wanted) if stored else wanted
    if stored and immutable_part(merged) != immutable_part(stored):
        merged = wanted
    return await put(ctx, stored, owned(merged, owner) if owner else merged, owner=owner)


async def put(ctx: Context, stored: R | None, wanted: R, *, owner: Resource | None = None) -> R | None:
    """Makes `stored` into `wanted`. None if that waits for a deletion, whose end will bring another pass."""
    if stored == wanted:  # the read of `stored` already watches it
        return stored
    if stored is not None:
        if immutable_part(stored) == immutable_part(wanted):
            return await ctx.update(stored, wanted)
        await ctx.delete(stored)
        if ctx.exists(type(stored), stored.metadata.name, namespace=stored.metadata.namespace):
            return None
    if owner is not None and not await _can_own(ctx, owner):
        return None
    return await ctx.create(owned(wanted, owner) if owner else wanted, owner=None)


async def remove(ctx: Context, kind: type[Resource], name: str, namespace: str | None) -> bool:
    """Returns whether the object is gone."""
    if stored := ctx.get(kind, name, namespace=namespace):
        await ctx.delete(stored)
    return not ctx.exists(kind, name, namespace=namespace)


async def _can_own(ctx: Context, owner: Resource) -> bool:
    """Asks the server: the garbage collector would remove a dead owner's child as fast as we make it."""
    try:
        stored = await ctx.client.get(type(owner), owner.metadata.name, namespace=owner.metadata.namespace)
    except NotFound:
        return False
    return stored.metadata.uid == owner.metadata.uid and not stored.metadata.deletion_timestamp


class Troubles:
    """Lets a pass go on after a lasting error. Raising it would stop the other objects, and the status."""

    def __init__(self, ctx: Context, about: Resource | None) -> None:
        self._ctx, self._about = ctx, about
        self._timers: list[float] = []

    @contextmanager
    def reported(self) -> Iterator[None]:
        try:
            yield
        except (Misconfigured, Invalid, Forbidden) as error:
            self.report(str(error))
            if not isinstance(error, Misconfigured):  # a quota or a policy may change, and neither is watched
                self.again_in(RECHECK_SECONDS)

    def report(self, message: str) -> None:
        self._ctx.log.error("%s", message)
        if self._about is not None:
            self._ctx.event("SyncFailed", message, warning=True, on=self._about)

    def again_in(self, seconds: float | None) -> None:
        self._timers += [] if seconds is None else [seconds]

    def outcome(self) -> Requeue | None:
        return Requeue(after=min(self._timers)) if self._timers else None
