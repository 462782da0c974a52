import gzip
import json
import random
from datetime import UTC, datetime
from pathlib import Path

import pytest

from setpoint import from_dict, replace
from setpoint.operators.karmada import api
from setpoint.operators.karmada.examine import needs_pass
from setpoint.operators.karmada.explain import left_out
from setpoint.operators.karmada.members import member_of
from setpoint.operators.karmada.request import request_of
from setpoint.operators.karmada.results import report_of, status_after, with_result
from tests.operators.karmada.objects import (
    DYNAMIC,
    NAMES,
    answer,
    binding,
    cluster,
    outcome,
    random_binding,
    random_cluster,
    term,
)

RECORDED = Path(__file__).parents[4] / "shared/conformance/scheduler/cases.jsonl.gz"
TERMS = [term("first", "a"), term("second", "b"), term("third", "c")]


@pytest.mark.skipif(
    not RECORDED.exists(), reason="Karmada's recorded answers are not part of this repository"
)
def test_karmadas_recorded_answers():
    cases = [json.loads(line) for line in gzip.decompress(RECORDED.read_bytes()).splitlines()]
    assert len(cases) >= 600
    for case in cases:
        wanted = from_dict(getattr(api, case["binding"]["kind"]), case["binding"])
        clusters = [from_dict(api.Cluster, each) for each in case["clusters"]]
        assert needs_pass(wanted, request_of(wanted), [member_of(each) for each in clusters]), case["id"]
        assert answer(wanted, *clusters) == case["want"].get("error", case["want"].get("clusters")), case[
            "id"
        ]


@pytest.mark.parametrize(
    ("observed", "fresh", "used"),
    [
        (None, False, "first"),
        ("second", False, "third"),
        ("second", True, "first"),
        ("renamed", False, "first"),
    ],
)
def test_terms_are_tried_from_the_observed_one(observed, fresh, used):
    wanted = binding(clusterAffinities=TERMS, observed=observed, fresh=fresh)
    assert outcome(wanted, cluster("a"), cluster("c")).term == used


def test_if_all_terms_fail_the_first_tried_gives_the_reason():
    clusters = cluster("a"), cluster("b", 0)
    assert (
        answer(binding(1, DYNAMIC, clusterAffinities=TERMS, observed="second"), *clusters) == "Unschedulable"
    )
    assert answer(binding(1, DYNAMIC, clusterAffinities=TERMS, observed="third"), *clusters) == "NoClusterFit"


@pytest.fixture(scope="module")
def cases():
    rng = random.Random(1)
    made = [
        (random_binding(rng, fresh=rng.random() < 0.2), [random_cluster(rng, name) for name in NAMES])
        for _ in range(1000)
    ]
    found = [(wanted, clusters, outcome(wanted, *clusters)) for wanted, clusters in made]
    assert {each.reason for *_, each in found} == {
        "Success",
        "NoClusterFit",
        "Unschedulable",
        "SchedulerError",
    }
    return found


def test_replicas_add_up(cases):
    for wanted, _, found in cases:
        if found.succeeded and request_of(wanted).placement.is_duplicated:
            assert set(found.clusters.values()) == {wanted.spec.replicas}
        elif found.succeeded:
            assert sum(found.clusters.values()) == wanted.spec.replicas


def test_cluster_order_does_not_matter(cases):
    rng = random.Random(2)
    for wanted, clusters, found in cases:
        assert outcome(wanted, *rng.sample(clusters, len(clusters))) == found


def test_every_cluster_is_used_or_explained(cases):
    for *_, found in cases:
        if found.succeeded:
            assert sorted([*found.clusters, *left_out(found)]) == list(NAMES)


def test_a_second_pass_changes_nothing(cases):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    for wanted, clusters, found in cases:
        stored = replace(
            with_result(wanted, found, now), status=status_after(wanted.status, report_of(wanted, found, now))
        )
        request = request_of(stored)
        assert stored.spec.placement is wanted.spec.placement
        if found.succeeded and request.is_workload and not request.placement.is_duplicated:
            assert not needs_pass(stored, request, [member_of(each) for each in clusters])
        # As in Karmada, these two weigh room, in which the replicas just placed now count.
        if request.placement.spread("region") or any(each.tier for each in found.feasible):
            continue
        again = outcome(stored, *clusters)
        assert with_result(stored, again, now) is stored
        assert status_after(stored.status, report_of(stored, again, now)) == stored.status
