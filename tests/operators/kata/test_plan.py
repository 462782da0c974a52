import dataclasses
import random

import pytest

from setpoint import LabelSelector, replace, to_dict
from setpoint.operators.kata import api, objects, plan
from setpoint.operators.kata.plan import Create, Delete, Label, Save
from setpoint.operators.kata.status import (
    CREATING,
    IDLE,
    INSTALLING,
    UNINSTALLING,
    UPDATING,
    blocked,
    condition_of,
)
from setpoint.operators.kata.views import PoolView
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

FAILED = replace(INSTALLING, reason="Failed")
INSTALLED = node("a", WORKER | KATA, config="with-kata")
FRESH = {"has_install_config": False, "has_runtime_class": False}


END = "the finalizer goes"


def install(kata, cluster):
    config = objects.extension_config(app="example", role=cluster.role, extension="sandbox")
    writes, outcome = plan.install(kata, cluster, None if cluster.has_install_config else config, NOW)
    return [*writes, Save(outcome.saved(NOW))] if outcome else writes


def uninstall(kata, cluster):
    writes, outcome = plan.uninstall(kata, cluster, NOW)
    return [*writes, Save(outcome.saved(NOW)), END] if outcome else writes


def saved(writes):
    return [each.status for each in writes if isinstance(each, Save)][-1]


def progress(writes):
    return condition_of(saved(writes)).reason, saved(writes).waiting_for_mco_to_start


def made(writes, verb=Create):
    return {each.obj.kind: each for each in writes if isinstance(each, verb)}


def labels(writes):
    return {k: v for each in writes if isinstance(each, Label) for k, v in each.nodes.items()}


def test_a_first_installation_makes_config_pool_and_labels_and_then_waits():
    writes = install(kata_config(), cluster(node("a"), node("m", MASTER), without=["kata-oc"], **FRESH))
    assert progress(writes) == ("Installing", True)
    assert saved(writes).kata_nodes is None
    assert labels(writes) == {"a": True}
    assert {kind: each.owned for kind, each in made(writes).items()} == {
        "MachineConfig": False,
        "MachineConfigPool": False,
    }
    config = to_dict(made(writes)["MachineConfig"].obj)
    assert config["metadata"]["labels"] == {api.ROLE_LABEL: "kata-oc", "app": "example"}
    assert list(config["spec"]["extensions"]) == ["sandbox"]


def test_a_converged_cluster_gets_only_the_config():
    writes = install(kata_config(), converged(node("a", WORKER | MASTER), **FRESH))
    assert progress(writes) == ("Installing", True)
    assert (list(made(writes)), labels(writes)) == (["MachineConfig"], {})
    assert made(writes)["MachineConfig"].obj.metadata.labels[api.ROLE_LABEL] == "master"


def test_a_selector_that_matches_nothing_finishes_at_once():
    selector = LabelSelector(match_labels={"a": "b"})
    writes = install(kata_config(), cluster(node("a"), selector=selector, without=["kata-oc"], **FRESH))
    assert [condition_of(each.status).reason for each in writes if isinstance(each, Save)] == [""]
    assert (saved(writes).kata_nodes.node_count, saved(writes).runtime_classes) == (0, ("kata",))
    assert made(writes)["RuntimeClass"].owned


@pytest.mark.parametrize(
    ("before", "waiting", "updating", "after"),
    [
        (INSTALLING, True, [], ("Installing", True)),
        (INSTALLING, True, ["master"], ("Installing", True)),
        (INSTALLING, True, ["kata-oc"], ("Installing", False)),
        (INSTALLING, True, ["worker"], ("Installing", False)),
        (INSTALLING, False, [], ("", False)),
        (IDLE, True, [], ("", True)),
        (IDLE, False, ["worker"], ("Updating", False)),
        (FAILED, False, ["kata-oc"], ("Failed", False)),
        (FAILED, False, [], ("", False)),
    ],
)
def test_an_installation_follows_its_pools(before, waiting, updating, after):
    state = cluster(INSTALLED, updating=updating, has_runtime_class=False)
    writes = install(kata_config(before, waiting=waiting), state)
    assert progress(writes) == after
    assert ("RuntimeClass" in made(writes)) == (after == ("", False))


def test_a_converged_cluster_follows_only_the_master_pool():
    kata = kata_config(INSTALLING, waiting=True)
    assert progress(install(kata, converged(updating=["worker"]))) == ("Installing", True)
    assert progress(install(kata, converged(updating=["master"]))) == ("Installing", False)


def test_a_degraded_node_fails_a_running_installation_but_not_a_finished_one():
    broken = node("a", WORKER | KATA, "Degraded")
    assert progress(install(kata_config(INSTALLING), cluster(broken, updating=["kata-oc"])))[0] == "Failed"
    writes = install(kata_config(FAILED), cluster(broken))
    assert (progress(writes)[0], saved(writes).kata_nodes.failed_to_install) == ("", ("a",))


def test_labels_changed_during_an_update_are_in_the_same_status():
    state = cluster(INSTALLED, node("b", WORKER | {"on": ""}), updating=["worker"])
    state = dataclasses.replace(state, selector=LabelSelector(match_labels={"on": ""}))
    writes = install(kata_config(IDLE), state)
    assert (labels(writes), progress(writes)) == ({"a": False, "b": True}, ("Updating", False))
    nodes = saved(writes).kata_nodes
    assert (nodes.waiting_to_uninstall, nodes.waiting_to_install) == (("a",), ("b",))


