import pytest

from setpoint import replace, to_dict
from setpoint.operators.kata.status import IDLE, INSTALLING, UPDATING, node_lists, with_progress
from tests.operators.kata.builders import (
    EARLIER,
    KATA,
    MASTER,
    NOW,
    WORKER,
    cluster,
    converged,
    kata_config,
    node,
)


def lists(cluster):
    return {key: list(value) for key, value in to_dict(node_lists(cluster)[0]).items() if "Count" not in key}


@pytest.mark.parametrize(
    ("state", "at_target", "if_wanted", "if_not"),
    [
        ("Done", True, "installed", None),
        ("Done", False, "waitingToInstall", "waitingToUninstall"),
        ("Working", True, "installing", "uninstalling"),
        ("Degraded", False, "failedToInstall", "failedToUninstall"),
        ("Unreconcilable", True, None, None),
        (None, True, None, None),
    ],
)
def test_each_state_has_its_list(state, at_target, if_wanted, if_not):
    def one(labels, target):
        return node("a", labels, state, target if at_target else "old")

    wanted, not_wanted = ({name: ["a"]} if name else {} for name in (if_wanted, if_not))
    assert lists(cluster(one(WORKER | KATA, "with-kata"))) == wanted
    assert lists(cluster(one(WORKER, "plain"))) == not_wanted
    master = one(WORKER | MASTER, "master-config")
    assert lists(converged(master, target_has_kata=True)) == wanted
    assert lists(converged(master, target_has_kata=False)) == not_wanted


@pytest.mark.parametrize(
    "skipping",
    [
        cluster(node("a", state="Degraded", config=None)),
        cluster(node("a", WORKER | KATA, "Degraded"), without=["kata-oc"]),
        cluster(node("a", MASTER | KATA, "Degraded")),
        converged(node("a", WORKER | MASTER, "Degraded"), target_has_kata=None),
    ],
    ids=["no current config", "no pool", "no worker", "no target config"],
)
def test_a_skipped_node_is_in_no_list_and_no_failure(skipping):
    assert lists(skipping) == {}
    assert node_lists(skipping)[1] is None


def test_counts_are_written_even_when_zero():
    assert to_dict(node_lists(cluster())[0]) == {"nodeCount": 0, "readyNodeCount": 0}


def test_every_node_with_the_placement_label_is_counted():
    nodes = node("a", WORKER | KATA, config="with-kata"), node("b", KATA), node("c", MASTER)
    counted = node_lists(cluster(*nodes))[0]
    assert (counted.node_count, counted.ready_node_count) == (2, 1)
    assert node_lists(converged(*nodes))[0].node_count == 1


@pytest.mark.parametrize(
    ("reason", "message"), [("full", "Node b Degraded: full"), (None, "Node b Degraded: ")]
)
def test_the_last_degraded_node_names_the_failure(reason, message):
    nodes = node("a", state="Degraded", reason="first"), node("b", state="Degraded", reason=reason)
    failure = node_lists(cluster(*nodes))[1]
    assert (failure.status, failure.reason, failure.message) == ("True", "Failed", message)


@pytest.mark.parametrize(
    ("new", "time"),
    [(INSTALLING, EARLIER), (replace(INSTALLING, message="other"), EARLIER), (UPDATING, NOW), (IDLE, NOW)],
)
def test_the_time_moves_with_status_or_reason(new, time):
    status = with_progress(kata_config(INSTALLING).status, new, NOW)
    assert status.conditions == (replace(new, last_transition_time=time),)


def test_idle_sends_the_empty_fields_that_the_crd_requires():
    [sent] = to_dict(with_progress(kata_config().status, IDLE, NOW))["conditions"]
    assert (sent["reason"], sent["message"]) == ("", "")
