"""The runtime's guarantees, under every fault, while a seeded script meddles with all that it touches."""

import asyncio
import random
from contextlib import suppress

import pytest

from setpoint import AlreadyExists, ApiError, Operator, Scope, replace
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import simulate
from tests.seeds import seed_count
from tests.testing.simulator.kit import (
    NAMESPACE,
    Thing,
    ThingStatus,
    config,
    meta,
    operator_of,
    stored,
    thing,
)

MINE = {"mine": "yes"}


def child_of(obj):
    return replace(config("x", value=obj.spec["value"]), metadata=meta(obj.metadata.name, labels=MINE))


def held_by(ctx, obj, **options):
    return ctx.get(ConfigMap, obj.metadata.name, namespace=NAMESPACE, **options)


async def applies(ctx, obj):
    await ctx.apply(child_of(obj))


async def creates_and_patches(ctx, obj):
    if held_by(ctx, obj, view=lambda held: held.metadata.uid) is None:
        with suppress(AlreadyExists):
            await ctx.create(child_of(obj), owner=None)
    changes = {"data": {"value": obj.spec["value"]}, "metadata": {"labels": MINE}}
    await ctx.patch(child_of(obj), changes)


async def creates_and_updates(ctx, obj):
    held = held_by(ctx, obj) or await ctx.create(child_of(obj), owner=None)
    await ctx.update(held, replace(held, data={**held.data, "value": obj.spec["value"]}))


async def deletes_and_creates(ctx, obj):
    held = held_by(ctx, obj)
    if held and held.data.get("value") != obj.spec["value"]:
        await ctx.delete(held)
        held = held_by(ctx, obj)
    if held is None:
        await ctx.create(child_of(obj))


async def adopts(ctx, obj):
    await ctx.apply(child_of(obj), adopt=True)


async def applies_concurrently(ctx, obj):
    async with asyncio.TaskGroup() as group:
        group.create_task(ctx.apply(child_of(obj)))
        group.create_task(ctx.patch(obj, {"metadata": {"annotations": {"seen": obj.spec["value"]}}}))
    ctx.event("Applied", obj.spec["value"])


async def holds_its_child(ctx, obj):
    child = await ctx.apply(child_of(obj), owner=None)
    if held_by(ctx, obj, view=lambda held: held.metadata.deletion_timestamp):
        await ctx.remove_finalizer(child, "a.test/held")
        child = await ctx.apply(child_of(obj), owner=None)
    await ctx.add_finalizer(child, "a.test/held")


async def drop_child(ctx, obj):
    await ctx.delete(child_of(obj))


def value_of(child):
    return [child.data.get("value")]


def operator_with(write, **options):
    operator = Operator("keeper")
    newest, inside = {}, set()

    @operator.controller(Thing, **{"writes": [ConfigMap], **options})
    async def keep(ctx, obj):
        name = obj.metadata.name
        if name in inside:
            breaches.append(f"two passes of {name} at once (G1)")
        inside.add(name)
        try:
            if held := held_by(ctx, obj, track=False):
                if int(held.metadata.resource_version) < newest.get(name, 0):
                    breaches.append(f"the cache went back on {name} (G6)")
                newest[name] = int(held.metadata.resource_version)
            await write(ctx, obj)
            obj = (
                ctx.get(Thing, name, namespace=NAMESPACE, track=False)
                if write is applies_concurrently
                else obj
            )
            if obj:
                await ctx.set_status(obj, ThingStatus(phase=obj.spec["value"]))
        finally:
            inside.remove(name)

    @operator.singleton(writes=[ConfigMap])
    async def count(ctx):
        ones = ctx.list(ConfigMap, index=(value_of, "1"), view=lambda each: each.metadata.name)
        await ctx.apply(config("summary", ones=",".join(ones)))

    return operator


breaches = []


def no_breach(world):
    found, breaches[:] = list(breaches), []
    assert not found


async def meddle(world):
    client = world.client
    for _ in range(14):
        name, value = random.choice("ab"), random.choice("123")
        obj = stored(world, Thing, name)
        actions = [
            (client.create, thing(name, value=value)),
            (client.delete, thing(name)),
            (client.patch, thing(name), {"spec": {"value": value}}),
            (client.patch, thing(name), {"metadata": {"labels": {"noise": value}}}),
            *([(client.set_status, obj, ThingStatus(phase="forged"))] if obj else []),
            (client.delete, config(name)),
            (client.create, config(name, value=value)),
            (client.patch, config(name), {"data": {"value": random.choice([value, None])}}),
            (client.patch, config(name), {"data": {"noise": value}}),
            (client.patch, config(name), {"metadata": {"labels": None}}),
            (client.delete, config("summary")),
        ]
        call, *arguments = random.choice(actions)
        with suppress(ApiError):
            await call(*arguments)
        await asyncio.sleep(random.choice([0, 0, 0, 0, 0.5]))


def converged(world):
    for obj in world.list(Thing):
        assert obj.metadata.deletion_timestamp is None
        assert stored(world, ConfigMap, obj.metadata.name).data["value"] == obj.spec["value"]
        assert obj.status.phase == obj.spec["value"]
    ones = [each.metadata.name for each in world.list(ConfigMap) if each.data.get("value") == "1"]
    assert stored(world, ConfigMap, "summary").data["ones"] == ",".join(ones)


CASES = {
    "apply": (applies, {}),
    "apply, with a finalizer": (applies, {"finalize": drop_child}),
    "apply, in a scope": (adopts, {"writes": [Scope(ConfigMap, labels=MINE)]}),
    "apply, with wake_on": (applies, {"wake_on": lambda obj: (obj.spec, obj.status)}),
    "apply, with a timeout": (applies, {"timeout": 0.5, "workers": 1}),
    "patch": (creates_and_patches, {}),
    "update": (creates_and_updates, {"finalize": drop_child}),
    "delete": (deletes_and_creates, {}),
    "task group": (applies_concurrently, {}),
    "finalizers": (holds_its_child, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_meddled_with_operator_converges(case):
    write, options = CASES[case]
    simulate(
        lambda: operator_with(write, **options),
        objects=[thing("a", value="1"), thing("b", value="2")],
        script=meddle,
        always=[no_breach],
        at_rest=[converged],
        seeds=seed_count(20),
    )


def test_the_child_of_an_owner_that_is_gone_is_not_made_again_and_again():
    """The collector deletes the child while the owner's watch is behind."""

    async def script(world):
        await world.settled()
        before = world.writes()
        await world.client.delete(thing())
        await world.settled()
        assert world.writes() == before

    simulate(operator_of(applies), objects=[thing(value="1")], script=script, seeds=seed_count(60))
