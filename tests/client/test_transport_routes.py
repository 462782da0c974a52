"""The ways to the server: proxies, a path prefix, IPv6, and the authorities of older clusters."""

import asyncio
import base64
import random
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
import uvloop
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from setpoint import ApiError, Client
from setpoint._client.errors import Unreachable
from setpoint.kinds.core_v1 import Namespace
from setpoint.testing._certificates import Authority
from tests.production.proxy import fault_proxy, serve, write_kubeconfig

LOGIN = "me:p%40ss-word"
BASIC = b"Basic " + base64.b64encode(b"me:p@ss-word")


def serving_tls(identity):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*identity)
    return context


async def http_connect(reader, writer):
    head = await reader.readuntil(b"\r\n\r\n")
    if b"Proxy-Authorization: " + BASIC not in head:
        writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
        return None
    writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
    return head.split()[1].decode()


async def socks5(reader, writer):
    async def counted():
        return await reader.readexactly((await reader.readexactly(1))[0])

    await reader.readexactly(1), await counted()
    writer.write(b"\x05\x02")
    if (await reader.readexactly(1), await counted(), await counted()) != (b"\x01", b"me", b"p@ss-word"):
        writer.write(b"\x01\x01")
        return None
    writer.write(b"\x01\x00")
    assert await reader.readexactly(4) == b"\x05\x01\x00\x03"  # by name: the proxy resolves it
    target = f"{(await counted()).decode()}:{int.from_bytes(await reader.readexactly(2))}"
    writer.write(b"\x05\x00\x00\x01" + bytes(6))
    return target


@asynccontextmanager
async def tunnel(cluster, scheme):
    """A proxy that leads to the test's cluster only. Gives its port, and the targets asked for."""
    targets, tasks = [], []

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def handle(reader, writer):
        tasks.append(asyncio.current_task())
        if target := await (socks5 if scheme == "socks5" else http_connect)(reader, writer):
            targets.append(target)
            upstream = await asyncio.open_connection("127.0.0.1", cluster._port)
            await asyncio.gather(pipe(reader, upstream[1]), pipe(upstream[0], writer))
        writer.close()

    tls = serving_tls(cluster._serving) if scheme == "https" else None
    async with await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls) as server:
        yield server.sockets[0].getsockname()[1], targets
        await asyncio.gather(*tasks)


async def reads_and_watches(kubeconfig):
    async with Client(kubeconfig=kubeconfig) as client:
        assert (await client.get(Namespace, "default")).metadata.name == "default"
        path = "/api/v1/namespaces?watch=true&resourceVersion=0&fieldSelector=metadata.name=default"
        async for lines in client._api.transport.stream(path, 30):
            if lines:
                return b'"ADDED"' in lines[0]
    return False


@pytest.mark.parametrize("loop", [asyncio, uvloop], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_through_a_proxy(cluster, tmp_path, scheme, loop):
    def config(login):
        server = {
            "server": f"https://localhost:{cluster._port}",
            "proxy-url": f"{scheme}://{login}@127.0.0.1:{port}",
        }
        server["certificate-authority"] = str(cluster._authority.certificate)
        user = dict(zip(("client-certificate", "client-key"), map(str, cluster._admin), strict=True))
        return write_kubeconfig(tmp_path / "config", server, user)

    async with tunnel(cluster, scheme) as (port, targets):
        assert await asyncio.to_thread(loop.run, reads_and_watches(config(LOGIN)))
        assert targets == [f"localhost:{cluster._port}"] * 2
        with pytest.raises(Unreachable, match=r"through the proxy .*(407|refused)") as raised:
            await asyncio.to_thread(loop.run, reads_and_watches(config("me:wrong-word")))
        assert "wrong-word" not in str(raised.value)


@pytest.mark.parametrize("loop", [asyncio, uvloop], ids=["asyncio", "uvloop"])
async def test_a_long_answer_is_whole_when_the_server_hangs_up_at_once(cluster, tmp_path, loop):
    bodies = [random.Random(size).randbytes(size) for size in (16_383, 16_385, 262_144, 300_000, 3_000_000)]

    async def answer(reader, writer):
        body = bodies[int((await reader.readuntil(b"\r\n\r\n")).split()[1][1:])]
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + body)
        writer.close()

    async def fetch(kubeconfig):
        async with Client(kubeconfig=kubeconfig) as client:
            return [await client._api.send("GET", f"/{number}") for number in range(len(bodies))]

    async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=serving_tls(cluster._serving)) as up:
        server = {"server": f"https://127.0.0.1:{up.sockets[0].getsockname()[1]}"}
        server["certificate-authority"] = str(cluster._authority.certificate)
        kubeconfig = write_kubeconfig(tmp_path / "config", server, {})
        assert await asyncio.to_thread(loop.run, fetch(kubeconfig)) == bodies


