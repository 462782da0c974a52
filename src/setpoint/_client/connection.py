"""One HTTP/1.1 connection. llhttp does the parsing; this only collects what it finds."""

import asyncio
from typing import Any

import msgspec
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

_HIGH_WATER = 1 << 20


class Response(msgspec.Struct, gc=False):
    status: int
    body: bytes
    retry_after: int | None = None
    warnings: tuple[str, ...] = ()


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.socket: Any = None
        self.tls: object = None
        self.idle_since = 0.0
        self.failure: Exception | None = None
        self._loop = asyncio.get_running_loop()
        self._parser: HttpResponseParser | None = HttpResponseParser(self)
        self._waiter: asyncio.Future[None] | None = None
        self._reset(streaming=False)

    def _reset(self, streaming: bool) -> None:
        self.status = 0
        self.complete = self.reusable = False
        self._streaming, self._framed = streaming, False
        self._chunks: list[bytes] = []
        self._buffered = 0
        self._retry_after: int | None = None
        self._warnings: tuple[str, ...] = ()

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

    def response(self) -> Response:
        return Response(self.status, self.take(), self._retry_after, self._warnings)

    def close(self, why: Exception | None = None) -> None:
        if self.failure is None:
            self.failure = why or ConnectionResetError("the connection was closed")
            self._parser = None  # it refers back to us
            self.socket.abort()
            self._wake()

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    # What the event loop calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.socket = transport

    def data_received(self, data: bytes) -> None:
        try:
            if self._parser is not None:
                self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self.close(ConnectionError("the answer was not HTTP"))
        if self._streaming:
            self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        if self.status and not self._framed and exc is None and self.failure is None:
            self.complete = True  # a body that ends with the connection
        self.close(exc)

    # What the parser calls.

    def on_message_begin(self) -> None:
        if self.complete:
            raise ConnectionError("an answer to no request")

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"content-length" or name == b"transfer-encoding":
            self._framed = True
        elif name == b"retry-after" and value.strip().isdigit():
            self._retry_after = int(value)
        elif name == b"warning":
            self._warnings += (value.decode(errors="replace"),)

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
            self._reset(self._streaming)
            return
        self.complete, self.reusable = True, self._parser.should_keep_alive()
        self._wake()
