"""The Available condition: what the work's feedback says of the add-on's Deployments."""

from collections.abc import Iterator
from datetime import datetime

from setpoint import Condition, replace, with_condition
from setpoint.operators.ocm.addon._works import deployments_in
from setpoint.operators.ocm.api import AddOnStatus, ManagedCluster, ManifestStatus, ManifestWork, WorkSpec
from setpoint.operators.ocm.common import find, status_of


def with_health(
    status: AddOnStatus,
    name: str,
    cluster: ManagedCluster,
    work: ManifestWork | None,
    rendered: WorkSpec | None,
    now: datetime,
) -> AddOnStatus:
    """`rendered` is None if nothing can be rendered now."""
    out_of_touch = status_of(cluster.status.conditions, "ManagedClusterConditionAvailable") == "Unknown"
    if out_of_touch or find(status.conditions, "ManifestApplied") is None:
        return status
    verdict = _of_work(work) or (work and rendered and _of_feedback(name, work, rendered))
    if not verdict:
        return status
    value, reason, message = verdict
    condition = Condition(type="Available", status=value, reason=reason, message=message)
    return replace(status, conditions=with_condition(status.conditions, condition, now))


def _of_work(work: ManifestWork | None) -> tuple[str, str, str] | None:
    if work is None:
        return "Unknown", "WorkNotFound", "Addon manifestWork is not found"
    available = find(work.status.conditions, "Available")
    if available is None:
        return "Unknown", "WorkNotApplied", "Addon manifestWork is not applied yet"
    return ("False", "WorkNotApplied", available.message or "") if available.status == "False" else None


def _of_feedback(name: str, work: ManifestWork, rendered: WorkSpec) -> tuple[str, str, str]:
    problems = [_problem(each) for each in _feedback(work, rendered)]
    if not problems:
        return "Unknown", "NoProbeResult", "Probe results are not returned"
    if problem := next(filter(None, problems), None):
        return "False", "ProbeUnavailable", f"Probe addon unavailable with err {problem}"
    return "True", "ProbeAvailable", f"{name} add-on is available."


def _feedback(work: ManifestWork, rendered: WorkSpec) -> Iterator[ManifestStatus]:
    for deployment in deployments_in(rendered):
        if (deployment.get("spec") or {}).get("replicas") == 0:
            continue
        wanted = (
            "apps",
            "deployments",
            deployment["metadata"].get("namespace") or "",
            deployment["metadata"]["name"],
        )
        for entry in work.status.resource_status.manifests:
            meta = entry.resource_meta
            if (
                meta.group,
                meta.resource,
                meta.namespace,
                meta.name,
            ) == wanted and entry.status_feedback.values:
                yield entry


def _problem(entry: ManifestStatus) -> str | None:
    values = {each.name: each.field_value.integer for each in entry.status_feedback.values}
    ready, wanted = values.get("ReadyReplicas"), values.get("Replicas")
    if ready is None:
        return "readyReplica is not probed"
    if wanted is None:
        return "desiredNumberReplicas is not probed"
    if wanted > 0 and ready <= 0:
        path = f"{entry.resource_meta.namespace}/{entry.resource_meta.name}"
        return f"desiredNumberReplicas is {wanted} but readyReplica is 0 for deployments {path}"
    return None
