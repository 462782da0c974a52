"""Short ways to describe a cluster to the pure modules."""

from datetime import UTC, datetime, timedelta

from setpoint import LabelSelector, ObjectMeta, replace
from setpoint.operators.kata import api
from setpoint.operators.kata.api import KataConfig, KataConfigSpec, KataConfigStatus
from setpoint.operators.kata.views import Cluster, NodeView, PoolView

NOW = datetime(2030, 1, 1, tzinfo=UTC)
EARLIER = NOW - timedelta(hours=1)
WORKER, MASTER, KATA = ({label: ""} for label in (api.WORKER_LABEL, api.MASTER_LABEL, api.KATA_LABEL))


def node(name, labels=WORKER, state="Done", config="plain", reason=None):
    return NodeView(name=name, labels=labels, state=state, current_config=config, reason=reason)


def cluster(*nodes, updating=(), without=(), **changes):
    """A normal cluster that has all the operator's objects."""
    targets = {"kata-oc": "with-kata", "worker": "plain", "master": "master-config"}
    pools = {
        name: PoolView(target=target, updating=str(name in updating))
        for name, target in targets.items()
        if name not in without
    }
    usual = {
        "converged": False,
        "selector": LabelSelector(),
        "has_install_config": True,
        "has_runtime_class": True,
    }
    return Cluster(pools=pools, nodes=nodes, **usual | changes)


def converged(*nodes, **changes):
    selector = LabelSelector(match_labels=MASTER)
    return cluster(*nodes, without=["kata-oc"], converged=True, selector=selector, **changes)


def kata_config(condition=None, *, waiting=False, deleting=False, **spec):
    conditions = [replace(condition, last_transition_time=EARLIER)] if condition else []
    return KataConfig(
        metadata=ObjectMeta(name="example", deletion_timestamp=NOW if deleting else None),
        spec=KataConfigSpec(**spec),
        status=KataConfigStatus(conditions=conditions, waiting_for_mco_to_start=waiting),
    )
