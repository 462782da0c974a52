import copy
import pickle
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, timezone
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import setpoint
from setpoint import (
    Condition,
    DecodeError,
    Json,
    Model,
    ObjectMeta,
    Quantity,
    Resource,
    field,
    from_dict,
    replace,
    to_dict,
    untyped,
    with_condition,
)


class Inner(Model):
    name: str
    port: int | str | None = None


class Spec(Model):
    count: int | None = None
    enabled: bool | None = None
    mode: Literal["a", "b"] = "a"
    cluster_ip: str | None = field(name="clusterIP", default=None)
    long_name: str | None = None
    inner: Inner | None = None
    items: tuple[Inner, ...] = ()
    groups: Mapping[str, tuple[str, ...]] = {}
    blob: bytes | None = None
    amount: Quantity | None = None
    when: datetime | None = None
    free: Json = None


class Thing(Resource, api_version="example.test/v1"):
    spec: Spec


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)
inners = st.builds(Inner, name=st.text(max_size=5), port=st.none() | st.integers(0, 99) | st.just("80"))
specs = st.builds(
    lambda **fields: Spec(**fields),
    count=st.none() | st.integers(0, 3),
    enabled=st.none() | st.booleans(),
    cluster_ip=st.none() | st.text(max_size=5),
    inner=st.none() | inners,
    items=st.lists(inners, max_size=3),
    groups=st.dictionaries(st.text(max_size=3), st.lists(st.text(max_size=2), max_size=2), max_size=2),
    blob=st.none() | st.binary(max_size=8),
    amount=st.sampled_from([None, Quantity("500m"), Quantity(2)]),
    when=st.none() | st.datetimes(timezones=st.just(UTC)),
    free=json_values,
)


@given(specs)
@settings(derandomize=True, deadline=None, database=None)
def test_round_trip(spec):
    thing = Thing(metadata=ObjectMeta(name="x"), spec=spec)
    again = from_dict(Thing, to_dict(thing))
    assert again == thing == pickle.loads(pickle.dumps(thing)) == copy.deepcopy(thing)
    assert hash(again) == hash(thing)  # which only what is frozen all the way down has
    assert to_dict(again) == to_dict(thing)


def test_what_goes_on_the_wire():
    class Empty(Model):
        pass

    class Holder(Model):
        empty: Empty | None = None

    spec = Spec(count=0, enabled=False, cluster_ip="", long_name="x", items=[], free={"a": None, "b": []})
    assert to_dict(spec) == {
        "count": 0,
        "enabled": False,
        "mode": "a",
        "clusterIP": "",
        "longName": "x",
        "free": {"a": None, "b": []},
    }
    assert to_dict(Holder(empty=Empty())) == {"empty": {}}
    assert to_dict(Thing(metadata=ObjectMeta(name="x"), spec=Spec()))["kind"] == "Thing"


def test_null_reads_as_the_default():
    nulls = {"items": None, "groups": {"a": None}, "mode": None, "free": {"kept": None}, "unknown": 1}
    assert from_dict(Spec, nulls) == Spec(groups={"a": ()}, free={"kept": None})


def test_times_are_whole_seconds_in_utc():
    when = datetime(2026, 1, 1, 2, 0, 0, 999, timezone(timedelta(hours=2)))
    assert to_dict(Spec(when=when))["when"] == "2026-01-01T00:00:00Z"
    with pytest.raises(TypeError, match=r"Spec\.when: a time needs a time zone"):
        Spec(when=datetime(2026, 1, 1))


def test_what_is_given_is_frozen_on_the_way_in():
    given = {"a": ["x"]}
    spec = replace(Spec(groups=given), free=given)
    given["a"].append("y")
    assert spec.groups == spec.free == {"a": ("x",)}
    for change in (lambda m: m.update(b=1), lambda m: m.pop("a"), lambda m: m.setdefault("b")):
        with pytest.raises(TypeError, match="immutable"):
            change(spec.free)


@pytest.mark.parametrize(
    ("annotation", "cure"),
    [
        (list[str], "tuple"),
        (set[int] | None, "tuple"),
        (dict[str, str], "Mapping"),
        (tuple[list, ...], "tuple"),
    ],
)
def test_a_mutable_annotation_is_refused_with_the_type_to_use(annotation, cure):
    with pytest.raises(TypeError, match=rf"Bad\.value .* use {cure}"):

        class Bad(Model):
            value: annotation


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cuont": 1}, "no field 'cuont'"),
        ({"count": "1"}, "takes int"),
        ({"items": [{"name": "x"}]}, "takes Inner"),
    ],
)
def test_replace_checks_its_arguments(changes, message):
    with pytest.raises(TypeError, match=message):
        replace(Spec(), **changes)


def test_a_misfit_is_named_by_object_and_field():
    with pytest.raises(DecodeError, match=r"Thing a/b .*spec\.items\[0\]\.name: is missing"):
        from_dict(Thing, {"metadata": {"namespace": "a", "name": "b"}, "spec": {"items": [{}]}})


def test_class_keywords():
    class Policy(Resource, api_version="example.test/v1", namespaced=False):
        pass

    class Partial(Resource, api_version="v1", kind="Endpoints", plural="endpoints"):
        pass

    assert (Policy.kind, Policy.plural, Policy.namespaced) == ("Policy", "policies", False)
    assert (Partial.kind, Partial.plural, Partial.namespaced) == ("Endpoints", "endpoints", True)


def test_an_untyped_objects_body_and_metadata_stay_in_step():
    kind = untyped("v1", "Secret")
    secret = from_dict(kind, {"metadata": {"name": "a", "unknown": 1}, "data": {"k": "c2VjcmV0"}})
    renamed = replace(secret, metadata=replace(secret.metadata, name="b"))
    assert renamed.body["metadata"] == {"name": "b", "unknown": 1}
    assert replace(secret, body={**secret.body, "metadata": {"name": "c"}}).metadata.name == "c"
    assert "c2VjcmV0" not in repr(secret) + str([secret])


def test_a_conditions_time_moves_only_when_its_status_flips():
    first, later = datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 2, tzinfo=UTC)
    other = Condition(type="Other", status="True")
    held = with_condition([other], Condition(type="Ready", status="True"), first)
    for status, time in (("True", first), ("False", later)):
        new = Condition(type="Ready", status=status, reason="New")
        assert with_condition(held, new, later) == (other, replace(new, last_transition_time=time))


def test_every_public_name_can_be_imported():
    assert [name for name in setpoint.__all__ if getattr(setpoint, name).__module__ is None] == []


def test_each_model_freezes_its_own_fields_whichever_is_made_first():
    seen = []

    class Base(Model):
        items: tuple[int, ...] = ()

        def __post_init__(self):
            seen.append(self.items)

    odd = {"from": Mapping[str, str], "größe": tuple[str, ...], "value": tuple[str, ...]}
    child = type(Base)("Child", (Base,), {"__annotations__": odd})
    for _ in range(2):
        made = child(items=[1], **{"from": {"a": "b"}, "größe": ["x"], "value": ["y"]})
        assert (made.items, made.größe, made.value, Base(items=[2]).items) == ((1,), ("x",), ("y",), (2,))
        with pytest.raises(TypeError, match="immutable"):
            getattr(made, "from")["a"] = "c"
        with pytest.raises(TypeError, match=r"Child\.größe: expected a tuple or list, got str"):
            replace(made, größe="x")
    assert seen[:2] == [(1,), (2,)]
