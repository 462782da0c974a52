"""Probes, metrics and the journal. Served from threads, so that they answer while a pass blocks the loop."""

import asyncio
import concurrent.futures
import ipaddress
import json
import logging
import re
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, urlsplit

from setpoint._model.errors import UsageError
from setpoint._runtime import health, report
from setpoint._runtime.runtime import Runtime
from setpoint._runtime.watchdog import Watchdog

log = logging.getLogger("setpoint")

T = TypeVar("T")
_LOOP_SECONDS = 1.0
_ISTIO_INBOUND = "127.0.0.6"  # its sidecar hands on outside callers from this address


class _Answer(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


def _verdict(problems: list[str]) -> _Answer:
    return _Answer(500, "\n".join([*problems, ""]).encode()) if problems else _Answer(200, b"ok")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def is_local(peer: str, headers: Message) -> bool:
    """Whether the caller is on this machine, and not only relayed by something that is."""
    relayed = peer.endswith(_ISTIO_INBOUND) or "Forwarded" in headers or "X-Forwarded-For" in headers
    # A web page can reach a forwarded port by pointing its own name at 127.0.0.1, but Host gives it away.
    host = re.sub(r":\d+$", "", headers.get("Host", "localhost")).strip("[]").lower()
    return _is_loopback(peer) and not relayed and _is_loopback(host)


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
            return _verdict(health.unready(runtime))
        if url.path == "/healthz":
            return _verdict(health.unhealthy(runtime, self.server.watchdog))
        if url.path == "/journal":
            status, found = self._journal(dict(parse_qsl(url.query)))
            body = json.dumps({"operator": runtime.name, **found}, default=repr)
            return _Answer(status, body.encode(), "application/json")
        if url.path == "/metrics":
            from setpoint._runtime import metrics  # slow to import, and not everyone scrapes

            collected = self.server.on_loop(lambda: metrics.collect(runtime))
            return _Answer(200, metrics.render(collected), metrics.CONTENT_TYPE)
        return _Answer(404, b"there are /healthz, /readyz, /metrics and /journal\n")

    def _journal(self, query: dict[str, str]) -> tuple[int, report.Report]:
        if not is_local(self.client_address[0], self.headers):
            return 403, {"error": "the journal answers loopback callers only; use `kubectl port-forward`"}
        server, asked = self.server, (query.get("kind", ""), query.get("name", ""))
        try:
            return 200, report.spell_out(
                server.on_loop(lambda: report.gather(server.runtime, server.loop, *asked))
            )
        except UsageError as error:
            return 404, {"error": str(error)}

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    block_on_close = False
    request_queue_size = 64

    def __init__(self, runtime: Runtime, watchdog: Watchdog, host: str, port: int) -> None:
        self.runtime, self.watchdog, self.loop = runtime, watchdog, asyncio.get_running_loop()
        self._closing = False
        self._both = not host and socket.has_dualstack_ipv6()
        self.address_family = socket.AF_INET6 if self._both or ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        if self._both:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def serve(self) -> None:
        """Not `serve_forever`, which polls, and so is slow to stop."""
        while not self._closing:
            with suppress(OSError, ValueError):  # closed meanwhile
                self.handle_request()

    def server_close(self) -> None:
        self._closing = True
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # wakes `serve`
        super().server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        hung_up = isinstance(sys.exception(), OSError)
        log.log(logging.DEBUG if hung_up else logging.ERROR, "an HTTP request failed", exc_info=True)

    def on_loop(self, read: Callable[[], T]) -> T:
        """Between two turns of the loop, all figures agree. If it is blocked, they stand still anyway."""
        future: concurrent.futures.Future[T] = concurrent.futures.Future()

        def call() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(read())
                except Exception as error:
                    future.set_exception(error)

        self.loop.call_soon_threadsafe(call)
        concurrent.futures.wait([future], _LOOP_SECONDS)
        return read() if future.cancel() else future.result()


@contextmanager
def serving(runtime: Runtime, watchdog: Watchdog, host: str, port: int) -> Iterator[int]:
    """Listens until the block ends, and gives the port. An empty host stands for every interface."""
    shown = f"[{host}]" if ":" in host else host
    try:
        server = _Server(runtime, watchdog, host, port)
    except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
        why = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot listen on {shown}:{port}: {why}; give --http another address") from None
    with server:
        threading.Thread(target=server.serve, name="setpoint-http", daemon=True).start()
        log.info("serving probes, metrics and the journal on %s:%d", shown, server.server_address[1])
        yield server.server_address[1]
