"""G10 with no server: chains, lists, and objects and annotations that are not as they should be."""

import json
from base64 import b64encode
from random import Random

import pytest

from setpoint import DecodeError, Json, Model, Operator, Resource, from_dict, replace
from setpoint._model.unconverted import ANNOTATION
from setpoint._webhooks.conversion.converter import Converter, Unconvertible
from setpoint._webhooks.conversion.residue import ABSENT, residue_of, restored
from tests.seeds import seed_count


class Port(Model):
    name: str
    udp: bool = False
    weight: int | None = None


class Spec1(Model):
    ports: tuple[Port, ...] = ()
    size: int = 1
    extra: Json = None


class Spec2(Model):
    ports: tuple[Port, ...] = ()
    size: int = 1


class Named(Model):
    name: str


class Spec3(Model):
    tcp: tuple[Named, ...] = ()
    half: int = 0
    fancy: bool | None = None


class One(Resource, api_version="chain.example.test/v1", kind="Link"):
    spec: Spec1 = Spec1()


class Two(Resource, api_version="chain.example.test/v2", kind="Link", also_served=["v2beta1"]):
    spec: Spec2 = Spec2()


class Three(Resource, api_version="chain.example.test/v3", kind="Link"):
    spec: Spec3 = Spec3()


operator = Operator("links")


@operator.conversion(One, Two)
def one_to_two(old):
    if old.spec.size == 13:
        raise ValueError("unlucky")
    labels = {"bad label": ""} if old.spec.size == 14 else old.metadata.labels
    return Two(
        metadata=replace(old.metadata, labels=labels), spec=Spec2(ports=old.spec.ports, size=old.spec.size)
    )


@operator.conversion(Two, One)
def two_to_one(old):
    return One(metadata=old.metadata, spec=Spec1(ports=old.spec.ports, size=old.spec.size))


