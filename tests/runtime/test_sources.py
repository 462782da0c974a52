"""Lifespans and sources, in virtual time: what the outside world is to a pass."""

import asyncio
import threading
from collections import Counter

import pytest

from setpoint import ObjectMeta, Operator, Pending
from setpoint._journal.wording import cause_text, subscription_text
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.testing import eventually, running, simulate


def config(name, **data):
    return ConfigMap(metadata=ObjectMeta(name=name, namespace="default"), data=data)


def play(operator, script, *objects, **options):
    simulate(operator, objects=objects, script=script, seeds=1, faults=False, **options)


async def test_lifespans_nest_around_the_passes(client):
    operator, log = Operator("spans"), []

    def span(name):
        async def function():
            log.append(f"enter {name}")
            yield name
            log.append(f"leave {name}")

        function.__name__ = name
        return function

    last = operator.lifespan(leader_only=True)(span("leader"))
    first, fake = operator.lifespan(span("first")), operator.lifespan(span("fake"))
    operator.lifespan(span("second"))

    @operator.singleton()
    async def use(ctx):
        log.append([ctx.use(each) for each in (first, fake, last)])

    async with running(operator, client, overrides={"fake": 7}) as run:
        await run.settled()
    entered, left = (
        ["enter first", "enter second", "enter leader"],
        ["leave leader", "leave second", "leave first"],
    )
    assert log == [*entered, ["first", 7, "leader"], *left]


async def test_a_failed_task_of_a_lifespan_ends_the_run(client):
    operator, passed, closed = Operator("spans"), asyncio.Event(), []

    @operator.lifespan
    async def pool():
        yield
        closed.append("pool")

    @operator.lifespan
    async def listener():
        async def listen():
            await passed.wait()
            raise ConnectionError("the listener is gone")

        async with asyncio.TaskGroup() as group:
            group.create_task(listen())
            yield

    @operator.singleton()
    async def work(ctx):
        passed.set()

    with pytest.raises(ConnectionError, match="the listener is gone"):
        await operator.run(client=client)
    assert closed == ["pool"]


async def test_each_mistake_has_its_message(client):
    operator = Operator("wrong")

    async def forgetful():
        pass

    async def early():
        return
        yield

    with pytest.raises(TypeError, match="the lifespan forgetful never yields"):
        operator.lifespan(forgetful)
    with pytest.raises(TypeError, match="<lambda> is not async"):
        operator.source()(lambda ctx: 1)

    @operator.source()
    async def size(ctx, names):
        return len(names)

    with pytest.raises(ValueError, match="argument 1 of the source size is a list, which is not hashable"):
        size.invalidate(["a"])
    operator.lifespan(early)
    operator.singleton(name="rest")(do_nothing)
    with pytest.raises(TypeError, match="the lifespan early returned without yielding"):
        await operator.run(client=client)
    with pytest.raises(ValueError, match="overrides= names erly, which is no lifespan; there are early"):
        async with running(operator, client, overrides={"erly": 1}):
            pass


async def do_nothing(ctx):
    pass


def test_readers_share_a_value_and_wake_only_when_it_differs():
    operator, calls, outside, seen = Operator("polls"), Counter(), {"a": [1]}, []

    @operator.source(every=30)
    async def look(ctx, name):
        calls[name] += 1
        return list(outside[name])

    @operator.controller(ConfigMap)
    async def read(ctx, obj):
        seen.append(value := await ctx.read(look, "a"))
        value.append("mine")  # a copy (G5)

    async def script(world):
        await world.settled()
        await asyncio.sleep(95)
        assert (calls["a"], world.passes()) == (4, 20)
        outside["a"] = [2]
        await asyncio.sleep(30)
        assert seen == [[1, "mine"]] * 20 + [[2, "mine"]] * 20
        for obj in world.list(ConfigMap):
            await world.client.delete(obj)
        await world.settled()
        before = calls["a"]
        await asyncio.sleep(300)
        assert calls["a"] == before

    play(operator, script, *(config(f"k{n}") for n in range(20)))


class Incomparable:
    def __ne__(self, other):
        raise ValueError("the truth value is ambiguous")


def test_a_value_that_is_changed_in_place_or_cannot_be_compared_wakes_its_readers():
    operator, outside, seen = Operator("polls"), {"a"}, []

    @operator.source(every=30)
    async def look(ctx, name):
        return outside if name == "plain" else Incomparable()

    @operator.controller(ConfigMap, name="read")
    async def read(ctx, obj):
        seen.append(await ctx.read(look, obj.metadata.name))

    async def script(world):
        await world.settled()
        outside.add("b")
        await asyncio.sleep(31)
        assert [each for each in seen if isinstance(each, set)] == [{"a"}, {"a", "b"}]
        assert (world.passes(), world.errors()) == (4, 0)

    play(operator, script, config("plain"), config("odd"), periodic=["read"])


