"""The one way out to the network, so that the simulator can stand in for it."""

import asyncio
import copy
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol

from isal import isal_zlib

from setpoint._client.config import Config
from setpoint._client.connection import Connection, Response
from setpoint._client.credentials import Credentials
from setpoint._client.dialer import CONNECT_SECONDS, Dialer
from setpoint._client.errors import ApiError, LineTooLong, Unreachable, error_from
from setpoint._client.pacing import Pace

MAX_LINE = 16 << 20
MAX_RETRY_AFTER = 60
_MAX_REDIRECTS = 10
_IDLE_SECONDS = 25.0  # below what load balancers allow before they drop a connection unannounced
_NEXT_WATCH_SECONDS = 1.0
_LARGEST_BUFFER_BYTES = 16 << 20
_ACCEPT = "Accept: application/json\r\n"
_ACCEPT_PARTIAL = "Accept: application/json;as=%s;g=meta.k8s.io;v=v1,application/json\r\n"

Fence = Callable[[], None]
"""Called at the last moment before a request leaves. It raises to stop it."""


class Channels(Protocol):
    """A WebSocket in Kubernetes' channel protocol, whose every message belongs to a numbered stream."""

    async def send(self, channel: int, data: bytes) -> None: ...

    async def receive(self) -> tuple[int, bytes] | None:
        """The next message that is not empty, with its channel. None once the other side has closed."""


class Transport(Protocol):
    where: str

    async def request(
        self, method: str, path: str, body: bytes, content_type: str, timeout: float, fence: Fence | None
    ) -> Response:
        """The server's answer, whatever its status. Raises `Unreachable` if there is none."""

    def stream(self, path: str, timeout: float) -> AsyncGenerator[list[bytes], None]:
        """The lines of a GET in batches, the first one empty. Raises `ApiError` unless the status is 200."""

    def channels(self, path: str, fence: Fence | None) -> AbstractAsyncContextManager[Channels]:
        """A GET that is upgraded to a WebSocket. Raises `ApiError` if that is refused."""

    def for_metadata(self) -> "Transport":
        """The same connections, for lists and watches that want only each object's metadata."""

    def drop_idle(self) -> None:
        """Closes the connections that are kept for further requests."""

    def close(self) -> None: ...


class _Tally:
    writes = 0


