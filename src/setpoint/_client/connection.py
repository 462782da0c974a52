"""One HTTP/1.1 connection. llhttp does the parsing; this only collects what it finds.

Requests are most of what an operator spends CPU on, and one costs about 0.1 ms here against 0.4 ms with
aiohttp. That is the only reason for this client, so it speaks to the API server and to nothing else.
"""

import asyncio
import re
from collections.abc import Callable
from typing import Any

import msgspec
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

_HIGH_WATER = 1 << 20
_MAX_HEAD = 1 << 20
_TLS_RECORD = 16 << 10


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

    def __init__(self) -> None:
        self.socket: Any = None
        self.wire: Any = None  # the transport below TLS, if there is one
        self.tls: object = None
        self.idle_since = 0.0
        self.failure: Exception | None = None
        self._loop = asyncio.get_running_loop()
        self._parser: HttpResponseParser | None = HttpResponseParser(self)
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = self._deadline = self._limit = 0.0
        self._room = bytearray()
        self._reset(streaming=False)

    def _reset(self, streaming: bool) -> None:
        self.status = 0
        self.complete = self.reusable = False
        self._streaming = streaming
        # Few answers have a header that matters, so they are looked up here, not called back one by one.
        self._head = b""
        self._chunks: list[bytes] = []
        self._buffered = 0

    def send(self, request: bytes, *, streaming: bool = False) -> None:
        self._reset(streaming)
        self.socket.write(request)

    def progress(self) -> "asyncio.Future[None]":
        """Resolves when the response is complete or has failed or, if streaming, when more has come."""
        self._waiter = self._loop.create_future()
        return self._waiter

    def take(self) -> bytes:
        if self._buffered > _HIGH_WATER and self.failure is None:
            self.socket.resume_reading()
        chunks, self._chunks, self._buffered = self._chunks, [], 0
        return b"".join(chunks)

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
        response = Response(self.status, self.take())
        if self.status >= 300:
            response.retry_after = next(
                (int(v) for v in self._headers(b"retry-after") if v.isdigit() and len(v) < 10), None
            )
            response.location = next((v.decode("latin-1") for v in self._headers(b"location")), None)
        if b"\nWarning:" in self._head or b"\nwarning:" in self._head:
            response.warnings = _warnings_in(b", ".join(self._headers(b"warning")).decode(errors="replace"))
        return response

    def is_gzipped(self) -> bool:
        return b"gzip" in self._headers(b"content-encoding")

    def _headers(self, name: bytes) -> list[bytes]:
        head = re.sub(rb"(?s)\A(HTTP/1.. 1.*?\r\n\r\n)*", b"", self._head).partition(b"\r\n\r\n")[0]
        return [value.strip() for value in re.findall(rb"(?im)^(?:%b):(.*)" % name, head)]

    def expire_in(self, seconds: float, give_up: Callable[["Connection", float], None]) -> None:
        """Limits the request under way. One timer serves many requests, as most end long before it does."""
        self._deadline, self._limit = self._loop.time() + seconds, seconds
        if self._timer is None or self._timer_at > self._deadline:
            self._set_timer(give_up)

    def has_been_silent(self) -> bool:
        """Whether the request under way has had no answer for over a second."""
        return not self.status and self._loop.time() - (self._deadline - self._limit) > 1

    def _set_timer(self, give_up: Callable[["Connection", float], None]) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_at = self._deadline
        self._timer = self._loop.call_at(self._deadline, self._timer_fired, give_up)

    def _timer_fired(self, give_up: Callable[["Connection", float], None]) -> None:
        self._timer = None
        if not self.complete:
            if self._deadline > self._timer_at:
                self._set_timer(give_up)
            else:
                give_up(self, self._limit)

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

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    # What the event loop calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.socket = transport

    def get_buffer(self, sizehint: int) -> memoryview:
        # The hint leaves out a record that TLS has begun to read.
        self._room = bytearray(sizehint + _TLS_RECORD)
        return memoryview(self._room)

    def buffer_updated(self, nbytes: int) -> None:
        room, self._room = self._room, bytearray()
        self._receive(memoryview(room)[:nbytes])

    def _receive(self, data: memoryview) -> None:
        if self.status < 200 and len(self._head) < _MAX_HEAD:
            self._head += data
        try:
            if self._parser is not None:
                self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self.close(ConnectionError("the answer was not HTTP"))
        if self._streaming:
            self._wake()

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

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        if self._streaming and self.status == 200:
            was_reading = self._buffered <= _HIGH_WATER
            self._buffered += len(chunk)
            if was_reading and self._buffered > _HIGH_WATER:
                self.socket.pause_reading()

    def on_message_complete(self) -> None:
        assert self._parser is not None
        if self.status < 200:
            self.status = 0
            return
        self.complete, self.reusable = True, self._parser.should_keep_alive()
        self._wake()