def test_a_leaders_lifespan_exists_only_on_the_leader():
    operator, entered = Operator("two"), []

    @operator.lifespan(leader_only=True)
    async def lead():
        entered.append("leader")
        yield
        entered.remove("leader")

    @operator.lifespan
    async def everywhere():
        entered.append("any")
        yield
        entered.remove("any")

    operator.singleton()(do_nothing)

    async def script(world):
        await world.settled()
        assert sorted(entered) == ["any", "any", "leader"] and entered[0] == "any"
        for name in ("two", "two#2"):
            async with world.stopped(operator=name, gracefully=True):
                await asyncio.sleep(20)
                assert sorted(entered) == ["any", "leader"]

    play(operator, script, replicas=2)


def test_no_read_after_an_invalidation_gets_an_older_call():
    operator, outside, seen = Operator("fresh"), {"value": 1}, []

    @operator.source(every=10)
    async def slow(ctx):
        value = outside["value"]
        await asyncio.sleep(5)
        return value

    @operator.controller(ConfigMap)
    async def read(ctx, obj):
        seen.append((obj.metadata.name, await ctx.read(slow)))

    async def script(world):
        await asyncio.sleep(16)  # the second call has looked, and has yet to return
        outside["value"] = 2
        slow.invalidate()
        await world.client.create(config("late"))
        await world.settled()
        assert sorted(seen) == [("early", 1), ("early", 2), ("late", 2)]

    play(operator, script, config("early"))


def test_a_key_that_invalidates_what_it_read_looks_again():
    operator, outside, made = Operator("undone"), set(), []

    @operator.source()
    async def exists(ctx, name):
        return name in outside

    @operator.controller(ConfigMap)
    async def keep(ctx, obj):
        if not await ctx.read(exists, "db"):
            made.append(ctx.now())
            if len(made) > 2:  # someone drops the first two at once
                outside.add("db")
            exists.invalidate("db")

    async def script(world):
        await asyncio.sleep(60)
        assert (len(made), outside) == (3, {"db"})

    play(operator, script, config("a"))


def test_an_error_reaches_the_reader_and_never_an_older_value():
    operator, outside, seen = Operator("errors"), {"up": True}, []

    @operator.source(every=10)
    async def ping(ctx):
        if not outside["up"]:
            raise ConnectionError("down")
        return "pong"

    @operator.controller(ConfigMap)
    async def read(ctx, obj):
        seen.append(await ctx.read(ping))

    async def script(world):
        await world.settled()
        outside["up"] = False
        await asyncio.sleep(300)
        assert (seen, world.errors()) == (["pong"], 1)  # only the source retries
        outside["up"] = True
        await world.settled()
        assert seen == ["pong", "pong"]

    play(operator, script, config("a"))


def test_the_retry_of_a_failed_pass_reads_afresh():
    operator, outside, made = Operator("retries"), set(), []

    @operator.source()
    async def exists(ctx):
        return bool(outside)

    @operator.singleton()
    async def keep(ctx):
        if not await ctx.read(exists):
            made.append(outside.add("db"))
            raise ConnectionError("the answer was lost")

    play(operator, None)
    assert len(made) == 1


def test_a_source_follows_what_it_reads_and_sees_the_passs_writes():
    operator, seen = Operator("chains"), []

    @operator.source(reads=[ConfigMap])
    async def inner(ctx):
        if (found := ctx.get(ConfigMap, "a", namespace="default")) is None:
            raise Pending("there is none yet")
        return found.data["n"]

    @operator.source()
    async def outer(ctx):
        return await ctx.read(inner) + "!"

    @operator.singleton(writes=[ConfigMap])
    async def read(ctx):
        seen.append(await ctx.read(outer))
        if seen == ["1!"]:
            await ctx.patch(config("a"), {"data": {"n": "2"}})
            seen.append(await ctx.read(outer))

    async def script(world):
        await world.settled()
        assert seen == []
        await world.client.create(config("a", n="1"))
        await world.settled()
        assert seen[:2] == ["1!", "2!"]

    play(operator, script)


def test_a_circle_of_sources_is_an_error_and_no_hang():
    operator, errors = Operator("circle"), []

    @operator.source(workers=1)
    async def depth(ctx, n):
        return await ctx.read(depth, abs(n - 1))

    @operator.singleton()
    async def read(ctx):
        try:
            await ctx.read(depth, 3)
        except ValueError as error:
            errors.append(str(error))

    play(operator, None)
    assert "reads its own value" in errors[0]


async def test_a_thread_may_invalidate_and_the_journal_hides_arguments(client):
    operator, outside, seen = Operator("hidden"), {"value": "s3cret-1"}, []

    @operator.source(reads=[Secret])
    async def token(ctx, password):
        return outside["value"]

    @operator.singleton()
    async def read(ctx):
        seen.append(await ctx.read(token, "s3cret"))

    async with running(operator, client) as run:
        await run.settled()
        outside["value"] = "s3cret-2"
        threading.Thread(target=token.invalidate, args=["s3cret"]).start()
        await eventually(lambda: seen == ["s3cret-1", "s3cret-2"])
        await run.settled()
        (state,) = journal = run._manager.journal
        assert cause_text(journal.history(state)[-1].causes[0]) == "the source token(<hidden>) changed"
        assert [subscription_text(each.describe()) for each in state.topics] == ["the source token(<hidden>)"]
