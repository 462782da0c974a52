import pytest

from tests.operators.karmada.objects import AGGREGATED, DYNAMIC, EVEN, answer, binding, cluster, static, term

THREE = cluster("a", 6), cluster("b", 12), cluster("c", 2)


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (binding(50), {"a": 50, "b": 50, "c": 50}),
        (binding(0, AGGREGATED), {"a": 0, "b": 0, "c": 0}),
        (binding(0, DYNAMIC, fresh=True, spec={"replicaRequirements": {}}), {}),
        (binding(1, {"replicaSchedulingType": "Divided"}), "SchedulerError"),
        (binding(60, EVEN, previous={"a": 60}), {"a": 20, "b": 20, "c": 20}),
        (binding(60, static(a=1, c=2)), {"a": 20, "c": 40}),
        (binding(3, static(gone=5)), {"a": 1, "b": 1, "c": 1}),
        (binding(10, DYNAMIC), {"a": 3, "b": 6, "c": 1}),
        (binding(21, DYNAMIC), "Unschedulable"),
        (binding(30, DYNAMIC, previous={"c": 30, "gone": 5}), {"c": 30}),
        (binding(3, DYNAMIC, previous={"a": 2, "c": 4}), {"a": 1, "c": 2}),
        (binding(14, DYNAMIC, previous={"c": 4}), {"a": 3, "b": 6, "c": 5}),
        (binding(4, DYNAMIC, previous={"c": 4}, fresh=True), {"a": 1, "b": 2, "c": 1}),
        (binding(12, AGGREGATED), {"b": 12}),
        (binding(15, AGGREGATED), {"a": 5, "b": 10}),
        (binding(5, AGGREGATED, previous={"a": 1, "b": None}), {"a": 5}),
        (binding(2, AGGREGATED, previous={"c": 3, "a": 3}), {"c": 2}),
        (binding(4, AGGREGATED, previous={"a": 4}, fresh=True), {"b": 4}),
    ],
)
def test_strategies(wanted, expected):
    assert answer(wanted, *THREE) == expected


def test_a_cluster_takes_its_greatest_weight():
    listed = [{"targetCluster": {}, "weight": 2}, *static(a=1, b=4)["weightPreference"]["staticWeightList"]]
    assert answer(binding(8, {**EVEN, "weightPreference": {"staticWeightList": listed}}), *THREE) == {
        "a": 2,
        "b": 4,
        "c": 2,
    }


@pytest.mark.parametrize(
    ("replicas", "expected"),
    [(2, {"c": 2}), (5, {"c": 2, "a": 3}), (9, {"c": 2, "a": 6, "b": 1}), (21, "Unschedulable")],
)
def test_overflow_fills_tier_after_tier(replicas, expected):
    terms = [term("main", "c", overflowAffinities=[term("near", "a", "c"), term("far", "a", "b")])]
    assert answer(binding(replicas, DYNAMIC, clusterAffinities=terms), *THREE) == expected
