"""Churns objects through creation and deletion, and checks that the operator keeps nothing of them.

    python -m benchmarks.soak [--objects 100000] [--batch 1000]

It starts a local cluster. The operator has this process to itself; a child makes and deletes the objects.
The exit status is 1 if anything has not returned to its level.
"""

import argparse
import asyncio
import gc
import os
import resource
import sys
import time
from collections.abc import Awaitable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import uvloop

from setpoint import Client, Context, ObjectMeta, Operator, Pending, Requeue, Scope
from setpoint._manager.manager import Manager
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.testing import LocalCluster, running

NAMESPACE = "default"
# The level is taken after this many objects, when the bounded tables of recent Events have filled up.
WARM_UP = 25_000
MEMORY = {"allocated blocks": 1.02, "resident KiB": 1.1}  # with the factor by which each may wander

operator = Operator("soak")
PARENTS, CHILDREN = Scope(ConfigMap, namespace=NAMESPACE), Scope(Secret, namespace=NAMESPACE)


def parents_of(child: Secret) -> list[str]:
    return list(child.metadata.labels.values())


async def remove_child(ctx: Context, parent: ConfigMap) -> None:
    for child in ctx.list(Secret, index=(parents_of, parent.metadata.name)):
        await ctx.delete(child)


@operator.controller(PARENTS, reads=[CHILDREN])
async def read(ctx: Context, parent: ConfigMap) -> Requeue | None:
    """Takes out every sort of subscription under a name that never comes again, and ends in every way."""
    name, number = parent.metadata.name, int(parent.data["number"])
    ctx.get(ConfigMap, f"{name}-absent", namespace=NAMESPACE)
    ctx.get(Secret, name, namespace=NAMESPACE, view=lambda child: (name, len(child.data)))
    ctx.list(Secret, labels={"parent": name})
    if number % 3 == 0:
        raise Pending("for ever", after=3600)
    return Requeue(after=3600) if number % 3 == 1 else None


@operator.controller(
    Scope(ConfigMap, namespace=NAMESPACE, labels={"child": "yes"}), writes=[CHILDREN], finalize=remove_child
)
async def write(ctx: Context, parent: ConfigMap) -> None:
    name = parent.metadata.name
    meta = ObjectMeta(name=name, namespace=NAMESPACE, labels={"parent": name})
    await ctx.apply(Secret(metadata=meta, data={"key": name.encode()}))
    ctx.event("Made", f"made {name}")


def churn(kubeconfig: Path, numbers: range, create: bool) -> None:
    async def one(client: Client, number: int) -> None:
        labels = {"child": "yes"} if number % 5 == 0 else {}
        meta = ObjectMeta(name=f"soak-{number}", namespace=NAMESPACE, labels=labels)
        parent = ConfigMap(metadata=meta, data={"number": str(number), "filler": "x" * 500})
        await (client.create(parent) if create else client.delete(parent))

    async def in_turn(steps: Iterable[Awaitable[None]]) -> None:
        for step in steps:
            await step

    async def everything() -> None:
        async with Client(kubeconfig=kubeconfig) as client:
            steps = (one(client, number) for number in numbers)
            await asyncio.gather(*(in_turn(steps) for _ in range(8)))

    uvloop.run(everything())


def resident_kib() -> int:
    statm = Path("/proc/self/statm")
    if statm.exists():
        return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024  # macOS gives only the peak, in bytes


def census(manager: Manager) -> dict[str, int]:
    gc.collect()
    stores = [informer.store for informer in manager.cluster.cache.informers.values()]
    queries = [query for store in stores for query in store.lists.queries.values()]
    return {
        "cached objects": sum(len(store.entries) for store in stores),
        "keys": sum(len(each.keys) for each in manager.controllers),
        "subscriptions": sum(len(store.topics.by_key) for store in stores)
        + sum(len(q.topics) for q in queries),
        "list queries": len(queries),
        "tombstones": sum(len(store.tombstones) for store in stores),
        "journal bytes": manager.journal.weight,
        "allocated blocks": sys.getallocatedblocks(),
        "resident KiB": resident_kib(),
    }


async def soak(cluster: LocalCluster, objects: int, batch: int) -> dict[str, dict[str, int]]:
    loop, began, columns = asyncio.get_running_loop(), time.monotonic(), {}
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        async with cluster.client() as client, running(operator, client) as run:
            for first in range(0, objects, batch):
                numbers = range(first, min(first + batch, objects))
                for create in (True, False):
                    await loop.run_in_executor(child, churn, cluster.kubeconfig, numbers, create)
                    await run.settled(timeout=600)
                    if create:
                        columns["last batch alive"] = census(run._manager)
                now = census(run._manager)
                if numbers.stop >= min(WARM_UP, objects / 2):
                    columns.setdefault("level", now)
                took = time.monotonic() - began
                print(f"{numbers.stop} objects, {took:.0f} s, {now['resident KiB']} KiB", file=sys.stderr)
            print(f"{objects} objects, {run.passes()} passes, {run.writes()} writes, {run.errors()} errors")
    return {"level": columns["level"], "last batch alive": columns["last batch alive"], "end": now}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--objects", type=int, default=100_000)
    parser.add_argument("--batch", type=int, default=1000, help="how many are alive at a time")
    options = parser.parse_args()
    if not 0 < options.batch <= options.objects / 2:
        parser.error("--batch must be from 1 to half of --objects")
    with LocalCluster() as cluster:
        columns = uvloop.run(soak(cluster, options.objects, options.batch))
    print(f"{'':<18}" + "".join(f"{title:>18}" for title in columns))
    for row in columns["end"]:
        print(f"{row:<18}" + "".join(f"{column[row]:>18}" for column in columns.values()))
    judged = dict(columns["end"])
    if options.objects < 2 * WARM_UP:
        print(f"memory is not judged with fewer than {2 * WARM_UP} objects")
        judged = {row: end for row, end in judged.items() if row not in MEMORY}
    leaks = [row for row, end in judged.items() if end > columns["level"][row] * MEMORY.get(row, 1)]
    print(f"above their level: {', '.join(leaks)}" if leaks else "everything is back at its level")
    return 1 if leaks else 0


if __name__ == "__main__":
    sys.exit(main())
