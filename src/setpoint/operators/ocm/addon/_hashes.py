"""Puts the configs' hashes into the references to them."""

from collections.abc import Callable, Collection
from typing import NamedTuple, TypeVar

from setpoint import Json, replace
from setpoint.operators.ocm.addon._gojson import spec_hash
from setpoint.operators.ocm.api import (
    AddOnReference,
    AddOnStatus,
    ManagedClusterAddOn,
    ManagementStatus,
    Reference,
)
from setpoint.operators.ocm.common import Kind, identity_of, kind_of, with_hash

R = TypeVar("R", bound=Reference)


class Version(NamedTuple):
    spec_hash: str
    generation: int


Versions = Callable[[Reference], Version | None]
"""The version of the config that a reference names, or None if it does not exist."""


def version_of(config: Json) -> Version:
    """Takes an untyped object: a model would leave out the fields that it does not declare."""
    return Version(spec_hash(config.body), config.metadata.generation or 0)


def hashed_management(
    status: ManagementStatus, kinds: Collection[Kind], versions: Versions
) -> ManagementStatus:
    def hashed(reference: R) -> R:
        if kind_of(reference) not in kinds:
            return reference
        version = versions(reference)
        return with_hash(reference, version.spec_hash if version else "")

    return ManagementStatus(
        default_config_references=tuple(map(hashed, status.default_config_references)),
        install_progressions=tuple(
            replace(entry, config_references=tuple(map(hashed, entry.config_references)))
            for entry in status.install_progressions
        ),
    )


def hashed_addon(addon: ManagedClusterAddOn, kinds: Collection[Kind], versions: Versions) -> AddOnStatus:
    own = {identity_of(each) for each in addon.spec.configs}

    def hashed(reference: AddOnReference) -> AddOnReference:
        version = versions(reference) if kind_of(reference) in kinds else None
        if version is None:
            return reference
        if version.generation != (reference.last_observed_generation or 0):
            reference = replace(reference, last_observed_generation=version.generation)
        # An inherited hash comes through the manager, at the pace of its rollout.
        return with_hash(reference, version.spec_hash) if identity_of(reference) in own else reference

    return replace(addon.status, config_references=tuple(map(hashed, addon.status.config_references)))
