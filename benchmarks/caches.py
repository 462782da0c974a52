"""What caches cost, in memory and in stalls of the loop: `python -m benchmarks.caches`. See docs/speed.md."""

import argparse
import asyncio
import os
import signal
import tempfile
from pathlib import Path

import uvloop

from benchmarks.measuring import rig
from benchmarks.pod_workload import PHASES, REPLICAS, prepared
from setpoint import ObjectMeta
from setpoint._client.listing import Selection, take_snapshot
from setpoint.kinds.core_v1 import Pod, Secret

_SECRETS, _SECRET_BYTES = 300, 1_000_000


async def pods(sets: int) -> None:
    with tempfile.NamedTemporaryFile() as stalls:
        async with prepared("setpoint", sets, ("-m", "benchmarks.contenders.observed", stalls.name)) as trial:
            for phase in PHASES:
                await phase(trial)
            before = trial.process.cpu_seconds()
            trial.process.process.send_signal(signal.SIGUSR1)
            await asyncio.sleep(2)
            await trial.finish("relist, CPU s", ready=REPLICAS)
            if trial.process.cpu_seconds() == before:
                raise RuntimeError("it did not list again")
            entries = (await take_snapshot(trial.client._api, Selection(Pod))).entries
        longest = max(map(float, Path(stalls.name).read_text().split()))
    json_mib = sum(each.size for each in entries) / 2**20
    figures = {**trial.figures, "Pods' JSON, MiB": json_mib, "longest stall, s": longest}
    print(f"{len(entries)} Pods:", "; ".join(f"{name} {value:.3g}" for name, value in figures.items()))


async def secrets() -> None:
    with rig() as bench:

        async def peak_mib(count: int) -> float:
            with bench.start("-m", "setpoint", "run", "benchmarks/contenders/secret_labels.py") as process:
                assert process.process.stdout is not None
                if int(await asyncio.to_thread(process.process.stdout.readline)) != count:
                    raise RuntimeError("it did not list every Secret")
                await process.rest()
                return process.peak_mib()

        empty = await peak_mib(0)
        async with bench.cluster.client() as client:
            for number in range(_SECRETS):
                meta = ObjectMeta(name=f"large-{number}", namespace="default", labels={"app": "shop"})
                await client.create(Secret(metadata=meta, data={"blob": os.urandom(_SECRET_BYTES)}))
        added = await peak_mib(_SECRETS) - empty
        print(f"{_SECRETS} Secrets of 1 MB, read for their metadata, add {added:.1f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("pods", "secrets"))
    parser.add_argument("--sets", type=int, default=500, help="ReplicaSets, of 10 Pods each")
    options = parser.parse_args()
    uvloop.run(pods(options.sets) if options.what == "pods" else secrets())


if __name__ == "__main__":
    main()
