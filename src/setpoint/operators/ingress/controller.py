"""`setpoint run ingress`: five small controllers that share their caches."""

from contextlib import suppress

from setpoint import (
    AlreadyExists,
    Context,
    LabelSelector,
    LabelSelectorRequirement,
    ObjectMeta,
    Operator,
    Pending,
    Requeue,
    Resource,
    Scope,
)
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import Namespace, Pod, Service
from setpoint.operators.ingress import admission, api
from setpoint.operators.ingress.api import (
    ROUTER_NAMESPACE,
    ClusterOperator,
    Infrastructure,
    IngressConfig,
    IngressController,
    IngressControllerSpec,
    OperandVersion,
)
from setpoint.operators.ingress.cluster_operator import health_of, operator_status, related_objects
from setpoint.operators.ingress.platform import Platform, platform_of
from setpoint.operators.ingress.routers import keep_router, remove_router

NAMESPACE_LABELS = {
    "name": ROUTER_NAMESPACE,
    "network.openshift.io/policy-group": "ingress",
    "pod-security.kubernetes.io/enforce": "privileged",
}
_CONFIGS = [Scope(IngressConfig, name=api.CONFIG), Scope(Infrastructure, name=api.CONFIG)]
_ROUTER_NAMESPACE = Scope(Namespace, name=ROUTER_NAMESPACE)
_ROUTER_OBJECTS = [Scope(Deployment, namespace=ROUTER_NAMESPACE), Scope(Service, namespace=ROUTER_NAMESPACE)]
_ROUTER_PODS = Scope(
    Pod,
    namespace=ROUTER_NAMESPACE,
    labels=LabelSelector(match_expressions=(LabelSelectorRequirement(key=api.POD_LABEL, operator="Exists"),)),
)


def operator(
    *, image: str, release_version: str = "unknown", namespace: str = "openshift-ingress-operator"
) -> Operator:
    """--image is the router's. --namespace is where the IngressControllers are."""
    if not image or image != image.strip():
        raise ValueError(f"--image is {image!r}; give the router's image, such as example.com/router:1")
    made = Operator("ingress")
    ics = Scope(IngressController, namespace=namespace)
    versions = (
        OperandVersion(name="operator", version=release_version),
        OperandVersion(name="ingress-controller", version=image),
    )

    @made.controller(ics, reads=_CONFIGS, workers=1)  # one at a time, or two could take the same domain
    async def admit(ctx: Context, ic: IngressController) -> None:
        if ic.metadata.deletion_timestamp or admission.admitted_router(ic):
            return
        domain = admission.domain_of(ic, _platform(ctx))
        rival = await _holder_of(ctx, domain, ic) if domain else None
        await ctx.set_status(ic, admission.admit(ic, domain, rival, ctx.now()))

    @made.controller(ics, reads=[*_CONFIGS, _ROUTER_NAMESPACE, _ROUTER_PODS], writes=_ROUTER_OBJECTS)
    async def router(ctx: Context, ic: IngressController) -> Requeue | None:
        labels = {api.POD_LABEL: ic.metadata.name}
        pods = ctx.list(Pod, namespace=ROUTER_NAMESPACE, labels=labels, view=lambda pod: pod.metadata.name)
        if ic.metadata.deletion_timestamp:
            await remove_router(ctx, ic, has_pods=bool(pods))
        elif admitted := admission.admitted_router(ic):
            platform = _platform(ctx)
            _wait_for_namespace(ctx, ROUTER_NAMESPACE)
            return await keep_router(ctx, ic, admitted, platform, image)
        return None

    @made.singleton(
        reads=[ics, _ROUTER_NAMESPACE], writes=[Scope(ClusterOperator, name=api.CLUSTER_OPERATOR)]
    )
    async def status(ctx: Context) -> None:
        ours = ctx.get(ClusterOperator, api.CLUSTER_OPERATOR)
        ours = ours or await ctx.create(ClusterOperator(metadata=ObjectMeta(name=api.CLUSTER_OPERATOR)))
        healths = ctx.list(IngressController, namespace=namespace, view=health_of)
        related = related_objects(namespace, has_router_namespace=_exists(ctx, Namespace, ROUTER_NAMESPACE))
        await ctx.set_status(ours, operator_status(ours.status, healths, versions, related, ctx.now()))

    @made.singleton(reads=[*_CONFIGS, Scope(Namespace, name=namespace)], writes=[ics])
    async def default(ctx: Context) -> None:
        if _exists(ctx, IngressController, api.DEFAULT, namespace):
            return
        platform = _platform(ctx)
        if not platform.external_control_plane:
            _wait_for_namespace(ctx, namespace)
            meta = ObjectMeta(name=api.DEFAULT, namespace=namespace)
            spec = IngressControllerSpec(replicas=platform.default_replicas)
            with suppress(AlreadyExists):
                await ctx.create(IngressController(metadata=meta, spec=spec))

    @made.singleton(writes=[_ROUTER_NAMESPACE])
    async def router_namespace(ctx: Context) -> None:
        wanted = Namespace(metadata=ObjectMeta(name=ROUTER_NAMESPACE, labels=NAMESPACE_LABELS))
        if _exists(ctx, Namespace, ROUTER_NAMESPACE):
            await ctx.patch(wanted, {"metadata": {"labels": NAMESPACE_LABELS}})
        else:
            await ctx.create(wanted)

    return made


def _platform(ctx: Context) -> Platform:
    config, infrastructure = ctx.get(IngressConfig, api.CONFIG), ctx.get(Infrastructure, api.CONFIG)
    if config is None or infrastructure is None:
        missing = "infrastructures" if config else "ingresses"
        raise Pending(f"{missing}.config.openshift.io/{api.CONFIG} does not exist")
    return platform_of(config, infrastructure)


def _exists(ctx: Context, kind: type[Resource], name: str, namespace: str | None = None) -> bool:
    return bool(ctx.get(kind, name, namespace=namespace, view=lambda _: True))


def _wait_for_namespace(ctx: Context, name: str) -> None:
    if not _exists(ctx, Namespace, name):
        raise Pending(f"the namespace {name} does not exist")


async def _holder_of(ctx: Context, domain: str, ic: IngressController) -> str | None:
    """The other IngressController that has the domain. Its going wakes the one that it keeps out."""
    namespace, index = ic.metadata.namespace, (admission.held_domains, domain)
    cached = ctx.list(
        IngressController, namespace=namespace, index=index, view=lambda each: each.metadata.name
    )
    if rival := admission.rival_among(cached, ic):
        return rival
    # The cache knows of every admission that was answered, but not of one whose answer was lost.
    stored = await ctx.client.list(IngressController, namespace=namespace)
    holders = (each.metadata.name for each in stored if domain in admission.held_domains(each))
    if rival := admission.rival_among(holders, ic):
        raise Pending(f"{rival} has just taken the domain {domain}", after=1)
    return None
