"""A stand-in kubelet on loopback. The real API server reaches it for a Pod's log and commands."""

import asyncio
import json
import secrets
import ssl
from contextlib import asynccontextmanager

from aiohttp import web

from setpoint import ObjectMeta, untyped
from setpoint.kinds.core_v1 import Container, Pod, PodSpec

Node = untyped("v1", "Node", namespaced=False)


class Kubelet:
    """Its Pods' commands run on this machine. `logs` is by Pod, container and `previous`."""

    def __init__(self, client):
        self.node = f"node-{secrets.token_hex(4)}"
        self.logs = {}
        self.commands = []  # each with its Pod and container
        self.hangs_up = False  # before a command's result
        self._client = client

    async def add_pod(self, namespace, name, containers=("main",), **meta):
        spec = PodSpec(
            node_name=self.node, containers=tuple(Container(name=n, image="none") for n in containers)
        )
        return await self._client.create(
            Pod(metadata=ObjectMeta(name=name, namespace=namespace, **meta), spec=spec)
        )

    def routes(self):
        return [
            web.get("/containerLogs/{namespace}/{pod}/{container}", self._log),
            web.get("/exec/{namespace}/{pod}/{container}", self._exec),
        ]

    async def _log(self, request):
        key = request.match_info["pod"], request.match_info["container"], "previous" in request.query
        if key not in self.logs:
            raise web.HTTPBadRequest(text=f"container {key[1]} has no such log")
        lines = self.logs[key].splitlines(keepends=True)
        return web.Response(
            body=b"".join(lines[max(len(lines) - int(request.query.get("tailLines", len(lines))), 0) :])
        )

    async def _exec(self, request):
        socket, command = (
            web.WebSocketResponse(protocols=["v4.channel.k8s.io"]),
            request.query.getall("command"),
        )
        await socket.prepare(request)
        await socket.send_bytes(b"\x01")  # as a kubelet says that the streams are open
        self.commands.append((request.match_info["pod"], request.match_info["container"], command))

        async def relay(channel, stream):
            while data := await stream.read(32 << 10):
                await socket.send_bytes(bytes([channel]) + data)

        try:
            pipe = asyncio.subprocess.PIPE
            process = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe)
        except OSError:
            result = {
                "status": "Failure",
                "reason": "InternalError",
                "code": 500,
                "message": "executable file not found",
            }
        else:
            await asyncio.gather(relay(1, process.stdout), relay(2, process.stderr))
            result = {"status": "Success"}
            if code := await process.wait():
                causes = [{"reason": "ExitCode", "message": str(code)}]
                result = {"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}}
        if not self.hangs_up:
            await socket.send_bytes(b"\x03" + json.dumps({"metadata": {}, **result}).encode())
        await socket.close()
        return socket


@asynccontextmanager
async def stand_in_kubelet(cluster, client, kind=Kubelet):
    """Serves one Node for the length of the block. A subclass of Kubelet may add routes."""
    kubelet, app = kind(client), web.Application()
    app.add_routes(kubelet.routes())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*cluster._serving)
    runner = web.AppRunner(app, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": runner.addresses[0][1]}},
        }
        node = await client.create(Node(metadata=ObjectMeta(name=kubelet.node), body={"status": status}))
        yield kubelet
        await client.delete(node)
    finally:
        await runner.cleanup()
