"""A stand-in for OpenShift's machine-config operator.

It renders a config for each pool and rolls the pool's nodes to it one at a time. A reboot is only a pause
between two annotations: nothing is installed anywhere.
"""

from collections.abc import Iterable, Sequence

from setpoint import (
    Condition,
    Context,
    LabelSelector,
    Model,
    ObjectMeta,
    Operator,
    Requeue,
    Resource,
    replace,
    with_condition,
)
from setpoint.operators.kata import api
from setpoint.operators.kata.api import ConfigReference, MachineConfig, MachineConfigSpec, Node, PoolSpec

_DESIRED = "machineconfiguration.openshift.io/desiredConfig"
_BACK_AT = "stand-in.setpoint.internal/back-at"


class PoolStatus(Model):
    machine_count: int = 0
    ready_machine_count: int = 0
    updated_machine_count: int = 0
    degraded_machine_count: int = 0
    unavailable_machine_count: int = 0
    conditions: tuple[Condition, ...] = ()


class Pool(
    Resource,
    api_version=api.MachineConfig.api_version,
    kind="MachineConfigPool",
    namespaced=False,
    external=True,
):
    """It has fields that the Kata operator's model leaves out, such as times."""

    spec: PoolSpec
    status: PoolStatus | None = None


def fresh_cluster(*, masters: Sequence[str], workers: Sequence[str]) -> list[Resource]:
    """Pools and nodes at rest. With no workers, the masters have both roles: the cluster is converged."""
    made: list[Resource] = []
    for role, names in ((api.MASTER_POOL, masters), (api.WORKER_POOL, workers)):
        spec = PoolSpec(
            configuration=ConfigReference(name=_rendered(role, ())),
            machine_config_selector=LabelSelector(match_labels={api.ROLE_LABEL: role}),
            node_selector=LabelSelector(match_labels={f"node-role.kubernetes.io/{role}": ""}),
        )
        made.append(
            Pool(metadata=ObjectMeta(name=role), spec=spec, status=PoolStatus(machine_count=len(names)))
        )
        made += [fresh_node(name, role, *([] if workers else [api.WORKER_POOL])) for name in names]
    return made


def fresh_node(name: str, *roles: str) -> Node:
    labels = {f"node-role.kubernetes.io/{role}": "" for role in roles}
    annotations = {api.STATE: "Done", api.CURRENT_CONFIG: _rendered(roles[0], ())}
    return Node(metadata=ObjectMeta(name=name, labels=labels, annotations=annotations))


def stand_in(*, reboot_seconds: float) -> Operator:
    operator = Operator("machine-config-stand-in")

    @operator.singleton(writes=[Pool, MachineConfig, Node])
    async def roll(ctx: Context) -> Requeue | None:
        now = ctx.now().timestamp()
        for node in ctx.list(Node):
            notes = node.metadata.annotations
            if float(notes.get(_BACK_AT, "inf")) <= now:
                await _annotate(
                    ctx, node, {api.STATE: "Done", api.CURRENT_CONFIG: notes[_DESIRED], _BACK_AT: None}
                )
        pools = ctx.list(Pool)
        for pool in pools:
            members = [node for node in ctx.list(Node) if _pool_of(node, pools) == pool.metadata.name]
            await _roll_pool(ctx, pool, members, now + reboot_seconds)
        due = [float(at) for node in ctx.list(Node) if (at := node.metadata.annotations.get(_BACK_AT))]
        return Requeue(after=min(due) - now) if due else None

    return operator


def _rendered(pool: str, parts: Iterable[str]) -> str:
    return "-".join(["rendered", pool, *parts])


def _pool_of(node: Node, pools: Iterable[Pool]) -> str | None:
    """Master comes before a custom pool, and that before worker."""
    labels = node.metadata.labels
    names = [p.metadata.name for p in pools if p.spec.node_selector and p.spec.node_selector.matches(labels)]
    return min(names, key=lambda name: (name != api.MASTER_POOL, name == api.WORKER_POOL), default=None)


async def _render(ctx: Context, pool: Pool) -> str:
    selector = pool.spec.machine_config_selector
    parts = ctx.list(MachineConfig, labels=selector) if selector else ()
    extensions = tuple(sorted({each for part in parts if part.spec for each in part.spec.extensions}))
    files = [part.metadata.name for part in parts if not (part.spec and part.spec.extensions)]
    image = next((part.spec.os_image_url for part in parts if part.spec and part.spec.os_image_url), None)
    name = _rendered(pool.metadata.name, [*extensions, *files])
    if ctx.get(MachineConfig, name) is None:
        spec = MachineConfigSpec(extensions=extensions, os_image_url=image)
        await ctx.create(MachineConfig(metadata=ObjectMeta(name=name), spec=spec))
    return name


async def _roll_pool(ctx: Context, pool: Pool, members: list[Node], back_at: float) -> None:
    target = await _render(ctx, pool)
    pool = await ctx.update(
        pool, replace(pool, spec=replace(pool.spec, configuration=ConfigReference(name=target)))
    )
    rebooting = [node for node in members if _BACK_AT in node.metadata.annotations]
    behind = [
        n for n in members if n in rebooting or n.metadata.annotations.get(api.CURRENT_CONFIG) != target
    ]
    conditions = pool.status.conditions if pool.status else ()
    for name, holds in (("Updating", bool(behind)), ("Updated", not behind)):
        conditions = with_condition(conditions, Condition(type=name, status=str(holds)), ctx.now())
    done = len(members) - len(behind)
    status = PoolStatus(
        machine_count=len(members),
        ready_machine_count=done,
        updated_machine_count=done,
        unavailable_machine_count=min(len(behind), 1),
        conditions=conditions,
    )
    await ctx.set_status(pool, status)
    if behind and not rebooting:
        await _annotate(ctx, behind[0], {api.STATE: "Working", _DESIRED: target, _BACK_AT: str(back_at)})


async def _annotate(ctx: Context, node: Node, changes: dict[str, str | None]) -> None:
    await ctx.patch(node, {"metadata": {"annotations": changes}})
