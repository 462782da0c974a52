"""A fleet is drawn as one letter per cluster, with a space between decision groups.

`.` is ToApply, `p` Progressing, `f` Failed and `s` Succeeded, all for a second; capitals for 100 s. `x` is
selected but no member. The answer has `+` for the chosen, and `t` for those noted as timed out.
"""

import math
import random

import pytest

from setpoint.operators.ocm.api import MandatoryGroup
from setpoint.operators.ocm.manager.groups import Group
from setpoint.operators.ocm.manager.rollout import Fleet, Standing, State
from setpoint.operators.ocm.manager.settings import Settings, Size

STATES = {".": State.TO_APPLY, "p": State.PROGRESSING, "f": State.FAILED, "s": State.SUCCEEDED}
ALL = Settings(deadline=60, min_success=-math.inf)


def progressive(window=0, failures=0, mandatory=(), **more):
    groups = tuple(MandatoryGroup(group_index=index) for index in mandatory)
    failures = failures if isinstance(failures, Size) else Size(failures)
    return Settings("Progressive", 60, 0, failures, Size(window), groups)._replace(**more)


def per_group(**settings):
    return progressive(**settings, type="ProgressivePerGroup")


def choose(settings, groups, standings, now):
    fleet = Fleet(settings, groups)
    for name, standing in standings.items():
        fleet.add(name, standing)
    return fleet.choose(now)


def choice_for(settings, fleet):
    clusters = [
        (f"c{at:02}", letter, fleet[:at].count(" ")) for at, letter in enumerate(fleet) if letter != " "
    ]
    groups = [
        Group(index, frozenset(), frozenset(name for name, _, group in clusters if group == index))
        for index in range(fleet.count(" ") + 1)
    ]
    standings = {
        name: Standing(STATES[letter.lower()], 900 if letter.isupper() else 999)
        for name, letter, _ in reversed(clusters)
        if letter != "x"
    }
    return choose(settings, groups, standings, 1000)


def answer(settings, fleet):
    choice = choice_for(settings, fleet)
    marks = {**dict.fromkeys(choice.chosen, "+"), **dict.fromkeys(choice.timed_out, "t")}
    return "".join(" " if letter == " " else marks.get(f"c{at:02}", "-") for at, letter in enumerate(fleet))


@pytest.mark.parametrize(
    ("settings", "fleet", "expected"),
    [
        (ALL, "sFP.pf.x", "-tt++++-"),
        (progressive(2), "....", "++--"),
        (progressive(2), "sp..", "-++-"),
        (progressive(2), ".ppp", "++--"),  # a newcomer early in name order starts at once
        (progressive(), ".. ..", "++ ++"),
        (progressive(9), "...", "+++"),
        (progressive(2), "P...", "t---"),
        (progressive(2), "f.p.", "+-+-"),
        (progressive(2), ".P..", "+t--"),  # only the failures met so far count
        (progressive(1), "pP..", "+---"),  # the walk never came to the time-out
        (progressive(2, 1), "P...", "t++-"),
        (progressive(2, 1), "PF..", "tt--"),
        (progressive(2, 5), "P...", "t---"),  # a limit above the total is no limit but the default
        (progressive(1, Size(50, True), [0]), "ss PP..", "-- tt--"),
        (progressive(2, min_success=30), "sS...", "+-+--"),
        (progressive(2, 0, [1]), "... .", "--- +"),
        (progressive(2, 0, [1]), "... s", "++- -"),
        (progressive(2, 0, [1]), "sp. s", "-+- -"),  # with mandatory groups the window moves in batches
        (progressive(2, 2, [1]), "P.. s", "t-- -"),  # and any time-out halts it
        (progressive(2, 0, [7]), "...", "++-"),
        (progressive(0, 0, [0])._replace(window=Size(50, True)), "ssss ....", "---- ++--"),
        (per_group(), ".. .. ..", "++ -- --"),
        (per_group(), "ss s. ..", "-- -+ --"),
        (per_group(), "sx ..", "-+ --"),
        (per_group(), "ss .. p.", "-- -- +-"),
        (per_group(), "sP ..", "-t --"),
        (per_group(failures=1), "sP ..", "-t ++"),
        (per_group(failures=1), "sf .. ..", "-+ ++ --"),
        (per_group(failures=1), "Ps sP ..", "t- -t ++"),  # the limit is each group's own
        (per_group(failures=Size(50, True)), "PPs ..", "tt- ++"),
        (per_group(failures=1, mandatory=[0]), "sf ..", "-+ --"),
        (per_group(mandatory=[2, 1]), ".. .. ..", "-- ++ --"),
        (per_group(min_success=30), "Ss ..", "-+ --"),
    ],
)
def test_who_has_their_turn(settings, fleet, expected):
    assert answer(settings, fleet) == expected


def test_the_timer_is_for_the_first_of_the_chosen_to_stop_being_active():
    assert choice_for(progressive(2, min_success=30), "ps.").until == 1000 + 30
    assert choice_for(progressive(1, min_success=30), "ps.").until == 1000 + 60
    assert choice_for(progressive(2), "S..").until == math.inf


@pytest.mark.parametrize("state", [State.PROGRESSING, State.SUCCEEDED])
def test_no_timer_fires_early_though_its_start_has_lost_its_fraction(state):
    settings, began = progressive(1, min_success=60), 900.999
    groups = [Group(0, frozenset(), frozenset({"c1"}))]
    standings = {"c1": Standing(state, math.floor(began))}
    assert choose(settings, groups, standings, began + 59.999).chosen == {"c1"}
    assert choose(settings, groups, standings, began + 60.002).chosen == set()


def test_without_a_min_success_time_a_success_frees_its_slot_at_once():
    assert choose(progressive(1), [], {"c1": Standing(State.SUCCEEDED, 1000)}, 1000).chosen == set()


def test_a_start_that_is_always_now_never_runs_out():
    choice = choose(ALL, [], {"c1": Standing(State.PROGRESSING, None)}, 1000)
    assert (choice.chosen, choice.until) == ({"c1"}, math.inf)


@pytest.mark.parametrize("seed", range(40))
def test_a_rollout_ends_and_keeps_its_order_however_the_clusters_answer(seed):
    rng = random.Random(seed)
    fleet = list(" ".join("." * rng.randint(1, 5) for _ in range(rng.randint(1, 4))))
    group_of = [fleet[:at].count(" ") for at in range(len(fleet))]
    mandatory, window = rng.sample(range(4), rng.randrange(2)), rng.randint(1, 3)
    settings = rng.choice([progressive(window, 0, mandatory), per_group(mandatory=mandatory)])
    while {".", "p"} & set(fleet):
        chosen = [at for at, mark in enumerate(answer(settings, "".join(fleet))) if mark == "+"]
        waiting = {group_of[at] for at, letter in enumerate(fleet) if letter in ".p"}
        first = min(waiting & set(mandatory) or waiting)
        if settings.type == "ProgressivePerGroup" or first in mandatory:
            assert {group_of[at] for at in chosen} == {first}
        else:
            assert 0 < len(chosen) <= window
        for at in chosen:
            fleet[at] = "p"
        fleet[rng.choice(chosen)] = "s"
