"""What a pass leaves behind: the binding's result, its status, and Events.

Result and status are two writes, and once the first is stored the binding may need no further pass. So the
first carries a `Report` of all that the second will say, from which any process can finish the job.
"""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import TypeVar

from setpoint import ApiError, Condition, Json, Model, from_dict, replace, to_dict, with_condition
from setpoint.operators.karmada.api import APPLIED_PLACEMENT, Binding, BindingStatus, TargetCluster
from setpoint.operators.karmada.outcome import SUCCEEDED, Attempt
from setpoint.operators.karmada.request import result_in

B = TypeVar("B", bound=Binding)

LAST_RESULT = "scheduler.setpoint.internal/last-result"


class Report(Model):
    """A pass, as its status tells it. This is stored in clusters, so its fields can only be added to."""

    reason: str
    time: datetime
    generation: int  # of the binding, once the result is stored
    uid: str | None = None  # a copy of the binding, as from a backup, counts its generations anew
    term: str | None = None
    failure: str | None = None

    @property
    def succeeded(self) -> bool:
        return self.reason == "Success"


def report_of(binding: Binding, outcome: Attempt, now: datetime) -> Report:
    return Report(
        reason=outcome.reason,
        time=now,
        generation=binding.metadata.generation or 0,
        uid=binding.metadata.uid,
        term=outcome.term,
        failure=None if outcome.succeeded else outcome.message,
    )


def refused(report: Report, error: Exception) -> Report:
    """The report of a pass whose result could not be written."""
    failure = f"the result could not be written: {error}"
    if isinstance(error, ApiError) and (error.code, error.reason) == (403, "QuotaExceeded"):
        return replace(report, reason="QuotaExceeded", failure=failure)
    if report.reason == "NoClusterFit":
        return replace(report, failure=f"{report.failure}; {failure}")
    return replace(report, reason="SchedulerError", failure=failure)


def with_result(binding: B, outcome: Attempt, now: datetime) -> B:
    """The binding with its clusters and annotations. One that is as it should be stays the same object."""
    if outcome.reason not in ("Success", "NoClusterFit"):
        return binding
    meta, spec, report = binding.metadata, binding.spec, report_of(binding, outcome, now)
    same_components = all(each.components == outcome.components for each in spec.clusters)
    if result_in(spec) != outcome.clusters or not same_components:
        targets = [
            TargetCluster(name=name, replicas=count or None, components=outcome.components)
            for name, count in outcome.clusters.items()
        ]
        spec, report = replace(spec, clusters=targets), replace(report, generation=report.generation + 1)
    applied = _canonical(spec.placement)
    annotations = (
        {} if _says(meta.annotations.get(APPLIED_PLACEMENT), applied) else {APPLIED_PLACEMENT: applied}
    )
    if spec is binding.spec and not annotations:
        return binding
    annotations = {**meta.annotations, **annotations, LAST_RESULT: _canonical(to_dict(report))}
    return replace(binding, metadata=replace(meta, annotations=annotations), spec=spec)


def stored_report(binding: Binding) -> Report | None:
    """That of the last pass to write this binding's result."""
    try:
        report = from_dict(Report, json.loads(binding.metadata.annotations[LAST_RESULT]))
    except (KeyError, ValueError, RecursionError):
        return None
    return report if report.uid == binding.metadata.uid else None


def unreported(binding: Binding, *, due: bool) -> Report | None:
    """The report of a result that the status does not tell of yet. `due`: the binding needs a pass."""
    generation = binding.metadata.generation or 0
    observed = (binding.status and binding.status.scheduler_observed_generation) or 0
    report = stored_report(binding) if observed < generation else None
    if report is None or not observed < report.generation <= generation:
        return None
    # A failure leaves the observed generation behind anyway, and a further pass tells of it afresh.
    return report if report.succeeded or (report.generation == generation and not due) else None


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


def status_after(status: BindingStatus | None, report: Report) -> BindingStatus:
    status = status or BindingStatus()
    scheduled = Condition(
        type="Scheduled",
        status=str(report.succeeded),
        reason=report.reason,
        message=report.failure or SUCCEEDED,
    )
    conditions = with_condition(status.conditions, scheduled, report.time)
    if not report.succeeded:
        return replace(status, conditions=conditions)
    return replace(
        status,
        conditions=conditions,
        last_scheduled_time=report.time,
        scheduler_observed_generation=report.generation,
        scheduler_observing_affinity_name=report.term or status.scheduler_observing_affinity_name,
    )


def success_message(result: Mapping[str, int]) -> str:
    listed = ", ".join([f"{name}:{replicas}" for name, replicas in result.items()])
    return f"{SUCCEEDED} Result: {{{listed}}}"