async def test_plain_http_is_relayed_by_a_proxy(tmp_path):
    async def relay(request):
        return web.Response(text=f"{request._message.path} {request.headers['Proxy-Authorization']}")

    async with serve(relay) as port:
        server = {"server": f"http://localhost:{port}/base", "proxy-url": f"http://{LOGIN}@127.0.0.1:{port}"}
        async with Client(kubeconfig=write_kubeconfig(tmp_path / "config", server, {})) as client:
            assert await client._api.send("GET", "/api") == b"http://localhost:%d/base/api %b" % (port, BASIC)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
async def test_a_gateway_with_a_path_prefix(cluster, tmp_path, host):
    async def gateway(request):
        assert request.raw_path.startswith("/k8s/clusters/c-1/api") and request.host == authority
        return await proxy.handle(request.clone(rel_url=request.raw_path.removeprefix("/k8s/clusters/c-1")))

    async with (
        fault_proxy(cluster) as proxy,
        serve(gateway, tls=serving_tls(cluster._serving), host=host) as port,
    ):
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        server = {"server": f"https://{authority}/k8s/clusters/c-1/"}
        server["certificate-authority"] = str(cluster._authority.certificate)
        assert await reads_and_watches(write_kubeconfig(tmp_path / "config", server, {}))


async def test_an_older_authority_that_strict_verification_refuses(tmp_path):
    authority = Authority(tmp_path)
    bare = x509.CertificateBuilder(  # with no key usage and no key identifier
        authority._name,
        authority._name,
        authority._key.public_key(),
        1,
        *(
            getattr(authority._builder(authority._name, authority._key), f"_not_valid_{end}")
            for end in ("before", "after")
        ),
    ).add_extension(x509.BasicConstraints(True, None), True)
    authority.certificate.write_bytes(
        bare.sign(authority._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    )

    async def hello(request):
        return web.Response(text="hello")

    async with serve(hello, tls=serving_tls(authority.issue("server", "server"))) as port:
        strict = ssl.create_default_context(cafile=authority.certificate)
        strict.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13
        with pytest.raises(ssl.SSLCertVerificationError):
            await asyncio.open_connection("127.0.0.1", port, ssl=strict)
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(authority.certificate)}
        async with Client(kubeconfig=write_kubeconfig(tmp_path / "config", server, {})) as client:
            assert await client._api.send("GET", "/") == b"hello"


@pytest.mark.parametrize("user", [{"token": "hunter2-hunter2"}, {"username": "me", "password": "hunter2"}])
async def test_a_gateway_that_quotes_the_credentials_back(cluster, tmp_path, user):
    async def echo(request):
        return web.Response(status=400, text=f"bad header {request.headers['Authorization']}")

    async with serve(echo, tls=serving_tls(cluster._serving)) as port:
        server = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
        async with Client(kubeconfig=write_kubeconfig(tmp_path / "config", server, user)) as client:
            for request in (client._api.send("GET", "/"), anext(client._api.transport.stream("/", 30))):
                with pytest.raises(ApiError, match=r"bad header (Bearer|Basic) <hidden>$"):
                    await request
