"""Probes, metrics and the journal. Served from threads, so that they answer while a pass blocks the loop."""

import asyncio
import concurrent.futures
import logging
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from setpoint._model.errors import UsageError
from setpoint._runtime.runtime import Runtime

log = logging.getLogger("setpoint")

T = TypeVar("T")
_LOOP_SECONDS = 1.0


class _Answer(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


def _verdict(problems: list[str]) -> _Answer:
    return _Answer(500, "\n".join([*problems, ""]).encode()) if problems else _Answer(200, b"ok")


class _Handler(BaseHTTPRequestHandler):
    server: "_Server"
    timeout = 10

    def do_GET(self) -> None:
        status, body, content_type = self._answer()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self) -> _Answer:
        runtime, url = self.server.runtime, urlsplit(self.path)
        if url.path == "/readyz":
            return _verdict(
                [f"{f} is not listed yet" for f in runtime.cache.feeds.values() if not f.filled.is_set()]
            )
        if url.path == "/healthz":
            return _verdict([])
        if url.path == "/metrics":
            from setpoint._runtime import metrics  # slow to import, and not everyone scrapes

            collected = self.server.on_loop(lambda: metrics.collect(runtime))
            return _Answer(200, metrics.render(collected), metrics.CONTENT_TYPE)
        return _Answer(404, b"there are /healthz, /readyz, /metrics and /journal\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    block_on_close = False
    request_queue_size = 64

    def __init__(self, runtime: Runtime, host: str, port: int) -> None:
        self.runtime, self._loop = runtime, asyncio.get_running_loop()
        self._both = not host and socket.has_dualstack_ipv6()
        self.address_family = socket.AF_INET6 if self._both or ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        if self._both:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("an HTTP request failed", exc_info=True)

    def on_loop(self, read: Callable[[], T]) -> T:
        """Between two turns of the loop, all figures agree. If it is blocked, they stand still anyway."""

        async def call() -> T:
            return read()

        future = asyncio.run_coroutine_threadsafe(call(), self._loop)
        try:
            return future.result(_LOOP_SECONDS)
        except concurrent.futures.TimeoutError:
            return read()


@contextmanager
def serving(runtime: Runtime, host: str, port: int) -> Iterator[int]:
    """Listens until the block ends, and gives the port. An empty host stands for every interface."""
    shown = f"[{host}]" if ":" in host else host
    try:
        server = _Server(runtime, host, port)
    except OSError as error:
        raise UsageError(
            f"cannot listen on {shown}:{port}: {error.strerror}; give --http another address"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), name="setpoint-http", daemon=True).start()
        log.info("serving probes, metrics and the journal on %s:%d", shown, server.server_address[1])
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