class HttpTransport:
    def __init__(self, config: Config) -> None:
        self._dialer = dialer = Dialer(config)
        self._credentials = Credentials(config)
        self._idle: list[Connection] = []
        self._after_watch: list[Connection] = []  # each has just carried a watch to its end
        self._closed = False
        self._tally = _Tally()  # which its copies share
        self._common = f" HTTP/1.1\r\nHost: {dialer.authority}\r\nUser-Agent: setpoint\r\n"
        self._common += dialer.headers.decode()
        self._accept = self._accept_events = _ACCEPT
        self._compress = config.compress
        self.where = dialer.where

    def for_metadata(self) -> "HttpTransport":
        other = copy.copy(self)
        other._accept = _ACCEPT_PARTIAL % "PartialObjectMetadataList"
        other._accept_events = _ACCEPT_PARTIAL % "PartialObjectMetadata"
        return other

    async def request(
        self, method: str, path: str, body: bytes, content_type: str, timeout: float, fence: Fence | None
    ) -> Response:
        credentials, retried, redirects = self._credentials, False, 0
        target = self._dialer.prefix + path
        accept, gzip = self._accept, False
        if method != "GET":
            self._tally.writes += 1
        elif gzip := self._compress:
            # The server sends a plain list in small pieces, which cost both sides more than gzip does.
            accept += "Accept-Encoding: gzip\r\n"
        while True:
            if time.time() >= credentials.good_until:
                await credentials.refresh()
            connection = self._reuse(self._idle, _IDLE_SECONDS) or await self._dial()
            edition, headers = credentials.edition, credentials.headers
            try:
                if fence is not None:
                    fence()
                await connection.ask(self._encode(method, target, body, content_type, accept), timeout)
                if not connection.complete:
                    self.drop_idle()  # after a load balancer's failover they are all dead, and say nothing
                    raise self._unreachable(connection.failure, sent=True)
            except BaseException as error:
                if isinstance(error, asyncio.CancelledError) and connection.has_been_silent():
                    self.drop_idle()  # the caller's own time limit may be what met a silent connection
                connection.close()
                raise
            response = connection.response()
            self._release(connection, self._idle)
            if gzip and connection.is_gzipped():
                response.body = self._inflate(response.body)
            if response.status < 300:
                return response
            if redirects < _MAX_REDIRECTS and (moved := self._redirected(method, target, response)):
                target, redirects = moved, redirects + 1
                continue
            response.body = credentials.scrub(response.body)
            if response.status != 401 or retried:
                return response
            credentials.refused(edition)
            await credentials.refresh()
            if credentials.headers == headers and credentials.tls is connection.tls:
                return response
            retried = True

    async def _open(self, path: str, timeout: float) -> Connection:
        """A connection on which the answer to a GET has begun, with status 200."""
        target, redirects = self._dialer.prefix + path, 0
        while True:
            await self._credentials.refresh()
            # Never one that has been idle: if it had died meanwhile, it would pass for a quiet watch.
            connection = self._reuse(self._after_watch, _NEXT_WATCH_SECONDS) or await self._dial()
            edition = self._credentials.edition
            try:
                request = self._encode("GET", target, b"", "", self._accept_events)
                await connection.ask(request, timeout, streaming=True)
                while connection.status != 200 and not connection.complete:
                    if connection.failure is not None:
                        raise self._unreachable(connection.failure, sent=True)
                    await connection.progress()
            except BaseException:
                connection.close()
                raise
            if connection.status == 200:
                return connection
            refusal = connection.response()
            connection.close()
            if redirects < _MAX_REDIRECTS and (moved := self._redirected("GET", target, refusal)):
                target, redirects = moved, redirects + 1
                continue
            if refusal.status == 401:
                self._credentials.refused(edition)
            elif refusal.retry_after and (refusal.status == 429 or refusal.status >= 500):
                await asyncio.sleep(min(refusal.retry_after, MAX_RETRY_AFTER))
            raise error_from(refusal.status, self._credentials.scrub(refusal.body))

    async def stream(self, path: str, timeout: float) -> AsyncGenerator[list[bytes], None]:
        connection = await self._open(path, timeout)
        opened, has_run_out = time.monotonic(), False
        try:
            yield []
            unfinished, pace = bytearray(), Pace()
            while True:
                if data := connection.take():
                    *lines, rest = data.split(b"\n")
                    if lines and unfinished:
                        lines[0], unfinished = bytes(unfinished + lines[0]), bytearray()
                    unfinished += rest
                    if len(unfinished) > MAX_LINE or (lines and len(lines[0]) > MAX_LINE):
                        raise LineTooLong(f"a watch event is over the limit of {MAX_LINE >> 20} MiB")
                    if lines:
                        yield lines
                        seconds = pace.rest_after(time.monotonic(), len(lines), len(data), self._tally.writes)
                        if seconds and not unfinished:
                            await connection.rest(seconds)
                elif connection.complete:
                    # One that ends early may be the last of a server that is shutting down.
                    has_run_out = time.monotonic() - opened > timeout / 2
                    return
                elif connection.failure is not None:
                    raise self._unreachable(connection.failure, sent=True)
                else:
                    await connection.progress()
        finally:
            if has_run_out:
                self._release(connection, self._after_watch)
            else:
                connection.close()

    @asynccontextmanager
    async def channels(self, path: str, fence: Fence | None) -> AsyncIterator[Channels]:
        from setpoint._client.websocket import open_channels  # aiohttp is slow to import

        credentials, dialer = self._credentials, self._dialer
        await credentials.refresh()
        connection, edition = await self._dial(), credentials.edition
        url = f"http://{dialer.authority}{dialer.server_path}{path}"
        headers = b"User-Agent: setpoint\r\n" + dialer.headers + credentials.headers
        try:
            if fence is not None:
                fence()
            async with open_channels(connection, url, headers, self.where, credentials.scrub) as opened:
                yield opened
        except ApiError as error:
            if error.code == 401:
                credentials.refused(edition)
            raise
        finally:
            connection.close()

    def close(self) -> None:
        self._closed = True
        self.drop_idle()

    def _redirected(self, method: str, target: str, response: Response) -> str | None:
        """Where to send the request again. Never to another server, which would get the credentials."""
        # The others would turn a write into a GET, whose answer would pass for the write's.
        if not response.location or response.status not in (307, 308, *(301, 302, 303) * (method == "GET")):
            return None
        if (moved := self._dialer.target_for(response.location, target)) is None:
            response.body = b"a redirect to another server is not followed; correct the kubeconfig's server"
        return moved

    def _encode(self, method: str, target: str, body: bytes, content_type: str, accept: str) -> bytes:
        about = f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n" if body else ""
        head = f"{method} {target}{self._common}{accept}{about}"
        return b"".join((head.encode(), self._credentials.headers, b"\r\n", body))

    def _inflate(self, body: bytes) -> bytes:
        """isal is several times as fast as zlib. The size at the end of `body` spares it a growing buffer."""
        size = min(int.from_bytes(body[-4:], "little"), _LARGEST_BUFFER_BYTES)
        try:
            return isal_zlib.decompress(body, wbits=31, bufsize=size + 1)
        except isal_zlib.error as error:  # type: ignore[misc]  # its stub has an instance
            raise self._unreachable(error, sent=True) from None

    def _reuse(self, pool: list[Connection], longest_idle: float) -> Connection | None:
        while pool:
            connection = pool.pop()
            recent = time.monotonic() - connection.idle_since < longest_idle
            if recent and connection.failure is None and connection.tls is self._credentials.tls:
                return connection
            connection.close()
        return None

    def _release(self, connection: Connection, pool: list[Connection]) -> None:
        if connection.reusable and not self._closed:
            connection.idle_since = time.monotonic()
            pool.append(connection)
        else:
            connection.close()

    def drop_idle(self) -> None:
        for pool in (self._idle, self._after_watch):
            while pool:
                pool.pop().close()

    async def _dial(self) -> Connection:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                connection = await self._dialer.dial(self._credentials.tls)
        except (OSError, UnicodeError) as error:  # UnicodeError: a host name that cannot be one
            if isinstance(error, ssl.SSLError):
                self._credentials.good_until = 0.0  # the certificate files may have been rotated
            raise self._unreachable(error, sent=False) from None
        connection.on_timeout = self.drop_idle  # whatever silences this one has probably silenced them
        return connection

    def _unreachable(self, error: Exception | None, *, sent: bool) -> Unreachable:
        why = getattr(error, "strerror", None) or str(error) or "no answer"
        cure = "check that it is running, and the kubeconfig's server"
        if isinstance(error, ssl.SSLCertVerificationError):
            why = f"its certificate is not trusted ({error.verify_message})"
            cure = "check the kubeconfig's certificate-authority and tls-server-name"
        if sent:
            return Unreachable(f"lost the connection to the API server at {self.where}: {why}", sent=True)
        return Unreachable(f"cannot reach the API server at {self.where}: {why}; {cure}")
