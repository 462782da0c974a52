"""Installing and uninstalling, each as a list of writes to make in order.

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
    EXTENSION_CONFIG,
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
    condition_of,
    is_installing,
    node_lists,
    with_progress,
)
from setpoint.operators.kata.views import Cluster, NodeView, PoolView, checks_eligibility


class Save(NamedTuple):
    status: KataConfigStatus


class Create(NamedTuple):
    obj: Resource
    owned: bool = False


class Delete(NamedTuple):
    obj: Resource


class Label(NamedTuple):
    nodes: Mapping[str, bool]  # whether each is to have the kata label


class Finalizer(NamedTuple):
    present: bool


Write = Save | Create | Delete | Label | Finalizer


def should_uninstall(kata: KataConfig) -> bool:
    """A deletion waits for a running installation."""
    return kata.metadata.deletion_timestamp is not None and not is_installing(kata.status)


def lacks_eligible_node(kata: KataConfig, cluster: Cluster) -> bool:
    return checks_eligibility(kata) and all(n.labels.get(ELIGIBILITY_LABEL) != "true" for n in cluster.nodes)


def install(kata: KataConfig, cluster: Cluster, extension: str, now: datetime) -> list[Write]:
    stored = kata.status or KataConfigStatus()
    labels = {} if cluster.converged else _labels_to_change(cluster)
    needs_pool = not cluster.converged and KATA_POOL not in cluster.pools
    after = _relabelled(cluster, labels)
    if needs_pool:
        after = dataclasses.replace(after, pools={**after.pools, KATA_POOL: PoolView()})
    changes_nodes = not cluster.has_extension_config if cluster.converged else bool(labels)
    status, done = _installation_status(stored, after, changes_nodes, now)

    # The server refuses a new finalizer once deletion has begun.
    writes: list[Write] = [] if kata.metadata.deletion_timestamp else [Finalizer(True)]
    if not cluster.has_extension_config:
        if not done:
            # The wait for the labels is announced with them, when there is a pool to wait for.
            waiting = stored.waiting_for_mco_to_start if labels else status.waiting_for_mco_to_start
            writes.append(Save(replace(status, waiting_for_mco_to_start=waiting)))
        config = objects.extension_config(app=kata.metadata.name, role=cluster.role, extension=extension)
        writes.append(Create(config))
    if needs_pool:
        writes.append(Create(objects.kata_pool()))
    if done and not cluster.has_runtime_class:
        writes.append(Create(objects.runtime_class(cluster.placement_label), owned=True))
    writes.append(Save(status))
    return [*writes, Label(labels)] if labels else writes


def _installation_status(
    stored: KataConfigStatus, cluster: Cluster, changes_nodes: bool, now: datetime
) -> tuple[KataConfigStatus, bool]:
    """The status, and whether the installation is done."""
    condition = condition_of(stored) if cluster.has_extension_config else INSTALLING
    updating = cluster.is_updating(KATA_POOL, WORKER_POOL)
    if updating and condition is not None and condition.status == "False":
        condition = UPDATING
    if (changes_nodes or stored.waiting_for_mco_to_start) and not updating:
        return replace(with_progress(stored, condition, now), waiting_for_mco_to_start=True), False
    nodes, failure = node_lists(cluster)
    status = replace(stored, waiting_for_mco_to_start=False, kata_nodes=nodes)
    if updating:
        return with_progress(status, failure or condition, now), False
    if RUNTIME_CLASS not in status.runtime_classes:
        status = replace(status, runtime_classes=(*status.runtime_classes, RUNTIME_CLASS))
    return with_progress(status, IDLE, now), True


def uninstall(kata: KataConfig, cluster: Cluster, now: datetime) -> list[Write]:
    """For when no Pod stands in the way."""
    stored = kata.status or KataConfigStatus()
    labels = {
        node.name: False
        for node in cluster.nodes
        if KATA_LABEL in node.labels and cluster.selector.matches(node.labels)
    }
    changes: list[Write] = [Label(labels)] if labels else []
    if cluster.has_extension_config:
        changes.append(Delete(MachineConfig(metadata=ObjectMeta(name=EXTENSION_CONFIG))))
    changes_nodes = cluster.has_extension_config if cluster.converged else bool(labels)
    updating = cluster.is_updating(WORKER_POOL)
    if (changes_nodes or stored.waiting_for_mco_to_start) and not updating:
        status = replace(stored, waiting_for_mco_to_start=True)
        return [Save(with_progress(status, UNINSTALLING, now)), *changes]
    nodes, failure = node_lists(_relabelled(cluster, labels))
    status = replace(stored, waiting_for_mco_to_start=False, kata_nodes=nodes)
    writes = [Save(with_progress(status, failure or UNINSTALLING, now)), *changes]
    if updating:
        return writes
    if not cluster.converged and KATA_POOL in cluster.pools:
        writes.append(Delete(objects.kata_pool()))
    return [*writes, Finalizer(False)]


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
