"""Validators and mutators, each test once on the real server and once in the simulator."""

import asyncio

import pytest

from setpoint import (
    AnyKind,
    ApiError,
    Denied,
    Forbidden,
    Invalid,
    ObjectMeta,
    Operator,
    Pending,
    Scope,
    replace,
)
from setpoint._cache import warming
from setpoint._model.errors import DefinitionError
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Secret
from setpoint.testing import install_crds, running, simulate
from tests.seeds import seed_count
from tests.webhooks.kit import Door, DoorSpec, DoorStatus, Lock, Place, RawDoor, configurations


async def test_a_validator_sees_each_operation_and_refuses(play):
    operator, seen = Operator("doors"), []

    @operator.validate(Door, operations=("CREATE", "UPDATE", "DELETE"))
    async def keep_colour(ctx, new, old):
        seen.append((ctx.operation, new.spec.width, old and old.spec.width))
        assert ctx.user.username and "system:authenticated" in ctx.user.groups and not ctx.dry_run
        if new.spec.width > 5:
            ctx.warn("that is\nwide")
        if old and new.spec.colour != old.spec.colour:
            raise Denied("a door cannot be painted", field="spec.colour")
        if ctx.operation == "DELETE" and new.spec.width == 9:
            raise Denied("this one stays", code=403)

    async def script(at):
        door = await at.client.create(at.door(colour="red"))
        with pytest.raises(Invalid, match=r"keep-colour\.doors.*: spec\.colour: a door cannot be painted"):
            await at.client.patch(door, {"spec": {"colour": "blue"}})
        door = await at.client.apply(at.door(colour="red", width=9))
        with pytest.raises(Forbidden, match="denied the request: this one stays"):
            await at.client.delete(door)
        door = await at.client.patch(door, {"metadata": {"finalizers": ["example.test/a"]}})
        door = await at.client.set_status(door, DoorStatus(open=True))
        await at.client.patch(door, {"metadata": {"finalizers": None}})

    await play(operator, script)
    assert list(dict.fromkeys(seen)) == [
        ("CREATE", 1, None),
        ("UPDATE", 1, 1),
        ("UPDATE", 9, 1),
        ("DELETE", 9, 9),
    ]


async def test_a_bug_denies_even_under_ignore_and_tells_only_its_type(play):
    operator = Operator("doors")

    @operator.validate(Door, failure_policy="Ignore")
    async def buggy(ctx, new, old):
        match new.metadata.name:
            case "error":
                raise KeyError("hunter2")
            case "pending":
                raise Pending("the plan is missing")
            case "group":
                async with asyncio.TaskGroup() as group:
                    group.create_task(refuse())
            case "cancelled":
                raise asyncio.CancelledError
            case "writes":
                await ctx.client.create(ConfigMap(metadata=new.metadata))
        return False

    async def refuse():
        raise Denied("from a task")

    async def script(at):
        expected = {"error": "KeyError", "pending": "the plan is missing", "group": "from a task"}
        expected.update(cancelled="CancelledError", writes="UsageError", returns="UsageError")
        for name, text in expected.items():
            with pytest.raises(Invalid, match=text) as refusal:
                await at.client.create(at.door(name))
            assert "hunter2" not in str(refusal.value) and "Traceback" not in str(refusal.value)

    await play(operator, script)


async def test_the_failure_policy_decides_when_time_runs_out(play):
    operator = Operator("doors")

    async def slow(ctx, new, old):
        await asyncio.sleep(60)

    operator.validate(Scope(Door, name="strict"), timeout=1, name="strict")(slow)
    operator.validate(Scope(Door, name="lax"), timeout=1, name="lax", failure_policy="Ignore")(slow)

    async def script(at):
        doors = [at.client.create(at.door(name)) for name in ("strict", "lax", "other")]
        strict, lax, other = await asyncio.gather(*doors, return_exceptions=True)
        assert isinstance(strict, ApiError) and strict.code == 500 and "failed calling webhook" in str(strict)
        assert isinstance(lax, Door) and isinstance(other, Door)

    await play(operator, script)


async def test_a_mutator_sends_only_its_change(play):
    operator = Operator("doors")

    @operator.mutate(Door)
    async def code_the_locks(ctx, new, old):
        locks = [replace(lock, code=lock.code or 7) for lock in new.spec.locks]
        locks += [] if any(lock.name == "bolt" for lock in locks) else [Lock(name="bolt", code=1)]
        labels = {**new.metadata.labels, "example.test/a.b": "x"}
        spec = replace(new.spec, locks=locks, colour=None)
        return replace(new, metadata=replace(new.metadata, labels=labels), spec=spec)

    @operator.mutate(Door)
    async def then_count(ctx, new, old):
        return replace(new, spec=replace(new.spec, width=len(new.spec.locks))) if new.spec.locks[1:] else None

    @operator.validate(Door)
    async def has_a_bolt(ctx, new, old):
        assert new.spec.locks[-1].name == "bolt" and new.metadata.uid

    async def script(at):
        spec = {"colour": "red", "glass": {"a": None}, "locks": [{"name": "latch", "maker": "m"}]}
        made = await at.client.create(RawDoor(metadata=at.meta(), body={"spec": spec}))
        locks = ({"name": "latch", "maker": "m", "code": 7}, {"name": "bolt", "code": 1})
        assert made.body["spec"] == {"glass": {"a": None}, "locks": locks, "width": 2}
        assert made.metadata.labels == {"example.test/a.b": "x"}
        bare = await at.client.apply(RawDoor(metadata=at.meta("bare")))
        assert bare.body["spec"]["locks"] == ({"name": "bolt", "code": 1},)

    await play(operator, script)


