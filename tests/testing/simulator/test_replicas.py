"""Several replicas in the simulator. Every run checks that passes do not overlap and takers are current."""

import asyncio

import pytest

from setpoint import ObjectMeta, Operator
from setpoint._manager.manager import Manager
from setpoint._manager.sharder import Sharder
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.testing import SimulationFailure, simulate
from setpoint.testing._simulator import shrinking
from tests.seeds import seed_count


def order(name, size="0"):
    return ConfigMap(metadata=ObjectMeta(name=name, namespace="default"), data={"size": size})


def shop():
    operator = Operator("shop")

    @operator.controller(ConfigMap, writes=[Secret])
    async def bill(ctx, obj):
        await asyncio.sleep(0.3)
        meta = ObjectMeta(name=obj.metadata.name, namespace="default")
        await ctx.apply(Secret(metadata=meta, string_data=obj.data))

    @operator.singleton(reads=[ConfigMap], writes=[Secret])
    async def total(ctx):
        size = str(sum(int(each.data["size"]) for each in ctx.list(ConfigMap)))
        await ctx.apply(
            Secret(metadata=ObjectMeta(name="total", namespace="default"), string_data={"size": size})
        )

    return operator


async def come_and_go(world):
    async def edit(size):
        for name in "abcd":
            await world.client.apply(order(name, size))

    await world.settled()
    for turn, (name, gracefully) in enumerate([("shop", True), ("shop#2", False), ("shop#3", True)], 1):
        await edit(str(turn))
        await asyncio.sleep(0.25)
        async with world.stopped(operator=name, gracefully=gracefully):
            await edit(str(turn * 10))
            await world.settled()
            assert is_billed(world)


def is_billed(world):
    sizes = {each.metadata.name: each.data["size"].encode() for each in world.list(ConfigMap)}
    sizes["total"] = b"%d" % sum(map(int, sizes.values()))
    return sizes == {each.metadata.name: each.data["size"] for each in world.list(Secret)}


def play(shards, seeds):
    simulate(shop, script=come_and_go, at_rest=[is_billed], replicas=3, shards=shards, seeds=seeds)


@pytest.mark.parametrize("shards", [None, 4])
def test_keys_are_handed_over_whole(shards):
    play(shards, seed_count(3))


def test_a_taker_that_does_not_catch_up_is_found(monkeypatch):
    monkeypatch.setattr(Manager, "_catch_up", lambda self: None)
    monkeypatch.setattr(shrinking, "_MOST_TURNS", 0)  # each replay takes a while
    with pytest.raises(SimulationFailure, match="before it has seen what"):
        play(None, 200)


@pytest.mark.slow
def test_a_shard_that_is_released_during_a_pass_is_found(monkeypatch):
    async def hasty(self, shard, deadline):
        self._held[shard].renewing.cancel()
        await self._held[shard].elector.release()
        del self._held[shard]

    async def join_late(world):
        async with world.stopped(operator="shop#2"):
            await world.settled()
        for size in range(40):
            await asyncio.gather(*(world.client.apply(order(name, str(size))) for name in "abcd"))
            await asyncio.sleep(0.2)

    options = {"script": join_late, "replicas": 2, "shards": 4, "seeds": 3, "faults": False}
    simulate(shop, **options)
    monkeypatch.setattr(Sharder, "_release", hasty)
    monkeypatch.setattr(shrinking, "_MOST_TURNS", 0)
    with pytest.raises(SimulationFailure, match="is in one"):
        simulate(shop, **options)


def test_a_planned_handover_takes_under_three_seconds():
    async def script(world):
        await world.settled()
        for name in ("shop", "shop#2", "shop#3"):
            began = world.now()
            async with world.stopped(operator=name, gracefully=True):
                await world.settled()
                assert (world.now() - began).total_seconds() < 3
            await world.settled()

    simulate(shop, objects=[order("a")], script=script, replicas=3, shards=8, seeds=3, faults=False)
