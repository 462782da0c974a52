"""A check that has not said yes never passes, in `eventually` or as an invariant."""

from contextlib import suppress
from functools import partial, wraps
from unittest.mock import Mock

import pytest

from setpoint.testing import eventually
from setpoint.testing._simulator.checks import breach_of

NOTHING = {}


def only_talks_of_it(*_):
    # assert
    return NOTHING.get("assert")


def true_or_falls_off(*_):
    if NOTHING:
        return True
    return None


def asserts_and_looks_up(*_):
    assert not NOTHING
    return NOTHING.get("key") or None


def swallows_its_failure(*_):
    with suppress(KeyError):
        return NOTHING["key"]


def forgets_to_return(*_):
    """An assert was meant."""
    len(NOTHING) == 1  # noqa: B015


def asserts(*_):
    assert not NOTHING


def asserts_through_a_mock(*_):
    Mock().assert_not_called()


def asserts_or_says_no(*_):  # noqa: RET503
    if NOTHING:
        return False
    assert not NOTHING


class Asserter:
    def __call__(self, *_):
        assert not NOTHING


@wraps(asserts)
def decorated(*arguments):
    return asserts(*arguments)


WITHOUT_SOURCE = {}
exec("def yes(*_): assert 1 + len(_)\ndef no(*_): return {}.get(1)", WITHOUT_SOURCE)
NO = [only_talks_of_it, true_or_falls_off, asserts_and_looks_up, swallows_its_failure, forgets_to_return]
YES = [asserts, asserts_through_a_mock, asserts_or_says_no, Asserter(), partial(asserts, 1), decorated]


@pytest.mark.parametrize("check", [*NO, WITHOUT_SOURCE["no"], lambda *_: None])
async def test_none_is_no(check):
    assert "gave None" in str(breach_of(check, None, "at rest"))
    with pytest.raises(AssertionError, match="last gave None"):
        await eventually(check, timeout=0)


@pytest.mark.parametrize("check", [*YES, WITHOUT_SOURCE["yes"]])
async def test_none_is_yes(check):
    assert breach_of(check, None, "at rest") is None
    assert await eventually(check, timeout=0) is None


async def test_a_lambda_is_judged_by_the_coroutine_that_it_gives():
    async def is_empty(what):
        assert not what

    assert await eventually(lambda: is_empty(NOTHING), timeout=0) is None


async def test_a_function_that_only_takes_notes_breaks_no_invariant_and_ends_no_wait():
    notes = []

    def note(*_):
        notes.append("assert")

    assert breach_of(note, None, "at rest") is None
    with pytest.raises(AssertionError, match="last gave None"):
        await eventually(note, timeout=0)
