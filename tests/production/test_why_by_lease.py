"""`setpoint why` with no --http: it finds the replica, and reaches a Pod through the real API server."""

import asyncio
import json
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from aiohttp import web

from setpoint import ObjectMeta, Operator, Pending, Scope, untyped
from setpoint._controller.shards import shard_of
from setpoint._manager.whereabouts import JOURNAL_ANNOTATION
from setpoint.kinds.coordination_v1 import Lease
from setpoint.kinds.core_v1 import ConfigMap, Container, Pod, PodSpec
from setpoint.testing import eventually
from tests.kubelet import Kubelet, stand_in_kubelet
from tests.production.process import environment


def operator(namespace: str, name: str = "waiter", tls: bool = False):
    made = Operator(name, defaults={"tls": tls, "retry_period": 0.3})

    @made.controller(Scope(ConfigMap, namespace=namespace))
    async def wait(ctx, config):
        raise Pending(f"{name} waits for {config.metadata.name}")

    return made


class Forwarding(Kubelet):
    """A Pod's loopback is this machine's. Those in `deaf` refuse every connection."""

    def __init__(self, client):
        super().__init__(client)
        self.forwarded, self.deaf = [], set()

    def routes(self):
        return [web.get("/portForward/{namespace}/{pod}", self._forward)]

    async def _forward(self, request):
        socket, port = web.WebSocketResponse(protocols=["v4.channel.k8s.io"]), int(request.query["port"])
        await socket.prepare(request)
        self.forwarded.append(request.match_info["pod"])
        for channel in (b"\0", b"\1"):
            await socket.send_bytes(channel + port.to_bytes(2, "little"))
        if request.match_info["pod"] in self.deaf:
            await socket.send_bytes(b"\1error forwarding port: connection refused")
            await socket.close()
            return socket
        reader, writer = await asyncio.open_connection("127.0.0.1", port)

        async def down():
            with suppress(ConnectionError):
                while data := await reader.read(100):
                    await socket.send_bytes(b"\0" + data)
            await socket.close()

        task = asyncio.create_task(down())
        async for message in socket:
            writer.write(message.data[1:])
        writer.close()
        await task
        return socket


@pytest.fixture
def why(cluster, namespace):
    async def ask(*arguments, narrowed=True):
        command = [sys.executable, "-m", "setpoint", "why", *arguments]
        command += [f"--lease-namespace={namespace}"] * narrowed
        done = await asyncio.to_thread(
            subprocess.run, command, env=environment(cluster.kubeconfig), capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return ask


@pytest.fixture
def replica(start, namespace, monkeypatch):
    def run(*flags, pod="no-pod", http=True):
        monkeypatch.setenv("POD_NAME", pod)
        flags += ("--leader-elect", "--lease-namespace", namespace, *(("--http", "127.0.0.1:0") * http))
        return start("tests.production.test_why_by_lease:operator", "--namespace", namespace, *flags)

    return run


@pytest.fixture
async def kubelet(cluster, client):
    async with stand_in_kubelet(cluster, client, Forwarding) as started:
        yield started


async def make(client, namespace, *names):
    for name in names:
        await client.create(ConfigMap(metadata=ObjectMeta(name=name, namespace=namespace)))


@pytest.mark.slow
async def test_the_leader_is_asked_in_its_pod_and_one_outside_on_loopback(
    why, replica, kubelet, client, namespace
):
    await make(client, namespace, "a")
    await kubelet.add_pod(namespace, "leader")
    for process in (replica("--tls", pod="leader"), replica("--name", namespace)):
        await process.says("waits for a")
    inside = await why("cm", f"{namespace}/a", "--lease-name=waiter")
    assert "now pending: waiter waits for a" in inside.stdout and kubelet.forwarded == ["leader"]
    outside = await why("cm", "a", f"--lease-name={namespace}", "-o", "json", narrowed=False)
    assert json.loads(outside.stdout)["operator"] == namespace and kubelet.forwarded == ["leader"]

    kubelet.deaf.add("leader")
    both = await why()
    assert both.returncode == 0 and f"{namespace} waits for a" in both.stdout
    assert "cannot ask leader" in both.stderr and "connection refused" in both.stderr


@pytest.mark.slow
async def test_with_shards_the_holder_of_the_key_is_asked(why, replica, kubelet, client, namespace):
    names = [f"k{n}" for n in range(24)]
    await make(client, namespace, *names)
    for pod in ("one", "two"):
        await kubelet.add_pod(namespace, pod)
        replica("--shards", 2, pod=pod)

    async def holders():
        leases = [await client.get(Lease, f"waiter-shard-{n}", namespace=namespace) for n in (0, 1)]
        pods = [json.loads(each.metadata.annotations[JOURNAL_ANNOTATION])["pod"] for each in leases]
        assert sorted(pods) == ["one", "two"] and all(each.spec.holder_identity for each in leases)
        return pods

    async def lists_all():
        return (await why()).stdout.count("waits for") == len(names)

    pods = await eventually(holders, timeout=90)
    await eventually(lists_all, timeout=90)
    for shard, pod in enumerate(pods):
        name = next(each for each in names if shard_of((namespace, each), 2) == shard)
        kubelet.forwarded.clear()
        assert f"waits for {name}" in (await why("cm", f"{namespace}/{name}")).stdout
        assert kubelet.forwarded == [pod]
    assert f"waits for {name}" in (await why("cm", name)).stdout

    kubelet.deaf.add(pod)
    lost, part = await why("cm", f"{namespace}/{name}"), await why()
    assert lost.returncode == part.returncode == 1 and f"cannot ask {pod}" in lost.stderr
    assert 0 < part.stdout.count("waits for") < len(names) and f"cannot ask {pod}" in part.stderr


async def test_a_lease_with_no_annotation_leads_to_its_pods_command_line(
    why, start, kubelet, client, namespace
):
    await make(client, namespace, "a")
    process = start(
        "tests.production.test_why_by_lease:operator", "--namespace", namespace, "--http=127.0.0.1:0"
    )
    arguments = ("shop.py", "--leader-elect", f"--http=:{await process.port()}")
    container = Container(name="operator", image="none", command=("setpoint", "run"), args=arguments)
    spec = PodSpec(node_name=kubelet.node, containers=(container,))
    await client.create(Pod(metadata=ObjectMeta(name="old", namespace=namespace), spec=spec))
    held = {
        "holderIdentity": "old_00000000-0000-4000-8000-000000000000",
        "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
    }
    meta = ObjectMeta(name="waiter", namespace=namespace)
    await client.create(untyped("coordination.k8s.io/v1", "Lease")(metadata=meta, body={"spec": held}))
    await process.says("waits for a")
    assert "waits for a" in (await why()).stdout and kubelet.forwarded == ["old"]


async def test_what_cannot_be_asked_gets_a_cure(why, replica):
    assert "if it runs without --leader-elect, pass its --http" in (await why()).stderr
    await replica(http=False).says("is running")
    assert "it serves no journal; run it with --http" in (await why()).stderr
    assert "--lease-namespace has no effect with --http" in (await why("--http=127.0.0.1:1")).stderr
