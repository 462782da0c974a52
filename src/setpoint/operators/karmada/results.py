"""What a pass leaves behind: the binding's result, its status, and Events."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import TypeVar

from setpoint import Condition, Json, replace, with_condition
from setpoint.operators.karmada.api import APPLIED_PLACEMENT, Binding, BindingStatus, TargetCluster
from setpoint.operators.karmada.outcome import Attempt, Decision
from setpoint.operators.karmada.request import result_in

B = TypeVar("B", bound=Binding)


def with_result(binding: B, outcome: Attempt) -> B:
    """The binding with its clusters and applied placement. What is as it should be stays the same object."""
    if outcome.reason not in ("Success", "NoClusterFit"):
        return binding
    meta, spec = binding.metadata, binding.spec
    if result_in(spec) != outcome.clusters:
        targets = [
            TargetCluster(name=name, replicas=count or None) for name, count in outcome.clusters.items()
        ]
        spec = replace(spec, clusters=targets)
    applied = _canonical(spec.placement)
    if not _says(meta.annotations.get(APPLIED_PLACEMENT), applied):
        meta = replace(meta, annotations={**meta.annotations, APPLIED_PLACEMENT: applied})
    return (
        binding
        if meta is binding.metadata and spec is binding.spec
        else replace(binding, metadata=meta, spec=spec)
    )


def _canonical(data: Json) -> str:
    return json.dumps(data, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


def _says(annotation: str | None, applied: str) -> bool:
    """Karmada's own scheduler orders the keys differently, which is no reason to write."""
    try:
        return annotation is not None and (
            annotation == applied or _canonical(json.loads(annotation)) == applied
        )
    except (ValueError, RecursionError):
        return False


def status_after(
    status: BindingStatus | None, outcome: Attempt, generation: int | None, now: datetime
) -> BindingStatus:
    status = status or BindingStatus()
    scheduled = Condition(
        type="Scheduled", status=str(outcome.succeeded), reason=outcome.reason, message=outcome.message
    )
    conditions = with_condition(status.conditions, scheduled, now)
    if not outcome.succeeded:
        return replace(status, conditions=conditions)
    return BindingStatus(
        conditions=conditions,
        last_scheduled_time=now,
        scheduler_observed_generation=generation,
        scheduler_observing_affinity_name=outcome.term or status.scheduler_observing_affinity_name,
    )


def events_of(decision: Decision) -> Iterator[tuple[str, str, bool]]:
    """The reason and message of each Event, and whether it is a warning."""
    for attempt in decision.attempts:
        if attempt.succeeded:
            result = ", ".join([f"{name}:{replicas}" for name, replicas in attempt.clusters.items()])
            yield "ScheduleBindingSucceed", f"{attempt.message} Result: {{{result}}}", False
        else:
            tally = Counter(attempt.rejected.values()).most_common()
            rejected = "".join(f"; {count} left out: {why}" for why, count in tally)
            yield "ScheduleBindingFailed", attempt.message + rejected, True
