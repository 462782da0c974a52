"""Stage 3: the feasible clusters that the spread constraints pick."""

from setpoint.operators.karmada.api import Placement, SpreadConstraint
from setpoint.operators.karmada.outcome import SchedulerError
from setpoint.operators.karmada.ranking import Candidate, total_room
from setpoint.operators.karmada.regions import select_by_region
from setpoint.operators.karmada.request import Request


def select(request: Request, ranked: list[Candidate]) -> list[Candidate]:
    placement = request.placement
    if not placement.spread_constraints or has_fixed_weights(placement):
        return ranked
    by_region, by_cluster = placement.spread("region"), placement.spread("cluster")
    if by_region:
        return select_by_region(request, ranked, by_region, by_cluster or SpreadConstraint())
    if by_cluster:
        return _select_by_cluster(request, ranked, by_cluster)
    raise SchedulerError(
        "spreadConstraints needs a constraint by cluster or by region; the others only filter"
    )


def has_fixed_weights(placement: Placement) -> bool:
    scheduling = placement.replica_scheduling
    if scheduling is None or placement.is_duplicated or scheduling.replica_division_preference != "Weighted":
        return False
    weights = scheduling.weight_preference
    return weights is None or (bool(weights.static_weight_list) and not weights.dynamic_weight)


def _select_by_cluster(
    request: Request, ranked: list[Candidate], limits: SpreadConstraint
) -> list[Candidate]:
    if len(ranked) < limits.min_groups:
        raise SchedulerError(f"fewer clusters are feasible than minGroups, which is {limits.min_groups}")
    if limits.max_groups <= 0:
        raise SchedulerError("the constraint by cluster selects none; give it a maxGroups")
    chosen, spare = ranked[: limits.max_groups], ranked[limits.max_groups :]
    if request.placement.is_duplicated:
        return chosen
    missing = (1 if request.is_whole else request.replicas) - total_room(chosen)
    for at in reversed(range(len(chosen))):
        if missing <= 0 or not spare:
            break
        roomiest = max(range(len(spare)), key=lambda place: spare[place].room)
        if (gain := spare[roomiest].room - chosen[at].room) > 0:
            chosen[at], spare[roomiest] = spare[roomiest], chosen[at]
            missing -= gain
    if missing > 0 and request.is_whole:
        raise SchedulerError("no feasible cluster has room for all the components")
    if missing > 0:
        raise SchedulerError(
            f"{request.replicas} replicas do not fit within maxGroups, which is {limits.max_groups}"
        )
    return chosen
