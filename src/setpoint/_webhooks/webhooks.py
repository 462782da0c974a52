"""All the webhooks of one running operator: what answers on each path, and the port's life cycle."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from setpoint._client.client import Client
from setpoint._client.tasks import TaskSet
from setpoint._cluster.cluster import Cluster
from setpoint._model.errors import UsageError
from setpoint._model.printable import logger_named
from setpoint._reconcile.readers import Services
from setpoint._spec.options import Options, host_port
from setpoint._spec.webhook import PROBE_PATH
from setpoint._webhooks import messages
from setpoint._webhooks.admission import Reviewer
from setpoint._webhooks.probe import Probe
from setpoint._webhooks.reach import Home, pod_namespace
from setpoint._webhooks.routes import Route
from setpoint._webhooks.tls import Certificate, FolderCertificate

log = logger_named("setpoint")

DRAIN_SECONDS = 2.0  # for which a Service may still send calls to a Pod that is stopping


class _Registration(Protocol):
    async def prepare(self, certificate: Certificate) -> None: ...

    async def start(self, port: int, tasks: TaskSet) -> None: ...

    async def stop(self) -> None: ...


class _Port(Protocol):
    is_draining: bool

    async def close(self) -> None: ...


class Webhooks:
    """Every replica serves them, leader or not. Without an address they answer only through `routes`.

    `start` returns once the API server will call this process, and trust it.
    """

    def __init__(self, cluster: Cluster, services: Services, options: Options, home: Home) -> None:
        self._operator, self._options, self._home = services.operator, options, home
        self._api = cluster.api.branch()
        self._probe = Probe(self._api)
        self.reviewers = [
            Reviewer(each, cluster, self._api, services, home) for each in self._operator.webhooks
        ]
        answers: dict[str, Callable[[bytes], Awaitable[bytes]]] = {
            each.spec.path: partial(self._review, each) for each in self.reviewers
        }
        self.routes = {path: Route(answer, cluster.environment.monotonic) for path, answer in answers.items()}
        self.started = asyncio.Event()
        self._port: _Port | None = None
        self._registration: _Registration | None = None
        self._tasks = TaskSet()

    @property
    def problem(self) -> str | None:
        """Why a Service should not send calls here, if so."""
        if self._port is not None and self._port.is_draining:
            return "this replica is stopping"
        return None if self.started.is_set() else "the webhooks are not served yet"

    async def start(self) -> None:
        if (text := self._options.webhooks) is not None:
            await self._serve(text)
        self.started.set()

    async def failure(self) -> None:
        await self._tasks.first_failure()

    async def drain(self) -> None:
        """Goes on answering while a Service learns that this replica is stopping."""
        if self._port is not None and self.started.is_set() and self._home.namespace:
            self._port.is_draining = True
            await asyncio.sleep(DRAIN_SECONDS)

    async def stop(self) -> None:
        (registration, self._registration), (port, self._port) = (
            (self._registration, None),
            (self._port, None),
        )
        self.started.clear()
        try:
            await self._tasks.cancel()
            if registration is not None:
                await registration.stop()
        finally:
            if port is not None:
                await port.close()

    async def _serve(self, text: str) -> None:
        address, folder = host_port(text), self._options.webhook_cert_dir
        try:
            from setpoint._webhooks.server import Port  # slow to import

            if folder is None:
                from setpoint._webhooks.by_url import ByUrl

                self._registration = ByUrl(self._operator, self._api, self._home, self._probe, address)
        except ModuleNotFoundError as error:
            raise UsageError(
                f"serving webhooks needs the package {error.name}; install setpoint's `webhooks` extra"
            ) from None
        certificate = Certificate() if folder is None else FolderCertificate(folder)
        if self._registration is not None:
            await self._registration.prepare(certificate)
        probe = Route(self._probe.answer, self._api.environment.monotonic)
        self._port = port = Port({**self.routes, PROBE_PATH: probe})
        number = await port.open(address, certificate.context)
        if self._registration is not None:
            await self._registration.start(number, self._tasks)
        log.info("serving webhooks on %s", address._replace(port=number))

    async def _review(self, reviewer: Reviewer, body: bytes) -> bytes:
        if self._probe.is_in(body):
            return messages.allowed(messages.admission_request(body).uid, [], [])
        return await reviewer.answer(body)


def webhooks_for(
    cluster: Cluster, services: Services, options: Options, client: Client, in_memory: bool
) -> Webhooks | None:
    """None if there is nothing to serve, or no address to serve it on."""
    operator = services.operator
    if not operator.webhook_titles:
        if options.webhooks is not None:
            log.warning("%s has no webhook, so nothing is served on %s", operator.name, options.webhooks)
        return None
    if options.webhooks is None and not in_memory:
        log.warning(
            "without --webhooks HOST:PORT, these are not served: %s", ", ".join(operator.webhook_titles)
        )
        return None
    has_lease = options.leader_elect or options.lease_namespace
    lease_namespace = (options.lease_namespace or client._namespace) if has_lease else ""
    return Webhooks(
        cluster, services, options, Home(pod_namespace(client), lease_namespace, cluster.namespaces)
    )
