"""`operator.run()` takes what `setpoint run` takes, and `defaults=` stand behind both."""

import asyncio
import re
import ssl
from contextlib import asynccontextmanager, closing
from http.client import HTTPSConnection

import pytest

from setpoint import ObjectMeta, Operator
from setpoint._client.limiter import TokenBucket
from setpoint.kinds.coordination_v1 import Lease, LeaseSpec
from setpoint.kinds.core_v1 import ServiceAccount
from setpoint.testing import eventually
from tests.production.process import fetch


def idle(**defaults):
    operator = Operator("idle", defaults=defaults)
    operator.passes = []

    @operator.singleton()
    async def rest(ctx):
        operator.passes.append(ctx.now())

    return operator


@asynccontextmanager
async def started(operator, **options):
    task = asyncio.create_task(operator.run(**options))
    try:
        yield
    finally:
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task


async def port_of(caplog, what):
    return int((await eventually(lambda: re.search(rf"serving {what} on \S+:(\d+)", caplog.text)))[1])


async def test_a_program_has_leader_election_and_probes(cluster, client, namespace, caplog):
    caplog.set_level("INFO", "setpoint")
    operator = idle(lease_name="theirs", probes="127.0.0.1:0")
    options = {"kubeconfig": cluster.kubeconfig, "leader_elect": True, "lease_namespace": namespace}
    async with started(operator, metrics="localhost:0", **options):
        await eventually(lambda: operator.passes)
        probes, metrics = await port_of(caplog, "probes"), await port_of(caplog, "metrics")
        assert await asyncio.to_thread(fetch, probes, "/livez") == (200, "ok")
        assert (await asyncio.to_thread(fetch, probes, "/metrics"))[0] == 404
        assert (await asyncio.to_thread(fetch, probes, "/journal"))[0] == 404
        assert 'status{name="theirs"} 1.0' in (await asyncio.to_thread(fetch, metrics, "/metrics"))[1]
    assert not (await client.get(Lease, "theirs", namespace=namespace)).spec.holder_identity


async def test_a_replica_waits_for_the_holder_of_its_former_lease(client, namespace, caplog):
    caplog.set_level("INFO", "setpoint")
    held = LeaseSpec(holder_identity="an-old-replica", lease_duration_seconds=600)
    old = await client.create(Lease(metadata=ObjectMeta(name="idle", namespace=namespace), spec=held))
    operator = idle(lease_name="theirs", former_lease_name="idle", lease_namespace=namespace)
    async with started(operator, client=client, leader_elect=True):
        await eventually(lambda: "standing by: an-old-replica" in caplog.text)
        assert not operator.passes
        await client.patch(old, {"spec": {"holderIdentity": ""}})
        await eventually(lambda: operator.passes)


async def test_a_dead_replica_is_not_waited_out_twice(client, namespace):
    held = LeaseSpec(holder_identity="dead_0123_after_theirs", lease_duration_seconds=600)
    await client.create(Lease(metadata=ObjectMeta(name="idle", namespace=namespace), spec=held))
    operator = idle(lease_name="theirs", former_lease_name="idle", lease_namespace=namespace)
    async with started(operator, client=client, leader_elect=True):
        await eventually(lambda: operator.passes)
        former, first = [each.spec.holder_identity for each in await client.list(Lease, namespace=namespace)]
        assert former == f"{first}_after_theirs"


async def test_tls_and_metrics_for_authorized_callers(client, namespace, caplog):
    caplog.set_level("INFO", "setpoint")
    await client.create(ServiceAccount(metadata=ObjectMeta(name="nobody", namespace=namespace)))
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/nobody/token"
    token = re.search(r'"token":"([^"]+)', (await client._api.send("POST", path, b"{}")).decode())[1]

    def status(port, path, token=None):
        tls = ssl._create_unverified_context()
        tls.maximum_version = ssl.TLSVersion.TLSv1_2
        with closing(HTTPSConnection("127.0.0.1", port, context=tls, timeout=30)) as server:
            server.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
            assert server.sock.cipher()[0] == "ECDHE-RSA-AES128-GCM-SHA256"
            return server.getresponse().status

    suites = ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_AES_128_GCM_SHA256")
    options = {"http": "127.0.0.1:0", "tls": True, "tls_ciphers": suites, "metrics_auth": True}
    async with started(idle(), client=client, **options):
        port = await port_of(caplog, "probes, metrics and the journal")
        asked = [("/healthz",), ("/metrics",), ("/metrics", "wrong"), ("/metrics", token)]
        assert [await asyncio.to_thread(status, port, *each) for each in asked] == [200, 401, 401, 403]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"leader_elct": True}, "did you mean leader_elect"),
        ({"lease_name": "a"}, "lease_name= has no effect without leader_elect="),
        ({"leader_elect": True, "renew_deadline": 20}, "must be above its renew deadline"),
        ({"http": "8080"}, "is not HOST:PORT"),
        ({"qps": 0}, "give a number above 0"),
    ],
)
async def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        await idle().run(**options)


def test_a_token_bucket_allows_a_burst_and_then_its_rate():
    now = [0.0]
    bucket = TokenBucket(10, 2, lambda: now[0])
    assert [round(bucket.reserve(), 3) for _ in range(4)] == [0, 0, 0.1, 0.2]
    now[0] = 100
    assert [round(bucket.reserve(), 3) for _ in range(3)] == [0, 0, 0.1]