def test_remaking_the_config_of_a_finished_installation_keeps_the_time():
    writes = install(kata_config(IDLE), cluster(INSTALLED, has_install_config=False))
    assert list(made(writes)) == ["MachineConfig"]
    assert {condition_of(w.status).last_transition_time for w in writes if isinstance(w, Save)} == {EARLIER}


@pytest.mark.parametrize(
    "condition", [None, INSTALLING, UPDATING, UNINSTALLING, FAILED, IDLE, CREATING, blocked("kata")]
)
def test_a_deletion_waits_only_for_installing_and_updating(condition):
    assert plan.should_uninstall(kata_config(condition, deleting=True)) == (
        condition not in (INSTALLING, UPDATING)
    )
    assert not plan.should_uninstall(kata_config(condition))


def test_any_eligible_node_will_do():
    kata = kata_config(check_node_eligibility=True)
    assert plan.lacks_eligible_node(kata, cluster(node("a", {api.ELIGIBILITY_LABEL: "false"})))
    assert not plan.lacks_eligible_node(kata, cluster(node("m", {api.ELIGIBILITY_LABEL: "true"})))
    assert not plan.lacks_eligible_node(kata_config(), cluster())
    assert not plan.lacks_eligible_node(
        kata_config(check_node_eligibility=True, enable_peer_pods=True), cluster()
    )


def test_an_uninstall_unlabels_every_matching_node_and_waits():
    chosen = {"on": ""}
    nodes = node("a", WORKER | KATA | chosen), node("b", WORKER | KATA), node("m", KATA | chosen)
    writes = uninstall(kata_config(IDLE), cluster(*nodes, selector=LabelSelector(match_labels=chosen)))
    assert (labels(writes), progress(writes)) == ({"a": False, "m": False}, ("Uninstalling", True))
    assert list(made(writes, Delete)) == ["MachineConfig"]
    assert END not in writes


@pytest.mark.parametrize(
    ("waiting", "updating", "still_waiting", "ends"),
    [
        (True, [], True, False),
        (True, ["kata-oc"], True, False),
        (True, ["worker"], False, False),
        (False, ["kata-oc"], False, True),
    ],
)
def test_an_uninstall_follows_the_worker_pool(waiting, updating, still_waiting, ends):
    state = cluster(node("a"), updating=updating, has_install_config=False)
    writes = uninstall(kata_config(UNINSTALLING, waiting=waiting), state)
    assert progress(writes) == ("Uninstalling", still_waiting)
    assert (writes[-1] == END) == ("MachineConfigPool" in made(writes, Delete)) == ends


def test_a_converged_uninstall_waits_for_the_config_that_it_deletes():
    assert progress(uninstall(kata_config(IDLE), converged())) == ("Uninstalling", True)
    assert uninstall(kata_config(UNINSTALLING), converged(has_install_config=False))[1:] == [END]


@pytest.mark.parametrize(("state", "reason"), [("Degraded", "Failed"), ("Working", "Uninstalling")])
def test_a_failed_uninstall_recovers_with_its_node(state, reason):
    writes = uninstall(kata_config(FAILED), cluster(node("a", state=state), updating=["worker"]))
    assert progress(writes)[0] == reason


def perform(writes, kata, state):
    for write in writes:
        match write:
            case Save(status):
                kata = replace(kata, status=status)
            case str():
                return None, state
            case Label(nodes):
                state = plan._relabelled(state, nodes)
            case Create(obj) | Delete(obj):
                exists = isinstance(write, Create)
                if obj.kind == "MachineConfigPool":
                    others = {name: pool for name, pool in state.pools.items() if name != "kata-oc"}
                    state = dataclasses.replace(
                        state, pools=others | ({"kata-oc": PoolView()} if exists else {})
                    )
                else:
                    field = "has_runtime_class" if obj.kind == "RuntimeClass" else "has_install_config"
                    state = dataclasses.replace(state, **{field: exists})
    return kata, state


def any_situation(rng):
    def some(options):
        return [each for each in options if rng.random() < 0.5]

    nodes = [
        node(
            name,
            dict.fromkeys(some([api.WORKER_LABEL, api.MASTER_LABEL, api.KATA_LABEL, "on"]), ""),
            rng.choice(["Done", "Done", "Working", "Degraded"]),
            rng.choice(["plain", "with-kata"]),
        )
        for name in "abcd"
    ]
    options = {name: rng.random() < 0.5 for name in FRESH} | {
        "updating": some(some(["kata-oc", "worker", "master"]))
    }
    if rng.random() < 0.3:
        state = converged(*nodes, target_has_kata=rng.choice([None, True, False]), **options)
    else:
        selector = LabelSelector(match_labels=dict.fromkeys(some(["on"]), ""))
        state = cluster(*nodes, selector=selector, without=some(["kata-oc"]), **options)
    return kata_config(
        rng.choice([None, IDLE, INSTALLING, UPDATING, FAILED]), waiting=rng.random() < 0.3
    ), state


@pytest.mark.parametrize("decide", [install, uninstall])
def test_a_crash_after_any_write_changes_nothing_in_the_end(decide):
    """The last cut is after all writes: a second pass has nothing to add."""
    for seed in range(400):
        start = any_situation(random.Random(seed))
        writes = decide(*start)
        whole = perform(writes, *start)
        for cut in range(len(writes) + 1):
            crashed = perform(writes[:cut], *start)
            resumed = perform(decide(*crashed), *crashed) if crashed[0] else crashed
            assert resumed == whole, f"seed {seed}, after {writes[:cut]}"
