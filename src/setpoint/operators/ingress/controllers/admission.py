"""Makes the default IngressController, admits each one, and warns of its fields that have no effect."""

from contextlib import suppress

from setpoint import AlreadyExists, Context, ObjectMeta, Operator, Pending, Scope, find_condition
from setpoint.kinds.core_v1 import Event, Namespace
from setpoint.operators.ingress import admission, api, names
from setpoint.operators.ingress.api import IngressController, IngressControllerStatus, RawIngressController
from setpoint.operators.ingress.controllers.common import CONFIGS, read_platform, wait_for_namespace
from setpoint.operators.ingress.ignored import ignored_fields
from setpoint.operators.ingress.platform import Platform
from setpoint.operators.ingress.router import router_of
from setpoint.operators.ingress.settings import Settings
from setpoint.operators.ingress.strategy import default_spec, storable

_IGNORED = "FieldIgnored"


def add_to(operator: Operator, settings: Settings) -> None:
    namespace = settings.namespace
    ics = Scope(IngressController, namespace=namespace)
    warned: dict[str, set[tuple[str | None, str]]] = {}  # by name: the UID and text of the latest Warnings

    @operator.singleton(reads=[*CONFIGS, Namespace], writes=[ics])
    async def default(ctx: Context) -> None:
        if ctx.exists(IngressController, names.DEFAULT, namespace=namespace):
            return
        platform = read_platform(ctx)
        if not platform.external_control_plane:
            wait_for_namespace(ctx, namespace)
            meta = ObjectMeta(name=names.DEFAULT, namespace=namespace)
            with suppress(AlreadyExists):
                await ctx.create(IngressController(metadata=meta, spec=default_spec(platform)))

    @operator.controller(ics, reads=CONFIGS, workers=1)  # one at a time, or two could take the same domain
    async def admit(ctx: Context, ic: IngressController) -> None:
        if ic.metadata.deletion_timestamp or admission.is_admitted(ic):
            return
        platform = read_platform(ctx)
        domain = admission.domain_of(ic, platform)
        rival = await _holder_of(ctx, domain, ic) if domain else None
        status = storable(admission.admit(ic, platform, rival, ctx.now(), fips=settings.fips))
        await ctx.set_status(ic, status)
        if status != ic.status:
            _announce(ctx, status, platform)

    @operator.controller(
        ics,
        reads=[*CONFIGS, Scope(Event, namespace=namespace, cache=False)],
        wake_on=lambda ic: (ic.metadata.generation, ic.status and ic.status.observed_generation),
    )
    async def ignored(ctx: Context, ic: IngressController) -> None:
        meta, status = ic.metadata, ic.status
        if meta.deletion_timestamp or not status or status.observed_generation != meta.generation:
            return
        if not status.domain or not status.endpoint_publishing_strategy:
            return
        raw = ctx.get(RawIngressController, meta.name, namespace=namespace, view=lambda each: each.spec)
        sentences = ignored_fields(router_of(ic, read_platform(ctx), settings), raw)
        due = {(meta.uid, f"{each} (generation {meta.generation})") for each in sentences}
        if unsaid := due - warned.get(meta.name, set()):  # by this process; an earlier one left its Events
            events = await ctx.client.list(Event, namespace=namespace)
            said = {(each.involved_object.uid, each.message) for each in events if each.reason == _IGNORED}
            for _, message in sorted(unsaid - said):
                ctx.event(_IGNORED, message, warning=True)
            warned[meta.name] = due


async def _holder_of(ctx: Context, domain: str, ic: IngressController) -> str | None:
    """The other IngressController that has the domain. Its going wakes the one that it keeps out."""
    namespace, index = ic.metadata.namespace, (admission.held_domains, domain)
    cached = ctx.list(
        IngressController, namespace=namespace, index=index, view=lambda each: each.metadata.name
    )
    if rival := next((name for name in cached if name != ic.metadata.name), None):
        return rival
    # The cache knows of every admission that was answered, but not of one whose answer was lost.
    for other in await ctx.client.list(IngressController, namespace=namespace):
        if other.metadata.name != ic.metadata.name and domain in admission.held_domains(other):
            raise Pending(f"{other.metadata.name} has just taken the domain {domain}", after=1)
    return None


def _announce(ctx: Context, status: IngressControllerStatus, platform: Platform) -> None:
    verdict, strategy = (
        find_condition(status.conditions, admission.ADMITTED),
        status.endpoint_publishing_strategy,
    )
    if verdict and verdict.status != "True":
        ctx.event("Rejected", verdict.message or "", warning=True)
        return
    ctx.event("Admitted", "The IngressController is valid")
    if strategy and strategy.type == api.LOAD_BALANCER and platform.is_foreign(status.domain or ""):
        message = f"The domain {status.domain} is not under the cluster's baseDomain, so its DNS is Unmanaged"
        ctx.event("DomainNotMatching", message, warning=True)
