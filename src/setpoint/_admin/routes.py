"""What each path of the operator's own port answers, and to whom."""

import asyncio
import concurrent.futures
import ipaddress
import json
import re
from collections.abc import Callable
from email.message import Message
from typing import NamedTuple, TypeVar
from urllib.parse import parse_qsl, urlsplit

from setpoint._admin import probes, report
from setpoint._admin.authorization import Authorizer
from setpoint._admin.view import OperatorView
from setpoint._admin.watchdog import Watchdog
from setpoint._model.errors import UsageError

PROBES, METRICS, JOURNAL = ("/healthz", "/livez", "/readyz"), ("/metrics",), ("/journal", "/ui")

T = TypeVar("T")
_LOOP_SECONDS = 1.0
_ISTIO_INBOUND = "127.0.0.6"  # its sidecar hands on outside callers from this address


class Answer(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: tuple[tuple[str, str], ...] = ()


def _verdict(problems: list[str]) -> Answer:
    return Answer(500, "\n".join([*problems, ""]).encode()) if problems else Answer(200, b"ok")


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


class Routes:
    """Make it on the loop. `answer` is called from the server's threads."""

    def __init__(
        self,
        operator: OperatorView,
        watchdog: Watchdog,
        authorizer: Authorizer | None,
        *,
        lenient_healthz: bool,
    ) -> None:
        self._operator, self._watchdog, self._authorizer = operator, watchdog, authorizer
        self._liveness = ("/livez", "/healthz") if lenient_healthz else ("/livez",)
        self._loop = asyncio.get_running_loop()

    def answer(self, served: tuple[str, ...], target: str, peer: str, headers: Message) -> Answer:
        try:
            url = urlsplit(target)
        except ValueError:
            return Answer(400, b"that is not a URL\n")
        if "/ui" in served and f"{url.path}/".startswith("/ui/"):
            return self._page(url.path, dict(parse_qsl(url.query)), peer, headers)
        if url.path not in served:
            return Answer(404, f"there are {', '.join(served)}\n".encode())
        if url.path == "/readyz":
            return _verdict(probes.unready(self._operator))
        if url.path in self._liveness:
            return _verdict(probes.stuck(self._watchdog))
        if url.path == "/healthz":
            return _verdict(probes.unhealthy(self._operator, self._watchdog))
        if url.path == "/metrics":
            return self._metrics(headers)
        status, found = self._journal(dict(parse_qsl(url.query)), peer, headers)
        body = json.dumps({"operator": self._operator.name, **found}, default=repr)
        return Answer(status, body.encode(), "application/json")

    def _metrics(self, headers: Message) -> Answer:
        from setpoint._admin import metrics  # slow to import, and not everyone scrapes

        if self._authorizer is not None:
            status = self._authorizer.status_for(headers.get("Authorization", ""), "/metrics")
            if status != 200:
                return Answer(status, b"this takes a bearer token whose user may get /metrics\n")
        collected = self.on_loop(lambda: metrics.collect(self._operator))
        return Answer(200, metrics.render(collected), metrics.CONTENT_TYPE)

    def _page(self, path: str, query: dict[str, str], peer: str, headers: Message) -> Answer:
        from setpoint._admin.page import answers  # which costs nothing until someone looks

        if not is_local(peer, headers):
            return Answer(403, b"the page answers loopback callers only; use `kubectl port-forward`\n")
        return Answer(
            *answers.answer(self._operator, self._watchdog, self._loop, path, query), answers.HEADERS
        )

    def _journal(self, query: dict[str, str], peer: str, headers: Message) -> tuple[int, report.Report]:
        if not is_local(peer, headers):
            return 403, {"error": "the journal answers loopback callers only; use `kubectl port-forward`"}
        asked = query.get("kind", ""), query.get("name", "")
        try:
            return 200, report.spell_out(
                self.on_loop(lambda: report.gather(self._operator, self._loop, *asked))
            )
        except UsageError as error:
            return 404, {"error": str(error)}

    def on_loop(self, read: Callable[[], T]) -> T:
        """Calls `read` on the loop, where all figures agree. If the loop is blocked, it is called here."""
        future: concurrent.futures.Future[T] = concurrent.futures.Future()

        def call() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(read())
                except Exception as error:
                    future.set_exception(error)

        self._loop.call_soon_threadsafe(call)
        concurrent.futures.wait([future], _LOOP_SECONDS)
        return read() if future.cancel() else future.result()
