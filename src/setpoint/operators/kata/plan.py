"""Putting Kata on the nodes and taking it off, each as a list of writes to make in order.

Progress lives only in the status, and a change cannot be told afterwards from one that was always there. So
the status that announces a change is saved before the change: a crash or a conflict between the two then
repeats the change, where the other order would pass for a finished installation.
"""

import dataclasses
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from setpoint import ObjectMeta, Resource, replace
from setpoint.operators.kata import objects
from setpoint.operators.kata.api import (
    ELIGIBILITY_LABEL,
    INSTALL_CONFIGS,
    KATA_LABEL,
    KATA_POOL,
    RUNTIME_CLASS,
    WORKER_POOL,
    KataConfig,
    KataConfigStatus,
    MachineConfig,
)
from setpoint.operators.kata.status import (
    IDLE,
    INSTALLING,
    UNINSTALLING,
    UPDATING,
    Outcome,
    condition_of,
    is_installing,
    node_lists,
    with_progress,
)
from setpoint.operators.kata.views import Cluster, NodeView, PoolView, checks_eligibility, wants_peer_pods


class Save(NamedTuple):
    status: KataConfigStatus


class Create(NamedTuple):
    obj: Resource
    owned: bool = False


class Delete(NamedTuple):
    obj: Resource


class Label(NamedTuple):
    nodes: Mapping[str, bool]  # whether each is to have the kata label


Write = Save | Create | Delete | Label


class Plan(NamedTuple):
    writes: list[Write]
    outcome: Outcome | None = None  # once the nodes are done. The pass goes on from it, and saves it last.


def should_uninstall(kata: KataConfig) -> bool:
    """A deletion waits for a running installation."""
    return kata.metadata.deletion_timestamp is not None and not is_installing(kata.status)


def lacks_eligible_node(kata: KataConfig, cluster: Cluster) -> bool:
    if wants_peer_pods(kata) or not checks_eligibility(kata):
        return False
    return all(node.labels.get(ELIGIBILITY_LABEL) != "true" for node in cluster.nodes)


def install(kata: KataConfig, cluster: Cluster, config: MachineConfig | None, now: datetime) -> Plan:
    """`config` is the install config to create, if the cluster has none."""
    stored = kata.status or KataConfigStatus()
    labels = {} if cluster.converged else _labels_to_change(cluster)
    needs_pool = not cluster.converged and KATA_POOL not in cluster.pools
    after = _relabelled(cluster, labels)
    if needs_pool:
        after = dataclasses.replace(after, pools={**after.pools, KATA_POOL: PoolView()})
    changes_nodes = not cluster.has_install_config if cluster.converged else bool(labels)
    status, done = _installation_status(stored, after, changes_nodes, now)

    writes: list[Write] = []
    if config is not None:
        if not done:
            # The wait for the labels is announced with them, when there is a pool to wait for.
            waiting = stored.waiting_for_mco_to_start if labels else status.waiting_for_mco_to_start
            writes.append(Save(replace(status, waiting_for_mco_to_start=waiting)))
        writes.append(Create(config))
    if needs_pool:
        writes.append(Create(objects.kata_pool()))
    if not done:
        return Plan([*writes, Save(status), *([Label(labels)] if labels else [])])
    if not cluster.has_runtime_class:
        writes.append(Create(objects.runtime_class(RUNTIME_CLASS, cluster.placement_label), owned=True))
    return Plan(writes, Outcome(status, IDLE).with_class(RUNTIME_CLASS, offered=True))


def _installation_status(
    stored: KataConfigStatus, cluster: Cluster, changes_nodes: bool, now: datetime
) -> tuple[KataConfigStatus, bool]:
    """The status, and whether the nodes are done. If they are, it still has the stored condition."""
    condition = condition_of(stored) if cluster.has_install_config else INSTALLING
    updating = cluster.is_updating(KATA_POOL, WORKER_POOL)
    if updating and condition is not None and condition.status == "False":
        condition = UPDATING
    if (changes_nodes or stored.waiting_for_mco_to_start) and not updating:
        return replace(with_progress(stored, condition, now), waiting_for_mco_to_start=True), False
    nodes, failure = node_lists(cluster)
    status = replace(stored, waiting_for_mco_to_start=False, kata_nodes=nodes)
    return (with_progress(status, failure or condition, now), False) if updating else (status, True)


def uninstall(kata: KataConfig, cluster: Cluster, now: datetime) -> Plan:
    """For when no Pod stands in the way."""
    stored = kata.status or KataConfigStatus()
    labels = {
        node.name: False
        for node in cluster.nodes
        if KATA_LABEL in node.labels and cluster.selector.matches(node.labels)
    }
    changes: list[Write] = [Label(labels)] if labels else []
    if cluster.has_install_config:
        changes += [Delete(MachineConfig(metadata=ObjectMeta(name=name))) for name in INSTALL_CONFIGS]
    changes_nodes = cluster.has_install_config if cluster.converged else bool(labels)
    updating = cluster.is_updating(WORKER_POOL)
    if (changes_nodes or stored.waiting_for_mco_to_start) and not updating:
        status = replace(stored, waiting_for_mco_to_start=True)
        return Plan([Save(with_progress(status, UNINSTALLING, now)), *changes])
    nodes, failure = node_lists(_relabelled(cluster, labels))
    status = replace(stored, waiting_for_mco_to_start=False, kata_nodes=nodes)
    outcome = Outcome(status, failure or UNINSTALLING)
    if updating:
        return Plan([Save(outcome.saved(now)), *changes])
    if not cluster.converged and KATA_POOL in cluster.pools:
        changes.append(Delete(objects.kata_pool()))
    return Plan(changes, outcome)


def _labels_to_change(cluster: Cluster) -> dict[str, bool]:
    changes = {}
    for node in cluster.workers:
        wanted = cluster.selector.matches(node.labels)
        if node.labels.get(KATA_LABEL) != ("" if wanted else None):
            changes[node.name] = wanted
    return changes


def _relabelled(cluster: Cluster, changes: Mapping[str, bool]) -> Cluster:
    """The cluster as it will be: our own writes bring no further pass."""

    def changed(node: NodeView) -> NodeView:
        others = {key: value for key, value in node.labels.items() if key != KATA_LABEL}
        return replace(node, labels={**others, KATA_LABEL: ""} if changes[node.name] else others)

    return dataclasses.replace(
        cluster, nodes=tuple(changed(node) if node.name in changes else node for node in cluster.nodes)
    )
