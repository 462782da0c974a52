"""The simulator finds a race, and shows the timeline that led to it."""

import asyncio
import logging

from setpoint import Context, Model, NotFound, ObjectMeta, Operator, Pending, Resource
from setpoint._demo.stage import Stage, WrongOutcome
from setpoint.testing import SimulationFailure, World, simulate

_SEEDS = 100


class Claim(Resource, api_version="demo.test/v1"):
    pass


class VolumeSpec(Model):
    claim: str


class Volume(Resource, api_version="demo.test/v1"):
    spec: VolumeSpec


hasty, careful = Operator("janitor"), Operator("janitor")


@hasty.controller(Volume, reads=[Claim])
async def sweep(ctx: Context, volume: Volume) -> None:
    if ctx.get(Claim, volume.spec.claim, namespace=volume.metadata.namespace) is None:
        await ctx.delete(volume)


@careful.controller(Volume, reads=[Claim], name="sweep")
async def sweep_carefully(ctx: Context, volume: Volume) -> None:
    if ctx.get(Claim, volume.spec.claim, namespace=volume.metadata.namespace) is None:
        try:
            await ctx.client.get(Claim, volume.spec.claim, namespace=volume.metadata.namespace)
        except NotFound:
            await ctx.delete(volume)
        else:
            raise Pending("the cache has yet to show its claim", after=5)


async def _claim_then_volume(world: World) -> None:
    await world.settled()
    await world.client.create(Claim(metadata=ObjectMeta(name="orders", namespace="default")))
    await asyncio.sleep(1)
    meta = ObjectMeta(name="disk", namespace="default")
    await world.client.create(Volume(metadata=meta, spec=VolumeSpec(claim="orders")))


def claimed_volume_survives(world: World) -> None:
    assert world.get(Volume, "disk", namespace="default"), "the volume is gone, though its claim exists"


def _failure_of(operator: Operator) -> SimulationFailure | None:
    level = logging.root.manager.disable
    logging.disable()  # the timeline says it all
    try:
        simulate(operator, script=_claim_then_volume, at_rest=[claimed_volume_survives], seeds=_SEEDS)
    except SimulationFailure as failure:
        return failure
    finally:
        logging.disable(level)
    return None


async def play(stage: Stage) -> None:
    stage.say("A janitor deletes each Volume whose Claim is not in its cache.")
    stage.say("A script creates a Claim, and a second later its Volume. Is the Volume safe?")
    failure = _failure_of(hasty)
    if failure is None:
        raise WrongOutcome(f"the demo went wrong. Expected: one of {_SEEDS} seeds loses the Volume")
    stage.say(f"\n{failure}\n")
    await stage.check(
        "the same seed gives the same timeline", lambda: str(_failure_of(hasty)) == str(failure)
    )
    stage.say(
        "Nothing orders the watches of two kinds. The mended janitor asks the server before it deletes."
    )
    await stage.check(f"it passes all {_SEEDS} seeds", lambda: _failure_of(careful) is None, timeout=0)
