"""An add-on's Progressing condition: whether its works have caught up with its configs."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from setpoint import Condition, find_condition, replace, with_condition
from setpoint.operators.ocm.api import (
    CONFIG_SPEC_HASH,
    HOSTING_CLUSTER,
    AddOnStatus,
    ManagedClusterAddOn,
    ManifestWork,
)
from setpoint.operators.ocm.common import hashes_by_name, kind_of


class Work(NamedTuple):
    """All that matters of a ManifestWork. Its feedback changes often, and is left out."""

    namespace: str
    name: str
    hashes: Mapping[str, str] | None  # None if the annotation is malformed
    ready: bool


def work_of(work: ManifestWork) -> Work:
    meta = work.metadata
    conditions = [find_condition(work.status.conditions, type_) for type_ in ("Applied", "Available")]
    ready = all(
        each and each.status == "True" and each.observed_generation == meta.generation for each in conditions
    )
    return Work(meta.namespace or "", meta.name, _parsed(meta.annotations.get(CONFIG_SPEC_HASH, "{}")), ready)


def host_of(addon: ManagedClusterAddOn) -> str | None:
    return addon.metadata.annotations.get(HOSTING_CLUSTER) or None


def inputs_of(addon: ManagedClusterAddOn) -> object:
    """What `progressed` reads and writes of the add-on."""
    status = addon.status
    return (
        addon.spec.configs,
        status.supported_configs,
        find_condition(status.conditions, "ManifestApplied") is None,
        find_condition(status.conditions, "HostingManifestApplied") is None,
        host_of(addon),
        find_condition(status.conditions, "Progressing"),
        tuple(replace(each, last_observed_generation=None) for each in status.config_references),
    )


def progressed(addon: ManagedClusterAddOn, works: Sequence[Work], now: datetime) -> AddOnStatus:
    status = addon.status
    reason, message = _verdict(addon, works)
    if reason == "Completed":
        applied = [
            replace(each, last_applied_config=each.desired_config) for each in status.config_references
        ]
        status = replace(status, config_references=applied)
    condition = Condition(
        type="Progressing", status=str(reason == "Progressing"), reason=reason, message=message
    )
    return replace(status, conditions=with_condition(status.conditions, condition, now))


def _verdict(addon: ManagedClusterAddOn, works: Sequence[Work]) -> tuple[str, str]:
    supported = {kind_of(each) for each in addon.status.supported_configs}
    for config in addon.spec.configs:
        if kind_of(config) not in supported:
            message = (
                f"Configuration with gvr {config.group}/{config.resource} is not supported for this addon"
            )
            return "ConfigurationUnsupported", message
    for awaited in ("ManifestApplied", "HostingManifestApplied") if host_of(addon) else ("ManifestApplied",):
        if find_condition(addon.status.conditions, awaited) is None:
            return f"WaitingFor{awaited}", f"Waiting for ManagedClusterAddOn {awaited} condition"
    if not works:
        return "Progressing", "progressing... no addon works"
    checked = [work for work in works if not work.name.startswith(f"addon-{addon.metadata.name}-pre-delete")]
    hashes = hashes_by_name(addon.status.config_references)
    if any(work.hashes != hashes or "" in hashes.values() for work in checked):
        return "Progressing", "progressing... mca and work configs mismatch"
    if not all(work.ready for work in checked):
        return "Progressing", "progressing... work is not ready"
    return "Completed", "completed with no errors."


def _parsed(annotation: str) -> Mapping[str, str] | None:
    try:
        hashes = json.loads(annotation)
    except (ValueError, RecursionError):
        return None
    fits = isinstance(hashes, dict) and all(isinstance(each, str) for each in hashes.values())
    return hashes if fits else None
