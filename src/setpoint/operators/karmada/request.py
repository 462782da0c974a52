"""What a binding asks for, in the terms that the stages use."""

from collections.abc import Mapping

from setpoint import Model
from setpoint.operators.karmada.api import Binding, BindingSpec, BindingStatus, Placement, read_placement


class Request(Model):
    spec: BindingSpec
    placement: Placement
    replicas: int
    previous: Mapping[str, int]  # in the order of spec.clusters; a cluster that is here is "current"
    is_workload: bool
    is_fresh: bool  # a reschedule was triggered, so the previous result has no claim to stay
    observed_term: str | None


def request_of(binding: Binding) -> Request:
    """Raises `DecodeError` if the binding has no placement that can be read."""
    spec, status = binding.spec, binding.status or BindingStatus()
    replicas = max(spec.replicas or 0, 0)
    triggered, scheduled = spec.reschedule_triggered_at, status.last_scheduled_time
    return Request(
        spec=spec,
        placement=read_placement(spec.placement),
        replicas=replicas,
        previous=result_in(spec),
        is_workload=replicas > 0 or spec.replica_requirements is not None,
        is_fresh=triggered is not None and scheduled is not None and triggered > scheduled,
        observed_term=status.scheduler_observing_affinity_name or None,
    )


def result_in(spec: BindingSpec) -> dict[str, int]:
    result: dict[str, int] = {}
    for each in spec.clusters:
        result[each.name] = result.get(each.name, 0) + max(each.replicas or 0, 0)
    return result
