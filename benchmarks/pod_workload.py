"""ReplicaSets of realistic Pods on a cluster of their own, and what a kubelet would do to them."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager
from statistics import mean
from typing import Any, TypeVar

from benchmarks.measuring import Figures, Process, Rig, rig
from setpoint import Client, from_dict
from setpoint._client.api import MERGE
from setpoint._client.listing import Selection, take_snapshot
from setpoint.kinds.apps_v1 import ReplicaSet
from setpoint.kinds.core_v1 import Pod

T = TypeVar("T")

REPLICAS = 10
_THEN = "2026-01-01T00:00:00Z"
_SETPOINT = ("-m", "setpoint", "run", "benchmarks/contenders/replica_sets.py")
_GO_FLAGS = (
    *("--controllers=replicaset-controller", "--leader-elect=false", "--secure-port=0"),
    *("--kube-api-qps=100000", "--kube-api-burst=100000"),
)


def _container(name: str, number: int) -> dict[str, Any]:
    probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 5}
    return {
        "name": name,
        "image": f"registry.example.test/shop/{name}:1.{number}.0",
        "env": [{"name": f"{name.upper()}_SETTING_{n}", "value": f"value-{number}-{n}"} for n in range(12)],
        "ports": [{"containerPort": 8080 + len(name)}],
        "livenessProbe": probe,
        "readinessProbe": probe,
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/config"}],
    }


def replica_set(number: int) -> ReplicaSet:
    labels = {"app": (name := f"shop-{number:05}"), "tier": "web"}
    pod = {
        "containers": [_container("app", number), _container("sidecar", number)],
        "volumes": [{"name": "config", "configMap": {"name": name}}],
    }
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template}
    return from_dict(ReplicaSet, {"metadata": {"name": name, "namespace": "default"}, "spec": spec})


def _running(number: int, restarts: int) -> bytes:
    containers = [
        {
            "name": name,
            "image": name,
            "imageID": name,
            "ready": True,
            "restartCount": restarts,
            "state": {"running": {"startedAt": _THEN}},
        }
        for name in ("app", "sidecar")
    ]
    conditions = [
        {"type": name, "status": "True", "lastTransitionTime": _THEN}
        for name in ("Initialized", "Ready", "ContainersReady", "PodScheduled")
    ]
    address = f"10.1.{number // 256 % 256}.{number % 256}"
    status = {"phase": "Running", "podIP": address, "conditions": conditions, "containerStatuses": containers}
    return json.dumps({"status": status}).encode()


async def _each(items: Iterable[T], work: Callable[[T], Awaitable[object]]) -> None:
    remaining = iter(items)

    async def connection() -> None:
        for item in remaining:
            await work(item)

    await asyncio.gather(*(connection() for _ in range(8)))


class PodTrial:
    """Call its `PHASES` in order."""

    def __init__(self, name: str, sets: int, bench: Rig, client: Client, arguments: Sequence[str]) -> None:
        self.name, self.figures, self.running = name, Figures(), ExitStack()
        self._sets, self._bench, self.client, self._arguments = sets, bench, client, arguments
        self._pods: list[str] = []
        self._restarts: list[float] = []
        self._empty_mib = self._used = 0.0

    async def make(self) -> None:
        await self._start().rest()
        self._empty_mib, self._used = self.process.peak_mib(), self.process.cpu_seconds()
        await _each(map(replica_set, range(self._sets)), self.client.create)
        await self.finish("make, CPU s", ready=0)
        self._pods = [each.key[1] for each in (await take_snapshot(self.client._api, Selection(Pod))).entries]
        if len(self._pods) != self._sets * REPLICAS:
            raise RuntimeError(f"{self.name} made {len(self._pods)} Pods")

    async def become_ready(self) -> None:
        await self._report(restarts=0)
        await self.finish("ready, CPU s", ready=REPLICAS)

    async def change_what_does_not_matter(self) -> None:
        await self._report(restarts=1)
        await self.finish("no matter, CPU s", ready=REPLICAS)

    async def restart(self) -> None:
        """Its figure is the mean of all so far."""
        self.running.close()
        self._start()
        self._used = 0.0
        await asyncio.sleep(2)
        await self.finish("restart, CPU s", ready=REPLICAS)
        self._restarts.append(self.figures["restart, CPU s"])
        self.figures["restart, CPU s"] = mean(self._restarts)

    def _start(self) -> Process:
        if self.name == "Go":
            started = self._bench.start_controller_manager(*_GO_FLAGS)
        else:
            started = self._bench.start(*self._arguments)
        self.process = self.running.enter_context(started)
        return self.process

    async def _report(self, restarts: int) -> None:
        async def patch(pod: tuple[int, str]) -> None:
            path = f"/api/v1/namespaces/default/pods/{pod[1]}/status?fieldManager=kubelet"
            await self.client._api.send("PATCH", path, _running(pod[0], restarts), MERGE)

        await _each(enumerate(self._pods), patch)

    async def finish(self, phase: str, ready: int) -> None:
        process, deadline = self.process, time.monotonic() + 600
        while True:
            await process.rest()
            statuses = [each.status for each in await self.client.list(ReplicaSet)]
            if all(
                each and (each.replicas, each.ready_replicas or 0) == (REPLICAS, ready) for each in statuses
            ):
                break
            if time.monotonic() > deadline:
                raise RuntimeError(f"{self.name} did not converge")
        before, self._used = self._used, process.cpu_seconds()
        self.figures[phase] = self._used - before
        added = process.peak_mib() - self._empty_mib
        self.figures["added MiB"] = max(added, self.figures.get("added MiB", 0))


PHASES = (PodTrial.make, PodTrial.become_ready, PodTrial.change_what_does_not_matter, PodTrial.restart)


@asynccontextmanager
async def prepared(name: str, sets: int, arguments: Sequence[str] = _SETPOINT) -> AsyncIterator[PodTrial]:
    with rig() as bench:
        async with bench.cluster.client() as client:
            trial = PodTrial(name, sets, bench, client, arguments)
            with trial.running:
                yield trial
