"""The ManifestWorks that carry an add-on's manifests and hooks, and what their status says."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from setpoint import Condition, Json, ObjectMeta, replace
from setpoint.operators.ocm.addon._gojson import go_json
from setpoint.operators.ocm.addon._health import feedback_on, probe
from setpoint.operators.ocm.addon._manifests import Identifier, identifier_of
from setpoint.operators.ocm.api import (
    ADDON_NAME,
    ADDON_NAMESPACE,
    CONFIG_SPEC_HASH,
    HOSTING_PRE_DELETE,
    PRE_DELETE,
    ManagedClusterAddOn,
    ManifestWork,
    Workload,
    WorkSpec,
)
from setpoint.operators.ocm.common import (
    controller_reference,
    hashes_by_name,
    hosted_works_of,
    owned_by,
    status_of,
)

HOOK_COMPLETED = "HookManifestCompleted"


class Side(NamedTuple):
    """One of the two places that an add-on's works go to: its own cluster, or its host."""

    addon: str
    cluster: str
    host: str | None = None

    @property
    def namespace(self) -> str:
        return self.host or self.cluster

    @property
    def labels(self) -> dict[str, str]:
        return hosted_works_of(self.addon, self.cluster) if self.host else {ADDON_NAME: self.addon}

    @property
    def deploy_prefix(self) -> str:
        return f"addon-{self.addon}-deploy{self._suffix}-"

    @property
    def hook_name(self) -> str:
        return f"addon-{self.addon}-pre-delete{self._suffix}"

    @property
    def hook_finalizer(self) -> str:
        return HOSTING_PRE_DELETE if self.host else PRE_DELETE

    @property
    def condition(self) -> str:
        return "HostingManifestApplied" if self.host else "ManifestApplied"

    @property
    def _suffix(self) -> str:
        return f"-hosting-{self.cluster}" if self.host else ""

    def deploys(self, work: ManifestWork) -> bool:
        return work.metadata.name.startswith(f"addon-{self.addon}-deploy")

    def failed(self, message: str) -> Condition:
        return Condition(
            type=self.condition, status="False", reason="ManifestWorkApplyFailed", message=message
        )

    def nothing_to_apply(self) -> Condition:
        return self._applied("no manifest need to apply")

    def outcome(self, works: Iterable[ManifestWork]) -> Condition | None:
        """None while no work has been reported on. One that failed wins."""
        reported = {status_of(work.status.conditions, "Applied") for work in works} - {None}
        if reported - {"True"}:
            message = "failed to apply the manifests of addon"
            return replace(self.failed(message), reason="AddonManifestAppliedFailed")
        return self._applied("manifests of addon are applied successfully") if reported else None

    def _applied(self, message: str) -> Condition:
        return Condition(type=self.condition, status="True", reason="AddonManifestApplied", message=message)


def hook_spec(hooks: Sequence[Json]) -> WorkSpec:
    probes = tuple(probe(identifier_of(each)) for each in hooks)
    return WorkSpec(workload=Workload(manifests=tuple(hooks)), manifest_configs=probes)


def is_complete(work: ManifestWork, hooks: Iterable[Json]) -> bool:
    def has_ended(hook: Json) -> bool:
        name, value = ("JobComplete", "True") if hook["kind"] == "Job" else ("PodPhase", "Succeeded")
        return any(each.values.get(name) == value for each in feedback_on([identifier_of(hook)], [work]))

    return status_of(work.status.conditions, "Available") == "True" and all(map(has_ended, hooks))


def hook_condition(work: str, *, complete: bool) -> Condition:
    return Condition(
        type=HOOK_COMPLETED,
        status=str(complete),
        reason="HookManifestIsCompleted" if complete else "HookManifestIsNotCompleted",
        message=f"hook manifestWork {work} is {'' if complete else 'not '}completed.",
    )


def empty_work(side: Side, name: str) -> ManifestWork:
    return ManifestWork(metadata=ObjectMeta(name=name, namespace=side.namespace))


def work_for(addon: ManagedClusterAddOn, side: Side, spec: WorkSpec, stored: ManifestWork) -> ManifestWork:
    """The work as it should be. It equals `stored` if that differs only by what the server fills in."""
    meta = stored.metadata
    if not side.host:  # Kubernetes allows no owner in another namespace
        # The server allows one controller, so any other that was put in our place becomes a plain owner.
        plain = [
            replace(each, controller=None) if each.controller else each for each in meta.owner_references
        ]
        meta = owned_by(replace(meta, owner_references=plain), controller_reference(addon))
    annotations = _without(meta.annotations, CONFIG_SPEC_HASH)
    if side.deploys(stored) and (hashes := hashes_by_name(addon.status.config_references)):
        annotations[CONFIG_SPEC_HASH] = go_json(hashes)
    labels = {**_without(meta.labels, ADDON_NAMESPACE), **side.labels}
    return replace(
        stored,
        metadata=replace(meta, labels=labels, annotations=annotations),
        spec=stored.spec if _agree(stored.spec, spec) else spec,
    )


def _agree(stored: WorkSpec, wanted: WorkSpec) -> bool:
    """Whether they differ only in what the server fills in or tidies away."""
    if _pruned(stored.delete_option) != _pruned(wanted.delete_option):
        return False
    if list(map(_defaulted, stored.manifest_configs)) != list(map(_defaulted, wanted.manifest_configs)):
        return False
    held, rendered = stored.workload.manifests, wanted.workload.manifests
    return held == rendered or list(map(_tidied, held)) == list(map(_tidied, rendered))


def _defaulted(config: Json) -> Json:
    """A `manifestConfigs` entry with the defaults of the CRD."""
    config = {"feedbackScrapeType": "Poll", **_pruned(config)}
    config["resourceIdentifier"] = Identifier.of(config.get("resourceIdentifier", {}))
    if "updateStrategy" in config:
        strategy = config["updateStrategy"] = {"type": "Update", **config["updateStrategy"]}
        applying = strategy["serverSideApply"] = {
            "fieldManager": "work-agent",
            **strategy.get("serverSideApply", {}),
        }
        ignored = applying.get("ignoreFields", ())
        applying["ignoreFields"] = [{"condition": "OnSpokePresent", **each} for each in ignored]
    return config


def _pruned(value: Json, empties: tuple[Json, ...] = (None, "", False, ())) -> Json:
    """Without the fields that have one of these values. Go takes the default ones for absent."""
    if isinstance(value, Mapping):
        return {key: _pruned(each, empties) for key, each in value.items() if each not in empties}
    return [_pruned(each, empties) for each in value] if isinstance(value, tuple) else value


def _tidied(manifest: Json) -> Json:
    meta = {key: value for key, value in (manifest.get("metadata") or {}).items() if value}
    return _pruned({**manifest, "metadata": meta}, (None,))


def _without(mapping: Mapping[str, str], unwanted: str) -> dict[str, str]:
    return {key: value for key, value in mapping.items() if key != unwanted}
