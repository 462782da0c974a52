"""The ManifestWork that carries an add-on's manifests, and the ManifestApplied condition."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from setpoint import Condition, Json, ObjectMeta, Resource, replace, to_dict, with_condition
from setpoint.operators.ocm.addon._gojson import go_json
from setpoint.operators.ocm.api import (
    ADDON_NAME,
    ADDON_NAMESPACE,
    CONFIG_SPEC_HASH,
    AddOnStatus,
    ManagedClusterAddOn,
    ManifestWork,
    Workload,
    WorkSpec,
)
from setpoint.operators.ocm.common import controller_reference, hashes_by_name, owned_by, status_of

Manifest = Resource | Mapping[str, Json]

_LONGEST_MESSAGE = 32768


def work_name(addon: str) -> str:
    return f"addon-{addon}-deploy-0"


def is_leftover(work: str, addon: str) -> bool:
    return work.startswith(f"addon-{addon}-deploy") and work != work_name(addon)


def deployments_in(spec: WorkSpec) -> list[Json]:
    manifests = spec.workload.manifests
    return [each for each in manifests if (each["apiVersion"], each["kind"]) == ("apps/v1", "Deployment")]


def spec_for(manifests: Iterable[Manifest]) -> WorkSpec:
    """Raises `TypeError` for what is not a list of whole objects."""
    if isinstance(manifests, (Mapping, str, bytes)) or not isinstance(manifests, Iterable):
        raise TypeError(
            f"the add-on's function gave a {type(manifests).__name__}; return a list of manifests"
        )
    spec = WorkSpec(workload=Workload(manifests=tuple(_checked(*each) for each in enumerate(manifests))))
    return replace(spec, manifest_configs=[_probe(each["metadata"]) for each in deployments_in(spec)])


def work_for(addon: ManagedClusterAddOn, spec: WorkSpec, stored: ManifestWork | None) -> ManifestWork:
    """The work as it should be. It equals `stored` if that differs only by what the server fills in."""
    name = addon.metadata.name
    work = stored or ManifestWork(
        metadata=ObjectMeta(name=work_name(name), namespace=addon.metadata.namespace)
    )
    # The server allows one controller, so any other that was put in our place becomes a plain owner.
    plain = [
        replace(each, controller=None) if each.controller else each for each in work.metadata.owner_references
    ]
    meta = owned_by(replace(work.metadata, owner_references=plain), controller_reference(addon))
    labels = {**_without(meta.labels, ADDON_NAMESPACE), ADDON_NAME: name}
    annotations = _without(meta.annotations, CONFIG_SPEC_HASH)
    if hashes := hashes_by_name(addon.status.config_references):
        annotations[CONFIG_SPEC_HASH] = go_json(hashes)
    return replace(
        work,
        metadata=replace(meta, labels=labels, annotations=annotations),
        spec=work.spec if _agree(work.spec, spec) else spec,
    )


def with_applied(status: AddOnStatus, work: ManifestWork, now: datetime) -> AddOnStatus:
    """After the work has been written."""
    applied = status_of(work.status.conditions, "Applied")
    if applied == "True":
        return _with(
            status, "True", "AddonManifestApplied", "manifests of addon are applied successfully", now
        )
    if applied is not None:
        return _with(
            status, "False", "AddonManifestAppliedFailed", "failed to apply the manifests of addon", now
        )
    kept = [each for each in status.conditions if (each.type, each.status) != ("ManifestApplied", "False")]
    return replace(status, conditions=kept)


def with_failure(status: AddOnStatus, message: str, now: datetime) -> AddOnStatus:
    return _with(status, "False", "ManifestWorkApplyFailed", message[:_LONGEST_MESSAGE], now)


def _with(status: AddOnStatus, value: str, reason: str, message: str, now: datetime) -> AddOnStatus:
    condition = Condition(type="ManifestApplied", status=value, reason=reason, message=message)
    return replace(status, conditions=with_condition(status.conditions, condition, now))


def _checked(place: int, manifest: Manifest) -> Json:
    if isinstance(manifest, Resource):
        data = to_dict(manifest)
    elif isinstance(manifest, Mapping):
        # As it will come back from the server: models inside it as JSON, and a YAML date as text.
        data = to_dict(Workload(manifests=(manifest,)))["manifests"][0]
    else:
        raise TypeError(f"manifest {place} is a {type(manifest).__name__}; give a Resource or a dict")
    meta = data.get("metadata")
    if not (data.get("apiVersion") and data.get("kind") and isinstance(meta, dict) and meta.get("name")):
        raise TypeError(f"manifest {place} is not a whole object; give it apiVersion, kind and metadata.name")
    return data


def _probe(meta: Json) -> Json:
    namespace = {"namespace": meta["namespace"]} if meta.get("namespace") else {}
    return {
        "resourceIdentifier": {"group": "apps", "resource": "deployments", **namespace, "name": meta["name"]},
        "feedbackRules": [{"type": "WellKnownStatus"}],
    }


def _agree(stored: WorkSpec, wanted: WorkSpec) -> bool:
    """Whether they differ only in what the server fills in or tidies away."""
    probes = [
        [{"feedbackScrapeType": "Poll", **each} for each in s.manifest_configs] for s in (stored, wanted)
    ]
    if probes[0] != probes[1]:
        return False
    held, rendered = stored.workload.manifests, wanted.workload.manifests
    return held == rendered or list(map(_tidied, held)) == list(map(_tidied, rendered))


def _tidied(manifest: Json) -> Json:
    meta = {key: value for key, value in (manifest.get("metadata") or {}).items() if value}
    return _without_nulls({**manifest, "metadata": meta})


def _without_nulls(value: Json) -> Json:
    if isinstance(value, Mapping):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, tuple) else value


def _without(mapping: Mapping[str, str], unwanted: str) -> dict[str, str]:
    return {key: value for key, value in mapping.items() if key != unwanted}
