"""What client-go and kubectl put up with on the way to the server, this client puts up with too."""

import asyncio
import base64
import json
import random
import socket
from urllib.parse import urlsplit

import pytest
import uvloop

from setpoint import ApiError, Client, ObjectMeta, replace
from setpoint._client import listing
from setpoint._client.errors import Unreachable
from setpoint._client.listing import Selection, take_snapshot
from setpoint._client.scrubbing import Scrubber
from setpoint.kinds.authorization_v1 import (
    ResourceAttributes,
    SelfSubjectAccessReview,
    SelfSubjectAccessReviewSpec,
)
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Secret
from tests.client.test_transport import CLOSE, STREAM, chunk, lines_of, reply, scripted
from tests.seeds import seed_count

PASSWORD = "correct horse"


def moved(status, location):
    return [reply(status, headers=b"Location: %b\r\n" % location)]


async def test_a_redirect_within_the_server_is_followed():
    stream = [STREAM, chunk(b"event\n"), chunk(b"")]
    async with scripted(
        moved(302, b"/b"), moved(308, b"c?d"), [reply(body=b"1")], moved(307, b"/w"), stream
    ) as api:
        assert await api.send("GET", "/a") == b"1"
        assert await lines_of(api, []) == [b"event"]


@pytest.mark.parametrize(
    ("method", "answers", "said"),
    [
        ("GET", [moved(307, b"http://127.0.0.1:0/")], "another server"),
        ("DELETE", [moved(302, b"/b")], "HTTP 302"),
        ("GET", [moved(307, b"/")] * 11, "HTTP 307"),
    ],
)
async def test_other_redirects_are_refused(method, answers, said):
    async with scripted(*answers) as api:
        with pytest.raises(ApiError, match=said):
            await api.send(method, "/")


async def test_joined_warnings_are_told_apart(caplog):
    header = (
        b'Warning: 299 - "one, \\"1\\"", 110 proxy "stale", 299 - "two" "Sat, 25 Aug 2012 23:34:45 GMT"\r\n'
    )
    async with scripted([reply(headers=header)]) as api:
        await api.send("GET", "/")
    assert caplog.messages == ['the API server warns: one, "1"', "the API server warns: two"]


async def test_one_dead_connection_condemns_the_idle_ones():
    async with scripted(*[[reply()]] * 5, [CLOSE], [reply()]) as api:
        await asyncio.gather(*(api.send("GET", "/") for _ in range(5)))
        before = max(api.heard)
        with pytest.raises(Unreachable):
            await api.send("DELETE", "/")
        await api.send("DELETE", "/")
        assert api.heard[-1] > before > 1


async def test_a_damaged_answer_is_an_answer_or_a_known_error():
    chance, failed = random.Random(1), 0
    status = b'{"kind":"Status","code":409,"details":{"causes":[{"reason":"a"}]}}'
    sound = reply(
        409, status, b'Warning: 299 - "a"\r\nRetry-After: 0\r\nLocation: /\r\nContent-Encoding: no\r\n'
    )
    for _ in range(seed_count(60)):
        at = chance.randrange(len(sound))
        damaged = (
            sound[:at] + bytes(chance.choices(b'\r\n\0\xff"[{:1 ', k=chance.randrange(3))) + sound[at + 1 :]
        )
        async with scripted(*[[damaged, CLOSE]] * 3) as api:
            with pytest.raises((ApiError, Unreachable)) as raised:
                await api.send("GET", "/")
            failed += raised.type is Unreachable
    assert failed


def kubeconfig_with(cluster, path, changes):
    config = json.loads(cluster.kubeconfig.read_text())
    config["clusters"][0]["cluster"].update(changes(config["clusters"][0]["cluster"]))
    path.write_text(json.dumps(config))
    return path


async def reaches_the_server(kubeconfig):
    async with Client(kubeconfig=kubeconfig) as client:
        return await client.get(Namespace, "default")


def test_a_name_with_a_dot_and_a_bundle_with_a_bad_certificate(cluster, tmp_path):
    def changes(place):
        bad = b"-----BEGIN CERTIFICATE-----\nbm8=\n-----END CERTIFICATE-----\n"
        bundle = bad + base64.b64decode(place["certificate-authority-data"]) + bad
        return {
            "certificate-authority-data": base64.b64encode(bundle).decode(),
            "server": place["server"].replace("127.0.0.1", "localhost"),
            "tls-server-name": "localhost.",
        }

    assert uvloop.run(reaches_the_server(kubeconfig_with(cluster, tmp_path / "config", changes)))


