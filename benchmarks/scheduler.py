"""What Karmada's scheduler costs: `python -m benchmarks.scheduler`.

A cold start over dynamic-weight bindings, and then cluster heartbeats. The scheduler is a separate process
on a fresh local cluster, and its writes are counted from the audit log. It exits 1 unless each binding
took two writes and the heartbeats none.
"""

import argparse
import asyncio
import sys
import time
from typing import Any

from benchmarks.measuring import Rig, rig
from setpoint import Client, untyped
from setpoint.operators.karmada import api
from setpoint.testing import install_crds

# Untyped, so that the server keeps all that a real Cluster carries and the scheduler has to read past it.
Cluster = untyped(api.Cluster.api_version, "Cluster", namespaced=False)
Binding = untyped(api.ResourceBinding.api_version, "ResourceBinding")
# About as many kinds as a bare cluster serves.
APIS = [{"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment"}]}] + [
    {
        "groupVersion": f"group{g}.example.com/v1",
        "resources": [{"name": f"kind{k}s", "kind": f"Kind{k}"} for k in range(3)],
    }
    for g in range(20)
]


def cluster_status(number: int, beat: int) -> dict[str, Any]:
    size = 1 + number % 10
    return {
        "apiEnablements": APIS,
        "conditions": [
            {"type": "Ready", "status": "True", "reason": "ClusterReady", "message": f"beat {beat}"}
        ],
        "resourceSummary": {
            "allocatable": {"cpu": str(64 * size), "memory": f"{256 * size}Gi", "pods": str(440 * size)},
            "allocated": {
                "cpu": f"{9000 + beat}m",
                "memory": f"{20000 + beat}Mi",
                "pods": str(50 + beat % 50),
            },
        },
    }


def binding(number: int) -> dict[str, Any]:
    name = f"web-{number}"
    scheduling = {
        "replicaSchedulingType": "Divided",
        "replicaDivisionPreference": "Weighted",
        "weightPreference": {"dynamicWeight": "AvailableReplicas"},
    }
    return {
        "metadata": {
            "name": name,
            "namespace": "default",
            "labels": {"binding.karmada.io/managed-by": "bench"},
        },
        "spec": {
            "resource": {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "namespace": "default",
                "name": name,
                "uid": name,
            },
            "replicas": 1 + number % 20,
            "replicaRequirements": {"resourceRequest": {"cpu": f"{100 + number % 400}m", "memory": "256Mi"}},
            "placement": {"replicaScheduling": scheduling},
        },
    }


async def populate(client: Client, options: argparse.Namespace) -> None:
    if options.crds:
        await install_crds(client, options.crds)
    else:
        await install_crds(client, Cluster, Binding, api.ClusterResourceBinding)
    for number in range(options.clusters):
        created = await client.create(Cluster(body={"metadata": {"name": f"member-{number}"}, "spec": {}}))
        await client.set_status(created, cluster_status(number, 0))
    numbers = iter(range(options.bindings))

    async def create_bindings() -> None:
        for number in numbers:
            await client.create(Binding(body=binding(number)))

    await asyncio.gather(*(create_bindings() for _ in range(8)))


async def measure(bench: Rig, client: Client, options: argparse.Namespace) -> dict[str, float]:
    def writes() -> int:
        return sum(count for (verb, _), count in bench.requests().items() if verb != "get")

    clusters = list(await client.list(Cluster))
    began = time.monotonic()
    with bench.start(
        "-m", "setpoint", "run", "scheduler", f"--feature-gates={options.feature_gates}"
    ) as scheduler:
        while bench.requests()["patch", "resourcebindings/status"] < options.bindings:
            scheduler.cpu_seconds()  # raises if it has ended
            if time.monotonic() - began > 60 + options.bindings / 5:
                sys.exit(f"the scheduler did not finish; its requests: {bench.requests()}")
            await asyncio.sleep(0.1)
        seconds = time.monotonic() - began
        await scheduler.rest()  # the last Events
        cold_cpu, cold_writes = scheduler.cpu_seconds(), writes()

        # One at a time, so that the scheduler cannot take several from one read of its socket.
        for beat in range(options.heartbeats):
            at = beat % len(clusters)
            number = int(clusters[at].metadata.name.removeprefix("member-"))
            clusters[at] = await client.set_status(clusters[at], cluster_status(number, beat + 1))
        await scheduler.rest()
        beat_cpu, peak = scheduler.cpu_seconds() - cold_cpu, scheduler.peak_mib()

    for each in await client.list(api.ResourceBinding):
        placed = sum(target.replicas or 0 for target in each.spec.clusters)
        observed = each.status and each.status.scheduler_observed_generation
        if placed != each.spec.replicas or observed != each.metadata.generation:
            sys.exit(f"{each.metadata.name} was not scheduled: {each}")
    return {
        "cold start, s": seconds,
        "cold start CPU, s": cold_cpu,
        "peak memory, MiB": peak,
        "writes per binding": cold_writes / options.bindings,
        "Events per binding": len(await client.list(untyped("v1", "Event"))) / options.bindings,
        "writes on heartbeats": writes() - cold_writes,
        "heartbeat CPU, s": beat_cpu,
        "heartbeat CPU, % of cold": 100 * beat_cpu / cold_cpu,
    }


async def run(options: argparse.Namespace) -> dict[str, float]:
    with rig() as bench:
        async with bench.cluster.client() as client:
            await populate(client, options)
            return await measure(bench, client, options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bindings", type=int, default=5000)
    parser.add_argument("--clusters", type=int, default=100)
    parser.add_argument("--heartbeats", type=int, default=500)
    parser.add_argument("--crds", metavar="FOLDER", help="Karmada's own CRDs; default: ones with no schema")
    parser.add_argument("--feature-gates", default="", help="as the scheduler takes them")
    figures = asyncio.run(run(parser.parse_args()))
    for name, figure in figures.items():
        print(f"{name:<26}{figure:>9.2f}")
    return 0 if (figures["writes per binding"], figures["writes on heartbeats"]) == (2, 0) else 1


if __name__ == "__main__":
    sys.exit(main())
