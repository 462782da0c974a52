"""Reads pools and nodes for `plan`, and makes the writes that it asks for."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

from setpoint import Condition, Context, LabelSelector, NotFound, ObjectMeta, Pending, Scope
from setpoint.kinds.node_v1 import RuntimeClass
from setpoint.operators.kata import api, plan, views
from setpoint.operators.kata.api import MachineConfig, MachineConfigPool, Node, Pod
from setpoint.operators.kata.controllers.common import CHANGE_ONLY, MAKE_ONLY, Scopes, Work
from setpoint.operators.kata.status import blocked
from setpoint.operators.kata.views import Cluster, PoolView

POD_RECHECK_SECONDS = 5

READS: Scopes = [Scope(Pod, cache=False, verbs=["list"])]
WRITES: Scopes = [
    Scope(MachineConfig, verbs=MAKE_ONLY),  # with no right to change one, which would reboot nodes
    Scope(MachineConfigPool, verbs=MAKE_ONLY),
    Scope(Node, verbs=CHANGE_ONLY),
    Scope(RuntimeClass, name=api.RUNTIME_CLASS, verbs=MAKE_ONLY),
]

_POOLS = (api.KATA_POOL, api.WORKER_POOL, api.MASTER_POOL)


def read_cluster(work: Work) -> Cluster | None:
    """None if the KataConfig's selector is invalid."""
    ctx = work.ctx
    pools = {
        name: pool for name in _POOLS if (pool := ctx.get(MachineConfigPool, name, view=views.pool_view))
    }
    converged = _is_converged(ctx, pools)
    if converged and views.has_pool_selector(work.kata):
        work.warn("SelectorIgnored", "spec.kataConfigPoolSelector has no effect on a converged cluster")
    try:
        selector = views.node_selector(work.kata, converged=converged)
    except ValueError as error:
        ctx.log.error("spec.kataConfigPoolSelector is invalid: %s", error)
        return None
    return Cluster(
        converged=converged,
        selector=selector,
        pools=pools,
        nodes=_nodes(work, selector),
        has_install_config=any(ctx.exists(MachineConfig, name) for name in api.INSTALL_CONFIGS),
        has_runtime_class=ctx.exists(RuntimeClass, api.RUNTIME_CLASS),
        target_has_kata=_has_kata(work, pools.get(api.MASTER_POOL)) if converged else None,
    )


def _is_converged(ctx: Context, pools: Mapping[str, PoolView]) -> bool:
    worker = pools.get(api.WORKER_POOL)
    if worker is None or worker.machine_count or len(pools) > 2:
        return False  # whatever other pools there are; not reading them is what keeps them from waking us
    return len(ctx.list(MachineConfigPool, view=lambda pool: pool.metadata.name)) == 2


def _nodes(work: Work, selector: LabelSelector) -> tuple[views.NodeView, ...]:
    view = partial(views.node_view, label_keys=views.used_labels(work.kata, selector))
    workers = work.ctx.list(Node, labels={api.WORKER_LABEL: ""}, view=view)
    # The other nodes are counted, but they are no reason to run.
    others = work.ctx.list(Node, view=view, keep=lambda node: not node.has(api.WORKER_LABEL), track=False)
    return tuple(sorted((*workers, *others), key=lambda node: node.name))


def _has_kata(work: Work, pool: PoolView | None) -> bool | None:
    if pool is None or not pool.target:
        return None
    image = work.ctx.get(
        MachineConfig, api.IMAGE_CONFIG, view=lambda c: c.spec.os_image_url if c.spec else None
    )
    view = partial(views.installs_kata, extension=work.env.extension, os_image=image)
    return work.ctx.get(MachineConfig, pool.target, view=view)


async def blocked_by_pods(work: Work, runtime_classes: Collection[str]) -> Condition | None:
    """The condition to set, if a Pod uses one of those. The pass then ends with a timer."""
    pod = await work.memory.pods.using(work.ctx.client, runtime_classes)
    if pod is None:
        return None
    name = str(pod.spec.runtime_class_name)
    why = f"Pod {pod.metadata.namespace}/{pod.metadata.name} uses the RuntimeClass {name}"
    work.put_off(Pending(why, after=POD_RECHECK_SECONDS))
    return blocked(name)


async def save(work: Work, status: api.KataConfigStatus) -> None:
    work.kata = await work.ctx.set_status(work.kata, status)


async def write(work: Work, writes: list[plan.Write]) -> None:
    for each in writes:
        match each:
            case plan.Save(status):
                await save(work, status)
            case plan.Create(obj, owned):
                await work.make(obj, owned=owned)
            case plan.Delete(obj):
                await work.ctx.delete(obj)
            case plan.Label(nodes):
                await asyncio.gather(*(_label(work.ctx, name, wanted) for name, wanted in nodes.items()))


async def _label(ctx: Context, name: str, wanted: bool) -> None:
    labels = {api.KATA_LABEL: "" if wanted else None}
    with suppress(NotFound):  # its going brings another pass
        await ctx.patch(Node(metadata=ObjectMeta(name=name)), {"metadata": {"labels": labels}})
