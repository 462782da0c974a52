"""The probers: what the works ask the managed cluster to report, and what that says of the add-on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from setpoint import Condition, Json, Model, find_condition
from setpoint.operators.ocm.addon._manifests import Identifier, identifier_of
from setpoint.operators.ocm.api import FieldValue, ManagedCluster, ManagedClusterAddOn, ManifestWork
from setpoint.operators.ocm.common import status_of

WELL_KNOWN = {"type": "WellKnownStatus"}


class Feedback(Model):
    """What the managed cluster reports of one object. A value is an int, a bool or text."""

    group: str = ""
    resource: str
    namespace: str = ""
    name: str
    values: Mapping[str, Json] = {}


Checker = Callable[[Sequence[Feedback], ManagedCluster, ManagedClusterAddOn], str | None]


@dataclass(frozen=True, kw_only=True)
class WorkProber:
    """Judges an add-on by the fields that it names, each `{resourceIdentifier, feedbackRules}`.

    `checker(feedback, cluster, addon)` gives the problem, or None. With no fields, the add-on is available.
    """

    fields: Sequence[Mapping[str, Json]] = ()
    checker: Checker | None = None

    def __post_init__(self) -> None:
        for each in self.fields:
            check_config(each, "each of a WorkProber's fields")
        if self.checker and not self.fields:
            raise TypeError("a WorkProber's checker would never be called; give it fields=[...]")


Prober = Literal["lease", "none", "deployments", "workloads"] | WorkProber | None

_KINDS = {"deployments": ("deployments",), "workloads": ("deployments", "daemonsets")}
_COUNTS = {
    "deployments": ("ReadyReplicas", "Replicas"),
    "daemonsets": ("NumberReady", "DesiredNumberScheduled"),
}


def workload_problem(
    feedback: Sequence[Feedback], cluster: ManagedCluster, addon: ManagedClusterAddOn
) -> str | None:
    """The stock checker: a Deployment needs one ready replica, and a DaemonSet all of them."""
    return next(filter(None, map(_problem, feedback)), None)


def mode_of(prober: Prober) -> str | None:
    return None if prober is None else "Lease" if prober == "lease" else "Customized"


def check_config(config: Json, what: str) -> None:
    named = config.get("resourceIdentifier") if isinstance(config, Mapping) else None
    if not (isinstance(named, Mapping) and named.get("resource") and named.get("name")):
        raise TypeError(f'{what} needs {{"resourceIdentifier": {{"resource": ..., "name": ...}}}}')


def probe(identifier: Identifier) -> Json:
    return {"resourceIdentifier": identifier._asdict(), "feedbackRules": [WELL_KNOWN]}


def manifest_configs(prober: Prober, manifests: Sequence[Json], own: Iterable[Json]) -> list[Json]:
    """An entry for each thing that is probed, merged with the add-on's own."""
    fields = prober.fields if isinstance(prober, WorkProber) else ()
    entries: dict[Identifier, Json] = {}
    for config in (*(probe(identifier_of(each)) for each in _workloads(prober, manifests)), *fields, *own):
        identifier = Identifier.of(config["resourceIdentifier"])
        entries[identifier] = _joined(entries[identifier], config) if identifier in entries else config
    return list(entries.values())


def availability(
    prober: Prober,
    cluster: ManagedCluster,
    addon: ManagedClusterAddOn,
    works: Sequence[ManifestWork],
    manifests: Sequence[Json] | None,
) -> Condition | None:
    """None leaves the condition as it is. `manifests` is None if nothing can be rendered now."""
    out_of_touch = status_of(cluster.status.conditions, "ManagedClusterConditionAvailable") == "Unknown"
    if out_of_touch or prober in (None, "lease", "none"):
        return None
    if isinstance(prober, WorkProber) and not prober.fields:
        return _available("True", "WorkApplied", "Addon manifestWork is applied")
    if find_condition(addon.status.conditions, "ManifestApplied") is None:
        return None
    if verdict := _of_works(works):
        return verdict
    if isinstance(prober, WorkProber):
        judged, checker = (
            [Identifier.of(each["resourceIdentifier"]) for each in prober.fields],
            prober.checker,
        )
    elif manifests is None:
        return None
    else:
        judged = [identifier_of(each) for each in _workloads(prober, manifests) if not _is_idle(each)]
        checker = workload_problem
    feedback = feedback_on(judged, works)
    if judged and not feedback:
        return _available("Unknown", "NoProbeResult", "Probe results are not returned")
    if checker and (problem := checker(feedback, cluster, addon)):
        return _available("False", "ProbeUnavailable", f"Probe addon unavailable with err {problem}")
    return _available("True", "ProbeAvailable", f"{addon.metadata.name} add-on is available.")


