"""Seeded histories: a store never goes back (G6), and a list wakes exactly when its result changes (G3)."""

import json
import random

import pytest

from setpoint import DecodeError, LabelSelector, Model, Resource
from setpoint._cache.functions import identity
from setpoint._cache.lists import Question
from setpoint._cache.store import Store
from setpoint._client.entry import entry_from
from setpoint._client.listing import Selection, Snapshot


class Spec(Model):
    size: int


class Thing(Resource, api_version="example.test/v1"):
    spec: Spec


def entry(key, uid, version, tier, size=0):
    meta = {"namespace": key[0], "name": key[1], "uid": uid, "resourceVersion": str(version)}
    return entry_from(
        json.dumps({"metadata": {**meta, "labels": {"tier": tier}}, "spec": {"size": size}}).encode()
    )


@pytest.mark.parametrize("labels", [None, LabelSelector(match_labels={"tier": "a"})])
@pytest.mark.parametrize("seed", range(12))
def test_answers_events_and_lists_in_any_order(seed, labels, monkeypatch):
    monkeypatch.setattr("setpoint._cache.store.CHANGES_A_TURN", 1 if seed % 2 else 500)
    for number in range(100):
        play_history(random.Random(seed * 100 + number), Store(Selection(Thing, labels=labels)))


def play_history(chance, store):
    server, unseen, answers, lists = {}, [], [], []
    floor = {}  # by key: the version that a write of ours has returned
    names, slices = chance.choice(["ab", "abcd"]), None
    store.replace(Snapshot([], 0))
    for version in range(1, 60):
        key = ("n", chance.choice(names))
        old, gone = server.get(key), key in server and chance.random() < 0.3
        new = entry(key, old.uid if old else f"u{version}", version, chance.choice("aab"))
        if gone:
            del server[key]
        else:
            server[key] = new
        if not gone and store.selects(new):
            unseen.append(("MODIFIED", new))
        elif old and store.selects(old):
            unseen.append(("DELETED", new))
        if chance.random() < 0.5:
            answers.append((old, version, True) if gone else (new, version, False))
        if chance.random() < 0.05 and not lists:
            lists.append(Snapshot([each for each in server.values() if store.selects(each)], version))
        while chance.random() < 0.6:
            roll = chance.random()
            if roll < 0.45 and answers:
                answer, at, deleted = answers.pop(chance.randrange(len(answers)))
                (store.record_deletion if deleted else store.record)(answer)
                floor[answer.key] = max(floor.get(answer.key, 0), at)
            elif roll < 0.55 and lists:
                if next(slices := slices or store.approach(lists[0]), "no more") is None:
                    continue
                slices = None
                store.replace(lists.pop())
                unseen = [event for event in unseen if event[1].version > store.resource_version]
            elif unseen and not lists:
                store.observe([unseen.pop(0)])
            assert all(held.version >= floor.get(key, 0) for key, held in store.entries.items())
    if slices:
        store.replace(lists.pop())
        unseen = [event for event in unseen if event[1].version > store.resource_version]
    store.observe([*unseen, ("BOOKMARK", entry(("", ""), "", 60, ""))])
    assert store.entries == {key: each for key, each in server.items() if store.selects(each)}
    assert not store.tombstones


def test_a_list_that_changes_much_is_taken_in_slices_and_a_small_one_at_once():
    store, changes = Store(Selection(Thing)), []
    store.replace(Snapshot([entry(("n", str(n)), str(n), 1, "a") for n in range(2000)], 1))
    store.listeners.append(changes.append)
    second = Snapshot([entry(("n", str(n)), str(n), 2, "a") for n in range(600, 2200)], 2)
    assert [len(changes) for _ in store.approach(second)] == [500, 1000, 1500, 2000]
    store.replace(second)
    assert (len(changes), set(store.entries.values()), store.tombstones) == (2200, set(second.entries), {})
    assert not list(store.approach(Snapshot(second.entries[500:], 3)))


def test_a_list_from_a_restored_server_replaces_everything():
    store, older = Store(Selection(Thing)), entry(("n", "a"), "u", 3, "a")
    store.replace(Snapshot([entry(("n", "a"), "u", 8, "a"), entry(("n", "b"), "v", 9, "a")], 9))
    store.replace(Snapshot([older], 4))
    assert list(store.entries.values()) == [older]


def parity(thing):
    return [thing.spec.size % 2]


def named_half(thing):
    return thing.metadata.namespace, thing.metadata.name, thing.spec.size // 2


class Reader:
    def __init__(self, store, chance):
        self.store, self.woken = store, False
        self.namespace, self.tier = chance.choice([None, "m"]), chance.choice([None, "a"])
        self.parity, self.view = chance.choice([None, 0, 1]), chance.choice([None, named_half])
        self.keep = chance.choice([None, lambda value: value[2] > 0]) if self.view else None
        labels = self.tier and LabelSelector(match_labels={"tier": self.tier})
        index = None if self.parity is None else parity
        question = Question(Thing, self.namespace, labels, identity(index), self.parity, identity(self.view))
        self.topic = store.lists.query(question, index, self.view).topic(self.keep)
        self.topic.add(self)

    def wake(self, cause):
        self.woken = True

    def read(self):
        try:
            return self.topic.read()
        except DecodeError:
            return "raises"

    def expected(self):
        try:
            things = [
                each.model(Thing)
                for key, each in sorted(self.store.entries.items())
                if self.namespace in (None, key[0]) and self.tier in (None, each.labels()["tier"])
            ]
        except DecodeError:
            return "raises"
        things = [thing for thing in things if self.parity in (None, thing.spec.size % 2)]
        return tuple(filter(self.keep, map(self.view, things))) if self.view else tuple(things)


@pytest.mark.parametrize("seed", range(10))
def test_a_list_gives_what_a_scan_would_and_wakes_exactly_when_that_changes(seed):
    chance, store, readers = random.Random(seed), Store(Selection(Thing)), {}
    for version in range(1, 250):
        if chance.random() < 0.3:
            reader = Reader(store, chance)
            readers[reader] = reader.read()
        if len(readers) > 8:
            leaving = chance.choice(list(readers))
            leaving.topic.remove(leaving)
            del readers[leaving]
        size = "misfit" if chance.random() < 0.04 else chance.randrange(4)
        new = entry((chance.choice("mn"), chance.choice("ab")), "u", version, chance.choice("ab"), size)
        store.observe([(chance.choice(["MODIFIED"] * 4 + ["DELETED"]), new)])
        for reader, before in readers.items():
            readers[reader] = after = reader.read()
            assert after == reader.expected()
            assert reader.woken == (before != after) or before == after == "raises"
            reader.woken = False
