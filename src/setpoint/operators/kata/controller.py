"""`setpoint run kata`: reads the cluster, asks `plan` what to write, and writes it."""

import asyncio
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from setpoint import (
    AlreadyExists,
    Context,
    LabelSelector,
    NotFound,
    ObjectMeta,
    Operator,
    Pending,
    Requeue,
    Scope,
)
from setpoint.kinds.node_v1 import RuntimeClass
from setpoint.operators.kata import api, plan
from setpoint.operators.kata.api import KataConfig, MachineConfig, MachineConfigPool, Node, Pod
from setpoint.operators.kata.pods import PodFinder
from setpoint.operators.kata.status import blocked, with_progress
from setpoint.operators.kata.views import Cluster, PoolView, node_selector, node_view, pool_view, used_labels

POOLS = (api.KATA_POOL, api.WORKER_POOL, api.MASTER_POOL)
ELIGIBILITY_RECHECK_SECONDS = 10
POD_RECHECK_SECONDS = 5


def operator() -> Operator:
    """SANDBOXED_CONTAINERS_EXTENSION names the OS extension (default: kata-containers)."""
    extension = os.environ.get("SANDBOXED_CONTAINERS_EXTENSION") or "kata-containers"
    made, pods = Operator("kata"), PodFinder()
    # The runtime logs why each pass runs at DEBUG. Here that is the record of a rollout, so it is always on.
    logging.getLogger("setpoint.kata.install").setLevel(logging.DEBUG)

    @made.controller(
        KataConfig,
        reads=[Scope(Pod, cache=False)],
        writes=[MachineConfig, MachineConfigPool, Node, Scope(RuntimeClass, name=api.RUNTIME_CLASS)],
    )
    async def install(ctx: Context, kata: KataConfig) -> Requeue | None:
        pools = {name: pool for name in POOLS if (pool := ctx.get(MachineConfigPool, name, view=pool_view))}
        converged = _is_converged(ctx, pools)
        try:
            selector = node_selector(kata, converged=converged)
        except ValueError as error:
            ctx.log.error("spec.kataConfigPoolSelector is invalid: %s", error)
            return None
        cluster = _read_cluster(ctx, kata, pools, converged, selector, extension)
        if plan.should_uninstall(kata):
            await _wait_for_pods(ctx, kata, pods)
            await _write(ctx, kata, plan.uninstall(kata, cluster, ctx.now()))
            return None
        if plan.lacks_eligible_node(kata, cluster):
            why = f"no node has the label {api.ELIGIBILITY_LABEL}=true"
            raise Pending(why, after=ELIGIBILITY_RECHECK_SECONDS)
        kata = await _write(ctx, kata, plan.install(kata, cluster, extension, ctx.now()))
        return Requeue(after=0) if plan.should_uninstall(kata) else None

    return made


def _is_converged(ctx: Context, pools: Mapping[str, PoolView]) -> bool:
    worker = pools.get(api.WORKER_POOL)
    if worker is None or worker.machine_count or len(pools) > 2:
        return False  # whatever other pools there are; not reading them is what keeps them from waking us
    return len(ctx.list(MachineConfigPool, view=_exists)) == 2


def _read_cluster(
    ctx: Context,
    kata: KataConfig,
    pools: Mapping[str, PoolView],
    converged: bool,
    selector: LabelSelector,
    extension: str,
) -> Cluster:
    view = partial(node_view, label_keys=used_labels(kata, selector))
    workers = ctx.list(Node, labels={api.WORKER_LABEL: ""}, view=view)
    # The other nodes are counted, but they are no reason to run.
    others = ctx.list(Node, view=view, keep=lambda node: not node.has(api.WORKER_LABEL), track=False)
    target_has_extension = None
    if converged and (master := pools.get(api.MASTER_POOL)) and master.target:
        target_has_extension = ctx.get(
            MachineConfig, master.target, view=lambda c: c.spec is not None and extension in c.spec.extensions
        )
    return Cluster(
        converged=converged,
        selector=selector,
        pools=pools,
        nodes=tuple(sorted((*workers, *others), key=lambda node: node.name)),
        has_extension_config=bool(ctx.get(MachineConfig, api.EXTENSION_CONFIG, view=_exists)),
        has_runtime_class=bool(ctx.get(RuntimeClass, api.RUNTIME_CLASS, view=_exists)),
        target_has_extension=target_has_extension,
    )


def _exists(obj: object) -> bool:
    return True


async def _wait_for_pods(ctx: Context, kata: KataConfig, pods: PodFinder) -> None:
    if kata.status and (pod := await pods.using(ctx.client, kata.status.runtime_classes)):
        name = str(pod.spec.runtime_class_name)
        await ctx.set_status(kata, with_progress(kata.status, blocked(name), ctx.now()))
        why = f"Pod {pod.metadata.namespace}/{pod.metadata.name} uses the RuntimeClass {name}"
        raise Pending(why, after=POD_RECHECK_SECONDS)


async def _write(ctx: Context, kata: KataConfig, writes: list[plan.Write]) -> KataConfig:
    """Returns the KataConfig with its new status."""
    saved = kata
    for write in writes:
        match write:
            case plan.Save(status):
                saved = await ctx.set_status(kata, status)
            case plan.Create(obj, owned):
                with suppress(AlreadyExists):
                    await ctx.create(obj, owner=kata if owned else None)
            case plan.Delete(obj):
                await ctx.delete(obj)
            case plan.Label(nodes):
                await asyncio.gather(*(_label(ctx, name, wanted) for name, wanted in nodes.items()))
            case plan.Finalizer(present):
                await (ctx.add_finalizer if present else ctx.remove_finalizer)(kata, api.FINALIZER)
    return saved


async def _label(ctx: Context, name: str, wanted: bool) -> None:
    labels = {api.KATA_LABEL: "" if wanted else None}
    with suppress(NotFound):  # its going brings another pass
        await ctx.patch(Node(metadata=ObjectMeta(name=name)), {"metadata": {"labels": labels}})