def feedback_on(identifiers: Iterable[Identifier], works: Iterable[ManifestWork]) -> list[Feedback]:
    """In a namespace or a name, `*` stands for any text."""
    reports = [each for work in works for each in work.status.resource_status.manifests]
    found = {}
    for wanted in identifiers:
        for place, report in enumerate(reports):
            meta, values = report.resource_meta, report.status_feedback.values
            named = Identifier(meta.group, meta.resource, meta.namespace, meta.name)
            if values and named[:2] == wanted[:2] and all(map(_fits, named[2:], wanted[2:])):
                reported = {each.name: _value(each.field_value) for each in values}
                found[place] = Feedback(**named._asdict(), values=reported)
    return list(found.values())


def _fits(text: str, pattern: str) -> bool:
    return fnmatchcase(text, pattern.replace("[", "[[]").replace("?", "[?]"))


def _value(field: FieldValue) -> Json:
    given = (field.integer, field.string, field.boolean, field.json_raw)
    return next((each for each in given if each is not None), None)


def _workloads(prober: Prober, manifests: Iterable[Json]) -> Iterator[Json]:
    resources = _KINDS.get(prober, ()) if isinstance(prober, str) else ()
    for manifest in manifests:
        group, resource, _, _ = identifier_of(manifest)
        if group == "apps" and resource in resources:
            yield manifest


def _is_idle(manifest: Json) -> bool:
    spec = manifest.get("spec")
    return manifest["kind"] == "Deployment" and isinstance(spec, Mapping) and spec.get("replicas") == 0


def _joined(entry: Json, own: Json) -> Json:
    rules = list(entry.get("feedbackRules") or ())
    for rule in own.get("feedbackRules") or ():
        if rule.get("type") == WELL_KNOWN["type"]:
            if all(each.get("type") != rule["type"] for each in rules):
                rules.append(rule)
            continue
        taken = {path.get("name") for each in rules for path in each.get("jsonPaths") or ()}
        if paths := [path for path in rule.get("jsonPaths") or () if path.get("name") not in taken]:
            rules.append({**rule, "jsonPaths": paths})
    changes = {"feedbackRules": rules, "updateStrategy": own.get("updateStrategy")}
    return {**entry, **{key: value for key, value in changes.items() if value}}


def _of_works(works: Sequence[ManifestWork]) -> Condition | None:
    if not works:
        return _available("Unknown", "WorkNotFound", "Addon manifestWork is not found")
    conditions = [find_condition(work.status.conditions, "Available") for work in works]
    if None in conditions:
        return _available("Unknown", "WorkNotApplied", "Addon manifestWork is not applied yet")
    failed = next((each for each in conditions if each and each.status == "False"), None)
    return _available("False", "WorkNotApplied", failed.message or "") if failed else None


def _problem(feedback: Feedback) -> str | None:
    if feedback.resource not in _COUNTS:
        return f"unsupported resource type {feedback.resource}"
    ready, wanted = (feedback.values.get(name) for name in _COUNTS[feedback.resource])
    if not isinstance(ready, int):
        return "readyReplica is not probed"
    if not isinstance(wanted, int):
        return "desiredNumberReplicas is not probed"
    if ready != wanted if feedback.resource == "daemonsets" else wanted > 0 >= ready:
        path = f"{feedback.resource} {feedback.namespace}/{feedback.name}"
        return f"desiredNumberReplicas is {wanted} but readyReplica is {ready} for {path}"
    return None


def _available(status: str, reason: str, message: str) -> Condition:
    return Condition(type="Available", status=status, reason=reason, message=message)
