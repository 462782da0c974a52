"""What the simulator checks by itself, and how it reads the user's checks."""

import asyncio
from itertools import count

import pytest

from setpoint import Pending, Requeue
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import simulate
from setpoint.testing._simulator import rest
from tests.testing.simulator.kit import (
    NAMESPACE,
    Thing,
    ThingStatus,
    config,
    failure_of,
    idle,
    operator_of,
    stored,
    thing,
)

ONE = {"objects": [thing()], "seeds": 1}


async def spins(ctx, obj):
    return Requeue(after=0)


async def spins_on_a_short_timer(ctx, obj):
    raise Pending("not yet", after=0.01)


async def breeds(ctx, obj):
    if "done" not in obj.spec:
        await ctx.create(thing(f"t{obj.metadata.resource_version}"), owner=None)
        await ctx.patch(obj, {"spec": {"done": "yes"}})


async def fails(ctx, obj):
    raise RuntimeError("the disk is full")


async def hangs(ctx, obj):
    await asyncio.Event().wait()


async def beats(ctx, obj):
    await ctx.set_status(obj, ThingStatus(phase=ctx.now().isoformat()))
    return Requeue(after=30)


async def stamps(ctx, obj):
    await ctx.set_status(obj, ThingStatus(phase=ctx.now().isoformat()))


async def stamps_through_the_client(ctx, obj):
    await ctx.client.apply(config("stamp", at=ctx.now().isoformat()))


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (spins, "spins Thing apps/a has run"),
        (spins_on_a_short_timer, "hot loop"),
        (breeds, "hot loop"),
        (fails, "failed 20 times in a row: RuntimeError: the disk is full"),
        (hangs, "hangs Thing apps/a is in a pass"),
        (beats, "pass periodic=['beats']"),
        (stamps, "one more pass still wrote: Thing apps/a changed (status.phase"),
        (stamps_through_the_client, "one more pass still wrote: ConfigMap apps/stamp"),
    ],
)
def test_an_operator_that_does_not_come_to_rest_fails(function, problem):
    failure = failure_of(operator_of(function), faults=False, **ONE)
    assert problem in failure.problem
    assert len(failure.timeline.splitlines()) <= 45


@pytest.mark.parametrize("seconds", [0, 1])
def test_two_operators_that_fight_over_a_field_fail(seconds):
    def insisting_on(value):
        async def insist(ctx, obj):
            await asyncio.sleep(seconds)
            await ctx.apply(config("shared", value=value))

        return operator_of(insist, named=value)

    assert "hot loop" in failure_of(insisting_on("left"), insisting_on("right"), faults=False, **ONE).problem


def test_a_periodic_controller_may_write_for_ever():
    simulate(operator_of(beats), objects=[thing()], periodic=["beats"], seeds=5)


def test_polling_is_rest_and_finds_what_it_polls_for():
    async def polls(ctx, obj):
        seen = ctx.get(ConfigMap, "source", namespace=NAMESPACE, track=False)
        await ctx.set_status(obj, ThingStatus(phase=seen and "seen"))
        return Requeue(after=45)

    async def script(world):
        await world.settled()
        await world.client.create(config("source"))

    at_rest = [lambda world: stored(world, Thing, "a").status.phase == "seen"]
    simulate(operator_of(polls), objects=[thing()], script=script, at_rest=at_rest, seeds=10)


def test_an_error_that_passes_is_no_failure():
    tries = count()

    async def recovers(ctx, obj):
        if next(tries) < 15:
            raise RuntimeError("not yet")

    simulate(operator_of(recovers), faults=False, **ONE)
    assert next(tries) == 17  # the pass that went well, and one more


def test_an_invariant_is_checked_after_every_write():
    async def flickers(ctx, obj):
        if obj.status is None:
            await ctx.delete(await ctx.apply(config("brief")))
            await ctx.set_status(obj, ThingStatus(phase="done"))

    def no_config(world):
        assert not world.list(ConfigMap), "there is one"

    simulate(operator_of(flickers), at_rest=[no_config], faults=False, **ONE)
    failure = failure_of(operator_of(flickers), always=[no_config], **ONE)
    assert "no_config failed after a write of ConfigMap apps/brief: there is one" in failure.problem
    assert failure.timeline.endswith("ConfigMap apps/brief created")
    assert isinstance(failure.__cause__, AssertionError)


def looks_up(world):
    return stored(world, Thing, "missing")


@pytest.mark.parametrize(
    ("invariant", "problem"),
    [
        (looks_up, "looks_up gave None at rest"),
        (lambda world: world.list(ConfigMap), "gave () at rest"),
        (lambda world: looks_up(world).status, "AttributeError"),
        (lambda world: pytest.fail("said so"), "said so"),
    ],
)
def test_the_ways_for_an_invariant_to_fail(invariant, problem):
    assert problem in failure_of(operator_of(idle), at_rest=[invariant], **ONE).problem


async def waits_for_nothing(world):
    await asyncio.Event().wait()


async def polls_for_ever(world):
    while True:
        await asyncio.sleep(1)


async def is_refused(world):
    await world.client.create(thing())


async def leaves_a_failing_task(world):
    world.task = asyncio.create_task(is_refused(world))
    await asyncio.sleep(1)


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        (waits_for_nothing, "the script waits for ever"),
        (polls_for_ever, "goes on for ever"),
        (is_refused, "the script failed: AlreadyExists"),
        (leaves_a_failing_task, "a task of the script failed: AlreadyExists"),
    ],
)
def test_the_ways_for_a_script_to_fail(script, problem, monkeypatch):
    monkeypatch.setattr(rest, "MOST_TURNS", 2000)
    assert problem in failure_of(operator_of(idle), script=script, **ONE).problem
