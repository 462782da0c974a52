"""What sources and run-time caches cost, and what they leave behind: `python -m benchmarks.sources`.

The first Widget's message tells all 10,000 keys what to read.
"""

import asyncio
import gc
import time
import tracemalloc

import uvloop

from benchmarks.contenders.with_setpoint import Widget
from benchmarks.trial import populate, widget
from setpoint import AnyKind, Client, Context, ObjectMeta, Operator, ReadContext
from setpoint._cache.cache import LINGER_SECONDS
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import LocalCluster, Running, running

KEYS, CONFIGS, PERIOD, PERIODS = 10_000, 1_000, 1.0, 10
FIRST = widget(0).metadata.name
PHASES = ("one shared value", "a value each", "an unlisted kind")

operator = Operator("sources")
calls = 0


@operator.source(every=PERIOD)
async def lookup(ctx: ReadContext, name: str) -> str:
    global calls
    calls += 1
    return name.upper()


def message_of(first: Widget) -> str:
    return first.spec.message


@operator.controller(Widget, reads=[AnyKind])
async def read(ctx: Context, own: Widget) -> None:
    match ctx.get(Widget, FIRST, namespace="default", view=message_of):
        case "one shared value":
            await ctx.read(lookup, "shared")
        case "a value each":
            await ctx.read(lookup, own.metadata.name)
        case "an unlisted kind":
            ctx.exists(ConfigMap, own.metadata.name, namespace="default")


async def switch(client: Client, run: Running, phase: str) -> None:
    """Returns once every key has had a pass in that phase."""
    passes = run.passes()
    await client.patch(widget(0), {"spec": {"message": phase}})
    while run.passes() < passes + KEYS or not all(each.idle for each in run._manager.controllers):
        await asyncio.sleep(0.05)
    await asyncio.sleep(LINGER_SECONDS + 1)


def held(run: Running) -> tuple[int, int, int]:
    """Values, informers besides the Widgets', and bytes. The journal, which is bounded, is emptied."""
    manager = run._manager
    for key in list(manager.journal):
        manager.journal.forget(key)
    gc.collect()
    informers = len(manager.cluster.cache.informers) - 1
    return len(manager.sources[0].values), informers, tracemalloc.get_traced_memory()[0]


async def count_calls(client: Client, run: Running) -> None:
    for phase in PHASES[:2]:
        await switch(client, run, phase)
        before, passes, cpu = calls, run.passes(), time.process_time()
        await asyncio.sleep(PERIOD * PERIODS)
        made, used = (calls - before) / PERIODS, (time.process_time() - cpu) / PERIODS
        print(
            f"{phase}: {made:g} calls and {used * 1e3:.1f} ms of CPU a period; {run.passes() - passes} passes"
        )


async def weigh(client: Client, run: Running) -> None:
    tracemalloc.start()
    for phase in (PHASES[0], "nothing"):  # so that what each key holds anyway has been traced
        await switch(client, run, phase)
    base = held(run)[2]
    for phase in PHASES:
        for step, when in ((phase, "while read"), ("nothing", "afterwards")):
            await switch(client, run, step)
            values, informers, size = held(run)
            print(f"{phase}, {when}: {values} values, {informers} informers, {(size - base) / 1024:+.0f} KiB")


async def main(cluster: LocalCluster) -> None:
    async with cluster.client() as client:
        await populate(client, KEYS)
        for number in range(CONFIGS):
            meta = ObjectMeta(name=widget(number).metadata.name, namespace="default")
            await client.create(ConfigMap(metadata=meta, data={"text": "x" * 1000}))
        async with running(operator, client) as run:
            await run.settled(timeout=300)
            await count_calls(client, run)
            await weigh(client, run)


if __name__ == "__main__":
    with LocalCluster() as local:
        uvloop.run(main(local))
