"""Counts the passes, writes and CPU time of one progressive rollout, at several numbers of managed clusters.

    python -m benchmarks.rollout [--window 10] [CLUSTERS ...]

The add-on manager and helloworld run against a real API server, and every cluster answers at once. The
add-on is installed first; what is counted is the move of all clusters to another deployment config. The
window is the same at every size, so ten times the clusters take ten times the steps: anything that woke
all add-ons at each step would cost a hundred times as much. The manager has a thread to itself, and the CPU
time is that thread's. Each size is rolled out until 2,000 clusters have moved, so that all are timed as long.
"""

import argparse
import asyncio
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from setpoint import Operator
from setpoint._demo.ocm_hub import KINDS, Hub, progressive, work_agents
from setpoint.operators.ocm import helloworld
from setpoint.operators.ocm.manager import controller as manager
from setpoint.testing import LocalCluster, eventually, install_crds, running

MOVES = 2000
GROWTH_ALLOWED = 1.5  # of the cost per cluster


class Cost(NamedTuple):
    passes: float
    writes: float
    seconds: float


@asynccontextmanager
async def in_a_thread(
    operator: Operator, cluster: LocalCluster, patience: float
) -> AsyncIterator[Callable[[], Awaitable[Cost]]]:
    """Gives a function that waits until the operator is at rest, and tells what it has cost so far."""
    loop = asyncio.new_event_loop()
    thread = asyncio.create_task(asyncio.to_thread(loop.run_forever))
    asked: asyncio.Queue[bool] = asyncio.Queue()
    told: asyncio.Queue[Cost] = asyncio.Queue()
    caller = asyncio.get_running_loop()

    async def serve() -> None:
        async with cluster.client() as client, running(operator, client) as run:
            while await asked.get():
                await run.settled(timeout=patience)
                caller.call_soon_threadsafe(
                    told.put_nowait, Cost(run.passes(), run.writes(), time.thread_time())
                )

    async def cost() -> Cost:
        loop.call_soon_threadsafe(asked.put_nowait, True)
        return await asyncio.wait_for(told.get(), patience)

    serving = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(serve(), loop))
    try:
        yield cost
    finally:
        loop.call_soon_threadsafe(asked.put_nowait, False)
        await asyncio.wait([serving])
        loop.call_soon_threadsafe(loop.stop)
        await thread
        loop.close()
    serving.result()


async def measure(cluster: LocalCluster, size: int, window: int) -> Cost:
    """What the manager spends on each cluster that moves."""
    clusters, patience, rounds = [f"c{n:05}" for n in range(size)], 60.0 + size, max(MOVES // size, 1)
    async with cluster.client() as client:
        hub = Hub(client)
        await install_crds(client, *KINDS)
        await hub.join(clusters)
        await hub.place(clusters)
        async with (
            in_a_thread(manager.operator, cluster, patience) as cost,
            running(helloworld.operator, client),
            running(work_agents(), client),
        ):

            async def roll_out(config: str, *, at_once: bool = False) -> None:
                await hub.write_config(config, agentInstallNamespace=config)
                await hub.roll_out(config, None if at_once else progressive(window))
                await eventually(lambda: hub.has_rolled_out(config), timeout=patience)

            await roll_out("v0", at_once=True)
            before = await cost()
            for version in range(1, rounds + 1):
                await roll_out(f"v{version}")
            after = await cost()
        if Counter((await hub.deployed()).values()) != {f"v{rounds}": size}:
            sys.exit("the rollout ended without the new config on every cluster")
    return Cost(*((last - first) / (size * rounds) for first, last in zip(before, after, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clusters", nargs="*", type=int, default=[200, 2000])
    parser.add_argument("--window", type=int, default=10, help="maxConcurrency (default: 10)")
    options = parser.parse_args()
    if min(*options.clusters, options.window) < 1:
        parser.error("give numbers from 1")
    costs = []
    print(f"{'clusters':>8}{'passes':>8}{'writes':>8}{'CPU ms':>8}  of the manager, for each cluster")
    for size in sorted(options.clusters):
        with LocalCluster() as cluster:
            cost = asyncio.run(measure(cluster, size, options.window))
        print(f"{size:8}{cost.passes:8.2f}{cost.writes:8.2f}{cost.seconds * 1000:8.2f}", flush=True)
        costs.append(cost)
    growth = [last / first for first, last in zip(costs[0], costs[-1], strict=True)]
    print(f"{'ratio':>8}" + "".join(f"{each:8.2f}" for each in growth))
    if max(growth) > GROWTH_ALLOWED:
        sys.exit("the cost per cluster grows with the number of clusters")


if __name__ == "__main__":
    main()
