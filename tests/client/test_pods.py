"""`logs`, `exec` and `evict`, through the real API server."""

import asyncio
import subprocess
import sys

import pytest
import uvloop

from setpoint import (
    ApiError,
    Client,
    Forbidden,
    LabelSelector,
    NotFound,
    ObjectMeta,
    Operator,
    Scope,
    replace,
)
from setpoint._model.errors import UsageError
from setpoint.kinds.core_v1 import ConfigMap, Pod
from setpoint.kinds.policy_v1 import PodDisruptionBudget, PodDisruptionBudgetSpec
from setpoint.testing import running
from tests.client.test_transport_routes import LOGIN, tunnel
from tests.kubelet import stand_in_kubelet
from tests.production.proxy import write_kubeconfig


@pytest.fixture
async def kubelet(cluster, client):
    async with stand_in_kubelet(cluster, client) as started:
        yield started


async def test_logs(client, namespace, kubelet):
    pod = await kubelet.add_pod(namespace, "web", containers=("main", "side"))
    kubelet.logs["web", "main", False] = b"one\ntw\xc3\xb6\nbad \xff\n"
    kubelet.logs["web", "main", True] = b"earlier\n"
    assert await client.logs(pod, container="main") == "one\ntwö\nbad \ufffd\n"
    assert await client.logs(pod, container="main", tail=2) == "twö\nbad \ufffd\n"
    assert await client.logs(pod, container="main", tail=0) == ""
    assert await client.logs(pod, container="main", previous=True) == "earlier\n"
    with pytest.raises(ApiError, match="container name must be specified"):
        await client.logs(pod)
    with pytest.raises(ApiError, match="side has no such log"):
        await client.logs(pod, container="side")
    with pytest.raises(NotFound):
        await client.logs(replace(pod, metadata=replace(pod.metadata, name="other")))


async def test_exec(client, namespace, kubelet):
    pod = await kubelet.add_pod(namespace, "web", containers=("main", "side"))
    command = ["sh", "-c", 'printf %s "$0"; head -c 3000000 /dev/zero >&2; exit 3', "a b&c=%2F+é"]
    done = await client.exec(pod, command, container="side")
    assert isinstance(done, subprocess.CompletedProcess)
    assert (done.args, done.returncode, done.stdout) == (command, 3, "a b&c=%2F+é".encode())
    assert done.stderr == bytes(3000000)
    assert kubelet.commands == [("web", "side", command)]
    assert (await client.exec(pod, ["true"], container="main")).returncode == 0
    with pytest.raises(ApiError, match="executable file not found"):
        await client.exec(pod, ["/no/such/program"], container="main")
    kubelet.hangs_up = True
    with pytest.raises(ConnectionError, match="it may have run"):
        await client.exec(pod, ["true"], container="main")


async def test_exec_on_uvloop(cluster, namespace, kubelet):
    pod = await kubelet.add_pod(namespace, "web")

    async def echo():
        async with cluster.client() as own:
            return (await own.exec(pod, ["echo", "hello"])).stdout

    assert await asyncio.to_thread(uvloop.run, echo()) == b"hello\n"


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_exec_through_a_proxy(cluster, namespace, kubelet, tmp_path, scheme):
    pod = await kubelet.add_pod(namespace, "web")
    user = dict(zip(("client-certificate", "client-key"), map(str, cluster._admin), strict=True))
    async with tunnel(cluster, scheme) as (port, targets):
        server = {
            "server": f"https://localhost:{cluster._port}",
            "proxy-url": f"{scheme}://{LOGIN}@127.0.0.1:{port}",
        }
        server["certificate-authority"] = str(cluster._authority.certificate)
        async with Client(kubeconfig=write_kubeconfig(tmp_path / "config", server, user)) as far:
            assert (await far.exec(pod, ["echo", "hello"])).stdout == b"hello\n"
        assert len(targets) == 2  # discovery, and the WebSocket


async def test_refusals_keep_the_servers_words(cluster, client, namespace, kubelet):
    pod = await kubelet.add_pod(namespace, "web")
    waiting = Pod(
        metadata=ObjectMeta(name="waiting", namespace=namespace), spec=replace(pod.spec, node_name=None)
    )
    with pytest.raises(NotFound):
        await client.exec(waiting, ["true"])
    await client.create(waiting)
    assert await client.logs(waiting) == ""
    with pytest.raises(ApiError, match="does not have a host assigned"):
        await client.exec(waiting, ["true"])
    async with Client(kubeconfig=cluster._kubeconfig_for("nobody")) as nobody:
        with pytest.raises(Forbidden, match="pods/exec"):
            await nobody.exec(pod, ["true"])
        assert nobody._api.requests["GET", 403] == 1
    with pytest.raises(UsageError, match="no shell splits them"):
        await client.exec(pod, "ls /")
    with pytest.raises(UsageError, match="number of lines"):
        await client.logs(pod, tail=-1)
    with pytest.raises(UsageError, match="takes a Pod, but got ConfigMap"):
        await client.evict(ConfigMap(metadata=pod.metadata))
    assert not kubelet.commands


async def test_evict(client, namespace, kubelet):
    pod = await kubelet.add_pod(namespace, "web", labels={"app": "web"})
    await client.patch(pod, {"status": {"phase": "Running"}}, subresource="status")
    spec = PodDisruptionBudgetSpec(min_available=1, selector=LabelSelector(match_labels={"app": "web"}))
    budget = await client.create(
        PodDisruptionBudget(metadata=ObjectMeta(name="web", namespace=namespace), spec=spec)
    )
    with pytest.raises(ApiError, match="disruption budget") as refusal:  # which comes with Retry-After
        await client.evict(pod)
    assert (refusal.value.code, client._api.requests["POST", 429]) == (429, 1)
    await client.delete(budget)

    await client.evict(replace(pod, metadata=replace(pod.metadata, uid="a-predecessor")))
    assert (await client.get(Pod, "web", namespace=namespace)).metadata.deletion_timestamp is None
    await client.evict(pod)
    assert (await client.get(Pod, "web", namespace=namespace)).metadata.deletion_timestamp is not None
    await client.evict(Pod(metadata=ObjectMeta(name="gone", namespace=namespace)))


async def test_a_pass_needs_only_to_read_pods(client, namespace, kubelet):
    operator, heard = Operator("prober"), []
    await kubelet.add_pod(namespace, "web")
    kubelet.logs["web", "main", False] = b"up\n"

    @operator.singleton(reads=[Scope(Pod, namespace=namespace, subresources=["log", "exec"])])
    async def probe(ctx):
        for pod in ctx.list(Pod):
            heard.append((await ctx.client.logs(pod), (await ctx.client.exec(pod, ["echo", "hi"])).stdout))

    async with running(operator, client) as run:
        await run.settled()
    assert heard == [("up\n", b"hi\n")]


def test_aiohttp_is_imported_only_when_used():
    check = "import sys, setpoint; setpoint.Client, setpoint.Operator; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
