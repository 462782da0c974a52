import pytest

from examples.secret_copier import ACCEPT, TO, operator, parse_selector
from setpoint import ObjectMeta
from setpoint.kinds.core_v1 import Event, Namespace, Secret
from setpoint.testing import running


class World:
    """Namespaces outlive a test, so each test has its own, and its own label to select them by."""

    def __init__(self, client, home):
        self.client, self.home = client, home

    def secret(self, place=None, **fields):
        return Secret(
            metadata=ObjectMeta(name="s", namespace=f"{self.home}-{place}" if place else self.home), **fields
        )

    async def add_namespace(self, name, team="web", accept="true"):
        meta = ObjectMeta(name=f"{self.home}-{name}", labels={self.home: team, ACCEPT: accept})
        await self.client.apply(Namespace(metadata=meta))

    async def offer(self, selector, place=None, value=b"1", **fields):
        made = await self.client.apply(self.secret(place, data={"k": value}, **fields))
        await self.client.patch(made, {"metadata": {"annotations": {TO: selector and self.home + selector}}})

    async def found(self, run):
        await run.settled()
        secrets = [
            s for s in await self.client.list(Secret) if s.metadata.namespace.startswith(f"{self.home}-")
        ]
        assert run.errors() == 0
        return {s.metadata.namespace.rpartition("-")[2]: b"".join(s.data.values()) for s in secrets}


@pytest.fixture
async def world(client, namespace):
    world = World(client, namespace)
    await world.add_namespace("a")
    return world


async def test_copies_follow_the_source_the_selector_and_the_namespaces(world, client):
    await world.add_namespace("other", team="shop")
    await world.add_namespace("closed", accept="false")
    await world.offer("=web")
    async with running(operator, client) as run:
        assert await world.found(run) == {"a": b"1"}
        await world.add_namespace("new")
        await world.offer("=web", value=b"2")
        assert await world.found(run) == {"a": b"2", "new": b"2"}
        await world.add_namespace("new", accept="false")
        await world.offer(" in (web, shop)", value=b"2")
        assert await world.found(run) == {"a": b"2", "other": b"2"}
        await world.offer(None)
        assert await world.found(run) == {}


async def test_edits_are_repaired(world, client):
    await world.offer("=web")
    async with running(operator, client) as run:
        await run.settled()
        for edit in ({"stringData": {"k": "x", "extra": "y"}}, {"stringData": {"k": "x"}, "immutable": True}):
            await client.patch(world.secret("a"), edit)
            assert await world.found(run) == {"a": b"1"}
        await client.delete(world.secret("a"))
        assert await world.found(run) == {"a": b"1"}


async def test_a_restart_writes_nothing_and_removes_what_went_meanwhile(world, client):
    await world.offer("=web")
    for writes in (1, 0):
        async with running(operator, client) as run:
            assert (await world.found(run), run.writes()) == ({"a": b"1"}, writes)
    await client.delete(world.secret())
    async with running(operator, client) as run:
        assert await world.found(run) == {}


async def test_a_secret_that_it_did_not_make_is_left_alone(world, client):
    theirs = await client.create(world.secret("a", data={"k": b"theirs"}))
    await world.offer("=web")
    async with running(operator, client) as run:
        await run.settled()
        assert await client.get(Secret, "s", namespace=theirs.metadata.namespace) == theirs
        events = await client.list(Event, namespace="default")
        assert [e.reason for e in events if e.involved_object.name == theirs.metadata.namespace] == [
            "NameTaken"
        ]
        await client.delete(theirs)
        assert await world.found(run) == {"a": b"1"}


async def test_the_first_of_two_sources_keeps_the_name(world, client):
    await world.add_namespace("z", team="none")
    await world.offer("=web", "z", b"first")
    async with running(operator, client) as run:
        await run.settled()
        await world.offer("=web", value=b"second", type="example.test/other")
        assert (await world.found(run))["a"] == b"first"
        await client.delete(world.secret("z"))
        assert await world.found(run) == {"a": b"second"}


async def test_a_typo_in_the_selector_is_reported_and_moves_nothing(world, client):
    await world.add_namespace("other", team="shop")
    await world.offer("=web")
    async with running(operator, client) as run:
        await run.settled()
        await world.offer(" in (web")
        assert await world.found(run) == {"a": b"1"}
    assert [event.reason for event in await client.list(Event, namespace=world.home)] == ["BadSelector"]


def test_selectors_read_as_kubectls_do():
    assert str(parse_selector("a==1, b != 2,c,!d,e notin (x, y)")) == "a=1,b!=2,c,!d,e notin (x,y)"
    assert parse_selector(" ").matches({})
    assert [parse_selector(text) for text in ("a=1,", "a b", "=1", "a in ()x")] == [None] * 4
