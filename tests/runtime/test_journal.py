"""A full journal drops the oldest records of the keys that ran longest ago."""

import random

import pytest

from setpoint._cache.causes import Reason, Signal
from setpoint._journal import journal as module
from setpoint._journal.journal import MAX_PASSES, Journal, Record


@pytest.mark.parametrize("seed", range(5))
def test_it_stays_within_its_limit_and_keeps_the_latest(seed, monkeypatch):
    monkeypatch.setattr(module, "MAX_BYTES", 100_000)
    chance, journal, ran = random.Random(seed), Journal(), {}
    for number in range(3000):
        key = chance.randrange(chance.choice([5, 400]))
        record = Record(number, 0, (Signal(Reason.CREATED),), (), "done", "r" * chance.choice([0, 0, 9000]))
        journal.add(key, record)
        ran.pop(key, None)
        ran[key] = record
        assert journal.weight <= module.MAX_BYTES
        kept = {at: journal.history(at) for at in journal}
        assert list(kept) == list(ran)[-len(kept) :]
        assert all(len(each) <= MAX_PASSES and each[-1] is ran[at] for at, each in kept.items())
    assert journal.weight > module.MAX_BYTES * 0.85
    for key in ran:
        journal.forget(key)
    assert (journal.weight, list(journal)) == (0, [])
