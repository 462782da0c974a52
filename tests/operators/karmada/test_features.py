"""Components, workload affinity, overcommit protection, plug-ins, empty workloads and estimates."""

import random
from datetime import timedelta

import pytest

from setpoint import replace
from setpoint.operators.karmada.api import ClusterResourceBinding
from setpoint.operators.karmada.claims import Claims, claims_of
from setpoint.operators.karmada.demand import Demand
from setpoint.operators.karmada.examine import needs_pass, schedule_type
from setpoint.operators.karmada.members import Nodes
from setpoint.operators.karmada.nodes import Pool
from setpoint.operators.karmada.peers import groups_of, peer_of, peers_of
from setpoint.operators.karmada.request import request_of
from setpoint.operators.karmada.results import with_result
from tests.operators.karmada.objects import (
    AGGREGATED,
    DYNAMIC,
    NOW,
    answer,
    binding,
    cluster,
    features,
    outcome,
    spread,
    term,
)

SETS = {"MultiplePodTemplatesScheduling": True}
ONE_CPU = {"resourceRequest": {"cpu": "1"}}
PARTS = [{"name": "head", "replicas": 0}, {"name": "worker", "replicas": 3, "replicaRequirements": ONE_CPU}]


def with_cpus(name, cpus):
    return cluster(name, summary={"allocatable": {"cpu": cpus, "pods": 100}})


def test_a_named_gate_wins_over_its_stage():
    found = features(WorkloadAffinity=False, AllAlpha=True, AllBeta=False, PriorityBasedScheduling=True)
    assert (found.has_peers, found.components, found.resource_models, found.priority_queue) == (
        False,
        True,
        False,
        True,
    )
    with pytest.raises(ValueError, match=r"no gate 'WorkloadAfinity'; did you mean WorkloadAffinity\?"):
        features(WorkloadAfinity=True)


def test_plugins_are_switched_in_order():
    assert features("-ClusterLocality,*").plugins == features().plugins - {"ClusterLocality"}
    assert features("-APIEnablement,APIEnablement,Custom,WorkloadAffinity").plugins == {"APIEnablement"}
    tainted = cluster("a", taints=[{"key": "repair", "effect": "NoSchedule"}])
    assert answer(binding(), tainted, plugins="*,-TaintToleration") == {"a": 1}
    found = outcome(binding(clusterAffinities=[term("t", "b")]), cluster("a"), cluster("b"), plugins="x")
    assert [(each.name, each.tier) for each in found.feasible] == [("b", 0), ("a", 1000)]


def test_empty_workloads_keep_every_selected_cluster():
    assert answer(binding(3, AGGREGATED), cluster("a"), cluster("b"), empty=True) == {"a": 3, "b": 0}


@pytest.mark.parametrize(
    ("estimates", "result"),
    [
        ({"a": 10, "b": 30}, {"a": 5, "b": 15}),
        ({"a": 25, "b": -1}, {"a": 4, "b": 16}),
        ({"a": 500, "b": 100}, {"a": 10, "b": 10}),
        ({"a": 0}, {"a": 10, "b": 10}),
    ],
)
def test_estimates_only_lower_capacity_and_count_only_if_all_are_there(estimates, result):
    assert answer(binding(20, DYNAMIC), cluster("a"), cluster("b"), estimates=estimates) == result


def test_components_go_whole_to_a_cluster_where_a_set_fits():
    wanted = binding(0, AGGREGATED, spec={"components": PARTS}, spreadConstraints=spread(cluster=(1, 1)))
    clusters = with_cpus("a", 2), with_cpus("b", 3)
    assert answer(wanted, clusters[0], **SETS) == "SchedulerError"
    assert needs_pass(wanted, request_of(wanted, features(**SETS)), [])
    stored = with_result(wanted, outcome(wanted, *clusters, **SETS), NOW)
    [target] = stored.spec.clusters
    assert (target.name, target.replicas) == ("b", None)
    assert [(each.name, each.replicas) for each in target.components] == [("head", 0), ("worker", 3)]
    assert not needs_pass(stored, request_of(stored, features(**SETS)), [])
    [without_the_gate] = with_result(stored, outcome(stored, *clusters), NOW).spec.clusters
    assert (without_the_gate.name, without_the_gate.components) == ("b", ())


