"""Layered configs: the defaults, then a placement's, then an add-on's own."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from setpoint import replace
from setpoint.operators.ocm.api import (
    AddOnReference,
    ClusterManagementAddOn,
    Config,
    ConfigHash,
    InstallProgression,
    ManagementStatus,
    PlacementReference,
    PlacementStrategy,
    Reference,
)
from setpoint.operators.ocm.common import Identity, identity_of, kind_of

C = TypeVar("C", bound=Config | Reference)
R = TypeVar("R", bound=Reference)

LIFECYCLE = "addon.open-cluster-management.io/lifecycle"
NO_DEFAULT = "__reserved_no_default__"


def is_self_managed(cma: ClusterManagementAddOn) -> bool:
    return cma.metadata.annotations.get(LIFECYCLE, "addon-manager") != "addon-manager"


def by_placements(cma: ClusterManagementAddOn) -> bool:
    return cma.spec.install_strategy.type == "Placements"


def placements_of(cma: ClusterManagementAddOn) -> tuple[PlacementStrategy, ...]:
    return cma.spec.install_strategy.placements if by_placements(cma) else ()


def layer(lower: Iterable[C], upper: Sequence[C]) -> tuple[C, ...]:
    """Each kind that `upper` mentions replaces that kind whole."""
    replaced = {kind_of(each) for each in upper}
    kept = [each for each in lower if kind_of(each) not in replaced]
    return tuple(sorted(_by_identity([*kept, *upper]).values(), key=kind_of))


def progression(cma: ClusterManagementAddOn) -> ManagementStatus:
    """The status that lists the configs of the spec, with what is known of them already."""
    defaults = [each for each in cma.spec.default_configs if each.name != NO_DEFAULT]
    known = _by_identity(cma.status.default_config_references)
    entries = cma.status.install_progressions
    if not (is_self_managed(cma) and by_placements(cma)):
        old = {(entry.namespace, entry.name): entry for entry in entries}
        entries = tuple(
            _entry(each, layer(defaults, each.configs), old.get((each.namespace, each.name)))
            for each in placements_of(cma)
        )
    return ManagementStatus(
        default_config_references=tuple(
            known.get(identity_of(each)) or _refer(Reference, each) for each in defaults
        ),
        install_progressions=entries,
    )


def desired_references(
    inherited: Iterable[Reference], own: Iterable[Config], present: Iterable[AddOnReference]
) -> tuple[Reference, ...]:
    """An add-on's own configs over the inherited ones. Its own controller hashes them, in place."""
    known = _by_identity(present)
    return layer(inherited, [known.get(identity_of(each)) or _refer(Reference, each) for each in own])


def handed_over(
    present: Iterable[AddOnReference], desired: Iterable[Reference]
) -> tuple[AddOnReference, ...]:
    """An add-on's references once it has the desired ones. Those that stay keep their place and history."""
    wanted = _by_identity(desired)
    staying = [
        replace(each, desired_config=wanted.pop(identity_of(each)).desired_config)
        for each in present
        if identity_of(each) in wanted
    ]
    new = [
        AddOnReference(group=each.group, resource=each.resource, desired_config=each.desired_config)
        for each in wanted.values()
    ]
    return tuple(sorted([*staying, *new], key=kind_of))


def _entry(
    placement: PlacementStrategy, configs: Sequence[Config], old: InstallProgression | None
) -> InstallProgression:
    known = _by_identity(old.config_references if old else ())
    if old and all(identity_of(each) in known for each in configs):
        return replace(old, config_references=[known[identity_of(each)] for each in configs])
    references = tuple(_refer(PlacementReference, each) for each in configs)
    return InstallProgression(
        namespace=placement.namespace, name=placement.name, config_references=references
    )


def _refer(form: type[R], config: Config) -> R:
    unhashed = ConfigHash(namespace=config.namespace, name=config.name)
    return form(group=config.group, resource=config.resource, desired_config=unhashed)


def _by_identity(configs: Iterable[C]) -> dict[Identity, C]:
    """The first of each identity, in order."""
    found: dict[Identity, C] = {}
    for each in configs:
        found.setdefault(identity_of(each), each)
    return found
