"""Counts the passes and writes of one progressive rollout, at several numbers of managed clusters.

    python -m benchmarks.rollout [--window 10] [CLUSTERS ...]

The add-on manager and helloworld run against a real API server, and every cluster answers at once. The
add-on is installed first; what is counted is the move of all clusters to another deployment config. The
window is the same at every size, so ten times the clusters take ten times the steps: anything that woke
all add-ons at each step would cost a hundred times as much.
"""

import argparse
import asyncio
import sys

from setpoint import Client
from setpoint._demo.ocm_hub import KINDS, Hub, progressive, work_agents
from setpoint.operators.ocm import helloworld
from setpoint.operators.ocm.manager import controller as manager
from setpoint.testing import LocalCluster, eventually, install_crds, running

CONTROLLERS = {"addon-manager": ("manage", "adopt", "progress"), "helloworld-addon": ("hash", "serve")}
GROWTH_ALLOWED = 2.0  # of the cost per cluster; it varies a little with how many changes one pass takes in

Counts = dict[str, tuple[int, int]]


async def measure(client: Client, size: int, window: int) -> Counts:
    """Passes and writes, by controller."""
    hub, clusters, patience = Hub(client), [f"c{n:05}" for n in range(size)], 60.0 + size
    await install_crds(client, *KINDS)
    await hub.join(clusters)
    await hub.place(clusters)
    await hub.write_config("old", agentInstallNamespace="old")
    await hub.write_config("new", agentInstallNamespace="new")
    async with (
        running(manager.operator, client) as managing,
        running(helloworld.operator, client) as serving,
        running(work_agents(), client),
    ):
        runs = {"addon-manager": managing, "helloworld-addon": serving}

        async def counts_at(config: str) -> Counts:
            await eventually(lambda: hub.has_rolled_out(config), timeout=patience)
            for run in runs.values():
                await run.settled(timeout=patience)
            return {
                f"{operator}.{name}": (run.passes(controller=name), run.writes(controller=name))
                for operator, run in runs.items()
                for name in CONTROLLERS[operator]
            }

        await hub.roll_out("old")
        before = await counts_at("old")
        await hub.roll_out("new", progressive(window))
        after = await counts_at("new")
    if await hub.deployed() != dict.fromkeys(clusters, "new"):
        sys.exit("the rollout ended without the new config on every cluster")
    counts = {
        name: (after[name][0] - passes, after[name][1] - writes) for name, (passes, writes) in before.items()
    }
    return {
        **counts,
        "all": (sum(each[0] for each in counts.values()), sum(each[1] for each in counts.values())),
    }


async def on(cluster: LocalCluster, size: int, window: int) -> Counts:
    async with cluster.client() as client:
        return await measure(client, size, window)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clusters", nargs="*", type=int, default=[200, 2000])
    parser.add_argument("--window", type=int, default=10, help="maxConcurrency (default: 10)")
    options = parser.parse_args()
    if min(*options.clusters, options.window) < 1:
        parser.error("give numbers from 1")
    costs = []
    print(f"{'clusters':>8}  {'controller':24}{'passes':>8}{'writes':>8}  passes and writes per cluster")
    for size in sorted(options.clusters):
        with LocalCluster() as cluster:
            counts = asyncio.run(on(cluster, size, options.window))
        for name, (passes, writes) in counts.items():
            print(
                f"{size:8}  {name:24}{passes:8}{writes:8}{passes / size:8.2f}{writes / size:8.2f}", flush=True
            )
        costs.append([each / size for each in counts["all"]])
    if any(last > GROWTH_ALLOWED * first for first, last in zip(costs[0], costs[-1], strict=True)):
        sys.exit("the cost per cluster grows with the number of clusters")


if __name__ == "__main__":
    main()
