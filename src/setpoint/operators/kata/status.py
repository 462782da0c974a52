"""A KataConfig's status: its one condition, and where each node stands."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from setpoint import Condition, find_condition, replace
from setpoint.operators.kata.api import (
    KATA_LABEL,
    KATA_POOL,
    MASTER_POOL,
    WORKER_POOL,
    KataConfigStatus,
    KataNodes,
)
from setpoint.operators.kata.views import Cluster, NodeView

IN_PROGRESS = "InProgress"


def _condition(status: str, reason: str, message: str) -> Condition:
    return Condition(type=IN_PROGRESS, status=status, reason=reason, message=message)


INSTALLING = _condition("True", "Installing", "Performing initial installation of kata on cluster")
UPDATING = _condition("True", "Updating", "Adding and/or removing kata-enabled nodes")
UNINSTALLING = _condition("True", "Uninstalling", "Removing kata from cluster")
IDLE = _condition("False", "", "")
CREATING = _condition("True", "PodVMImageJobRunning", "Creating Pod VM Image")
CREATE_FAILED = _condition("True", "PodVMImageJobFailed", "Failed to create Pod VM Image")
DELETING = _condition("True", "PodVMImageJobRunning", "Deleting Pod VM Image")
DELETE_FAILED = _condition("True", "PodVMImageJobFailed", "Failed to delete Pod VM Image")
_BLOCKED = "BlockedByExistingKataPods"


class Outcome(NamedTuple):
    """What a pass has arrived at so far. `status` still has the stored condition, for its time."""

    status: KataConfigStatus
    condition: Condition

    def saved(self, now: datetime) -> KataConfigStatus:
        return with_progress(self.status, self.condition, now)

    def cut_short(self) -> "Outcome":
        """After an error, the stored word on peer pods stands: the pass has not learnt anything newer."""
        stored = condition_of(self.status)
        if stored and stored.reason in (CREATING.reason, CREATE_FAILED.reason, _BLOCKED):
            return self._replace(condition=stored)
        return self

    def with_class(self, name: str, *, offered: bool) -> "Outcome":
        classes = self.status.runtime_classes
        if offered == (name in classes):
            return self
        classes = (*classes, name) if offered else tuple(each for each in classes if each != name)
        return self._replace(status=replace(self.status, runtime_classes=classes))


def for_lack_of(name: str, failure: Condition) -> Condition:
    return replace(failure, message=f"{failure.message}: {name}")


def blocked(runtime_class: str) -> Condition:
    message = f'Pods still use the RuntimeClass "{runtime_class}". Delete them to let the removal go on'
    return _condition("False", _BLOCKED, message)


def condition_of(status: KataConfigStatus | None) -> Condition | None:
    return find_condition(status.conditions, IN_PROGRESS) if status else None


def is_installing(status: KataConfigStatus | None) -> bool:
    condition = condition_of(status)
    return condition is not None and condition.reason in (INSTALLING.reason, UPDATING.reason)


def with_progress(stored: KataConfigStatus, new: Condition | None, now: datetime) -> KataConfigStatus:
    """`stored` with that condition. Unlike in `with_condition`, a new reason moves the time too."""
    if new is None:
        return stored
    old = condition_of(stored)
    since = old.last_transition_time if old and (old.status, old.reason) == (new.status, new.reason) else None
    new = replace(new, last_transition_time=since or now)
    if old is None:
        return replace(stored, conditions=(*stored.conditions, new))
    return replace(stored, conditions=tuple(new if each is old else each for each in stored.conditions))


def node_lists(cluster: Cluster) -> tuple[KataNodes, Condition | None]:
    """`status.kataNodes`, and the Failed condition if a node is degraded."""
    lists: defaultdict[str, tuple[str, ...]] = defaultdict(tuple)
    failure = None
    for node in cluster.workers:
        if place := _list_for(node, cluster):
            lists[place] += (node.name,)
            if node.state == "Degraded":
                failure = _condition("True", "Failed", f"Node {node.name} Degraded: {node.reason or ''}")
    counts = KataNodes(
        node_count=sum(node.has(cluster.placement_label) for node in cluster.nodes),
        ready_node_count=len(lists["installed"]),
    )
    return replace(counts, **lists), failure


def _list_for(node: NodeView, cluster: Cluster) -> str | None:
    if cluster.converged:
        pool, wanted = cluster.pools.get(MASTER_POOL), cluster.target_has_kata
    else:
        wanted = node.has(KATA_LABEL)
        pool = cluster.pools.get(KATA_POOL if wanted else WORKER_POOL)
    if pool is None or wanted is None or node.current_config is None:
        return None
    match node.state:
        case "Done" if node.current_config == pool.target:
            return "installed" if wanted else None
        case "Done":
            return "waiting_to_install" if wanted else "waiting_to_uninstall"
        case "Working":
            return "installing" if wanted else "uninstalling"
        case "Degraded":
            return "failed_to_install" if wanted else "failed_to_uninstall"
    return None
