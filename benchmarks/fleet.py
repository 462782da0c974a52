"""What idle member clusters cost, and that it is given back: `python -m benchmarks.fleet`.

The members share one real server, each with credentials of its own.
"""

import asyncio
import os
from pathlib import Path

import uvloop

from benchmarks.measuring import Process, Rig, rig
from setpoint import Client, ObjectMeta
from setpoint.kinds.core_v1 import Secret
from setpoint.testing import eventually

MEMBERS, WAVES = 200, 3


def report(title: str, process: Process) -> float:
    sockets = sum("socket" in os.readlink(each) for each in Path(f"/proc/{process.process.pid}/fd").iterdir())
    print(f"{title}: {process.resident_mib():.1f} MiB, {sockets} sockets", flush=True)
    return process.resident_mib()


async def wave(bench: Rig, client: Client, process: Process, members: int) -> None:
    async def are_served() -> bool:
        await asyncio.sleep(1)
        return len(await client.list(Secret, labels="counted")) == members

    before = report("no members", process)
    secrets = []
    for name in (f"member-{number}" for number in range(members)):
        kubeconfig = bench.cluster._kubeconfig_for(name, ("system:masters",)).read_bytes()
        meta = ObjectMeta(name=f"{name}-kubeconfig", namespace="default")
        secrets.append(await client.create(Secret(metadata=meta, data={"value": kubeconfig})))
    await eventually(are_served, timeout=300)
    await asyncio.sleep(15)
    used = process.cpu_seconds()
    await asyncio.sleep(30)
    during = report(f"{members} members", process)
    load = (process.cpu_seconds() - used) / 30
    print(f"each: {(during - before) / members:.3f} MiB; all: {load:.1%} of a core")
    for secret in secrets:
        await client.delete(secret)
    await asyncio.sleep(10)


async def main() -> None:
    with rig() as bench:
        async with bench.cluster.client() as client:
            with bench.start("-m", "setpoint", "run", "benchmarks/contenders/members.py") as process:
                await asyncio.sleep(3)
                for _ in range(WAVES):
                    await wave(bench, client, process, MEMBERS)
                report("no members", process)


if __name__ == "__main__":
    uvloop.run(main())
