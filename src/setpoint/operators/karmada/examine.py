"""Which bindings are ours, which of them need a pass, and which clusters can change that."""

import json
from collections.abc import Sequence
from functools import lru_cache

from setpoint import from_dict
from setpoint.operators.karmada.api import APPLIED_PLACEMENT, DEFAULT_SCHEDULER, Affinity, Binding, Placement
from setpoint.operators.karmada.members import Member
from setpoint.operators.karmada.request import Request

_OWNER_LABELS = (
    "propagationpolicy.karmada.io/permanent-id",
    "clusterpropagationpolicy.karmada.io/permanent-id",
    "binding.karmada.io/managed-by",
)


def why_ignored(binding: Binding, scheduler_name: str) -> str | None:
    """Why this scheduler must leave the binding alone, if it must."""
    deleting = binding.metadata.deletion_timestamp is not None
    return why_not_ours(binding, scheduler_name) or ("it is being deleted" if deleting else None)


def why_not_ours(binding: Binding, scheduler_name: str) -> str | None:
    spec, meta = binding.spec, binding.metadata
    if (wanted := spec.scheduler_name or DEFAULT_SCHEDULER) != scheduler_name:
        return f"it is for the scheduler {wanted}"
    if spec.suspension and spec.suspension.scheduling:
        return "its scheduling is suspended"
    if spec.placement is None:
        return "it has no placement"
    if not any(map(meta.labels.get, _OWNER_LABELS)):
        return f"it has no owner's label, such as {_OWNER_LABELS[0]}"
    return None


def urgency(binding: Binding) -> tuple[int, float, int]:
    """Higher for a higher priority, and then for an older binding."""
    given, meta = binding.spec.schedule_priority, binding.metadata
    created = meta.creation_timestamp.timestamp() if meta.creation_timestamp else 0
    version = meta.resource_version or ""  # orders those made within one second
    return (given and given.priority) or 0, -created, -int(version) if version.isdecimal() else 0


def needs_pass(binding: Binding, request: Request, members: Sequence[Member]) -> bool:
    return (
        request.placement.is_duplicated
        or not request.is_workload
        or request.is_fresh
        or _replicas_changed(request)
        or _placement_changed(request, binding.metadata.annotations.get(APPLIED_PLACEMENT))
        or any(each.profile.deleting and each.profile.name in request.previous for each in members)
    )


def schedule_type(binding: Binding, request: Request) -> str:
    """What Karmada's metrics call the pass."""
    scheduling = request.placement.replica_scheduling
    scaled = _replicas_changed(request) or (
        scheduling is not None
        and request.placement.is_duplicated
        and any(count != request.replicas for count in request.previous.values())
    )
    moved = _placement_changed(request, binding.metadata.annotations.get(APPLIED_PLACEMENT))
    return "ScaleSchedule" if scaled and not moved else "ReconcileSchedule"


def _replicas_changed(request: Request) -> bool:
    placement = request.placement
    if request.features.components and request.spec.components and not request.previous:
        return placement.replica_scheduling is not None
    return not placement.is_duplicated and sum(request.previous.values()) != request.replicas


@lru_cache(maxsize=256)
def _parse(annotation: str) -> Placement | None:
    try:
        data = json.loads(annotation)
        return from_dict(Placement, {} if data is None else data)
    except (ValueError, RecursionError):
        return None


def _placement_changed(request: Request, annotation: str | None) -> bool:
    if not annotation:
        return True
    now, then = request.placement, _parse(annotation)
    if then is None or then == now:
        return False
    decisive = ("cluster_affinity", "cluster_tolerations", "spread_constraints", "replica_scheduling")
    if any(getattr(now, field) != getattr(then, field) for field in decisive):
        return True
    term = now.term(request.observed_term)
    return term is None or term != then.term(request.observed_term)


def watched_affinity(placement: Placement, observed_term: str | None, *, lagging: bool) -> Affinity | None:
    """A change of a cluster that matches this, before or after, is a reason to examine. None matches all."""
    if not placement.cluster_affinities:
        return placement.cluster_affinity
    return None if lagging else placement.term(observed_term) or placement.cluster_affinities[0]
