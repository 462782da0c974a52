"""Stage 4: how many replicas each selected cluster gets."""

from collections.abc import Mapping, Sequence

from setpoint.operators.karmada.affinity import matches
from setpoint.operators.karmada.api import (
    ReplicaScheduling,
    StaticWeight,
    TargetComponent,
    Term,
    WeightPreference,
)
from setpoint.operators.karmada.outcome import SchedulerError, Unschedulable
from setpoint.operators.karmada.ranking import Candidate, total_room
from setpoint.operators.karmada.request import Request
from setpoint.operators.karmada.sharing import share


def assign(request: Request, term: Term | None, selected: list[Candidate]) -> dict[str, int]:
    if not request.has_counts:
        return {each.name: 0 for each in selected}
    if term and term.overflow_affinities:
        result = _by_tier(request, selected)
    else:
        result = _by_strategy(request, selected, request.replicas)
    if request.features.empty_workloads:
        return {each.name: result.get(each.name, 0) for each in selected}
    return {name: replicas for name, replicas in result.items() if replicas}


def components_of(request: Request) -> tuple[TargetComponent, ...]:
    """What each entry of a result lists."""
    components = request.spec.components
    if len(components) < 2 or not request.is_whole:
        return ()
    return tuple(TargetComponent(name=each.name, replicas=each.replicas) for each in components)


def _by_tier(request: Request, selected: list[Candidate]) -> dict[str, int]:
    result: dict[str, int] = {}
    unplaced = request.replicas
    for tier in sorted({each.tier for each in selected}):
        if not unplaced:
            break
        group = [each for each in selected if each.tier == tier]
        replicas = min(total_room(group), unplaced)
        result |= _by_strategy(request, group, replicas)
        unplaced -= replicas
    if unplaced:
        raise _too_little_room(request)
    return result


def _by_strategy(request: Request, selected: list[Candidate], replicas: int) -> dict[str, int]:
    if request.placement.is_duplicated:
        return {each.name: replicas for each in selected}
    scheduling = request.placement.replica_scheduling or ReplicaScheduling()
    division, weights = (
        scheduling.replica_division_preference,
        scheduling.weight_preference or WeightPreference(),
    )
    if division not in ("Weighted", "Aggregated"):
        raise SchedulerError("Divided needs a replicaDivisionPreference of Weighted or Aggregated")
    if division == "Weighted" and not weights.dynamic_weight:
        return share(
            replicas, _static_weights(weights.static_weight_list, selected), request.spec.resource.uid
        )
    return _by_capacity(request, selected, replicas, aggregate=division == "Aggregated")


def _static_weights(listed: Sequence[StaticWeight], selected: list[Candidate]) -> dict[str, int]:
    weights = {
        each.name: max(
            [0, *[entry.weight for entry in listed if matches(entry.target_cluster, each.profile)]]
        )
        for each in selected
    }
    # These defaults are what karmada#3393 wrote into the cached binding. Here they cannot leave the pass.
    return weights if any(weights.values()) else dict.fromkeys(weights, 1)


def _by_capacity(
    request: Request, selected: list[Candidate], replicas: int, *, aggregate: bool
) -> dict[str, int]:
    free = {each.name: each.free for each in selected}
    kept = {name: count for name, count in request.previous.items() if name in free}
    held = sum(kept.values())
    if request.is_fresh:
        weights, kept = {each.name: each.room for each in selected}, {}
    elif held == replicas:
        return kept
    elif held > replicas:
        weights, kept = kept, {}
    else:
        weights, replicas = free, replicas - held
    if sum(weights.values()) < replicas:
        raise _too_little_room(request)
    shares = share(
        replicas, _fewest(weights, replicas, kept) if aggregate else weights, request.spec.resource.uid
    )
    return shares | {name: count + shares.get(name, 0) for name, count in kept.items()}


def _fewest(weights: Mapping[str, int], replicas: int, kept: Mapping[str, int]) -> dict[str, int]:
    """The fewest clusters that can take the replicas, those that have some already coming first."""
    fewest = {}
    for name in sorted(weights, key=lambda name: (not kept.get(name), -weights[name])):
        if replicas <= 0:
            break
        fewest[name] = weights[name]
        replicas -= weights[name]
    return fewest


def _too_little_room(request: Request) -> Unschedulable:
    return Unschedulable(f"the selected clusters have too little capacity for {request.replicas} replicas")
