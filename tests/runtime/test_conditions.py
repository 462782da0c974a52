"""`condition=`, and the limits on how fast passes start."""

import asyncio

import pytest

from setpoint import Condition, Model, ObjectMeta, Operator, Pending, Resource, find_condition
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import simulate


class LampSpec(Model):
    do: str = ""


class LampStatus(Model):
    watts: int | None = None
    observed_generation: int | None = None
    conditions: tuple[Condition, ...] = ()


class Lamp(Resource, api_version="lamps.example.test/v1"):
    spec: LampSpec = LampSpec()
    status: LampStatus | None = None


def lamp(name="a"):
    return Lamp(metadata=ObjectMeta(name=name, namespace="default"), spec=LampSpec(do="shine"))


def ready(world):
    status = world.get(Lamp, "a", namespace="default").status
    found = find_condition(status.conditions, "Ready")
    return found.status, found.reason, found.message, found.observed_generation, status.observed_generation


def test_the_condition_tells_of_each_ending():
    operator = Operator("lamps")

    @operator.controller(Lamp, condition="Ready", writes=[ConfigMap])
    async def keep(ctx, obj):
        await ctx.set_status(obj, LampStatus(watts=40))
        if obj.spec.do == "wait":
            raise Pending("there is no bulb", reason="NoBulb")
        if obj.spec.do == "fail":
            raise KeyError("a password")
        if obj.spec.do == "refuse":
            await ctx.create(ConfigMap(metadata=ObjectMeta(name="a", namespace="nowhere")))

    async def script(world):
        async def after(do):
            await world.client.patch(lamp(), {"spec": {"do": do}})
            await asyncio.sleep(1)
            return ready(world)

        assert await after("shine") == ("True", "Reconciled", "", 1, 1)
        assert await after("wait") == ("False", "NoBulb", "there is no bulb", 2, 2)
        assert await after("fail") == ("False", "Error", "KeyError", 3, 3)
        assert await after("refuse") == ("False", "Error", 'namespaces "nowhere" not found', 4, 4)
        assert await after("shine") == ("True", "Reconciled", "", 5, 5)
        assert (world.writes(), world.get(Lamp, "a", namespace="default").status.watts) == (6, 40)

    simulate(operator, objects=[lamp()], script=script, seeds=1, faults=False)


def test_two_controllers_with_changing_messages_do_not_spin():
    operator = Operator("lamps")

    async def wait(ctx, obj):
        if obj.spec.do == "shine":
            raise Pending(f"still waiting at {ctx.now()}")

    for name in ("Ready", "Lit"):
        operator.controller(Lamp, name=name.lower(), condition=name)(wait)

    async def script(world):
        await asyncio.sleep(100)
        assert 10 < world.writes() <= 24
        await world.client.patch(lamp(), {"spec": {"do": "rest"}})

    at_rest = [lambda world: ready(world)[0] == "True"]
    simulate(operator, objects=[lamp()], script=script, at_rest=at_rest, seeds=3, faults=False)


def test_a_kind_with_no_conditions_is_refused():
    async def keep(ctx, obj):
        pass

    with pytest.raises(TypeError, match=r"ConfigMap has no status\.conditions"):
        Operator("lamps").controller(ConfigMap, condition="Ready")(keep)


def test_rate_spaces_the_passes():
    operator, starts = Operator("lamps"), []

    @operator.controller(Lamp, rate=5)
    async def keep(ctx, obj):
        starts.append(ctx.now().timestamp())

    simulate(operator, objects=[lamp(f"l{n}") for n in range(21)], seeds=1, faults=False)
    assert starts[20] - starts[0] == pytest.approx(4, abs=0.05)


def test_failing_keys_share_a_limit_on_retries():
    operator, broken = Operator("lamps"), [True]

    @operator.controller(Lamp)
    async def keep(ctx, obj):
        assert not broken

    async def script(world):
        await asyncio.sleep(10)
        assert world.errors() <= 200 + 100 + 10 * 11
        broken.clear()

    simulate(operator, objects=[lamp(f"l{n}") for n in range(200)], script=script, seeds=1, faults=False)
