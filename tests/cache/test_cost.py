"""Many subscriptions stay right, and cost what they match. Work is counted, never timed."""

import json
import random

import pytest

from setpoint import LabelSelector, LabelSelectorRequirement
from setpoint._cache import lenses, lists
from setpoint._cache.lenses import Fields
from setpoint._cache.store import Store
from setpoint._client.entry import entry_from
from setpoint._client.listing import Selection, Snapshot
from setpoint.kinds.core_v1 import ConfigMap
from tests.seeds import seed_count


def config(name, version, labels=None, namespace="n", **more):
    meta = {"namespace": namespace, "name": name, "uid": name, "resourceVersion": str(version)}
    return entry_from(json.dumps({"metadata": {**meta, "labels": labels}, **more}).encode())


def selector(*terms):
    needs = [LabelSelectorRequirement(key=key, operator=how, values=values) for key, how, *values in terms]
    return LabelSelector(match_expressions=needs)


class Subscriber:
    def __init__(self, topic):
        self.topic, self.wakes = topic, 0
        topic.add(self)

    def wake(self, cause):
        self.wakes += 1


def listing(store, labels, namespace=None):
    question = lists.Question(ConfigMap, namespace, labels, None, None, None)
    return Subscriber(store.lists.query(question, None, None).topic(None))


def counting(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(1) or function(*arguments))
    return calls


@pytest.mark.parametrize("objects_first", [True, False])
@pytest.mark.parametrize(
    "terms",
    [
        lambda name: [(f"own/{name}", "Exists")],
        lambda name: [("tier", "In", "web"), (f"own/{name}", "In", "yes")],
        lambda name: [("tier", "In", "web"), ("app", "In", name, "other")],
        lambda name: [("app", "Exists"), ("tier", "NotIn", "db"), (f"own/{name}", "Exists")],
    ],
)
def test_n_lists_over_n_objects_are_linear(terms, objects_first, monkeypatch):
    store, names = Store(Selection(ConfigMap)), [f"c{number}" for number in range(200)]
    events = [
        ("ADDED", config(name, version, {"tier": "web", "app": name, f"own/{name}": "yes"}))
        for version, name in enumerate(names, 1)
    ]
    comparisons = counting(monkeypatch, lists, "satisfies")
    store.observe(events if objects_first else [])
    readers = [listing(store, selector(*terms(name))) for name in names]
    store.observe([] if objects_first else events)
    assert [each.topic.read()[0].metadata.name for each in readers] == names
    assert len(comparisons) <= 3 * len(names) and len(store.lists.indexes) < 10


@pytest.mark.parametrize("seed", range(seed_count(5)))
def test_any_selector_gives_what_a_scan_would(seed):
    chance, store, readers = random.Random(seed), Store(Selection(ConfigMap)), []
    for version in range(1, 80):
        terms = [
            (
                chance.choice("abcde"),
                how,
                *chance.sample(["", "x", "y"], chance.randint(1, 2) * ("In" in how)),
            )
            for how in chance.choices(["In", "In", "Exists", "NotIn", "DoesNotExist"], k=chance.randint(1, 3))
        ]
        wanted, namespace = selector(*terms), chance.choice([None, "m"])
        readers.append((listing(store, wanted, namespace), wanted, namespace))
        labels = {key: chance.choice(["", "x", "y"]) for key in chance.sample("abcde", chance.randrange(6))}
        changed = config(chance.choice("pqr"), version, labels, chance.choice("mn"))
        store.observe([(chance.choice(["MODIFIED"] * 4 + ["DELETED"]), changed)])
        for reader, wanted, namespace in readers:
            assert reader.topic.read() == tuple(
                each.model(ConfigMap)
                for key, each in sorted(store.entries.items())
                if namespace in (None, key[0]) and wanted.matches(each.labels())
            )


def test_a_change_is_parsed_once_for_all_who_watch_its_fields(monkeypatch):
    store, data = Store(Selection(ConfigMap)), {f"k{number}": "a" for number in range(50)}
    store.observe([("ADDED", config("table", 1, data=data))])
    readers = [Subscriber(store.topics.watch(("n", "table"), Fields((("data", key),)))) for key in data]
    parses = counting(monkeypatch, lenses, "parse")
    store.observe([("MODIFIED", config("table", 2, data={**data, "k7": "b"}))])
    assert len(parses) == 2 and [at for at, each in enumerate(readers) if each.wakes] == [7]


def test_a_new_list_wakes_only_for_what_reads_differently():
    store = Store(Selection(ConfigMap))
    store.observe([("ADDED", config("a", 1, apiVersion="v1", kind="ConfigMap"))])
    reader = listing(store, None)
    store.replace(Snapshot([config("a", 1)], 2))
    assert reader.wakes == 0
    store.replace(Snapshot([config("a", 1, data={"new": "default"})], 3))
    assert reader.wakes == 1 and reader.topic.read()[0].data == {"new": "default"}
