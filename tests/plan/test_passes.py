"""Which passes a plan runs, and that it ends."""

import pytest

from setpoint import AnyKind, Operator, Pending, Requeue, Resource, untyped
from setpoint._controller.once import MAX_CHAIN
from setpoint._model.errors import SetpointError
from setpoint.kinds.core_v1 import ConfigMap
from tests.plan.kit import Shelf, ShelfStatus, actions


async def test_each_key_gets_one_pass_however_it_ends(planner):
    operator, seen = Operator("shop"), []

    @operator.controller(Shelf, writes=[ConfigMap])
    async def keep(ctx, shelf):
        seen.append(name := shelf.metadata.name)
        ctx.list(ConfigMap)
        await ctx.apply(ConfigMap(metadata=planner.meta(name)))
        if name == "waits":
            raise Pending("not yet", after=0)
        if name == "fails":
            raise ValueError("no luck")
        return Requeue(after=0)

    for name in ("again", "fails", "waits"):
        await planner.shelf(name)
    plan = await planner.plan(operator)
    assert sorted(seen) == ["again", "fails", "waits"] and plan.passes == len(plan.changes) == 3
    assert [each.reason for each in (*plan.pending, *plan.failed)] == ["not yet", "ValueError: no luck"]
    assert plan.changes[0].by == (f"keep Shelf {planner.namespace}/again",)


async def test_a_pass_that_lost_a_race_or_met_a_filling_cache_does_not_count(planner):
    operator, seen = Operator("shop"), []

    @operator.controller(Shelf, reads=[AnyKind])
    async def keep(ctx, shelf):
        ctx.list(untyped("v1", "ConfigMap"), namespace=planner.namespace)
        seen.append(shelf.spec.size)
        await planner.shelf(size=2)
        await ctx.set_status(shelf, ShelfStatus(size=shelf.spec.size))

    await planner.shelf()
    plan = await planner.plan(operator)
    assert (seen[0], seen[-1], plan.failed, plan.pending) == (1, 2, [], [])
    assert plan.changes[0].after["status"] == {"size": 2}


async def test_planned_objects_get_passes_but_not_for_ever(planner):
    operator = Operator("shop")

    @operator.controller(Shelf)
    async def breed(ctx, shelf):
        await ctx.apply(Shelf(metadata=planner.meta(shelf.metadata.name + "x")))

    await planner.shelf()
    plan = await planner.plan(operator)
    assert len(actions(plan)) == MAX_CHAIN + 1 and "chain" in plan.pending[0].reason


async def test_only_lifespans_of_every_replica_are_entered(planner):
    operator, seen = Operator("shop"), []

    @operator.lifespan
    async def pool():
        yield "pool"
        seen.append("closed")

    @operator.lifespan(leader_only=True)
    async def server():
        seen.append("server")
        yield

    @operator.source()
    async def is_dry(ctx):
        return ctx.dry_run

    @operator.singleton()
    async def look(ctx):
        seen.extend([ctx.use(pool), ctx.dry_run, await ctx.read(is_dry)])
        ctx.use(server)

    plan = await planner.plan(operator)
    assert seen == ["pool", True, True, "closed"] and "check ctx.dry_run" in plan.failed[0].reason


async def test_a_missing_crd_is_an_error_and_no_wait(planner):
    class Absent(Resource, api_version="nowhere.example.test/v1"):
        pass

    operator = Operator("shop")

    @operator.controller(Absent)
    async def keep(ctx, absent):
        pass

    with pytest.raises(SetpointError, match=r"no kind Absent .* install its CRD"):
        await planner.plan(operator)
