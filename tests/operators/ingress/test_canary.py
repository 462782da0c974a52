"""The canary: its server and its probe on loopback, and its checks in virtual time."""

import asyncio
import os
import socket
import ssl
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from prometheus_client import REGISTRY

from setpoint import find_condition
from setpoint.kinds.apps_v1 import DaemonSet
from setpoint.kinds.core_v1 import Service
from setpoint.operators.ingress import certificates, tls
from setpoint.operators.ingress.canary import objects
from setpoint.operators.ingress.canary.check import Outcome, Tally, probe
from setpoint.operators.ingress.canary.server import serving, tls_context
from setpoint.operators.ingress.names import CANARY_NAMESPACE
from setpoint.operators.ingress.operand_api import Route
from tests.operators.ingress.builders import (
    CLUSTER,
    NOW,
    FakeNetwork,
    admission_by,
    edited,
    ic,
    ingress_controller,
    key,
    simulated,
)

LOOPBACK = "127.0.0.1"


@pytest.fixture
def env(tmp_path, no_proxy):
    secret = certificates.new_certificate(
        "a", "apps.test", key(1), certificates.new_ca("a", key(0), NOW), NOW
    )
    for name, text in secret.data.items():
        (tmp_path / name).write_bytes(text)
    return {
        "TLS_CERT": str(tmp_path / "tls.crt"),
        "TLS_KEY": str(tmp_path / "tls.key"),
        "TLS_CIPHERS": ",".join(tls.INTERMEDIATE.ciphers),
        "TLS_GROUPS": ",".join(tls.INTERMEDIATE.groups),
        "TLS_MIN_VERSION": "VersionTLS12",
    }


@asynccontextmanager
async def answering(answer, context=None):
    """A server that says `answer` to anything, or nothing for None. Yields its address and requests."""
    heard = []

    async def handle(reader, writer):
        heard.append(await reader.readuntil(b"\r\n\r\n"))
        if answer is None:
            await reader.read()
        else:
            writer.write(answer)
        writer.close()

    async with await asyncio.start_server(handle, LOOPBACK, 0, ssl=context) as server:
        yield f"{LOOPBACK}:{server.sockets[0].getsockname()[1]}", heard


async def test_the_program_answers_on_each_port_with_that_port_and_stops_cleanly(env):
    program = Path(sys.executable).with_name("ingress-operator")
    arguments = ["serve-healthcheck", f"--host={LOOPBACK}", "--port=0", "--port=0"]
    process = await asyncio.create_subprocess_exec(
        program, *arguments, env=os.environ | env, stdout=asyncio.subprocess.PIPE
    )
    try:
        first, second = map(int, (await process.stdout.readline()).split()[2:])
        assert [(await probe(f"{LOOPBACK}:{each}", each)).error for each in (first, second)] == [None, None]
        assert (await probe(f"{LOOPBACK}:{first}", second)).cause == "port"
    finally:
        process.terminate()
    assert await process.wait() == 0


async def test_the_server_keeps_to_the_least_version(env):
    old = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    old.check_hostname, old.verify_mode, old.maximum_version = False, ssl.CERT_NONE, ssl.TLSVersion.TLSv1_2
    async with serving(LOOPBACK, [0], tls_context(env)) as [port]:
        (await asyncio.open_connection(LOOPBACK, port, ssl=old))[1].close()
    async with serving(LOOPBACK, [0], tls_context(env | {"TLS_MIN_VERSION": "VersionTLS13"})) as [port]:
        with pytest.raises((ssl.SSLError, ConnectionError)):
            await asyncio.open_connection(LOOPBACK, port, ssl=old)


@pytest.mark.parametrize("name", ["TLS_CERT", "TLS_CIPHERS", "TLS_GROUPS", "TLS_MIN_VERSION"])
def test_the_server_names_a_bad_variable(env, name):
    with pytest.raises(ValueError, match=name):
        tls_context(env | {name: "nonsense"})


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (b"HTTP/1.0 503 Busy\r\n\r\n", "status 503"),
        (b"HTTP/1.0 302 Found\r\nLocation: /again\r\n\r\n", "status 302"),
        (b"HTTP/1.0 200 OK\r\nx-request-port: 8443\r\n\r\nhello", "without 'Healthcheck requested'"),
        (b"HTTP/1.0 200 OK\r\n\r\nHealthcheck requested", "without the header"),
        (b"", "failed"),
        (None, "no answer"),
    ],
)
async def test_a_wrong_answer_fails_the_check(env, answer, error):
    async with answering(answer, tls_context(env)) as (address, _):
        assert error in (await probe(address, 8443, timeout=0.2 if answer is None else 60)).error


