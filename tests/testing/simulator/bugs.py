"""Bugs that shipped in Go controllers, written again through setpoint's escape hatches.

Each function takes whether to be faulty, and returns the arguments of `simulate`, the operator first.
"""

import asyncio

from setpoint import NotFound, ObjectMeta, Operator, Pending, Resource
from setpoint.kinds.core_v1 import ConfigMap, Secret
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


class AddOn(Resource, api_version="simulator.test/v1"):
    pass


def wrong_primary_kind(faulty):
    """Keyed by each cluster's installation, two workers roll one add-on out at once."""
    operator = Operator("rollout")

    def phase(install):
        return install.status and install.status.phase

    async def admit(ctx, install):
        if phase(install) is None and "upgrading" not in ctx.list(Thing, view=phase):
            await ctx.set_status(install, ThingStatus(phase="upgrading"))

    async def admit_next(ctx, addon):
        if waiting := [each for each in ctx.list(Thing) if phase(each) is None]:
            await admit(ctx, waiting[0])

    if faulty:
        operator.controller(Thing)(admit)
    else:
        operator.controller(AddOn, writes=[Thing])(admit_next)

    async def script(world):
        for name in ("east", "west", "north"):
            await world.client.create(thing(name))
        for _ in range(3):
            await world.settled()
            [upgrading] = [each for each in world.list(Thing) if phase(each) == "upgrading"]
            await world.client.set_status(upgrading, ThingStatus(phase="done"))

    def one_at_a_time(world):
        return sum(phase(each) == "upgrading" for each in world.list(Thing)) <= 1

    return operator, {"objects": [AddOn(metadata=meta("addon"))], "script": script, "always": [one_at_a_time]}


def none_taken_for_no_config(faulty):
    """The add-on names a config that the cache has yet to show, and is installed with the defaults."""

    async def install(ctx, addon):
        settings = ctx.get(ConfigMap, addon.spec["config"], namespace=NAMESPACE)
        if settings is None and not faulty:
            raise Pending("its config is not there yet")
        where = settings.data["namespace"] if settings else "default"
        await ctx.apply(ConfigMap(metadata=ObjectMeta(name="agent", namespace=where)))

    async def script(world):
        await world.client.create(config("settings", namespace=NAMESPACE))
        await asyncio.sleep(0.5)
        await world.client.create(thing(config="settings"))

    def nothing_in_default(world):
        return not world.list(ConfigMap, namespace="default")

    return operator_of(install), {
        "objects": [config("unrelated")],
        "script": script,
        "always": [nothing_in_default],
        "at_rest": [lambda world: stored(world, ConfigMap, "agent")],
    }


def no_view(faulty):
    """Every heartbeat of a pool wakes a controller that needs only its state."""

    async def follow(ctx, obj):
        if faulty:
            state = ctx.get(ConfigMap, "pool", namespace=NAMESPACE).data["state"]
        else:
            state = ctx.get(ConfigMap, "pool", namespace=NAMESPACE, view=lambda pool: pool.data["state"])
        await ctx.set_status(obj, ThingStatus(phase=state))

    async def script(world):
        await world.settled()
        before = world.passes()
        for beat in range(10):
            await world.client.patch(config("pool"), {"data": {"heartbeat": str(beat)}})
        await world.client.patch(config("pool"), {"data": {"state": "updated"}})
        await world.settled()
        assert stored(world, Thing, "a").status.phase == "updated"
        assert world.passes() - before == 1, "the heartbeats woke it"

    objects = [thing(), config("pool", state="updating")]
    return operator_of(follow), {"objects": objects, "script": script, "faults": False}


def untracked_read(faulty):
    """An edit of the operator's own report goes unnoticed."""

    async def report(ctx, obj):
        held = ctx.get(ConfigMap, "report", namespace=NAMESPACE, track=not faulty)
        if held.data["available"] != "yes":
            await ctx.patch(held, {"data": {"available": "yes"}})

    async def script(world):
        await world.client.patch(config("report"), {"data": {"available": "no"}})

    return operator_of(report), {"objects": [thing(), config("report", available="yes")], "script": script}


def shared_mutable_state(faulty):
    """Default weights are written into the operator's own copy of a policy, and outlive the clusters."""

    def make():
        policies = {"even": {}}

        async def schedule(ctx, binding):
            weights = policies[binding.spec["policy"]]
            if not faulty:
                weights = dict(weights)
            clusters = ctx.list(ConfigMap, view=lambda cluster: cluster.metadata.name)
            if not weights:
                weights.update(dict.fromkeys(clusters, 1))
            await ctx.set_status(binding, ThingStatus(phase=",".join(weights)))

        return operator_of(schedule)

    async def script(world):
        await world.client.create(config("west"))

    def uses_every_cluster(world):
        return stored(world, Thing, "a").status.phase == "east,west"

    objects = [thing(policy="even"), config("east")]
    return make, {"objects": objects, "script": script, "at_rest": [uses_every_cluster]}


def crash_between_two_writes(faulty):
    """It takes the first object as proof of the second. Failed requests it retries, so it takes a crash."""

    def make():
        unfinished = set()

        async def provide(ctx, obj):
            name = obj.metadata.name
            if faulty and ctx.get(Secret, name, namespace=NAMESPACE) and name not in unfinished:
                return
            unfinished.add(name)
            await ctx.apply(Secret(metadata=meta(name), string_data={"password": "hunter2"}))
            await ctx.apply(config(name, secret=name))
            unfinished.discard(name)

        return operator_of(provide, writes=[Secret, ConfigMap])

    def has_both(world):
        return stored(world, Secret, "a") and stored(world, ConfigMap, "a")

    return make, {"objects": [thing()], "at_rest": [has_both]}


def stale_read(faulty):
    """A volume is deleted as unclaimed, because the cache of claims is behind."""

    async def reclaim(ctx, volume):
        if ctx.get(ConfigMap, volume.spec["claim"], namespace=NAMESPACE):
            return
        if not faulty:
            try:
                await ctx.client.get(ConfigMap, volume.spec["claim"], namespace=NAMESPACE)
            except NotFound:
                pass
            else:
                raise Pending("the cache has yet to show its claim", after=5)
        await ctx.delete(volume)

    async def script(world):
        await world.client.create(config("claim"))
        await asyncio.sleep(0.5)
        await world.client.create(thing(claim="claim"))

    def only_the_claimed_is_left(world):
        return [each.metadata.name for each in world.list(Thing)] == ["a"]

    objects = [thing("orphan", claim="gone")]
    return operator_of(reclaim), {"objects": objects, "script": script, "at_rest": [only_the_claimed_is_left]}


def unobserved_state(faulty):
    """It cleans up when it sees a deletion under way, and a relist can skip that state."""

    async def clean_up(ctx, obj):
        await ctx.delete(config("volume"))

    async def serve(ctx, obj):
        if obj.metadata.deletion_timestamp:
            await clean_up(ctx, obj)

    async def script(world):
        await world.settled()
        await world.client.delete(thing())
        await asyncio.sleep(1)
        left = [each for each in stored(world, Thing, "a").metadata.finalizers if each != "other.test/hold"]
        await world.client.patch(thing(), {"metadata": {"finalizers": left}})

    def nothing_is_left(world):
        return not world.list(Thing) and not world.list(ConfigMap)

    objects = [Thing(metadata=meta("a", finalizers=("other.test/hold",))), config("volume")]
    operator = operator_of(serve, finalize=None if faulty else clean_up)
    return operator, {"objects": objects, "script": script, "at_rest": [nothing_is_left]}
