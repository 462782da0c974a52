"""Empty is not the same as absent: what goes on the wire, and what an apply's digest covers."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

import pytest

from setpoint import (
    Condition,
    Model,
    ObjectMeta,
    Resource,
    from_dict,
    replace,
    to_dict,
    with_condition,
)
from setpoint._client.bodies import new_object
from setpoint._model.blanks import digested_form
from setpoint._model.schema import crd_for
from setpoint.kinds.core_v1 import NodeSelector
from setpoint.testing import install_crds
from tests.codegen.checks import crd, load, obj
from tests.codegen.test_custom import TEXT, TEXTS, source_for

NOW = datetime(2030, 1, 1, tzinfo=UTC)


class FenceSpec(Model):
    posts: tuple[str, ...]
    signs: Mapping[str, str]
    keeper: str | None
    gates: tuple[str, ...] = ("north",)
    paint: Mapping[str, str] = {"all": "white"}
    notes: tuple[str, ...] = ()
    spares: tuple[str, ...] | None = None


class Fence(Resource, api_version="blanks.example.test/v1"):
    spec: FenceSpec
    status: FenceSpec | None = None


BARE = FenceSpec(posts=(), signs={}, keeper=None, gates=(), paint={}, notes=(), spares=())
FULL = FenceSpec(posts=("a",), signs={"a": "b"}, keeper="me")


def test_a_blank_is_sent_only_where_its_absence_would_mean_something_else():
    assert to_dict(BARE) == {"posts": [], "signs": {}, "keeper": None, "gates": [], "paint": {}}
    assert to_dict(NodeSelector(node_selector_terms=())) == {"nodeSelectorTerms": []}
    assert from_dict(FenceSpec, to_dict(BARE)) == replace(BARE, spares=None)


def test_a_required_blank_may_still_be_absent_from_what_is_stored():
    assert from_dict(FenceSpec, {"posts": None}) == FenceSpec(posts=(), signs={}, keeper=None)
    spec = crd_for(Fence)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert "required" not in spec and "default" not in spec["properties"]["posts"]


async def test_every_write_can_empty_a_field(client, namespace):
    await install_crds(client, Fence)
    bare = replace(BARE, spares=None)

    def fence(name, spec):
        return Fence(metadata=ObjectMeta(name=name, namespace=namespace), spec=spec)

    assert (await client.create(fence("created", bare))).spec == bare
    await client.apply(fence("applied", FULL))
    assert (await client.apply(fence("applied", bare))).spec == bare
    stored = await client.set_status(await client.create(fence("updated", FULL)), FULL)
    stored = await client.set_status(await client.update(stored, replace(stored, spec=bare)), bare)
    assert (stored.spec, stored.status) == (bare, bare)


async def test_a_generated_model_can_say_empty_null_and_unset(client, namespace, tmp_path, monkeypatch):
    fields = {"allow": {**TEXTS, "default": ["0.0.0.0/0"]}, "via": TEXTS, "until": {**TEXT, "nullable": True}}
    definition = crd(
        {"spec": obj(fields, required=["via", "until"])}, kind="Door", group="blanks.example.test"
    )
    api = load(source_for(definition), monkeypatch)
    (tmp_path / "crd.json").write_text(json.dumps(definition))
    await install_crds(client, tmp_path)
    for name, given, stored in (("closed", {"allow": ()}, ()), ("unset", {}, ("0.0.0.0/0",))):
        spec = api.DoorSpec(via=(), until=None, **given)
        door = await client.apply(api.Door(metadata=ObjectMeta(name=name, namespace=namespace), spec=spec))
        assert door.spec == replace(spec, allow=stored)


def test_the_digest_covers_an_emptied_default_but_no_blank():
    fence = Fence(metadata=ObjectMeta(name="a"), spec=BARE)
    body = new_object(fence)
    assert digested_form(fence, body)["spec"] == {"gates": [], "paint": {}}
    assert body == new_object(fence)


@pytest.mark.parametrize(("external", "digested"), [(False, "PT90S"), (True, "1m30s")])
def test_a_stored_iso_duration_is_rewritten_only_where_go_reads_it(external, digested):
    class Clock(Resource, api_version="blanks.example.test/v1", external=external):
        every: timedelta

    clock = Clock(metadata=ObjectMeta(name="a"), every=timedelta(seconds=90))
    assert digested_form(clock, new_object(clock))["every"] == digested


@pytest.mark.parametrize(("external", "message"), [(False, None), (True, "")])
def test_someone_elses_kind_gets_a_message_in_each_condition(external, message):
    class Lamp(Resource, api_version="blanks.example.test/v1", external=external):
        conditions: tuple[Condition, ...] = ()

    lit = with_condition((), Condition(type="Lit", status="True", reason="On"), NOW)
    lamp = Lamp(metadata=ObjectMeta(name="a"), conditions=lit)
    assert new_object(lamp)["conditions"][0].get("message") == message
    assert digested_form(lamp, new_object(lamp)) == to_dict(lamp)


def test_a_long_message_is_cut_between_characters():
    long = Condition(type="Lit", status="False", message="a" + "\u00e9" * 20_000)
    assert with_condition((), long, NOW)[0].message == long.message[:16384]
