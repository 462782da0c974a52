import pytest

from tests.operators.karmada.objects import DYNAMIC, answer, binding, cluster, outcome, spread, term

TAINT = {"key": "team", "value": "shop", "effect": "NoSchedule"}


def fields(key, operator, *values):
    return {"fieldSelector": {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}}


@pytest.mark.parametrize(
    ("affinity", "fits"),
    [
        ({}, True),
        ({"clusterNames": ["a"], "exclude": ["a"]}, False),
        ({"clusterNames": ["b"]}, False),
        ({"labelSelector": {}}, True),
        ({"labelSelector": {"matchLabels": {"env": "prod"}}}, True),
        ({"labelSelector": {"matchLabels": {"env": "dev"}}}, False),
        ({"labelSelector": {"matchExpressions": [{"key": "env", "operator": "Like"}]}}, False),
        (fields("zone", "In", "z2"), True),
        (fields("zone", "NotIn", "z2"), False),
        (fields("provider", "In", "aws"), True),
        (fields("region", "In", ""), False),
        (fields("region", "NotIn", "east"), True),
    ],
)
def test_affinity(affinity, fits):
    found = answer(
        binding(clusterAffinity=affinity),
        cluster("a", labels={"env": "prod"}, provider="aws", zones=["z1", "z2"]),
    )
    assert found == ({"a": 1} if fits else "NoClusterFit")


@pytest.mark.parametrize(
    ("toleration", "fits"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "team", "value": "shop", "tolerationSeconds": 1}, True),
        ({"operator": "Equal", "value": "shop"}, True),
        ({"key": "team"}, False),
        ({"key": "other", "operator": "Exists"}, False),
        ({"operator": "Exists", "effect": "NoExecute"}, False),
        ({"operator": "Gt", "value": "shop"}, False),
    ],
)
def test_toleration(toleration, fits):
    found = answer(binding(clusterTolerations=[toleration]), cluster("a", taints=[TAINT]))
    assert found == ({"a": 1} if fits else "NoClusterFit")


def test_being_current_excuses_only_taints_and_a_missing_api():
    clusters = [
        cluster("tainted", taints=[TAINT]),
        cluster("bare", apis=[]),
        cluster("going", deleting=True),
        cluster("evicted"),
        cluster("costly", taints=[{**TAINT, "effect": "PreferNoSchedule"}]),
    ]
    evict = {"gracefulEvictionTasks": [{"fromCluster": "evicted"}]}
    assert outcome(binding(spec=evict), *clusters).rejected == {
        "tainted": "taint team=shop:NoSchedule is not tolerated",
        "bare": "does not serve apps/v1 Deployment",
        "going": "being deleted",
        "evicted": "named by a graceful eviction task",
    }
    everywhere = {each.metadata.name: None for each in clusters}
    assert answer(binding(spec=evict, previous=everywhere), *clusters).keys() == {"tainted", "bare", "costly"}


def test_a_spread_field_must_be_there():
    wanted = binding(spreadConstraints=spread(zone=(1, 1), provider=(1, 1), cluster=(1, 3)))
    clusters = cluster("a", zones=["z"]), cluster("b", provider="p"), cluster("c", provider="p", zones=["z"])
    assert answer(wanted, *clusters) == {"c": 1}


def test_only_a_workload_overflows():
    terms = [term("main", "gone", overflowAffinities=[term("spill", "a")])]
    assert answer(binding(2, DYNAMIC, clusterAffinities=terms), cluster("a")) == {"a": 2}
    assert answer(binding(0, DYNAMIC, clusterAffinities=terms), cluster("a")) == "NoClusterFit"


def test_no_clusters_is_no_fit():
    assert answer(binding()) == "NoClusterFit"