async def test_a_new_object_must_fit_and_an_old_one_can_be_mended(client, namespace):
    operator, olds, at = Operator("doors"), [], Place(client, namespace)

    @operator.validate(Door)
    async def look(ctx, new, old):
        olds.append(old)

    def broken(name):
        meta = at.meta(name, finalizers=["example.test/a"])
        return RawDoor(metadata=meta, body={"spec": {"width": "wide"}})

    await install_crds(client, RawDoor)
    mended, deleted = await client.create(broken("mended")), await client.create(broken("deleted"))
    async with running(operator, client):
        with pytest.raises(Invalid, match=r"spec\.width: Expected `int`"):
            await client.create(broken("new"))
        await client.patch(mended, {"spec": {"width": 2}})
        await client.delete(deleted)
        await client.patch(deleted, {"metadata": {"finalizers": None}})
    assert olds == [None]
    await client.create(broken("afterwards"))
    assert not await configurations(client, "doors")


async def test_a_scope_narrows_it(play):
    operator = Operator("doors")

    @operator.validate(Scope(Door, labels={"guarded": "yes"}, fields={"spec.colour": "red"}))
    async def never(ctx, new, old):
        raise Denied("no")

    @operator.validate(Scope(Door, namespace="default"))
    async def nor_there(ctx, new, old):
        raise Denied("not there")

    async def script(at):
        meta = at.meta("b", labels={"guarded": "yes"})
        await at.client.create(at.door(colour="red"))
        blue = await at.client.create(Door(metadata=meta, spec=DoorSpec(colour="blue")))
        with pytest.raises(Invalid):
            await at.client.patch(blue, {"spec": {"colour": "red"}})
        with pytest.raises(Invalid, match="not there"):
            await at.client.create(Door(metadata=ObjectMeta(name="a", namespace="default")))

    await play(operator, script)


async def test_a_review_reads_caches_sources_and_lifespans(play, monkeypatch):
    monkeypatch.setattr(warming, "READ_SECONDS", -1)  # a pass's list would be given up at once
    operator, calls = Operator("doors"), []

    @operator.lifespan
    async def limit():
        yield 3

    @operator.source()
    async def doubled(ctx, number):
        return number * 2

    @operator.validate(Door, reads=[Namespace, AnyKind])
    async def fits(ctx, new, old):
        names = ctx.list(Namespace, view=lambda each: each.metadata.name)
        calls.append(new.metadata.name)
        rule = ctx.get(ConfigMap, "rule", namespace=new.metadata.namespace)
        live = await ctx.client.get(ConfigMap, "rule", namespace=new.metadata.namespace)
        assert "default" in names and rule == live
        if new.spec.width > await ctx.read(doubled, ctx.use(limit)):
            raise Denied(rule.data["text"])

    async def script(at):
        await at.client.create(ConfigMap(metadata=at.meta("rule"), data={"text": "too wide"}))
        await at.client.create(at.door(width=6))
        with pytest.raises(Invalid, match="too wide"):
            await at.client.create(at.door("b", width=7))

    await play(operator, script)
    assert calls == ["a", "a", "b"]  # the first waited once for the cache of ConfigMaps


async def test_a_secrets_values_reach_neither_the_writer_nor_the_log(client, namespace, caplog):
    operator = Operator("doors")

    @operator.validate(Scope(Secret, namespace=namespace))
    async def careless(ctx, new, old):
        if new.metadata.name == "error":
            int(new.data["key"])
        value = new.data["key"].decode()
        raise Denied(f"{value} is too short", field=f"users[{value}]")

    async with running(operator, client) as run:
        for name in ("error", "denied"):
            with pytest.raises(Invalid):
                await client.create(
                    Secret(metadata=Place(client, namespace).meta(name), data={"key": b"hunter2"})
                )
        said = [each.message for each in run._manager.webhooks.reviewers[0].denials]
    assert said[1] == "users[<hidden>]: <hidden> is too short" and "ValueError" in caplog.text
    assert "hunter2" not in f"{said} {caplog.text}"


def test_an_operators_own_writes_are_reviewed_through_every_fault():
    def make():
        operator = Operator("doors")

        @operator.controller(Door, writes=[ConfigMap])
        async def sign(ctx, door):
            await ctx.apply(ConfigMap(metadata=ObjectMeta(name=door.metadata.name, namespace="default")))

        @operator.mutate(ConfigMap)
        async def stamp(ctx, new, old):
            await asyncio.sleep(1.5)
            return replace(new, data={"by": ctx.user.username})

        return operator

    async def script(world):
        await world.client.create(Place(world.client, "default").door())

    def signed(world):
        return [each.data for each in world.list(ConfigMap)] == [{"by": "doors"}]

    simulate(make, script=script, at_rest=[signed], seeds=seed_count(15))


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"operations": "CREATE"}, "give a tuple"),
        ({"operations": ("CONNECT",)}, "give a tuple"),
        ({"failure_policy": "fail"}, '"Fail" or "Ignore"'),
        ({"timeout": 31}, "from 1 to 30"),
        ({"timeout": 0.5}, "whole seconds"),
        ({"name": "A.b.c"}, "lower-case"),
        ({"path": "validate"}, "such as /validate"),
        ({"path": "/convert"}, "the runtime uses"),
        ({"name": "first"}, "twice"),
        ({"path": "/validate/first"}, "give one of them path="),
    ],
)
def test_a_mistake_shows_at_definition(options, text):
    async def check(ctx, new, old): ...

    operator = Operator("doors")
    operator.validate(Door, name="first")(check)
    with pytest.raises(DefinitionError, match=text):
        operator.validate(Door, **options)(check)
