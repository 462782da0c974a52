"""The estimator's client, against gRPC servers on loopback."""

import asyncio
import json
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from setpoint import from_dict
from setpoint.kinds.core_v1 import Service as WholeService
from setpoint.operators.karmada.api import Cluster, ClusterResourceBinding, ResourceBinding
from setpoint.operators.karmada.claims import claims_of
from setpoint.operators.karmada.controller import operator
from setpoint.operators.karmada.estimator import channel, pool
from setpoint.operators.karmada.estimator.address import Address, Service, addresses_of
from setpoint.operators.karmada.estimator.wire import _field, _read_varint, answer_in, call_for
from setpoint.operators.karmada.options import Options
from setpoint.operators.karmada.request import request_of, result_in
from setpoint.testing import eventually, install_crds, running
from tests.operators.karmada import objects
from tests.operators.karmada.objects import DYNAMIC, binding, features, spread

RECORDED = Path(__file__).parents[4] / "shared/conformance/scheduler-full/estimator-calls.jsonl"
CALL = call_for(request_of(binding()), "a", [])


def leaves(data, path=()):
    """Each value with the field numbers that lead to it. What parses as a message is taken for one."""
    found, at = Counter(), 0
    try:
        while at < len(data):
            tag, at = _read_varint(data, at)
            value, at = _read_varint(data, at)
            if tag & 7 not in (0, 2) or tag >> 3 > 5 or (tag & 7 and at + value > len(data)):
                raise ValueError
            found += (
                leaves(data[at : at + value], (*path, tag >> 3)) if tag & 7 else {(*path, tag >> 3, value): 1}
            )
            at += value if tag & 7 else 0
    except ValueError:
        return Counter([(*path, data)])
    return found


@pytest.mark.skipif(not RECORDED.exists(), reason="Karmada's recorded calls are not part of this repository")
def test_requests_hold_all_that_karmadas_do():
    claims = []
    for line in map(json.loads, RECORDED.read_text().splitlines()):
        spec = {"replicas": 0, **line["spec"]}
        wanted = binding(
            previous={"member2": spec["replicas"]}, spec=spec, spreadConstraints=spread(cluster=(1, 1))
        )
        call = call_for(request_of(wanted, features(AllAlpha=True)), line["cluster"], claims)
        assert (call.method, call.about) == (line["method"], line["metadata"]["object"])
        assert not leaves(bytes.fromhex(line["request"])) - leaves(call.message), line["name"]
        if line["name"] in ("first", "sets"):
            claims.append(claims_of(wanted)["member2"])
    assert len(claims) == 2


def test_older_estimators_find_their_fields_too():
    node = {"hardNodeAffinity": {"nodeSelectorTerms": [{"matchFields": [{"key": "name"}]}]}}
    node["tolerations"] = [{"tolerationSeconds": 0}]
    wanted = binding(spec={"replicaRequirements": {"resourceRequest": {"cpu": "500m"}, "nodeClaim": node}})
    found = leaves(call_for(request_of(wanted), "a", []).message)
    for requests, affinity, tolerations in ((5, 4, 5), (2, 1, 3)):
        assert {
            (2, requests, 2, 1, b"500m"),
            (2, 1, affinity, 1, 2, 1, b"name"),
            (2, 1, tolerations, 5, 0),
        } <= set(found)


def test_answers():
    assert [answer_in(each) for each in (b"", b"\x08\xdc\x01", _field(1, -1), b"\x12\x01x\x08\x07")] == [
        0,
        220,
        -1,
        7,
    ]
    for broken in (b"\x08", b"\x12\x09x", b"\x0b"):
        with pytest.raises(ValueError, match="not protobuf"):
            answer_in(broken)


def test_addresses():
    def addresses(**spec):
        service = from_dict(Service, {"metadata": {}, "spec": spec}) if spec else None
        return list(map(str, addresses_of(service, "ns", "e-a", 1)))

    assert addresses() == ["e-a.ns.svc.cluster.local:1", "e-a.ns.svc:1"]
    ports = [{"port": 2, "targetPort": "named"}, {"port": 1, "targetPort": 9}]
    assert addresses(type="ExternalName", externalName="::1", ports=ports) == ["[::1]:9"]
    with pytest.raises(ConnectionError, match="ns/e-a is of type ClusterIP"):
        addresses(ports=ports)
    with pytest.raises(ConnectionError, match="needs a port 1"):
        addresses(type="ExternalName", ports=ports[:1])


class StandIn:
    def __init__(self, answer):
        self.answer, self.port, self.asked = answer, 0, 0

    async def reply(self, request, context):
        self.asked += 1
        if self.answer is None:
            await asyncio.Event().wait()
        return _field(1, self.answer)

    @asynccontextmanager
    async def serving(self, credentials=None):
        server, (_, service, method) = grpc.aio.server(), CALL.method.split("/")
        handlers = {method: grpc.unary_unary_rpc_method_handler(self.reply)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])
        address = f"127.0.0.1:{self.port}"
        self.port = (
            server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        )
        await server.start()
        try:
            yield self
        finally:
            await server.stop(None)


