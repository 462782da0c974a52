"""What an API server or Karmada's webhook would refuse. A file has been through neither."""

from collections.abc import Iterator

from setpoint.operators.karmada.api import Affinity, Binding, Cluster, Placement, read_placement
from setpoint.operators.karmada.policies import Policy

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def problems_in(obj: Binding | Cluster | Policy) -> Iterator[str]:
    """Each as "field: what is wrong". Raises `DecodeError` if the placement cannot be read."""
    if not obj.metadata.name:
        yield "metadata.name: is missing"
    if isinstance(obj, Cluster):
        for at, taint in enumerate(obj.spec.taints):
            yield from _one_of(f"spec.taints[{at}].effect", taint.effect, *_EFFECTS)
        return
    yield from _in_policy(obj) if isinstance(obj, Policy) else _in_binding(obj)
    if obj.spec.placement is not None:
        yield from (f"spec.placement.{each}" for each in _in_placement(read_placement(obj.spec.placement)))


def _in_binding(binding: Binding) -> Iterator[str]:
    spec = binding.spec
    counts = {f"spec.clusters[{at}]": each.replicas for at, each in enumerate(spec.clusters)}
    counts |= {f"spec.components[{at}]": each.replicas for at, each in enumerate(spec.components)}
    for path, count in {"spec": spec.replicas, **counts}.items():
        if not 0 <= (count or 0) < 2**31:
            yield f"{path}.replicas: must be from 0 to {2**31 - 1}"


def _in_policy(policy: Policy) -> Iterator[str]:
    if not policy.spec.resource_selectors:
        yield "spec.resourceSelectors: is missing"
    for at, selector in enumerate(policy.spec.resource_selectors):
        yield from _in_affinity(
            f"spec.resourceSelectors[{at}]", Affinity(label_selector=selector.label_selector)
        )


def _in_placement(placement: Placement) -> Iterator[str]:
    if placement.cluster_affinity:
        if placement.cluster_affinities:
            yield "clusterAffinities: cannot stand beside clusterAffinity; remove one"
        yield from _in_affinity("clusterAffinity", placement.cluster_affinity)
    for at, term in enumerate(placement.cluster_affinities):
        path = f"clusterAffinities[{at}]"
        if not term.affinity_name:
            yield f"{path}.affinityName: is missing"
        yield from _in_affinity(path, term)
        for tier, overflow in enumerate(term.overflow_affinities):
            yield from _in_affinity(f"{path}.overflowAffinities[{tier}]", overflow)
    for at, toleration in enumerate(placement.cluster_tolerations):
        yield from _one_of(f"clusterTolerations[{at}].operator", toleration.operator, "", "Equal", "Exists")
        yield from _one_of(f"clusterTolerations[{at}].effect", toleration.effect, "", *_EFFECTS)
    for at, spread in enumerate(placement.spread_constraints):
        fields = ("", "cluster", "region", "zone", "provider")
        yield from _one_of(f"spreadConstraints[{at}].spreadByField", spread.spread_by_field, *fields)
    if scheduling := placement.replica_scheduling:
        kind, division = scheduling.replica_scheduling_type, scheduling.replica_division_preference
        yield from _one_of("replicaScheduling.replicaSchedulingType", kind, "Duplicated", "Divided")
        yield from _one_of(
            "replicaScheduling.replicaDivisionPreference", division, "", "Weighted", "Aggregated"
        )
        if weights := scheduling.weight_preference:
            path = "replicaScheduling.weightPreference"
            yield from _one_of(f"{path}.dynamicWeight", weights.dynamic_weight, "", "AvailableReplicas")
            for at, entry in enumerate(weights.static_weight_list):
                if entry.weight < 1:
                    yield f"{path}.staticWeightList[{at}].weight: must be at least 1"
                yield from _in_affinity(f"{path}.staticWeightList[{at}].targetCluster", entry.target_cluster)


def _in_affinity(path: str, affinity: Affinity) -> Iterator[str]:
    try:
        if affinity.label_selector:
            affinity.label_selector.matches({})
    except ValueError as error:
        yield f"{path}.labelSelector: {error}"
    for at, each in enumerate(affinity.field_selector.match_expressions if affinity.field_selector else ()):
        place = f"{path}.fieldSelector.matchExpressions[{at}]"
        yield from _one_of(f"{place}.key", each.key, "provider", "region", "zone")
        yield from _one_of(f"{place}.operator", each.operator, "In", "NotIn")


def _one_of(path: str, value: str, *allowed: str) -> Iterator[str]:
    if value not in allowed:
        yield f"{path}: is {value[:60]!r}, but must be one of {', '.join(filter(None, allowed))}"
