import pytest

from tests.operators.karmada.objects import binding, cluster, outcome

SUMMARY = {
    "allocatable": {"pods": "200", "cpu": "4", "memory": "1Gi"},
    "allocated": {"pods": "10", "cpu": "900500u"},
    "allocating": {"pods": "5", "cpu": "100m"},
}


def free(request, *, replicas=1, summary=SUMMARY, **spec):
    wanted = binding(
        replicas, spec={} if request is None else {"replicaRequirements": {"resourceRequest": request}}
    )
    return outcome(wanted, cluster("a", summary=summary, **spec)).feasible[0].free


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        (None, 185),
        ({}, 185),
        ({"cpu": 1}, 2),
        ({"cpu": "99500u"}, 29),
        ({"memory": "300Mi", "cpu": "1m"}, 3),
        ({"gpu": 1}, 0),
        ({"gpu": 0}, 185),
    ],
)
def test_the_scarcest_resource_decides(request_, expected):
    assert free(request_) == expected


def test_the_ends_of_the_scale():
    assert free({"cpu": 1}, replicas=0, summary={}) == 2**31 - 1
    assert free(None, summary={}) == 0
    assert free(None, summary={"allocated": {"pods": 1}}) == 0
    assert free({"cpu": 1}, summary={"allocatable": {"pods": 5}, "allocated": {"cpu": 3}}) == 0


def test_resource_models_count_node_by_node():
    models = [
        {"grade": 0, "ranges": [{"name": "cpu", "min": 1}]},
        {"grade": 1, "ranges": [{"name": "cpu", "min": 64}]},
    ]
    summary = {
        **SUMMARY,
        "allocatableModelings": [
            {"grade": 0, "count": 3},
            {"grade": 1, "count": 1},
            {"grade": 7, "count": 9},
        ],
    }
    assert free({"cpu": "400m"}, summary=summary, resourceModels=models) == 3 * 2 + 110
    assert free({"memory": 1}, summary=summary, resourceModels=models) == 0
    assert free({}, summary=summary, resourceModels=models) == 185
    assert free({}, summary=summary, resourceModels=[{"grade": 5}]) == 0
    assert free({"cpu": "400m"}, summary=summary) == 7


def test_rank_is_by_score_then_room_then_name():
    clusters = cluster("b", 5), cluster("a", 5), cluster("c", 9), cluster("d", 0), cluster("e", 1)
    ranked = outcome(binding(previous={"d": 2, "e": None}), *clusters).feasible
    assert [(each.name, each.room) for each in ranked] == [("d", 2), ("e", 1), ("c", 9), ("a", 5), ("b", 5)]
