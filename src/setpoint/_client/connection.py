"""One HTTP/1.1 connection. llhttp does the parsing; this only collects what it finds.

Requests are most of what an operator spends CPU on, and one costs about 0.1 ms here against 0.4 ms with
aiohttp. That is the only reason for this client, so it speaks to the API server and to nothing else.
"""

import asyncio
import math
import re
import threading
from collections.abc import Callable
from typing import Any

import msgspec
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

_HIGH_WATER = 1 << 20
_MAX_HEAD = 1 << 20
_TLS_RECORD = 16 << 10


class _PerThread(threading.local):
    """A read is parsed before the next one begins, so all connections of a loop can share one buffer."""

    def __init__(self) -> None:
        self.room = memoryview(bytearray(2 * _TLS_RECORD))


_per_thread = _PerThread()


class Response(msgspec.Struct, gc=False):
    status: int
    body: bytes
    retry_after: int | None = None
    warnings: tuple[str, ...] = ()  # their texts
    location: str | None = None  # of a redirect


def _warnings_in(header: str) -> tuple[str, ...]:
    """A proxy may join several headers with commas. Code 299 is the API server's; others are caches'."""
    found = re.findall(r'(?:^|,) *([0-9]{3}) \S+ "((?:[^"\\]|\\.)*+)"', header)
    return tuple(re.sub(r"\\(.)", r"\1", text) for code, text in found if code == "299")


