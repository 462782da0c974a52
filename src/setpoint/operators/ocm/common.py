"""What the manager and the add-ons' own controllers must agree on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from setpoint import (
    Condition,
    LabelSelector,
    LabelSelectorRequirement,
    ObjectMeta,
    OwnerReference,
    Resource,
    find_condition,
    replace,
)
from setpoint.operators.ocm.api import (
    ADDON_NAME,
    ADDON_NAMESPACE,
    Config,
    ConfigKind,
    KubeClientConfig,
    ManagedClusterAddOn,
    Reference,
)

R = TypeVar("R", bound=Reference)

BACKOFF = (0.005, 30)
"""For retries of what no watch reports, such as a right or a Secret that an administrator adds."""

Kind = tuple[str, str]
"""Group and resource."""

Identity = tuple[str, str, str, str]
"""Group, resource, namespace and name."""


class Malformed(ValueError):
    """Someone wrote a value that cannot be read. The message names it, and the cure."""


@contextmanager
def needs_extra(purpose: str) -> Iterator[None]:
    """Goes around the import of a library that only some add-ons need."""
    try:
        yield
    except ImportError as error:
        raise RuntimeError(f"{purpose} needs {error.name}; install setpoint's `ocm` extra") from None


def kind_of(config: ConfigKind) -> Kind:
    return config.group, config.resource


def identity_of(config: Config | Reference) -> Identity:
    named = config if isinstance(config, Config) else config.desired_config
    return config.group, config.resource, named.namespace, named.name


def with_hash(reference: R, spec_hash: str) -> R:
    if reference.desired_config.spec_hash == spec_hash:
        return reference
    return replace(reference, desired_config=replace(reference.desired_config, spec_hash=spec_hash))


def hashes_by_name(references: Iterable[Reference]) -> dict[str, str]:
    """What the config-spec-hash annotation of a work holds, once the work is made from these."""
    hashes = {}
    for reference in references:
        group, resource, namespace, name = identity_of(reference)
        kind = f"{resource}.{group}" if group else resource
        hashes[f"{kind}/{namespace}/{name}"] = reference.desired_config.spec_hash
    return hashes


def works_of(addon: str) -> LabelSelector:
    """Selects an add-on's works. Those with the namespace label serve another cluster, in hosted mode."""
    not_hosted = LabelSelectorRequirement(key=ADDON_NAMESPACE, operator="DoesNotExist")
    return LabelSelector(match_labels={ADDON_NAME: addon}, match_expressions=(not_hosted,))


def hosted_works_of(addon: str, cluster: str) -> dict[str, str]:
    """The labels of the works that serve one cluster's add-on from its hosting cluster."""
    return {ADDON_NAME: addon, ADDON_NAMESPACE: cluster}


def kube_clients(addon: ManagedClusterAddOn) -> list[KubeClientConfig]:
    registrations = addon.status.registrations
    return [each.kube_client or KubeClientConfig() for each in registrations if each.type == "kubeClient"]


def names_of(addon: ManagedClusterAddOn) -> tuple[str]:
    """Indexes the clusters' add-ons by their name."""
    return (addon.metadata.name,)


def status_of(conditions: Iterable[Condition], type_: str) -> str | None:
    condition = find_condition(conditions, type_)
    return condition.status if condition else None


def controller_reference(owner: Resource) -> OwnerReference:
    return OwnerReference(
        api_version=owner.api_version,
        kind=owner.kind,
        name=owner.metadata.name,
        uid=owner.metadata.uid or "",
        controller=True,
        block_owner_deletion=True,
    )


def owned_by(meta: ObjectMeta, owner: OwnerReference) -> ObjectMeta:
    """`meta` with `owner` in place of any earlier one of the same API group, kind and name."""

    def named(reference: OwnerReference) -> tuple[str, str, str]:
        return reference.api_version.rpartition("/")[0], reference.kind, reference.name

    owners = [owner if named(each) == named(owner) else each for each in meta.owner_references]
    wanted = tuple(dict.fromkeys([*owners, owner]))
    return meta if wanted == meta.owner_references else replace(meta, owner_references=wanted)
