"""The webhooks' port: its limits, its certificate from a folder, and what the metrics and `why`."""

import asyncio
import json
import shutil
import socket
import ssl
import time
from contextlib import asynccontextmanager, suppress

import pytest

from setpoint import Denied, Invalid, Operator
from setpoint._cli.main import main
from setpoint._manager.manager import Hooks, Manager
from setpoint._model.errors import UsageError
from setpoint._spec.options import Options
from setpoint._webhooks import certificates, server
from setpoint.testing import eventually, install_crds
from tests.production.inside import observed
from tests.webhooks.kit import Door, Place, RawDoor, configurations

DEEP = '{"a":' * 2000 + "1" + "}" * 2000


def doorman():
    operator = Operator("doors")

    @operator.validate(Door, path="/doors")
    async def narrow(ctx, new, old):
        if new.spec.width > 5:
            raise Denied("too wide\x1b[2J", field="spec.width")

    return operator


def review(spec='{"width": 1}'):
    door = f'{{"metadata": {{"name": "a"}}, "spec": {spec}}}'
    return f'{{"request": {{"uid": "u", "operation": "CREATE", "object": {door}}}}}'.encode()


def post(body, path="/doors?timeout=10s"):
    return f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def write_pair(folder):
    identity = certificates.issue("127.0.0.1", time.time())
    folder.mkdir(exist_ok=True)
    (folder / "tls.crt").write_bytes(identity.certificate)
    (folder / "tls.key").write_bytes(identity.key)
    return ssl.create_default_context(cadata=identity.authority.decode())


@asynccontextmanager
async def serving(client, folder, **options):
    chosen = Options(webhooks="127.0.0.1:0", webhook_cert_dir=folder, **options)
    manager = Manager(doorman()._spec, client, chosen, Hooks(watchdog=False))
    task = asyncio.create_task(manager.run())

    async def ask(trust, request):
        reader, writer = await asyncio.open_connection(*manager.webhooks.address, ssl=trust)
        try:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            size = int(head.lower().split(b"content-length: ")[1].split(b"\r")[0])
            return int(head.split()[1]), await reader.readexactly(size)
        finally:
            writer.transport.abort()

    try:
        await eventually(manager.webhooks.started.is_set)
        yield manager, ask
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def test_a_bad_request_is_refused_and_the_port_stays_up(client, tmp_path, monkeypatch, caplog):
    trust = write_pair(tmp_path)
    async with serving(client, tmp_path) as (manager, ask):
        too_large = (
            f"POST /doors HTTP/1.1\r\nHost: a\r\nContent-Length: {server.MAX_BYTES + 1}\r\n\r\n".encode()
        )
        chunks = b"POST /doors HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
        chunks += (b"100000\r\n" + b" " * (1 << 20) + b"\r\n") * 17
        malformed = [b"", b"{", b"[]", b"\xff", b"[" * 100_000, b'{"request": {"uid": 1}}']
        malformed.append(b'{"request": {"uid": "u", "operation": "CREATE", "object": 7}}')
        expected = {too_large: 413, chunks: 413, b"nonsense\r\n\r\n": 400, post(review(), "/other"): 404}
        expected |= {b"GET /doors HTTP/1.1\r\nHost: a\r\n\r\n": 405} | {post(each): 400 for each in malformed}
        for request, status in expected.items():
            answer = await ask(trust, request)
            assert answer[0] == status and b"Traceback" not in answer[1], request[:80]
        for spec in (f'{{"unknown": {DEEP}}}', f'{{"colour": "{"x" * (10 << 20)}"}}'):
            status, body = await ask(trust, post(review(spec)))
            assert (status, json.loads(body)["response"]) == (200, {"uid": "u", "allowed": True})

        monkeypatch.setattr(server, "ARRIVAL_SECONDS", 0.3)
        for slow in (b"", b"POST /doors HT", post(review())[:-5]):
            assert await ask(trust, slow) == (408, b"a request must arrive within 0.3 s\n")
        await eventually(lambda: manager.webhooks.routes["/doors"].in_flight == 0)
    assert "Traceback" not in caplog.text


async def test_a_standby_serves_each_pair_that_is_put_in_the_folder(client, namespace, tmp_path):
    folder, lease = tmp_path / "certs", {"leader_elect": True, "lease_namespace": namespace}
    first = write_pair(folder)
    async with serving(client, folder, **lease) as (leader, _):
        await eventually(lambda: leader.leading)
        async with serving(client, folder, **lease) as (standby, ask):
            assert (await ask(first, post(review())))[0] == 200
            shutil.rmtree(folder)
            assert (await ask(first, post(review())))[0] == 200
            second = write_pair(folder)
            assert (await ask(second, post(review())))[0] == 200
            (folder / "tls.key").write_bytes(certificates.issue("a", 0).key)  # half of the next pair
            assert (await ask(second, post(review())))[0] == 200
            assert not standby.leading and not await configurations(client, "doors")


async def test_a_folder_with_no_pair_is_named(client, tmp_path):
    with pytest.raises(UsageError, match=f"cannot use tls.crt and tls.key in {tmp_path}: No such file"):
        await doorman().run(client=client, webhooks="127.0.0.1:0", webhook_cert_dir=tmp_path)


async def test_an_address_that_the_server_cannot_reach_is_named_and_taken_back(client, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))

        async def elsewhere(port, address, tls):
            return closed.getsockname()[1]

        monkeypatch.setattr(server.Port, "open", elsewhere)
        with pytest.raises(
            UsageError, match=r"the API server cannot reach https://127.0.0.1:\d+: connection refused"
        ):
            await doorman().run(client=client, webhooks="127.0.0.1:0")
    assert not await configurations(client, "doors")


async def test_with_no_address_a_warning_names_what_is_not_served(client, caplog):
    task = asyncio.create_task(doorman().run(client=client))
    await eventually(lambda: "these are not served: the validator narrow" in caplog.text)
    task.cancel()
    await asyncio.wait([task])


async def test_the_metrics_and_why_show_denials(client, namespace, capsys):
    await install_crds(client, RawDoor)
    at = Place(client, namespace)
    async with observed(doorman(), client) as run:
        await client.create(at.door("fine"))
        with pytest.raises(Invalid):
            await client.create(at.door("wide", width=6))
        metrics = (await run.get("/metrics"))[1]
        said = []
        for words in ([], ["doors", f"{namespace}/wide"], ["door", "fine"]):
            assert await asyncio.to_thread(main, ["why", *words, f"--http=127.0.0.1:{run.port}"]) == 0
            said.append(capsys.readouterr().out)
    for line in (
        'controller_runtime_webhook_requests_total{code="200",webhook="/doors"} 2.0',
        'controller_runtime_webhook_requests_in_flight{webhook="/doors"} 0.0',
        'controller_runtime_webhook_latency_seconds_count{webhook="/doors"} 2.0',
        'setpoint_webhook_reviews_total{result="denied",webhook="/doors"} 1.0',
    ):
        assert line in metrics
    for text in said[:2]:
        assert f"CREATE Door {namespace}/wide by admin\n    narrow: spec.width: too wide\\x1b[2J" in text
    assert "denied no write" in said[2]
