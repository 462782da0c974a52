"""One pass for a ClusterManagementAddOn: list its configs, install it on its placements, and roll it out."""

from contextlib import suppress

from setpoint import AlreadyExists, Context, NotFound, ObjectMeta, OwnerReference, Pending, Requeue
from setpoint.operators.ocm.api import (
    PLACEMENT,
    ClusterManagementAddOn,
    ManagedCluster,
    ManagedClusterAddOn,
    Placement,
    PlacementDecision,
    PlacementStrategy,
)
from setpoint.operators.ocm.common import Malformed, controller_reference, names_of
from setpoint.operators.ocm.manager.annotations import Seen, addon_annotations, copied, digests_of
from setpoint.operators.ocm.manager.groups import Decision, clusters_in, decision_of, groups_of
from setpoint.operators.ocm.manager.layers import by_placements, is_self_managed, placements_of, progression
from setpoint.operators.ocm.manager.plan import Member, Planner, Selection, Step, member_of, taken
from setpoint.operators.ocm.manager.settings import settings_of
from setpoint.operators.ocm.setbacks import Setbacks


class Memory:
    """What the manager keeps between passes. A restart loses it, and needs none of it.

    An object that is gone gets no pass, so it is those that arrive that clear its entry away.
    """

    def __init__(self) -> None:
        self.planners: dict[str, Planner] = {}
        self.annotations: dict[tuple[str, str], Seen] = {}  # by cluster and add-on
        self._annotations_kept = 0

    def planner(self, ctx: Context, addon: str) -> Planner:
        if addon not in self.planners:
            for name in list(self.planners):
                if ctx.get(ClusterManagementAddOn, name, track=False) is None:
                    del self.planners[name]
            self.planners[addon] = Planner()
        return self.planners[addon]

    def tidy_annotations(self, ctx: Context) -> None:
        """Only once their number has doubled, so that the cost for each add-on is constant."""
        if len(self.annotations) > 2 * self._annotations_kept:
            for (cluster, name), seen in list(self.annotations.items()):
                if seen.uid and ctx.get(ManagedClusterAddOn, name, namespace=cluster, track=False) is None:
                    del self.annotations[cluster, name]
            self._annotations_kept = len(self.annotations)


async def manage(ctx: Context, cma: ClusterManagementAddOn, memory: Memory) -> Requeue | None:
    setbacks = Setbacks()
    with setbacks.noted():
        await ctx.set_status(cma, progression(cma))
    for part in (install, configure):
        latest = ctx.get(ClusterManagementAddOn, cma.metadata.name, track=False)  # a part may take a while
        if latest is not None and is_managed(latest):
            with setbacks.noted():
                await part(ctx, latest, memory, setbacks)
    return setbacks.outcome()


async def install(ctx: Context, cma: ClusterManagementAddOn, memory: Memory, setbacks: Setbacks) -> None:
    if not by_placements(cma):
        return
    name = cma.metadata.name
    listed = [each for each in placements_of(cma) if read_group_size(ctx, each) is not None]
    wanted = clusters_in(decision for each in listed for decision in read_decisions(ctx, each))
    present = {member.cluster for member in read_members(ctx, name)}

    async def add(cluster: str) -> None:
        annotations = ctx.get(ManagedCluster, cluster, view=addon_annotations)
        if annotations is None:
            raise Pending(f"ManagedCluster {cluster} does not exist")
        meta = ObjectMeta(
            name=name, namespace=cluster, annotations=annotations and copied({}, {}, annotations)
        )
        memory.annotations[cluster, name] = Seen(None, digests_of(annotations))
        try:
            await ctx.create(ManagedClusterAddOn(metadata=meta), owner=cma)
        except AlreadyExists:
            setbacks.look_again(after=0)

    async def remove(cluster: str) -> None:
        if addon := ctx.get(ManagedClusterAddOn, name, namespace=cluster, track=False):
            await ctx.delete(addon)

    await setbacks.each(sorted(present - wanted), remove)
    if as_owner(cma):
        await setbacks.each(sorted(wanted - present), add)


async def configure(ctx: Context, cma: ClusterManagementAddOn, memory: Memory, setbacks: Setbacks) -> None:
    name = cma.metadata.name
    if cma.status != progression(cma):
        # Add-ons take Configured to mean that their references are complete (addon-framework#381).
        raise Pending("its status does not list the configs of its spec yet")
    selections = [read_selection(ctx, name, each) for each in placements_of(cma)]
    steps, status, after = memory.planner(ctx, name).plan(cma, selections, read_members(ctx, name), ctx.now())

    async def take(step: Step) -> None:
        addon = ctx.get(ManagedClusterAddOn, name, namespace=step.member.cluster, track=False)
        # One that has changed since the plan was made has already asked for another pass.
        if addon is not None and member_of(addon) == step.member:
            with suppress(NotFound):
                await ctx.set_status(addon, taken(step, addon.status, ctx.now()))

    await setbacks.each(steps, take)
    if any(step.desired is not None for step in steps):
        setbacks.look_again(after=0)  # an add-on with nothing to apply is done at once, and frees its slot
    if after is not None:
        setbacks.look_again(after=after)
    await ctx.set_status(cma, status)


def read_selection(ctx: Context, addon: str, placement: PlacementStrategy) -> Selection:
    path = f"{placement.namespace}/{placement.name}"
    group_size = read_group_size(ctx, placement)
    if group_size is None:
        raise Pending(f"Placement {path} does not exist")
    try:
        settings = settings_of(placement.rollout_strategy, group_size)
        return Selection(settings, groups_of(read_decisions(ctx, placement)))
    except Malformed as error:
        problem = f"ClusterManagementAddOn {addon} cannot roll out to placement {path}: {error}"
        report(ctx, problem)
        raise Pending(problem) from None  # only an edit can mend it


def read_group_size(ctx: Context, placement: PlacementStrategy) -> int | str | None:
    """None if the Placement does not exist."""
    return ctx.get(Placement, placement.name, namespace=placement.namespace, view=clusters_per_group)


def read_decisions(ctx: Context, placement: PlacementStrategy) -> tuple[Decision, ...]:
    labels = {PLACEMENT: placement.name}
    return ctx.list(PlacementDecision, namespace=placement.namespace, labels=labels, view=decision_of)


def read_members(ctx: Context, addon: str) -> tuple[Member, ...]:
    return ctx.list(ManagedClusterAddOn, index=(names_of, addon), view=member_of)


def report(ctx: Context, problem: str) -> None:
    ctx.log.warning("%s", problem)
    ctx.event("Malformed", problem, warning=True)


# Views. Each step of a rollout rewrites the ClusterManagementAddOn, and its add-ons must sleep through that.


def is_managed(cma: ClusterManagementAddOn) -> bool:
    return not is_self_managed(cma)


def as_owner(cma: ClusterManagementAddOn) -> OwnerReference | None:
    """None while it is being deleted: giving it add-ons then would fight the garbage collector."""
    return controller_reference(cma) if is_managed(cma) and not cma.metadata.deletion_timestamp else None


def clusters_per_group(placement: Placement) -> int | str:
    return placement.spec.decision_strategy.group_strategy.clusters_per_decision_group or 0
