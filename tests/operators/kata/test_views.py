import pytest

from setpoint import LabelSelector, LabelSelectorRequirement, ObjectMeta, from_dict, replace
from setpoint.operators.kata import api
from setpoint.operators.kata.api import MachineConfigPool, Node
from setpoint.operators.kata.views import PoolView, node_selector, node_view, pool_view, used_labels
from tests.operators.kata.builders import MASTER, WORKER, kata_config

ELIGIBLE = {api.ELIGIBILITY_LABEL: "true"}
INVALID = LabelSelector(match_expressions=[LabelSelectorRequirement(key="a", operator="Near")])


def view(spec=None, **status):
    return pool_view(
        from_dict(MachineConfigPool, {"metadata": {"name": "p"}, "spec": spec or {}, "status": status})
    )


def test_the_pool_view_holds_seven_values():
    assert view(
        {"configuration": {"name": "rendered"}, "paused": True},
        machineCount=4,
        readyMachineCount=3,
        updatedMachineCount=2,
        degradedMachineCount=1,
        unavailableMachineCount=9,
        conditions=[
            {"type": "Degraded", "status": "True"},
            {"type": "Updated", "status": "False", "message": "m", "lastTransitionTime": None},
            {"type": "Updating", "status": "True", "reason": "r"},
            {},
        ],
    ) == PoolView(
        machine_count=4,
        ready_machine_count=3,
        updated_machine_count=2,
        degraded_machine_count=1,
        updating="True",
        updated="False",
        target="rendered",
    )


def test_an_absent_count_is_zero_but_an_absent_condition_is_a_value_of_its_own():
    assert view() == view({"configuration": {}}, machineCount=0)
    views = {
        view(conditions=[{"type": "Updating", "status": each}]) for each in ("True", "False", "Unknown", "")
    }
    assert len(views | {view()}) == 5


def test_a_node_shows_only_the_labels_that_are_used():
    term = LabelSelectorRequirement(key="rack", operator="Exists")
    kata = kata_config(
        kata_config_pool_selector=LabelSelector(match_labels={"a": "1"}, match_expressions=[term])
    )
    used = {**WORKER, "a": "2", "rack": "east"}
    node = Node(metadata=ObjectMeta(name="n", labels={**used, **ELIGIBLE, "other": "x"}))

    def labels(kata):
        return node_view(node, label_keys=used_labels(kata, node_selector(kata, converged=False))).labels

    assert labels(kata) == used
    assert labels(replace(kata, spec=replace(kata.spec, check_node_eligibility=True))) == used | ELIGIBLE


def test_no_spec_selects_all():
    assert node_selector(replace(kata_config(), spec=None), converged=False).matches({})


def test_eligibility_narrows_the_selector():
    given = LabelSelector(match_labels={"a": "1"})
    kata = kata_config(kata_config_pool_selector=given, check_node_eligibility=True)
    selector = node_selector(kata, converged=False)
    assert [selector.matches(each) for each in ({"a": "1"}, ELIGIBLE, {"a": "1", **ELIGIBLE})] == [
        False,
        False,
        True,
    ]


def test_an_invalid_selector_raises_unless_the_cluster_is_converged():
    kata = kata_config(kata_config_pool_selector=INVALID, check_node_eligibility=True)
    with pytest.raises(ValueError, match="Near"):
        node_selector(kata, converged=False)
    assert node_selector(kata, converged=True) == LabelSelector(match_labels=MASTER)
