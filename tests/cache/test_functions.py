from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import pytest

from setpoint import ObjectMeta
from setpoint._cache.functions import identity, pin


@dataclass
class Holder:
    value: object

    def view(self, obj):
        return self.value


def recursive(value):
    def view(depth):
        return view(depth - 1) if depth else value

    return view


MAKERS = [
    lambda value: lambda obj: value,
    lambda value: lambda obj, value=value: value,
    lambda value: lambda obj, *, value=value: value,
    lambda value: partial(lambda held, obj: held, value),
    lambda value: Holder(value).view,
    recursive,
]


@pytest.mark.parametrize("make", MAKERS)
def test_views_are_the_same_if_their_captures_are_equal(make):
    def values():
        return [
            "a",
            "b",
            2,
            None,
            [1],
            [3],
            {"k": [1]},
            {1},
            ObjectMeta(name="a"),
            Holder([1]),
            attrgetter("a"),
        ]

    views = [make(value) for value in values()]
    assert len({identity(view) for view in views}) == len(views)
    assert [identity(view) for view in views[:-1]] == [identity(make(value)) for value in values()[:-1]]


@pytest.mark.parametrize("make", MAKERS)
def test_a_pinned_view_keeps_its_captures(make):
    captured = {"k": [1]}
    pinned = pin(make(captured))
    captured["k"].append(2)
    assert pinned(1) == {"k": [1]}


def test_getters_and_types_count():
    assert identity(attrgetter("spec")) == identity(attrgetter("spec")) != identity(attrgetter("status"))
    assert identity(MAKERS[0](1)) != identity(MAKERS[0](True))
