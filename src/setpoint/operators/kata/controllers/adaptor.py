"""Follows the PeerPodConfig, with or without a KataConfig: the adaptor, and each node's capacity for VMs.

Both are singletons, so that a second PeerPodConfig cannot start a fight. They are two, so that a change of
a Node does not send again an adaptor that the server has refused.
"""

from contextlib import suppress

from setpoint import Context, Invalid, NotFound, ObjectMeta, Operator, Quantity, Scope
from setpoint.kinds.apps_v1 import DaemonSet
from setpoint.operators.kata.api import AnyKataConfig, NodeWithCapacity, PeerPodConfig
from setpoint.operators.kata.controllers.common import CHANGE_ONLY, has_namespace, namespace_scope
from setpoint.operators.kata.environment import ADAPTOR_IMAGE, Environment
from setpoint.operators.kata.peer_pods.adaptor import NAME, daemon_set, node_selector
from setpoint.operators.kata.peer_pods.names import VM_RESOURCE


def add_to(operator: Operator, env: Environment) -> None:
    namespace = env.peer_pods_namespace
    reads = [Scope(PeerPodConfig, optional=True, subresources=["finalizers"]), Scope(AnyKataConfig)]

    @operator.singleton(
        reads=[*reads, namespace_scope(namespace)], writes=[Scope(DaemonSet, namespace=namespace, name=NAME)]
    )
    async def adaptor(ctx: Context) -> None:
        config = _config(ctx)
        if config is None:
            await ctx.prune()  # an adaptor in another namespace has no owner for the garbage collector
            return
        if config.spec.instance_type:
            ctx.log.warning("spec.instanceType of the PeerPodConfig %s has no effect", config.metadata.name)
        if lacking := [*([] if has_namespace(ctx, namespace) else [namespace]), *env.unset(ADAPTOR_IMAGE)]:
            _warn(ctx, config, "Skipped", f"DaemonSet {NAME} is skipped for lack of {', '.join(lacking)}")
            return
        wanted = daemon_set(config.spec, image=env.image(ADAPTOR_IMAGE), namespace=namespace)
        try:
            if config.metadata.namespace == namespace:
                await ctx.apply(wanted, owner=config, recreate=True)
            else:
                await ctx.apply(wanted, recreate=True)
        except Invalid as refusal:
            _warn(
                ctx, config, "Refused", f"the adaptor is refused until the PeerPodConfig changes: {refusal}"
            )

    @operator.singleton(reads=reads, writes=[Scope(NodeWithCapacity, verbs=CHANGE_ONLY)])
    async def capacity(ctx: Context) -> None:
        if (config := _config(ctx)) is None:
            return
        try:
            limit = Quantity(config.spec.limit or "1")
            for name, held in ctx.list(NodeWithCapacity, labels=node_selector(config.spec), view=_capacity):
                if held != limit:
                    await _set_capacity(ctx, name, limit)
        except (ValueError, Invalid) as error:
            _warn(ctx, config, "Refused", f"check the PeerPodConfig's spec.limit and nodeSelector: {error}")


def _config(ctx: Context) -> PeerPodConfig | None:
    configs = [each for each in ctx.list(PeerPodConfig) if not each.metadata.deletion_timestamp]
    return min(configs, key=lambda each: str(each.metadata.creation_timestamp), default=None)


def _capacity(node: NodeWithCapacity) -> tuple[str, Quantity | None]:
    return node.metadata.name, node.status.capacity.get(VM_RESOURCE)


async def _set_capacity(ctx: Context, name: str, limit: Quantity) -> None:
    node = NodeWithCapacity(metadata=ObjectMeta(name=name))
    with suppress(NotFound):
        await ctx.patch(node, {"status": {"capacity": {VM_RESOURCE: str(limit)}}}, subresource="status")


def _warn(ctx: Context, config: PeerPodConfig, reason: str, message: str) -> None:
    ctx.log.warning("%s", message)
    for obj in (config, *ctx.list(AnyKataConfig, track=False)):
        ctx.event(reason, message, warning=True, on=obj)
