"""What one event costs among 100 keys and among 10,000: `python -m benchmarks.fanout`.

The objects are real ones. The events are handed straight to the store, so that the time is the runtime's own.
"""

import asyncio
import time
from statistics import median

import uvloop

from benchmarks.contenders.with_setpoint import Widget
from benchmarks.trial import populate
from setpoint import Client, Context, Operator
from setpoint._client.entry import entry_from
from setpoint.testing import LocalCluster, running

EVENTS = 1000
view_calls = 0


def message_of(widget: Widget) -> str:
    global view_calls
    view_calls += 1
    return widget.spec.message


def make_operator(shared: bool) -> Operator:
    operator = Operator("fanout")

    @operator.controller(Widget, wake_on=lambda widget: None)
    async def read(ctx: Context, widget: Widget) -> None:
        if shared:
            ctx.get(Widget, "widget-000000", namespace="default", view=lambda other: message_of(other))
        else:
            ctx.get(Widget, widget.metadata.name, namespace="default")

    return operator


async def measure(client: Client, shared: bool) -> str:
    async with running(make_operator(shared), client) as run:
        await run.settled(timeout=300)
        (informer,) = run._manager.cluster.cache.informers.values()
        store, costs = informer.store, []
        held = sorted(store.entries.values(), key=lambda entry: entry.key)
        passes, calls, version = run.passes(), view_calls, 10**9
        for number in range(EVENTS):
            event = entry_from(held[0 if shared else number * 37 % len(held)].raw)
            event.version = version = version + 1
            began = time.perf_counter()
            store.observe([("MODIFIED", event)])
            while not run._manager.idle:
                await asyncio.sleep(0)
            costs.append(time.perf_counter() - began)
        passes, calls = run.passes() - passes, view_calls - calls
        work = f"{passes / EVENTS:g} passes and {calls / EVENTS:g} view calls"
        return f"{median(costs) * 1e6:.0f} us, {work} an event"


async def compare(cluster: LocalCluster, keys: int) -> None:
    async with cluster.client() as client:
        await populate(client, keys)
        print(f"{keys} keys, each reading its own object: {await measure(client, False)}")
        print(f"{keys} keys, all reading one through a view: {await measure(client, True)}")


if __name__ == "__main__":
    for count in (100, 10_000):
        with LocalCluster() as local:
            uvloop.run(compare(local, count))
