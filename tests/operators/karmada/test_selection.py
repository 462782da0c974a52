import random
from itertools import combinations

import pytest

from setpoint.operators.karmada.regions import Limits, Region, choose_regions
from tests.operators.karmada.objects import (
    AGGREGATED,
    DYNAMIC,
    EVEN,
    answer,
    binding,
    cluster,
    outcome,
    spread,
    static,
)

FOUR = cluster("a", 1), cluster("b", 2), cluster("c", 10), cluster("d", 8)
REGIONS = [
    cluster(f"{region[0]}{pods}", pods, region=region)
    for region, pods in [("east", 9), ("east", 7), ("west", 8), ("west", 3), ("north", 2)]
]


def selection(wanted, *clusters):
    return [each.name for each in outcome(wanted, *clusters).selected]


@pytest.mark.parametrize(
    ("scheduling", "size"),
    [(EVEN, 4), (static(a=1), 4), (DYNAMIC, 1), ({**EVEN, "weightPreference": {}}, 1), (None, 1)],
)
def test_fixed_weights_ignore_the_constraints(scheduling, size):
    assert len(selection(binding(1, scheduling, spreadConstraints=spread(cluster=(1, 1))), *FOUR)) == size


@pytest.mark.parametrize(("replicas", "chosen"), [(5, ["b", "a"]), (6, ["b", "c"]), (14, ["d", "c"])])
def test_current_clusters_give_way_only_as_far_as_room_needs(replicas, chosen):
    wanted = binding(
        replicas, AGGREGATED, previous={"a": 1, "b": 1}, spreadConstraints=spread(cluster=(2, 2))
    )
    assert selection(wanted, *FOUR) == chosen


@pytest.mark.parametrize(
    ("replicas", "limits"),
    [
        (1, {"cluster": (6, 6)}),
        (1, {"cluster": (1, 0)}),
        (18, {"cluster": (1, 2)}),
        (1, {"region": (4, 4)}),
        (1, {"region": (1, 0)}),
        (1, {"region": (1, 1), "cluster": (3, 3)}),
    ],
)
def test_constraints_that_cannot_be_met_are_errors(replicas, limits):
    assert (
        answer(binding(replicas, DYNAMIC, spreadConstraints=spread(**limits)), *REGIONS) == "SchedulerError"
    )


def test_a_constraint_by_provider_alone_is_an_error():
    assert (
        answer(binding(spreadConstraints=spread(provider=(1, 1))), cluster("a", provider="p"))
        == "SchedulerError"
    )


def test_each_region_gives_its_best_and_the_rest_fill_up():
    assert selection(binding(3, spreadConstraints=spread(region=(2, 2))), *REGIONS) == ["e9", "w8"]
    assert selection(binding(3, spreadConstraints=spread(region=(2, 2), cluster=(2, 3))), *REGIONS) == [
        "e9",
        "w8",
        "e7",
    ]


def test_a_current_region_wins_among_those_with_enough_room():
    wanted = binding(3, DYNAMIC, previous={"n2": 1}, spreadConstraints=spread(region=(1, 1)))
    assert answer(wanted, *REGIONS) == {"n2": 3}


def by_trying_all(regions, limits):
    listed = sorted(regions, key=lambda each: (each.size, -each.merit, each.name))

    def enough(option):
        return (
            limits.min_regions <= len(option) <= limits.max_regions
            and sum(each.size for each in option) >= limits.min_clusters
        )

    every = [option for length in range(len(listed)) for option in combinations(listed, length + 1)]
    options = [each for each in every if enough(each) and not any(enough(each[:n]) for n in range(len(each)))]
    options.sort(
        key=lambda option: (
            -sum(r.merit for r in option),
            -sum(r.size for r in option),
            [listed.index(r) for r in option],
        )
    )
    held, *others = [sorted(option, key=lambda each: (-each.merit, each.name)) for option in options] or [[]]
    for other in others:
        if other == held[: len(other)]:
            held = other
    return held


def test_the_choice_of_regions_equals_trying_every_option():
    rng = random.Random(1)
    for _ in range(2000):
        regions = [
            Region(name, rng.randint(1, 4), rng.choice([0, 1000, 1000, 1050, 3000]))
            for name in rng.sample("abcdefg", rng.randint(1, 7))
        ]
        low = rng.randint(1, 3)
        limits = Limits(low, low + rng.randint(-1, 4), rng.randint(0, 10))
        assert choose_regions(regions, limits) == by_trying_all(regions, limits)


def test_more_options_than_could_ever_be_listed():
    regions = [Region(f"r{number:02}", 2, number) for number in range(60)]
    assert choose_regions(regions, Limits(20, 40, 60)) == regions[:29:-1]
