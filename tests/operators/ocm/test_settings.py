import math

import pytest

from setpoint import from_dict
from setpoint.operators.ocm.api import MandatoryGroup, RolloutStrategy
from setpoint.operators.ocm.common import Malformed
from setpoint.operators.ocm.manager.groups import Decision, groups_of
from setpoint.operators.ocm.manager.settings import Size, duration, settings_of, size


def read(group_size=None, **strategy):
    return settings_of(from_dict(RolloutStrategy, strategy), group_size)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("90s", 90),
        ("1h30m", 5400),
        ("1.5h", 5400),
        (".5s", 0.5),
        ("+1m5ms", 60.005),
        ("-2s", -2),
        ("3\u00b5s", 3e-6),
    ],
)
def test_durations_are_read_as_go_reads_them(text, seconds):
    assert duration(text, "f") == pytest.approx(seconds)


@pytest.mark.parametrize(
    "text", ["5", "1d", "s", "1h 30m", "5sNone", "1|", "5s\n", ".s", "\u0663s", "9" * 400 + "h"]
)
def test_anything_else_is_refused_by_name(text):
    with pytest.raises(Malformed, match=r"rolloutStrategy\.progressive\.minSuccessTime is .* like 90s"):
        read(type="Progressive", progressive={"minSuccessTime": text})


@pytest.mark.parametrize(
    ("value", "total", "expected"),
    [
        (3, 10, 3),
        ("25%", 10, 3),
        ("7%", 100, 7),
        ("100%", 4, 4),
        (None, 9, -1),
        (0, 9, -1),
        ("0%", 9, -1),
        (10, 9, -1),
    ],
)
def test_sizes_round_up_and_fall_back_to_their_default(value, total, expected):
    assert size(value, "f").of(total, default=-1) == expected


@pytest.mark.parametrize("value", ["5", "half", "%", "-5%", -1])
def test_a_malformed_size_is_refused_by_name(value):
    with pytest.raises(Malformed, match=r"rolloutStrategy\.progressivePerGroup\.maxFailures is .* like 25%"):
        read(type="ProgressivePerGroup", progressivePerGroup={"maxFailures": value})


def test_the_window_falls_back_to_the_placements_group_size():
    assert read("50%", type="Progressive", progressive={"maxConcurrency": 2}).window == Size(2)
    assert read("50%", type="Progressive", progressive={"maxConcurrency": 0}).window == Size(50, True)
    assert read(3, type="Progressive").window == Size(3)


def test_only_what_the_type_uses_is_read():
    unused = {"minSuccessTime": "soon", "maxFailures": "many", "progressDeadline": "None"}
    assert read("bad", type="All", all=unused, progressive={"progressDeadline": "bad"}).deadline == math.inf
    assert read(all={"progressDeadline": "2m"}).deadline == 120
    with pytest.raises(Malformed, match=r"rolloutStrategy\.type is 'Some'"):
        read(type="Some")


def test_decisions_form_groups_in_numeric_order():
    decisions = [("10", "late", "a"), ("2", "canary", "b"), ("2", "canary", "c"), ("0", "", "d")]
    groups = groups_of(Decision("d", index, name, frozenset(clusters)) for index, name, clusters in decisions)
    assert [(each.number, sorted(each.clusters)) for each in groups] == [
        (0, ["d"]),
        (2, ["b", "c"]),
        (10, ["a"]),
    ]

    def among(**entry):
        return [each.number for each in groups if each.is_among([MandatoryGroup(**entry)])]

    assert (among(group_name="canary", group_index=10), among(group_index=10), among()) == ([2], [10], [0])
    assert among(group_name="none") == []


@pytest.mark.parametrize("index", [None, "", "one"])
def test_a_decision_without_a_numeric_index_is_refused_by_name(index):
    with pytest.raises(Malformed, match="decision-group-index of PlacementDecision fleet-0"):
        groups_of((Decision("fleet-0", index, "", frozenset()),))
