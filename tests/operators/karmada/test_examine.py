import json
from itertools import pairwise

import pytest

from setpoint import replace
from setpoint.operators.karmada.api import APPLIED_PLACEMENT
from setpoint.operators.karmada.examine import needs_pass, urgency, why_ignored
from setpoint.operators.karmada.members import member_of
from setpoint.operators.karmada.request import request_of
from setpoint.operators.karmada.results import with_result
from tests.operators.karmada.objects import (
    DYNAMIC,
    EVEN,
    LATER,
    LONG_AGO,
    NOW,
    binding,
    cluster,
    outcome,
    term,
)

APPLIED = {"replicaScheduling": EVEN}


def settled(applied=APPLIED, replicas=2, scheduling=EVEN, **more):
    text = applied if isinstance(applied, str) else json.dumps(applied)
    return binding(
        replicas, scheduling, previous={"a": 2}, meta={"annotations": {APPLIED_PLACEMENT: text}}, **more
    )


def is_due(wanted, *clusters):
    return needs_pass(wanted, request_of(wanted), [member_of(each) for each in clusters])


@pytest.mark.parametrize(
    ("more", "ours"),
    [
        ({"spec": {"schedulerName": "", "suspension": {"scheduling": False}}}, True),
        ({"meta": {"labels": {"binding.karmada.io/managed-by": "x"}}}, True),
        ({"meta": {"labels": {"clusterpropagationpolicy.karmada.io/permanent-id": "x"}}}, True),
        ({"meta": {"labels": {"binding.karmada.io/managed-by": ""}}}, False),
        ({"meta": {"deletionTimestamp": LONG_AGO}}, False),
        ({"spec": {"schedulerName": "other"}}, False),
        ({"spec": {"suspension": {"scheduling": True}}}, False),
        ({"spec": {"placement": None}}, False),
    ],
)
def test_which_bindings_are_ours(more, ours):
    assert (why_ignored(binding(**more), "default-scheduler") is None) == ours


@pytest.mark.parametrize(
    ("wanted", "due"),
    [
        (settled(), False),
        (settled(""), True),
        (settled("{broken"), False),
        (settled("[]"), False),
        (settled(clusterTolerations=[]), False),
        (
            settled(
                {**APPLIED, "clusterTolerations": [{"key": "k"}]},
                clusterTolerations=[{"key": "k", "value": ""}],
            ),
            False,
        ),
        (settled(clusterAffinity={}), True),
        (settled(scheduling=DYNAMIC), True),
        (settled(workloadAffinity={"affinity": {"groupByLabelKey": "app"}}), True),
        (settled(replicas=3), True),
        (settled(fresh=True), True),
        (settled(spec={"rescheduleTriggeredAt": LONG_AGO}), False),
        (settled({}, scheduling=None), True),
    ],
)
def test_when_a_pass_is_due(wanted, due):
    assert is_due(wanted) == due


@pytest.mark.parametrize(
    ("observed", "due"), [("same", False), ("edited", True), ("new", True), (None, True)]
)
def test_only_the_observed_term_counts(observed, due):
    applied = {**APPLIED, "clusterAffinities": [term("same", "a"), term("edited", "b")]}
    terms = [term("new", "c"), term("same", "a"), term("edited", "c")]
    assert is_due(settled(applied, clusterAffinities=terms, observed=observed)) == due


def test_only_a_current_clusters_deletion_counts():
    assert is_due(settled(), cluster("a", deleting=True))
    assert not is_due(settled(), cluster("a"), cluster("b", deleting=True))


def test_priority_comes_before_age():
    def waiting(priority, created, version):
        meta = {"creationTimestamp": created, "resourceVersion": version}
        return binding(meta=meta, spec={"schedulePriority": priority and {"priority": priority}})

    order = [
        waiting(5, LATER, "1"),
        waiting(None, LONG_AGO, "9"),
        waiting(None, LONG_AGO, "10"),
        waiting(None, LATER, "2"),
        waiting(-1, LONG_AGO, "3"),
    ]
    assert all(urgency(first) > urgency(second) for first, second in pairwise(order))


def test_the_annotation_repeats_even_what_no_model_declares():
    wanted = binding(clusterTolerations=[], future={"x": 0})
    stored = with_result(wanted, outcome(wanted, cluster("a")), NOW)
    assert json.loads(stored.metadata.annotations[APPLIED_PLACEMENT]) == {
        "clusterTolerations": [],
        "future": {"x": 0},
    }


def test_another_spelling_of_the_same_result_is_left_alone():
    wanted = settled(json.dumps(APPLIED, indent=2), replicas=4)
    wanted = replace(wanted, spec=binding(4, EVEN, previous={"b": 2, "a": 2}).spec)
    assert with_result(wanted, outcome(wanted, cluster("a"), cluster("b")), NOW) is wanted
