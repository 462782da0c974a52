"""What a binding asks of a scheduler with given features, in the terms that the stages use."""

from collections.abc import Mapping

from setpoint import Model
from setpoint.operators.karmada.api import Binding, BindingSpec, BindingStatus, Placement, read_placement
from setpoint.operators.karmada.features import DEFAULT_FEATURES, Features


class Request(Model):
    spec: BindingSpec
    placement: Placement
    features: Features
    replicas: int
    previous: Mapping[str, int]  # in the order of spec.clusters; a cluster that is here is "current"
    is_fresh: bool  # a reschedule was triggered, so the previous result has no claim to stay
    observed_term: str | None

    @property
    def is_workload(self) -> bool:
        return is_workload(self.spec)

    @property
    def has_counts(self) -> bool:
        """Whether its result says how many replicas each cluster gets."""
        return len(self.spec.components) <= 1 and (
            self.replicas > 0 or self.spec.replica_requirements is not None
        )

    @property
    def takes_room(self) -> bool:
        return self.replicas > 0 or bool(self.spec.components)

    @property
    def is_whole(self) -> bool:
        """Whether all its components go to one cluster, so that capacity is counted in complete sets."""
        if not (self.features.components and self.spec.components):
            return False
        limits = self.placement.spread("cluster")
        return limits is not None and limits.min_groups == limits.max_groups == 1


def request_of(binding: Binding, features: Features = DEFAULT_FEATURES) -> Request:
    """Raises `DecodeError` if the binding has no placement that can be read."""
    spec, status = binding.spec, binding.status or BindingStatus()
    triggered, scheduled = spec.reschedule_triggered_at, status.last_scheduled_time
    return Request(
        spec=spec,
        placement=read_placement(spec.placement),
        features=features,
        replicas=max(spec.replicas or 0, 0),
        previous=result_in(spec),
        is_fresh=triggered is not None and scheduled is not None and triggered > scheduled,
        observed_term=status.scheduler_observing_affinity_name or None,
    )


def is_workload(spec: BindingSpec) -> bool:
    return (spec.replicas or 0) > 0 or spec.replica_requirements is not None or bool(spec.components)


def result_in(spec: BindingSpec) -> dict[str, int]:
    result: dict[str, int] = {}
    for each in spec.clusters:
        result[each.name] = result.get(each.name, 0) + max(each.replicas or 0, 0)
    return result
