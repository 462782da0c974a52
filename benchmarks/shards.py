"""How the work grows with the replicas, and what the Leases cost: `python -m benchmarks.shards`."""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack
from urllib.request import urlopen

import uvloop
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.measuring import Rig, rig
from setpoint import Client, ObjectMeta
from setpoint.kinds.coordination_v1 import Lease
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import eventually
from setpoint.testing._cluster import _free_ports

KEYS, SHARDS, SECONDS = 512, 64, 10


def passes(ports: list[int]) -> float:
    total = 0.0
    for port in ports:
        with urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
            families = text_string_to_metric_families(answer.read().decode())
        samples = (sample for family in families for sample in family.samples)
        total += sum(each.value for each in samples if each.name == "controller_runtime_reconcile_total")
    return total


async def measure(bench: Rig, client: Client, replicas: int, *flags: str) -> float:
    """Returns the passes a second, once the shards are shared evenly."""

    async def is_shared() -> bool:
        leases = await client.list(Lease, namespace="default")
        held = Counter(
            each.spec.holder_identity for each in leases if each.spec and "-shard-" in each.metadata.name
        )
        return all(held) and list(held.values()) == [SHARDS // replicas] * replicas

    for lease in await client.list(Lease, namespace="default"):
        await client.delete(lease)
    command = ["-m", "setpoint", "run", "benchmarks.contenders.busy:operator", *flags, "--leader-elect"]
    with ExitStack() as stack:
        for port in (ports := _free_ports(replicas)):
            stack.enter_context(bench.start(*command, f"--shards={SHARDS}", f"--http=127.0.0.1:{port}"))
        await eventually(is_shared, timeout=120)
        await asyncio.sleep(3)
        requests, before, began = bench.requests(), passes(ports), time.monotonic()
        await asyncio.sleep(SECONDS)
        done, seconds = passes(ports) - before, time.monotonic() - began
        traffic = {verb: round(n / seconds, 1) for (verb, _), n in (bench.requests() - requests).items()}
    print(f"{replicas} replicas: {done / seconds:.0f} passes a second; Lease requests a second: {traffic}")
    return done / seconds


async def main() -> None:
    with rig() as bench:
        async with bench.cluster.client() as client:
            for number in range(KEYS):
                await client.create(ConfigMap(metadata=ObjectMeta(name=f"key-{number}", namespace="default")))
            for title, most, flags in (("computing", 2, ()), ("waiting", 8, ("--waiting",))):
                one, many = [await measure(bench, client, replicas, *flags) for replicas in (1, most)]
                print(f"{title}: {most} replicas do {many / one:.2f} times the work of one")


if __name__ == "__main__":
    uvloop.run(main())
