"""A proxy on loopback, in front of the real API server, that fails in the ways a test asks for."""

import asyncio
import json
import re
import socket
import ssl
import struct
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL

WATCH, LIST, WRITE = r"GET .*watch=true", r"GET .*limit=", r"(POST|PUT|PATCH|DELETE) "


@dataclass
class Rule:
    pattern: str
    action: object
    left: float
    hits: int = 0


@dataclass
class Seen:
    line: str  # method, path and query
    at: float
    status: int = 0  # the real server's


class FaultProxy:
    """Takes plain HTTP, and calls the server as its administrator, or as whom the caller impersonates."""

    def __init__(self, cluster, session):
        self.seen, self.rules = [], []
        self.forwarding = 0
        self._upstream, self._session = f"https://127.0.0.1:{cluster._port}", session
        self._open, self._silenced = set(), set()

    def on(self, pattern, action, *, times=1):
        """The next requests that match are answered by `await action(proxy, request)`."""
        self.rules.append(Rule(pattern, action, times))
        return self.rules[-1]

    def requests(self, pattern):
        return [each for each in self.seen if re.match(pattern, each.line)]

    def reset_all(self):
        for transport in self._open:
            _abort(transport)
        self._open.clear()

    def cut(self, pattern=""):
        """Resets every connection, and then every request that matches, until `mend`."""
        self.reset_all()
        return self.on(pattern, reset, times=float("inf"))

    def mend(self):
        self.rules.clear()

    def silence(self):
        """The connections that are open stay open, and never carry another byte."""
        self._silenced |= self._open

    def kubeconfig(self, path, **user):
        cluster = {"server": f"http://127.0.0.1:{self.port}"}
        return write_kubeconfig(path, cluster, user)

    async def handle(self, request):
        self._open.add(request.transport)
        request[_SEEN] = seen = Seen(
            f"{request.method} {request.raw_path}", asyncio.get_running_loop().time()
        )
        self.seen.append(seen)
        await request.read()
        await self._unless_silenced(request)
        rule = next((r for r in self.rules if r.left and re.match(r.pattern, seen.line)), None)
        if rule is None:
            return await self.forward(request)
        rule.left, rule.hits = rule.left - 1, rule.hits + 1
        return await rule.action(self, request)

    async def forward(self, request):
        try:
            if "watch=true" in request.raw_path:
                return await self._relay(request)
            self.forwarding += 1
            # Shielded: a request that has left is carried out, whatever becomes of its sender.
            response = await asyncio.shield(self._fetch(request))
        except (aiohttp.ClientError, ConnectionError):
            return await reset(self, request)
        await self._unless_silenced(request)
        return response

    async def _call(self, request):
        headers = [(k, v) for k, v in request.headers.items() if k.lower() not in ("host", "content-length")]
        url, body = URL(self._upstream + request.raw_path, encoded=True), await request.read()
        answer = await self._session.request(request.method, url, headers=headers, data=body or None)
        request[_SEEN].status = answer.status
        return answer, {
            k: v for k, v in answer.headers.items() if k in ("Content-Type", "Retry-After", "Warning")
        }

    async def _fetch(self, request):
        try:
            answer, headers = await self._call(request)
            return web.Response(status=answer.status, headers=headers, body=await answer.read())
        finally:
            self.forwarding -= 1

    async def _relay(self, request):
        answer, headers = await self._call(request)
        async with answer:
            response = web.StreamResponse(status=answer.status, headers=headers)
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await self._unless_silenced(request)
                await response.write(chunk)
        await self._unless_silenced(request)
        return response

    async def _unless_silenced(self, request):
        if request.transport in self._silenced:
            await hang(self, request)


_SEEN = web.RequestKey("seen", Seen)


def _abort(transport):
    if transport is not None and not transport.is_closing():
        with suppress(OSError):  # no lingering makes it an RST
            transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
        transport.abort()


async def reset(proxy, request):
    _abort(request.transport)
    return web.Response()


async def hang(proxy, request):
    await asyncio.Event().wait()


async def lose_the_response(proxy, request):
    await proxy.forward(request)
    return await reset(proxy, request)


def status(code, reason, **more):
    return {"kind": "Status", "apiVersion": "v1", "code": code, "reason": reason, "message": reason, **more}


def answer(code, body, **headers):
    """A mapping goes as JSON."""

    async def action(proxy, request):
        named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
        text = json.dumps(body) if isinstance(body, dict) else body
        return web.Response(status=code, body=text, headers=named)

    return action


def error_event(body):
    return answer(200, json.dumps({"type": "ERROR", "object": body}) + "\n")


def write_kubeconfig(path, cluster, user):
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    }
    path.write_text(json.dumps(config))
    return path


@asynccontextmanager
async def serve(handler, *, tls=None, host="127.0.0.1"):
    """An HTTP server on loopback. Gives its port."""

    def make_request(*parts):
        return web.BaseRequest(*parts, asyncio.get_running_loop(), client_max_size=8 << 20)

    server = web.Server(handler, request_factory=make_request, handler_cancellation=True, access_log=None)
    runner = web.ServerRunner(server, shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, 0, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


@asynccontextmanager
async def fault_proxy(cluster):
    tls = ssl.create_default_context(cafile=cluster._authority.certificate)
    tls.load_cert_chain(*cluster._admin)
    connector, patience = aiohttp.TCPConnector(ssl=tls, limit=0), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(connector=connector, timeout=patience) as session:
        proxy = FaultProxy(cluster, session)
        async with serve(proxy.handle) as proxy.port:
            yield proxy
