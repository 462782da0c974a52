"""The webhooks' port. Anyone who reaches it can call, so what a request may cost is limited."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable, Mapping
from typing import cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from setpoint._model.errors import UsageError
from setpoint._spec.options import HostPort
from setpoint._webhooks.messages import Unanswerable
from setpoint._webhooks.routes import Route

MAX_BYTES = 16 << 20  # two objects of the largest size, with their text escaped
ARRIVAL_SECONDS = 5.0  # for the handshake, and again for each request from its first byte to its last
IDLE_SECONDS = 120.0  # the API server gives an idle connection up after 90 s; closing first would race it
_LAST_SECONDS = 0.2

_TOO_SLOW = b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b"
_quiet = logging.Logger("setpoint.webhooks.port", logging.CRITICAL)  # aiohttp quotes each malformed request


class _Connection(web.RequestHandler):
    """Ends a connection whose request is slow to arrive. aiohttp has no limit on that."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._expect()

    def data_received(self, data: bytes) -> None:
        if self._deadline is None and data:
            self._expect()
        super().data_received(data)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.arrived()
        super().connection_lost(exc)

    def arrived(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None

    def _expect(self) -> None:
        self._deadline = asyncio.get_running_loop().call_later(ARRIVAL_SECONDS, self._give_up)

    def _give_up(self) -> None:
        if self.transport is not None and not self.transport.is_closing():
            why = b"a request must arrive within %g s\n" % ARRIVAL_SECONDS
            self.transport.write(_TOO_SLOW % (len(why), why))
            self.force_close()


class Port:
    """While `is_draining`, each answer closes its connection, so that the caller's next goes elsewhere."""

    def __init__(self, routes: Mapping[str, Route]) -> None:
        self.is_draining = False
        self._routes = routes
        handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]] = self._handle
        self._server = web.Server(handler, handler_cancellation=True)
        self._listener: asyncio.Server | None = None

    async def open(self, address: HostPort, tls: ssl.SSLContext) -> int:
        """Gives the port, which the system chooses if the address has 0."""
        loop = asyncio.get_running_loop()

        def connection() -> _Connection:
            return _Connection(
                self._server,
                loop=loop,
                keepalive_timeout=IDLE_SECONDS,
                lingering_time=ARRIVAL_SECONDS,
                auto_decompress=False,
                access_log=None,  # type: ignore[arg-type]
                logger=_quiet,
            )

        host = address.host or (None if address.port else "0.0.0.0")  # each family would get its own port
        try:
            self._listener = await loop.create_server(
                connection, host, address.port, ssl=tls, ssl_handshake_timeout=ARRIVAL_SECONDS, backlog=1024
            )
        except (OSError, UnicodeError) as error:
            why = getattr(error, "strerror", None) or error
            raise UsageError(f"cannot listen on {address}: {why}; give --webhooks another address") from None
        return int(self._listener.sockets[0].getsockname()[1])

    async def close(self) -> None:
        if self._listener is not None:
            self._listener.close()
            self._server.pre_shutdown()
            await self._server.shutdown(_LAST_SECONDS)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if (route := self._routes.get(request.path)) is None:
            return _refusal(404, "no webhook has that path")
        try:
            with route.call():
                answer = await route.answer(await _body_of(request))
        except Unanswerable as error:
            return _refusal(error.status, str(error))
        response = web.Response(body=answer, content_type="application/json")
        if self.is_draining:
            response.force_close()
        return response


async def _body_of(request: web.BaseRequest) -> bytes:
    if request.method != "POST":
        raise Unanswerable(405, "a webhook takes a POST")
    pieces, size, is_too_large = [], 0, (request.content_length or 0) > MAX_BYTES
    try:
        while not is_too_large and (piece := await request.content.readany()):
            pieces.append(piece)
            is_too_large = (size := size + len(piece)) > MAX_BYTES
    except (HttpProcessingError, web.RequestPayloadError):
        raise Unanswerable(400, "the body is not valid HTTP") from None
    if is_too_large:
        raise Unanswerable(413, f"a request may have at most {MAX_BYTES >> 20} MiB")
    cast(_Connection, request.protocol).arrived()
    return b"".join(pieces)


def _refusal(status: int, why: str) -> web.Response:
    response = web.Response(status=status, text=f"{why}\n")
    response.force_close()
    return response
