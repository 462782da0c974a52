"""WebSockets to the API server, for `exec` and port forwarding. Import it only when one is needed.

aiohttp speaks the protocol. The connection is the transport's own, so proxies, TLS and credentials are those
of every other request, and a redirect cannot take the credentials to another server.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from setpoint._client.connection import Connection
from setpoint._client.errors import Unreachable, error_from

# The API server passes this version on to the kubelet as it is. The next one only adds the end of stdin.
SUBPROTOCOL = "v4.channel.k8s.io"
_HANDSHAKE_SECONDS = 35.0
_PING_SECONDS = 30.0  # which also keeps a load balancer from dropping a command that prints nothing


class _Dialed(aiohttp.BaseConnector):
    """Hands aiohttp one connection that is open already."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(force_close=True)
        self._unused = [connection]

    async def _create_connection(self, *request: Any, **more: Any) -> ResponseHandler:
        if not self._unused:
            raise aiohttp.ClientConnectionError("it was closed, or redirected")
        socket, handler = self._unused.pop().socket, ResponseHandler(asyncio.get_running_loop())
        socket.set_protocol(handler)
        handler.connection_made(socket)
        return handler


class _Channels:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse, where: str) -> None:
        self._socket, self._where = socket, where

    async def send(self, channel: int, data: bytes) -> None:
        try:
            await self._socket.send_bytes(bytes([channel]) + data)
        except (aiohttp.ClientError, OSError) as error:
            raise _lost(self._where, error) from None

    async def receive(self) -> tuple[int, bytes] | None:
        async for message in self._socket:
            if message.type is aiohttp.WSMsgType.ERROR:
                raise _lost(self._where, message.data)
            if message.type is aiohttp.WSMsgType.BINARY and len(message.data) > 1:
                return message.data[0], message.data[1:]
        return None


@asynccontextmanager
async def open_channels(
    connection: Connection, url: str, headers: bytes, where: str, scrub: Callable[[bytes], bytes]
) -> AsyncIterator[_Channels]:
    """Upgrades `connection`. `url` says `http`, since any TLS is in place."""

    async def raise_refusal(response: aiohttp.ClientResponse) -> None:
        if response.status != 101:
            raise error_from(response.status, scrub(await response.read()))

    pairs = [line.partition(": ")[::2] for line in headers.decode().splitlines()]
    async with aiohttp.ClientSession(
        connector=_Dialed(connection),
        raise_for_status=raise_refusal,
        timeout=aiohttp.ClientTimeout(total=_HANDSHAKE_SECONDS),
    ) as session:
        try:
            socket = await session.ws_connect(
                URL(url, encoded=True), protocols=[SUBPROTOCOL], headers=pairs, heartbeat=_PING_SECONDS
            )
        except (aiohttp.ClientError, OSError) as error:
            raise _lost(where, error) from None
        async with socket:
            yield _Channels(socket, where)


def _lost(where: str, error: BaseException) -> Unreachable:
    why = getattr(error, "message", None) or str(error) or "no answer"
    return Unreachable(f"lost the WebSocket to the API server at {where}: {why}", sent=True)
