"""A large store is packed, and read in parts. Neither changes what a reader gets."""

import json
import random

import pytest

from setpoint import DecodeError, from_dict, untyped
from setpoint._cache import lists, packing
from setpoint._cache.lenses import Fields
from setpoint._cache.projections import projection_for
from setpoint._cache.store import Store
from setpoint._client.entry import entry_from
from setpoint._client.listing import Selection, Snapshot
from setpoint.kinds.core_v1 import Pod
from tests.cache.test_cost import Subscriber
from tests.seeds import seed_count

TRAPS = ['"', "]}", "]", ',"managedFields":[', ',"status":{', "}}", "\\", "é"]


def pod(number, version=1, phase="Pending", text="plain"):
    """In Go's order."""
    env = [{"name": f"N{n}", "value": f"{text}-{number}"} for n in range(60)]
    record = {"manager": "m", "fieldsV1": {f"f:{text}{n}": {} for n in range(60)}}
    meta = {"name": f"p{number}", "namespace": "n", "uid": f"u{number}", "resourceVersion": str(version)}
    meta |= {"labels": {"set": str(number // 10)}, "annotations": {"a": text}, "managedFields": [record]}
    spec = {"containers": [{"name": "c", "env": env}]}
    return {"metadata": meta, "spec": spec, "status": {"phase": phase, "message": text}}


def entry(data):
    return entry_from(json.dumps(data, separators=(",", ":")).encode())


def listed(store, objects, version):
    return Snapshot(store.prepare([entry(each) for each in objects], len(objects)), version)


@pytest.fixture
def store():
    made = Store(Selection(Pod))
    made.replace(listed(made, [pod(number) for number in range(600)], 1))
    return made


def name_of(pod):
    return pod.metadata.name


def phase_of(pod):
    return pod.status and (pod.status.phase, pod.status.message)


def phase_or_none(pod):
    return pod.status.phase if pod.status else "none"


def first_value(pod):
    return [pod.spec.containers[0].env[0].value for _ in pod.metadata.annotations]


@pytest.mark.parametrize("seed", range(seed_count(40)))
def test_text_that_looks_like_a_cut_misleads_nothing(seed):
    chance = random.Random(seed)
    data = pod(1, text="".join(chance.choices(TRAPS, k=chance.randint(1, 3))))
    if chance.random() < 0.3:
        del data["status"]
        data["spec"]["nested"] = {"a": 1, "status": {"phase": "wrong"}}
    if chance.random() < 0.2:
        data["spec"]["managedFields"] = data["metadata"].pop("managedFields")
    whole = from_dict(Pod, data)
    for view in (name_of, phase_of, phase_or_none, first_value):
        assert view(projection_for(Pod, view)(entry(data))) == view(whole)
    held = entry(data)
    assert (held.key, held.model(Pod), held.labels()) == (("n", "p1"), whole, {"set": "0"})
    assert set(held.sections()) == set(data)
    assert held.model(untyped("v1", "Pod")).body["metadata"].keys() == data["metadata"].keys()


@pytest.mark.parametrize(
    "view",
    [
        lambda pod: pod,
        lambda pod: name_of(pod),
        lambda pod: pod.kind,
        lambda pod: [pod for _ in pod.metadata.labels],
        lambda pod: locals(),
        lambda *pods: pods,
    ],
)
def test_a_function_that_may_see_more_than_fields_gets_the_whole_model(view):
    assert type(projection_for(Pod, view)(entry(pod(1)))) is Pod
    assert not hasattr(projection_for(Pod, name_of)(entry(pod(1))), "spec")


@pytest.mark.parametrize(
    "view",
    [
        lambda pod: pod.status,
        lambda pod: pod.status or None,
        lambda pod: pod.status.phase and pod.status,
        lambda pod: (pod.status if pod.spec else pod.metadata).message,
        lambda pod: (status := pod.status) and status.message,
        lambda pod: pod.status.__class__,
        lambda pod: pod.status == pod.status.phase or repr(pod.status),
        lambda pod: pod.metadata.labels.get("set"),
        lambda pod: pod.status is not None and pod.spec is None,
    ],
)
def test_a_model_inside_is_narrowed_only_if_that_cannot_show(view):
    assert view(projection_for(Pod, view)(entry(pod(1)))) == view(from_dict(Pod, pod(1)))
    assert not hasattr(projection_for(Pod, phase_or_none)(entry(pod(1))).status, "message")


def test_a_part_that_does_not_fit_is_a_decode_error():
    with pytest.raises(DecodeError, match=r"Pod n/p1 does not fit the model Pod: status\.phase"):
        projection_for(Pod, phase_of)(entry(pod(1, phase=7)))


def test_every_version_reads_back_whole_whatever_dictionary_packed_it(store):
    chance, wanted = random.Random(0), {}
    for number in range(600):
        wanted[f"p{number}"] = data = pod(number, number + 2, text=chance.randbytes(900).hex()[: 20 + number])
        data["spec"]["noise"] = chance.randbytes(2000).hex()
        store.observe([("MODIFIED", entry(data))])
    assert {key[1]: json.loads(each.raw) for key, each in store.entries.items()} == wanted
    store._packer.flush()
    assert 1 < len({each.stored[0] for each in store.entries.values()}) < 8


def test_it_holds_a_fraction_of_its_json_and_few_models(store):
    entries = store.entries.values()
    assert [each.model(Pod).metadata.name for each in entries] == [f"p{number}" for number in range(600)]
    assert sum(len(each.stored[1]) for each in entries) < sum(each.size for each in entries) / 10
    assert sum(each.size for each in entries if each.decoded) <= packing.DECODED_BYTES


def small(number, version=1):
    meta = {"name": f"p{number}", "namespace": "n", "uid": f"u{number}", "resourceVersion": str(version)}
    return {"metadata": meta, "status": {"message": "m" * 900}}


def packed_in(store):
    store._packer.flush()
    return sum(isinstance(each.stored, tuple) for each in store.entries.values())


def test_small_objects_are_packed_if_they_come_later_or_are_very_many():
    few, many = Store(Selection(Pod)), Store(Selection(Pod))
    few.replace(listed(few, [small(number) for number in range(1000)], 1))
    few.observe([("MODIFIED", entry(small(number, 2 + number))) for number in range(1300)])
    many.replace(listed(many, [small(number) for number in range(9000)], 1))
    assert (packed_in(few), packed_in(many)) == (300, 9000)


def test_a_relist_keeps_what_it_holds_although_events_name_their_kind(store):
    store.observe([("MODIFIED", entry({"kind": "Pod", "apiVersion": "v1", **pod(0, 2)}))])
    before, changes = dict(store.entries), []
    store.listeners.append(changes.append)
    store.replace(listed(store, [pod(0, 2), pod(1, 3), *map(pod, range(2, 600))], 3))
    assert [key for key, each in store.entries.items() if each is not before[key]] == [("n", "p1")]
    assert len(changes) == 1


def test_a_short_list_of_whole_objects_wakes_as_ever_and_holds_no_models(store):
    def reader(number, keep):
        question = lists.Question(
            Pod, None, lists.LabelSelector(match_labels={"set": number}), None, None, None
        )
        return Subscriber(store.lists.query(question, None, None).topic(keep))

    whole, kept = reader("0", None), reader("1", lambda pod: pod.status.phase == "Running")
    assert (len(whole.topic.read()), kept.topic.read(), whole.topic.query._values) == (10, (), {})
    store.observe([("MODIFIED", entry(pod(number, 2, text="other"))) for number in (0, 10)])
    assert (whole.wakes, kept.wakes, whole.topic.read()[0].status.message) == (1, 0, "other")


def test_a_lens_compares_only_what_it_names(store):
    paths = [("status", "phase"), ("spec",), ("metadata", "labels"), ("metadata", "managedFields")]
    readers = [Subscriber(store.topics.watch(("n", "p0"), Fields((path,)))) for path in paths]
    changed = pod(0, 2, phase="Running")
    changed["metadata"]["managedFields"][0]["manager"] = "other"
    store.observe([("MODIFIED", entry(changed))])
    assert [each.wakes for each in readers] == [1, 0, 0, 1]