def make_authority(folder):
    """A CA, and a certificate of its own for 127.0.0.1 that serves both ends."""

    folder.mkdir()
    now, pem = datetime.now(UTC), serialization.Encoding.PEM
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "tls")}
    for name, key in keys.items():
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("ca", name))
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
        )
        builder = builder.add_extension(x509.BasicConstraints(name == "ca", None), True)
        builder = builder.add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        (folder / f"{name}.crt").write_bytes(builder.sign(keys["ca"], hashes.SHA256()).public_bytes(pem))
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "tls.key").write_bytes(keys["tls"].private_bytes(pem, *plain))
    return [str(folder / name) for name in ("ca.crt", "tls.crt", "tls.key")]


async def test_mutual_tls_verifies_the_server_unless_told_not_to(tmp_path, monkeypatch):
    (ca, cert, key), (other, *_) = make_authority(tmp_path / "ours"), make_authority(tmp_path / "other")
    pair = [(Path(key).read_bytes(), Path(cert).read_bytes())]

    async def ask(ca, skip=False, cert=cert):
        options = Options(
            scheduler_estimator_ca_file=ca,
            scheduler_estimator_cert_file=cert,
            scheduler_estimator_key_file=key,
            insecure_skip_estimator_verify=skip,
        )
        async with channel.connect(Address("127.0.0.1", server.port), options) as connection:
            return await connection.ask(CALL, 30)

    async with StandIn(7).serving(grpc.ssl_server_credentials(pair, Path(ca).read_bytes(), True)) as server:
        assert (await ask(ca), await ask(other, skip=True), await ask("", skip=True)) == (7, 7, 7)
        for skip in (False, True):
            with pytest.raises(OSError, match=r"cannot read .*tls.key: "):
                await ask(key, skip)
        monkeypatch.setattr(channel, "CONNECT_SECONDS", 0.3)
        for refused in ({"ca": other}, {"ca": ""}, {"ca": ca, "cert": ""}):
            with pytest.raises(ConnectionError):
                await ask(**refused)
        assert server.asked == 3


async def test_answers_count_while_every_estimator_gives_one(client, namespace, monkeypatch, caplog):
    monkeypatch.setattr(pool, "FIRST_DELAY", 0.05)
    await install_crds(client, Cluster, ResourceBinding, ClusterResourceBinding)
    a, b, names = StandIn(10), StandIn(30), map("web-{}".format, range(10**6))
    accurate, general = {"a": 5, "b": 15}, {"a": 10, "b": 10}

    async def join(name, port, **spec):
        spec_of_service = {"type": "ExternalName", "externalName": "127.0.0.1"}
        spec_of_service["ports"] = [{"port": 10352, "targetPort": port}]
        meta = {"name": f"karmada-scheduler-estimator-{name}", "namespace": namespace}
        await client.create(from_dict(WholeService, {"metadata": meta, "spec": spec_of_service}))
        wanted = objects.cluster(name, **spec)
        await client.set_status(await client.create(wanted), wanted.status)

    async def placed(*clusters):
        meta = {"name": next(names), "namespace": namespace}
        await client.create(
            binding(20, DYNAMIC, meta=meta, clusterAffinity={"clusterNames": clusters or ["a", "b"]})
        )
        await run.settled()
        return result_in((await client.get(ResourceBinding, meta["name"], namespace=namespace)).spec)

    async def is_accurate():
        return await placed() == accurate

    scheduler = operator(
        enable_scheduler_estimator=True,
        disable_scheduler_estimator_in_pull_mode=True,
        scheduler_estimator_service_namespace=namespace,
        scheduler_estimator_timeout=timedelta(seconds=30),
    )
    async with a.serving(), AsyncExitStack() as second:
        await second.enter_async_context(b.serving())
        await join("a", a.port)
        await join("b", b.port)
        await join("pull", b.port, syncMode="Pull")
        async with running(scheduler, client) as run:
            assert await placed() == accurate
            assert await placed("a", "pull") == {"a": 10, "pull": 10}
            assert "pull: it is left out" in caplog.text
            await second.aclose()
            assert await placed() == general
            await second.enter_async_context(b.serving())
            await eventually(is_accurate, timeout=60)


async def test_a_call_that_hangs_ends_at_its_time_out():
    async with (
        StandIn(None).serving() as server,
        channel.connect(Address("127.0.0.1", server.port), Options()) as made,
    ):
        with pytest.raises(ConnectionError, match="DEADLINE_EXCEEDED"):
            await made.ask(CALL, 0.05)
