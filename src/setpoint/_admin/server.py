"""The operator's own ports. They are served from threads, to answer while a pass blocks the loop."""

import logging
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from setpoint._admin.authorization import Authorizer
from setpoint._admin.routes import JOURNAL, METRICS, PROBES, Routes
from setpoint._admin.tls import ServingTls
from setpoint._admin.view import OperatorView
from setpoint._admin.watchdog import Watchdog
from setpoint._model.errors import UsageError
from setpoint._model.printable import logger_named
from setpoint._spec.options import HostPort, Options, host_port

log = logger_named("setpoint")

_PARTS = {"probes": PROBES, "metrics": METRICS, "the journal": JOURNAL}


class _Handler(BaseHTTPRequestHandler):
    server: "_Server"
    timeout = 10

    def do_GET(self) -> None:
        server, peer = self.server, self.client_address[0]
        status, body, content_type, headers = server.routes.answer(
            server.paths, self.path, peer, self.headers
        )
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    block_on_close = False
    request_queue_size = 64

    def __init__(
        self, routes: Routes, paths: tuple[str, ...], tls: ServingTls | None, host: str, port: int
    ) -> None:
        self.routes, self.paths, self._tls = routes, paths, tls
        self._closing = False
        self._both = not host and socket.has_dualstack_ipv6()
        self.address_family = socket.AF_INET6 if self._both or ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        if self._both:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, peer = super().get_request()
        if self._tls is not None:  # the handshake is left to the caller's own thread, where it may be slow
            context = self._tls.context()
            connection = context.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, peer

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


@contextmanager
def serving(operator: OperatorView, watchdog: Watchdog, options: Options) -> Iterator[list[int]]:
    """Listens on the options' addresses until the block ends, and gives the ports."""
    wanted = (options.http, list(_PARTS)), (options.probes, ["probes"]), (options.metrics, ["metrics"])
    parts_at: dict[HostPort, dict[str, None]] = {}
    for text, names in wanted:
        if text is not None:
            parts_at.setdefault(host_port(text), {}).update(dict.fromkeys(names))
    authorizer = Authorizer(operator.cluster.api.branch()) if options.metrics_auth else None
    routes = Routes(operator, watchdog, authorizer, lenient_healthz=options.lenient_healthz)
    tls = ServingTls(options) if options.tls else None
    with ExitStack() as stack:
        ports = []
        for address, parts in parts_at.items():
            paths = tuple(path for part in parts for path in _PARTS[part])
            try:
                server = stack.enter_context(_Server(routes, paths, tls, *address))
            except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
                why = getattr(error, "strerror", None) or error
                whose = "--http" if "the journal" in parts else f"the {' and '.join(parts)}"
                raise UsageError(f"cannot listen on {address}: {why}; give {whose} another address") from None
            threading.Thread(target=server.serve, name="setpoint-http", daemon=True).start()
            ports.append(server.server_address[1])
            what = " and ".join(", ".join(parts).rsplit(", ", 1))
            log.info("serving %s on %s", what, address._replace(port=ports[-1]))
        yield ports