@operator.conversion(Two, Three)
def two_to_three(old):
    tcp = [Named(name=each.name) for each in old.spec.ports if not each.udp]
    return Three(metadata=old.metadata, spec=Spec3(tcp=tcp, half=old.spec.size // 2))


@operator.conversion(Three, Two)
def three_to_two(old):
    ports = [Port(name=each.name) for each in old.spec.tcp]
    return Two(metadata=old.metadata, spec=Spec2(ports=ports, size=old.spec.half * 2))


@pytest.fixture
def converter():
    return Converter(*operator._spec.conversions.values())


@pytest.fixture
def convert(converter):
    return lambda data, to: json.loads(
        converter.convert(json.dumps(data).encode(), f"chain.example.test/{to}")
    )


def link(version, spec, **metadata):
    return {
        "apiVersion": f"chain.example.test/{version}",
        "kind": "Link",
        "metadata": {"name": "a", **metadata},
        "spec": spec,
    }


def any_json(random, depth=3):
    match random.randrange(5 if depth else 2):
        case 0 | 1:
            return random.choice([None, True, 1, 0, "a", "b", 1.5])
        case 2:
            return [any_json(random, depth - 1) for _ in range(random.randrange(4))]
    return {
        key: any_json(random, depth - 1) for key in random.sample(["name", "type", "a"], random.randrange(4))
    }


def test_a_residue_leads_from_anything_to_anything_and_takes_any_edit():
    for random in map(Random, range(seed_count(30) * 100)):
        base, original, edited = (random.choice([ABSENT, *[any_json(random)] * 5]) for _ in range(3))
        if (residue := residue_of(base, original)) is not None:
            residue = json.loads(json.dumps(residue))
            assert restored(base, residue) == original, (base, original)
            restored(edited, residue)


def test_any_walk_through_the_versions_comes_home_whole(convert):
    for random in map(Random, range(seed_count(100))):
        ports = [{"name": random.choice("abc"), "udp": random.random() < 0.4, "weight": 2} for _ in range(4)]
        spec = {"ports": ports[: random.randrange(5)], "size": random.choice([3, 4, 13, 14, "misfit"])}
        start = data = link("v1", {**spec, "extra": any_json(random), "undeclared": 1}, labels={"a": "b"})
        for version in [*random.choices(["v1", "v2", "v2beta1", "v3"], k=4), "v1"]:
            data = convert(data, version)
        assert data == start


def test_hidden_list_items_and_their_fields_survive_an_edit(convert):
    ports = [{"name": "a", "udp": False, "weight": 1}, {"name": "dns", "udp": True}]
    seen = convert(link("v1", {"ports": [*ports, {"name": "b", "udp": False, "weight": 2}], "size": 5}), "v3")
    assert seen["spec"] == {"tcp": [{"name": "a"}, {"name": "b"}], "half": 2}
    seen["spec"].update(tcp=[{"name": "b"}, {"name": "c"}], fancy=True)
    back = convert(seen, "v1")
    assert [(each["name"], each.get("weight")) for each in back["spec"]["ports"]] == [
        ("dns", None),
        ("b", 2),
        ("c", None),
    ]
    assert back["spec"]["size"] == 5 and convert(back, "v3")["spec"] == seen["spec"]
    seen["spec"]["half"] = 4
    assert convert(seen, "v1")["spec"]["size"] == 8


def test_a_stand_in_fits_no_model_until_it_is_mended(convert):
    start = link("v1", {"size": 13, "extra": "kept"})
    stand_in = convert(start, "v3")
    assert "spec" not in stand_in
    stand_in["spec"] = {"half": 0}  # the server's defaults
    with pytest.raises(DecodeError, match="could not be converted"):
        from_dict(Three, stand_in)
    assert convert(stand_in, "v1") == start
    stand_in["spec"] = {"half": 4}
    assert from_dict(Three, stand_in).spec.half == 4
    assert convert(stand_in, "v1")["spec"] == {"size": 8, "extra": "kept"}


def test_json_that_python_cannot_hold_comes_back_as_it_was(converter):
    deep = b'{"extra":' + b"[" * 3000 + b"]" * 3000 + b"}"
    raw = json.dumps(link("v1", 0)).encode().replace(b": 0}", b": " + deep + b"}")
    stand_in = converter.convert(raw, "chain.example.test/v3")
    assert "spec" not in json.loads(stand_in) and deep in converter.convert(stand_in, "chain.example.test/v1")


@pytest.mark.parametrize(
    "note",
    [
        "",
        "{",
        "[]",
        '{"kept": 1}',
        '{"zlib": "AAAA"}',
        '{"kept": {"v2": {"in": 1}}}',
        '{"kept": {"v2": {"is": 1}}}',
    ],
)
def test_an_annotation_that_was_edited_by_hand_fails_nothing(convert, note):
    assert convert(link("v3", {"half": 1}, annotations={ANNOTATION: note}), "v2") == link("v2", {"size": 2})


def test_only_what_the_servers_crd_declares_is_given(converter, convert):
    def version(name, **fields):
        spec = {"type": "object", "properties": {key: {"type": each} for key, each in fields.items()}}
        return {"name": name, "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}}

    seen = convert(link("v3", {"half": 1, "fancy": True}), "v2")
    converter.learn({"versions": [version("v2", size="integer"), version("v3", half="integer")]})
    assert convert(seen, "v3")["spec"] == {"half": 1}


def test_what_is_too_large_to_keep_is_never_stored_in_part(convert):
    assert (
        len(convert(link("v1", {"extra": "a" * 900_000}), "v3")["metadata"]["annotations"][ANNOTATION]) < 9000
    )
    large = link("v1", {"extra": b64encode(Random(0).randbytes(300_000)).decode()})
    with pytest.raises(Unconvertible, match="too large for an annotation"):
        convert(large, "v3")
    readable = convert(large, "v2")
    with pytest.raises(Unconvertible, match="too large to be written"):
        convert(readable, "v1")