def pour_singly(nodes, demands):
    for replicas, needs in demands:
        for _ in range(replicas):
            node = next((n for n in nodes if all(n[name] >= need for name, need in needs.items())), None)
            if node is None:
                return False
            node.update({name: node[name] - need for name, need in needs.items()})
    return True


def test_pouring_in_bulk_is_pouring_one_replica_at_a_time():
    rng = random.Random(1)

    def demands():
        return [
            Demand(rng.randint(1, 5), {"pods": 1, "cpu": rng.randint(1, 6), "memory": rng.randint(1, 3)})
            for _ in range(rng.randint(1, 3))
        ]

    for _ in range(300):
        grades = [
            Nodes(count=rng.randint(0, 3), amounts={"pods": 20, "cpu": rng.randint(0, 90), "memory": 40})
            for _ in range(3)
        ]
        pool, nodes = Pool(grades), [dict(each.amounts) for each in grades for _ in range(each.count)]
        for claim in [demands() for _ in range(rng.randint(0, 3))]:
            assert (pool.pour(claim) is not None) == pour_singly(nodes, claim)
        wanted, limit, count = demands(), rng.choice([2, 1000]), 0
        while count < limit and pour_singly(nodes, wanted):
            count += 1
        assert pool.sets(wanted, limit) == count


def test_claims_count_until_they_end():
    placed = binding(7, previous={"a": 4, "b": 3}, spec={"replicaRequirements": ONE_CPU})
    claims = Claims()

    def free():
        wanted = binding(1, spec={"replicaRequirements": ONE_CPU})
        found = outcome(wanted, with_cpus("a", 10), with_cpus("b", 10), claims=claims)
        return {each.name: each.free for each in found.feasible}

    for holder, minutes in (("one", 0), ("two", 0), ("one", 1)):
        claims.replace(holder, claims_of(placed), NOW + timedelta(minutes=minutes))
    assert free() == {"a": 2, "b": 4}
    claims.end("one", ["a"])
    assert free() == {"a": 6, "b": 4}
    claims.expire(NOW + timedelta(minutes=5))
    assert free() == {"a": 10, "b": 7}
    assert claims_of(binding(0, previous={"a": 0})) is None
    assert claims_of(binding(1, previous={"a": 1}, kind=ClusterResourceBinding)) is None


@pytest.mark.parametrize(
    ("field", "previous", "result"),
    [
        ("affinityGroup", "", "b"),
        ("affinityGroup", "d", "bd"),
        ("antiAffinityGroup", "", "d"),
        ("antiAffinityGroup", "a", "ad"),
    ],
)
def test_peers_draw_or_repel_but_move_nobody(field, previous, result):
    def member(name, clusters, namespace="default"):
        meta, spec = {"name": name, "namespace": namespace}, {"workloadAffinityGroups": {field: "app=db"}}
        return binding(previous=dict.fromkeys(clusters, 1), meta=meta, spec=spec)

    wanted = member("web", previous)
    every = [wanted, member("x", "ab"), member("y", "bc"), member("waiting", ""), member("x", "d", "lab")]
    request = request_of(wanted, features(WorkloadAffinity=True))
    peers = peers_of(
        wanted, request, lambda group: [peer_of(each) for each in every if group in groups_of(each)]
    )
    assert "".join(answer(wanted, *map(cluster, "abcd"), peers=peers)) == result


def test_no_cluster_fit_counts_the_reasons():
    taint = {"key": "repair", "effect": "NoSchedule"}
    clusters = cluster("a", taints=[taint]), cluster("b", apis=[]), cluster("c", taints=[taint])
    assert outcome(binding(), *clusters).message == (
        "0/3 clusters are available; kept out: "
        "2 (taint repair:NoSchedule is not tolerated), 1 (does not serve apps/v1 Deployment)"
    )


@pytest.mark.parametrize(
    ("scheduling", "kind"),
    [
        (DYNAMIC, "ScaleSchedule"),
        ({"replicaSchedulingType": "Duplicated"}, "ScaleSchedule"),
        (None, "ReconcileSchedule"),
    ],
)
def test_a_change_of_replicas_alone_is_a_scale_schedule(scheduling, kind):
    wanted = binding(2, scheduling)
    assert schedule_type(wanted, request_of(wanted)) == "ReconcileSchedule"
    stored = with_result(wanted, outcome(wanted, cluster("a")), NOW)
    scaled = replace(stored, spec=replace(stored.spec, replicas=3))
    assert schedule_type(scaled, request_of(scaled)) == kind
