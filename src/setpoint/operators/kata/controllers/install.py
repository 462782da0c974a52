"""The KataConfig's controller: the order in which an installation and a removal go through the topics.

It is one controller, since the topics share one condition, and none may make again what a removal deletes.
The finalizer is upstream's, so that either operator can finish what the other began.
"""

from setpoint import Context, Operator, Pending, Requeue
from setpoint.operators.kata import plan
from setpoint.operators.kata.api import (
    ELIGIBILITY_LABEL,
    FINALIZER,
    AnyKataConfig,
    KataConfig,
    KataConfigStatus,
)
from setpoint.operators.kata.controllers import (
    cloud,
    credentials,
    gates,
    image,
    log_level,
    monitoring,
    peer_pods,
    rollout,
)
from setpoint.operators.kata.controllers.common import Memory, Work
from setpoint.operators.kata.environment import Environment
from setpoint.operators.kata.status import Outcome
from setpoint.operators.kata.views import Cluster, wants_peer_pods

ELIGIBILITY_RECHECK_SECONDS = 10


def add_to(operator: Operator, env: Environment) -> None:
    memory = Memory()
    reads = rollout.READS + gates.READS + monitoring.READS + cloud.READS + credentials.READS + image.READS
    writes = rollout.WRITES + log_level.WRITES + monitoring.WRITES + credentials.WRITES + image.WRITES

    @operator.controller(
        KataConfig, reads=reads + peer_pods.reads(env), writes=writes + peer_pods.writes(env)
    )
    async def install(ctx: Context, kata: KataConfig) -> Requeue | None:
        work = Work(ctx, kata, env, memory)
        ages = ctx.list(AnyKataConfig, view=lambda c: (str(c.metadata.creation_timestamp), c.metadata.name))
        if (oldest := min(ages)[1]) != kata.metadata.name:
            work.warn("Duplicate", f"only the oldest KataConfig, {oldest}, is reconciled; delete this one")
            if kata.metadata.deletion_timestamp:
                await ctx.remove_finalizer(kata, FINALIZER)
        elif cluster := rollout.read_cluster(work):
            await (_uninstall if plan.should_uninstall(kata) else _install)(work, cluster)
        return work.end()


async def _install(work: Work, cluster: Cluster) -> None:
    config = await gates.install_config(work, cluster)
    if plan.lacks_eligible_node(work.kata, cluster):
        raise Pending(f"no node has the label {ELIGIBILITY_LABEL}=true", after=ELIGIBILITY_RECHECK_SECONDS)
    if not work.kata.metadata.deletion_timestamp:  # the server then refuses a new one
        await work.ctx.add_finalizer(work.kata, FINALIZER)
    with work.going_on():
        if wants_peer_pods(work.kata):
            await peer_pods.prepare(work, cluster.role)
        writes, outcome = plan.install(work.kata, cluster, config, work.ctx.now())
        await rollout.write(work, writes)
        if outcome:
            await _finish_installation(work, outcome, cluster.placement_label)
    with work.going_on():
        await monitoring.keep_dashboard(work)
    with work.going_on():
        await log_level.keep(work, cluster.role)
    work.runs_again |= plan.should_uninstall(work.kata)  # the pass's own status wakes nobody


async def _finish_installation(work: Work, outcome: Outcome, placement_label: str) -> None:
    with work.going_on():
        await monitoring.keep_monitor(work, placement_label)
    last = outcome.cut_short()
    with work.going_on():
        if work.kata.metadata.deletion_timestamp:
            last = outcome
        elif wants_peer_pods(work.kata):
            last = await peer_pods.turn_on(work, outcome, placement_label)
        else:
            last = await peer_pods.turn_off(work, outcome)
    await rollout.save(work, last.saved(work.ctx.now()))


async def _uninstall(work: Work, cluster: Cluster) -> None:
    stored = work.kata.status or KataConfigStatus()
    if condition := await rollout.blocked_by_pods(work, stored.runtime_classes):
        await rollout.save(work, Outcome(stored, condition).saved(work.ctx.now()))
        return
    writes, outcome = plan.uninstall(work.kata, cluster, work.ctx.now())
    await rollout.write(work, writes)
    if outcome:
        await _finish_removal(work, outcome)


async def _finish_removal(work: Work, outcome: Outcome) -> None:
    kata, last, is_over = work.kata, outcome.cut_short(), False
    with work.going_on():
        await monitoring.remove_monitor(work)
        if wants_peer_pods(kata) or peer_pods.are_present(work, outcome.status):
            await peer_pods.remove_objects(work)
        # Without our finalizer it is over already, and only someone else's holds the KataConfig.
        has_image = wants_peer_pods(kata) and FINALIZER in kata.metadata.finalizers
        stop = await image.delete(work) if has_image else None
        last, is_over = outcome._replace(condition=stop or outcome.condition), stop is None
    await rollout.save(work, last.saved(work.ctx.now()))
    if is_over:
        await monitoring.remove_constraints(work)
        await log_level.remove(work)
        await credentials.withdraw(work)
        await work.ctx.remove_finalizer(kata, FINALIZER)
