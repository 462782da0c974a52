"""The delay that a validator adds, against a bare aiohttp handler: `python -m benchmarks.admission`."""

import asyncio
import random
import subprocess
import sys
import tempfile
import time
from base64 import b64encode
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

from benchmarks.measuring import ROOT, Process
from setpoint import ApiError, Client, ObjectMeta
from setpoint._model.wire import encode
from setpoint._webhooks.certificates import issue
from setpoint._webhooks.configurations import Validating, rule
from setpoint.kinds.core_v1 import ConfigMap, Namespace
from setpoint.testing import LocalCluster
from setpoint.testing._cluster import _free_ports

WRITES = 3000
TARGET = "benchmarks/contenders/admitting.py"
BODY = encode(
    {"metadata": {"name": "a", "labels": {"app": "a"}}, "data": {f"k{n}": "v" * 60 for n in range(10)}}
)


async def write(client: Client, namespace: str) -> float:
    """A dry run, which leaves out etcd's noise and nothing of admission."""
    began = time.perf_counter()
    await client._api.send("POST", f"/api/v1/namespaces/{namespace}/configmaps?dryRun=All", BODY)
    return time.perf_counter() - began


async def register(client: Client, name: str, port: int, authority: bytes) -> None:
    """It guards the namespace of its name. It starts later, so a failed call shows that this holds."""
    webhook = {
        "name": f"{name}.benchmark.test",
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}/validate",
            "caBundle": b64encode(authority).decode(),
        },
        "rules": [rule(ConfigMap, ("CREATE",))],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    await client.create(Validating(metadata=ObjectMeta(name=name), body={"webhooks": [webhook]}))
    with suppress(ApiError):
        while await write(client, name):
            await asyncio.sleep(0.05)


async def measure(cluster: LocalCluster, folder: Path, stack: ExitStack) -> None:
    identity, ports = issue("127.0.0.1", time.time()), _free_ports(2)
    (folder / "tls.crt").write_bytes(identity.certificate)
    (folder / "tls.key").write_bytes(identity.key)
    flags = [
        f"--kubeconfig={cluster.kubeconfig}",
        f"--webhooks=127.0.0.1:{ports[1]}",
        f"--webhook-cert-dir={folder}",
    ]
    commands = {
        "aiohttp": [TARGET, str(ports[0]), str(folder)],
        "setpoint": ["-m", "setpoint", "run", TARGET, *flags],
    }
    taken: dict[str, list[float]] = {name: [] for name in ("none", *commands)}
    processes = {}
    async with cluster.client() as client:
        for name in taken:
            await client.create(Namespace(metadata=ObjectMeta(name=name)))
        for (name, command), port in zip(commands.items(), ports, strict=True):
            await register(client, name, port, identity.authority)
            child = stack.enter_context(subprocess.Popen([sys.executable, *command], cwd=ROOT))
            stack.callback(child.terminate)
            processes[name] = Process(child)
            while processes[name].cpu_seconds() >= 0:  # which raises if it has ended
                with suppress(ApiError):
                    await write(client, name)
                    break
                await asyncio.sleep(0.1)
        before = {name: each.cpu_seconds() for name, each in processes.items()}
        for _ in range(WRITES):
            for name in random.sample(list(taken), len(taken)):
                taken[name].append(await write(client, name))
    added = {name: median(taken[name]) - median(taken["none"]) for name in commands}
    print(f"no webhook: {median(taken['none']) * 1000:.2f} ms")
    for name, each in processes.items():
        cpu = (each.cpu_seconds() - before[name]) / WRITES
        print(f"{name}: adds {added[name] * 1000:.2f} ms, for {cpu * 1000:.2f} ms of CPU")
    print(f"setpoint adds {added['setpoint'] / added['aiohttp']:.2f} times as much")


def main() -> None:
    with LocalCluster() as cluster, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        asyncio.run(measure(cluster, Path(folder), stack))


if __name__ == "__main__":
    main()