async def test_an_address_that_never_answers_does_not_hide_the_next(cluster, tmp_path, monkeypatch):
    path = kubeconfig_with(
        cluster, tmp_path / "c", lambda c: {"server": c["server"].replace("127.0.0.1", "localhost")}
    )
    port = urlsplit(json.loads(path.read_text())["clusters"][0]["cluster"]["server"]).port
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
    ):
        found = [
            (socket.AF_INET, socket.SOCK_STREAM, 6, "", at)
            for at in (full.getsockname(), ("127.0.0.1", port))
        ]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments, **options: found)
        assert await reaches_the_server(path)


async def test_a_page_of_large_objects_has_few_of_them(client, namespace, monkeypatch):
    monkeypatch.setattr(listing, "FIRST_PAGE", 4)
    monkeypatch.setattr(listing, "_LARGEST_PAGE_BYTES", 25_000)
    for number in range(10):
        meta = ObjectMeta(name=f"c{number}", namespace=namespace)
        await client.create(ConfigMap(metadata=meta, data={"a": "x" * 10_000}))
    before = client._api.requests["GET", 200]
    assert len((await take_snapshot(client._api, Selection(ConfigMap, namespace))).entries) == 10
    assert client._api.requests["GET", 200] - before == 1 + 3


async def test_a_review_needs_no_name(client):
    asked = SelfSubjectAccessReviewSpec(resource_attributes=ResourceAttributes(verb="get", resource="pods"))
    assert (await client.create(SelfSubjectAccessReview(metadata=ObjectMeta(), spec=asked))).status.allowed
    with pytest.raises(ValueError, match="needs a name"):
        await client.create(Namespace(metadata=ObjectMeta()))


async def test_string_data_is_data_in_every_write(client, namespace):
    meta = ObjectMeta(name="keys", namespace=namespace)
    await client.apply(Secret(metadata=meta, string_data={"a": "1", "b": "2"}))
    stored = await client.apply(Secret(metadata=meta, string_data={"a": "1"}))
    assert stored.data == {"a": b"1"}
    assert await client.update(stored, replace(stored, string_data={"a": "1"})) is stored
    assert (await client.patch(stored, {"stringData": {"a": None, "c": "3"}})).data == {"c": b"3"}


async def test_no_refusal_shows_a_secrets_values(client, namespace):
    secret = Secret(metadata=ObjectMeta(name="db", namespace=namespace), data={"password": PASSWORD.encode()})
    await client.create(secret)
    for changes, said in [
        ({"metadata": {"labels": {"n": 3}}}, "cannot unmarshal number"),
        ({"data": {"other": "not base64"}}, "illegal base64"),
        ({"stringData": {"again": PASSWORD}, "metadata": {"labels": {"a": PASSWORD}}}, "a valid label"),
    ]:
        with pytest.raises(ApiError, match=said) as raised:
            await client.patch(secret, changes)
        for form in (PASSWORD, base64.b64encode(PASSWORD.encode()).decode(), "not base64"):
            assert form not in repr(raised.value) + repr(vars(raised.value))


async def test_nor_does_a_warning_or_a_gateways_page(caplog):
    body = json.dumps({"data": {"pin": base64.b64encode(b"4711").decode()}}).encode()
    async with scripted([reply(400, b"cannot relay " + body, b'Warning: 299 - "4711 is weak"\r\n')]) as api:
        with pytest.raises(ApiError, match=r"^HTTP 400: <hidden>$"):
            await api.send("POST", "/api/v1/namespaces/a/secrets", body)
    assert caplog.messages == ["the API server warns: <hidden> is weak"]


@pytest.mark.parametrize(
    "quoted", ["map[data:map[k:aHVudGVy]]", "[]byte{0x68, 0x75}", "[104 117]", '{"k":"aHVu']
)
def test_a_stored_secret_is_hidden_however_go_prints_it(quoted):
    assert Scrubber(b"").text(f"Invalid value: {quoted}") == "Invalid value: <hidden>"