async def test_the_probe_goes_through_the_proxy_and_keeps_its_password(env, monkeypatch):
    async with answering(b"HTTP/1.0 403 No\r\n\r\n") as (proxy, heard), answering(b"") as (address, direct):
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@{proxy}")
        outcome = await probe(address, 8443)
    assert (heard[0].split()[:2], direct) == ([b"CONNECT", address.encode()], [])
    assert "403" in outcome.error and "hunter2" not in outcome.error


async def test_a_name_that_does_not_resolve_is_told_apart(no_proxy, monkeypatch):
    def fail(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", fail)
    assert (await probe("localhost", 8443)).cause == "dns"


def test_the_fifth_failure_counts_and_names_the_last_three_errors():
    tally = Tally()
    found = [tally.add(Outcome(f"<{each}>"), 8443).condition for each in "abcdc"]
    assert found[:4] == [None] * 4
    assert (found[4].status, found[4].message[-13:]) == ("False", "<b>; <d>; <c>")
    assert tally.add(Outcome(), 8443).condition.status == "True"
    assert tally.add(Outcome("e"), 8443).condition is None


def route(world):
    return world.get(Route, objects.ROUTE, namespace=CANARY_NAMESPACE)


def verdict(world):
    return find_condition(ic(world).conditions, "CanaryChecksSucceeding").reason


def test_a_check_a_minute_decides_the_condition_and_the_metrics():
    network = FakeNetwork()

    def reachable():
        return REGISTRY.get_sample_value("ingress_canary_route_reachable", {"host": "default.test"})

    async def script(world):
        await world.settled()
        assert (verdict(world), network.ports) == ("CanaryRouteNotAdmitted", [])
        await world.client.set_status(route(world), admission_by("default"))
        await asyncio.sleep(10)
        assert (verdict(world), reachable()) == ("CanaryChecksSucceeding", 1)
        wrong_ports = REGISTRY.get_sample_value("ingress_canary_endpoint_wrong_port_echo")
        network.outcome = Outcome("wrong", "port")
        await asyncio.sleep(240)
        assert (verdict(world), reachable()) == ("CanaryChecksSucceeding", 0)
        await asyncio.sleep(60)
        assert (verdict(world), network.ports) == ("CanaryChecksRepetitiveFailures", [8443] * 6)
        assert REGISTRY.get_sample_value("ingress_canary_endpoint_wrong_port_echo") == wrong_ports + 5

    simulated(objects=CLUSTER, script=script, network=network, canary_image="canary")


def test_every_fifth_pass_moves_the_route_while_that_is_asked_for():
    network = FakeNetwork()

    async def script(world):
        await world.settled()
        await world.client.set_status(route(world), admission_by("default"))
        await asyncio.sleep(15 * 60 + 30)
        assert network.ports == [*[8443] * 5, *[8888] * 5, *[8443] * 5, 8888]
        await world.client.patch(ic(world), {"metadata": {"annotations": None}})
        await world.settled()
        assert objects.port_of(route(world)) == 8443

    default = ingress_controller(annotations={objects.ROTATE: "true"})
    simulated(objects=[*CLUSTER, default], script=script, network=network, canary_image="canary")


def test_the_go_operators_spelling_of_the_owner_stays_and_a_route_with_a_host_is_replaced():
    async def script(world):
        await world.settled()
        uid = world.get(DaemonSet, objects.NAME, namespace=CANARY_NAMESPACE).metadata.uid
        theirs = {
            "apiVersion": "apps/v1",
            "kind": "daemonset",
            "name": objects.NAME,
            "uid": uid,
            "controller": True,
        }
        service = world.get(Service, objects.NAME, namespace=CANARY_NAMESPACE)
        service = await world.client.patch(service, {"metadata": {"ownerReferences": [theirs]}})
        old = await world.client.update(route(world), edited(route(world), {"spec": {"host": "old.test"}}))
        await world.settled()
        assert world.get(Service, objects.NAME, namespace=CANARY_NAMESPACE) == service
        assert (route(world).spec.host, route(world).metadata.uid == old.metadata.uid) == (None, False)

    simulated(objects=CLUSTER, script=script, canary_image="canary")
