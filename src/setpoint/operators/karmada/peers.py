"""Workload affinity: where the other bindings of a binding's groups are."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from setpoint.operators.karmada.api import AffinityGroups, Binding
from setpoint.operators.karmada.request import Request

Group = tuple[str, str, str]
"""A namespace, the plug-in that reads the field, and the field's value."""


class Peer(NamedTuple):
    name: str
    clusters: frozenset[str]


class Peers(NamedTuple):
    required: frozenset[str] | None = None  # the clusters that all placed affinity peers share; None for any
    avoided: frozenset[str] = frozenset()


def peer_of(binding: Binding) -> Peer:
    return Peer(binding.metadata.name, frozenset([each.name for each in binding.spec.clusters]))


def groups_of(binding: Binding) -> list[Group]:
    """The groups in which others find it."""
    return _groups(binding, binding.metadata.namespace)


def peers_of(binding: Binding, request: Request, members_of: Callable[[Group], Iterable[Peer]]) -> Peers:
    required, avoided = None, frozenset[str]()
    for group in _groups(binding, binding.spec.resource.namespace):
        namespace, plugin, _ = group
        if plugin not in request.features.plugins:
            continue
        itself = binding.metadata.name if namespace == binding.metadata.namespace else None
        placed = [peer.clusters for peer in members_of(group) if peer.clusters and peer.name != itself]
        if plugin == "WorkloadAntiAffinity":
            avoided = avoided.union(*placed)
        elif placed:
            required = frozenset.intersection(*placed)
    return Peers(required, avoided)


def _groups(binding: Binding, namespace: str | None) -> list[Group]:
    if not (binding.namespaced and namespace):
        return []
    groups = binding.spec.workload_affinity_groups or AffinityGroups()
    values = {"WorkloadAffinity": groups.affinity_group, "WorkloadAntiAffinity": groups.anti_affinity_group}
    return [(namespace, plugin, value) for plugin, value in values.items() if value]