class Connection(asyncio.BufferedProtocol):
    """Buffered: otherwise each TLS read takes 256 KiB and shrinks it, which fragments the heap."""

    __slots__ = (
        *("_buffered", "_chunks", "_head", "_limit", "_loop", "_parser", "_room", "_sent_at", "_streaming"),
        *("_timer", "_timer_at", "_usual_room", "_waiter", "complete", "failure", "idle_since", "on_body"),
        *("on_timeout", "reusable", "socket", "status", "tls", "wire"),
    )

    def __init__(self) -> None:
        self.on_timeout: Callable[[], None] | None = None
        self.socket: Any = None
        self.wire: Any = None  # the transport below TLS, if there is one
        self.tls: object = None
        self.idle_since = 0.0
        self.failure: Exception | None = None
        self.status = 0
        self.complete = self.reusable = self._streaming = False
        self._loop = asyncio.get_running_loop()
        # Few answers have a header that matters, so they are looked up here, not called back one by one.
        self._head = b""
        self._chunks: list[bytes] = []
        self._buffered = 0
        self.on_body = self._chunks.append  # the parser calls it
        self._parser: HttpResponseParser | None = HttpResponseParser(self)
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at, self._sent_at, self._limit = math.inf, 0.0, 0.0
        self._room = self._usual_room = _per_thread.room

    def ask(self, request: bytes, timeout: float, streaming: bool = False) -> "asyncio.Future[None]":
        """Sends a request, and gives its `progress`. It fails with `TimeoutError` after `timeout` seconds."""
        self._sent_at = now = self._loop.time()
        self._limit, self._streaming = timeout, streaming
        self.status, self.complete, self.reusable, self._head = 0, False, False, b""
        if now + timeout < self._timer_at:  # one timer serves many requests, as most end long before it does
            self._set_timer()
        self.socket.write(request)
        self._waiter = waiter = self._loop.create_future()
        return waiter

    def progress(self) -> "asyncio.Future[None]":
        """Resolves when the response is complete or has failed or, if streaming, when more has come."""
        self._waiter = self._loop.create_future()
        return self._waiter

    def take(self) -> bytes:
        """What has come of a streamed body."""
        if self._buffered > _HIGH_WATER and self.failure is None:
            self.socket.resume_reading()
        data, self._buffered = b"".join(self._chunks), 0
        self._chunks.clear()
        return data

    async def rest(self, seconds: float) -> None:
        """Leaves what arrives in the kernel's buffer for that long. Pausing TLS alone would not."""
        if self.failure is not None or self.complete or self._chunks:
            return
        wire = self.wire or self.socket
        wire.pause_reading()
        await asyncio.sleep(seconds)
        if self.failure is None and not wire.is_closing():
            wire.resume_reading()

    def response(self) -> Response:
        response = Response(self.status, b"".join(self._chunks))
        self._chunks.clear()
        if self.status >= 300:
            response.retry_after = next(
                (int(v) for v in self._headers(b"retry-after") if v.isdigit() and len(v) < 10), None
            )
            response.location = next((v.decode("latin-1") for v in self._headers(b"location")), None)
        if self._head.find(b"arning:") > 0:  # in either case
            response.warnings = _warnings_in(b", ".join(self._headers(b"warning")).decode(errors="replace"))
        return response

    def is_gzipped(self) -> bool:
        return b"gzip" in self._headers(b"content-encoding")

    def _headers(self, name: bytes) -> list[bytes]:
        head = re.sub(rb"(?s)\A(HTTP/1.. 1.*?\r\n\r\n)*", b"", self._head).partition(b"\r\n\r\n")[0]
        return [value.strip() for value in re.findall(rb"(?im)^(?:%b):(.*)" % name, head)]

    def has_been_silent(self) -> bool:
        """Whether the request under way has had no answer for over a second."""
        return not self.status and self._loop.time() - self._sent_at > 1

    def _set_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_at = self._sent_at + self._limit
        self._timer = self._loop.call_at(self._timer_at, self._timer_fired)

    def _timer_fired(self) -> None:
        is_early = self._sent_at + self._limit > self._timer_at
        self._timer, self._timer_at = None, math.inf
        if self.complete:
            return
        if is_early:
            self._set_timer()
            return
        self.close(TimeoutError(f"no answer within {self._limit:.0f} s"))
        if self.on_timeout is not None:
            self.on_timeout()

    def close(self, why: Exception | None = None) -> None:
        if self.failure is None:
            self.failure = why or ConnectionResetError("the connection was closed")
            self._parser = None  # it refers back to us
            if self._timer is not None:
                self._timer.cancel()
            self.socket.abort()
            self._wake()

    def hand_over(self) -> None:
        """Its socket now carries another connection, such as one under TLS."""
        self._parser = None
        if self._timer is not None:
            self._timer.cancel()

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    # What the event loop calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.socket = transport

    def get_buffer(self, sizehint: int) -> memoryview:
        if sizehint > _TLS_RECORD:  # the hint leaves out a record that TLS has begun to read
            self._room = memoryview(bytearray(sizehint + _TLS_RECORD))
        return self._room

    def buffer_updated(self, nbytes: int) -> None:
        data, self._room = self._room[:nbytes], self._usual_room
        if self.status < 200 and len(self._head) < _MAX_HEAD:
            self._head += data
        try:
            if self._parser is not None:
                self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self.close(ConnectionError("the answer was not HTTP"))
        if self._streaming:
            self._count(nbytes)
            self._wake()

    def _count(self, nbytes: int) -> None:
        """Stops reading a stream that nobody takes."""
        if self.status == 200 and self._chunks and self.failure is None:
            was_reading = self._buffered <= _HIGH_WATER
            self._buffered += nbytes
            if was_reading and self._buffered > _HIGH_WATER:
                self.socket.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        clean = exc is None and self.failure is None
        if self.status and clean and not self._headers(b"content-length|transfer-encoding"):
            self.complete = True  # a body that ends with the connection
        self.close(exc)

    # What the parser calls.

    def on_message_begin(self) -> None:
        if self.complete:
            raise ConnectionError("an answer to no request")

    def on_headers_complete(self) -> None:
        assert self._parser is not None
        self.status = self._parser.get_status_code()

    def on_message_complete(self) -> None:
        assert self._parser is not None
        if self.status < 200:
            self.status = 0
            return
        self.complete, self.reusable = True, self._parser.should_keep_alive()
        self._wake()
