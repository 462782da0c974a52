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
from setpoint._model.resource import Resource, group_of
from setpoint._reconcile.readers import Services
from setpoint._spec.options import HostPort, Options, host_port
from setpoint._spec.webhook import CONVERT_PATH, PROBE_PATH
from setpoint._webhooks import messages
from setpoint._webhooks.admission import Reviewer
from setpoint._webhooks.configurations import Service
from setpoint._webhooks.conversion.converter import Converter, Unconvertible, converter_for
from setpoint._webhooks.messages import Unanswerable
from setpoint._webhooks.probe import Probe
from setpoint._webhooks.reach import Home, pod_namespace
from setpoint._webhooks.routes import Route
from setpoint._webhooks.tls import Certificate, FolderCertificate

log = logger_named("setpoint")

DRAIN_SECONDS = 2.0  # for which a Service may still send calls to a Pod that is stopping
_OBJECTS_AT_ONCE = 50  # before the loop gets a turn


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

    def __init__(
        self, cluster: Cluster, services: Services, options: Options, home: Home, service: Service | None
    ) -> None:
        self._operator, self._options, self._home = services.operator, options, home
        self._api, self._service = cluster.api.branch(), service
        self._probe = Probe(self._api)
        self.reviewers = [
            Reviewer(each, cluster, self._api, services, home) for each in self._operator.webhooks
        ]
        answers: dict[str, Callable[[bytes], Awaitable[bytes]]] = {
            each.spec.path: partial(self._review, each) for each in self.reviewers
        }
        self.converters = {kind: Converter(each) for kind, each in self._operator.conversions.items()}
        if self.converters:
            answers[CONVERT_PATH] = self._convert
        self.routes = {path: Route(answer, cluster.environment.monotonic) for path, answer in answers.items()}
        self.started = asyncio.Event()
        self.address: HostPort | None = None  # once it listens
        self._port: _Port | None = None
        self._registration: _Registration | None = None
        self._tasks = TaskSet()

    @property
    def problem(self) -> str | None:
        """Why a Service should not send calls here, if so."""
        if self._port is not None and self._port.is_draining:
            return "this replica is stopping"
        return None if self.started.is_set() else "the webhooks are not served yet"

    def converts(self, kind: type[Resource]) -> bool:
        """If so, the server cannot list that kind until a replica is ready."""
        return (group_of(kind.api_version), kind.kind) in self.converters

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

            self._registration = self._registration_at(address) if folder is None else None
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
        self.address = address._replace(port=number)
        if self._registration is not None:
            await self._registration.start(number, self._tasks)
        log.info("serving webhooks on %s", self.address)

    def _registration_at(self, address: HostPort) -> _Registration:
        from setpoint._webhooks.by_service import ByService  # these need cryptography
        from setpoint._webhooks.by_url import ByUrl

        converters = list(self.converters.values())
        if self._service is not None:
            return ByService(self._operator, self._api, self._service, converters)
        return ByUrl(self._operator, self._api, self._home, self._probe, address, converters)

    async def _convert(self, body: bytes) -> bytes:
        request, objects = messages.conversion_request(body), []
        if self._probe.take_conversion(body):
            return messages.converted(request.uid, [], "this is a probe")
        try:
            for raw in map(bytes, request.objects):
                objects.append(converter_for(self.converters, raw).convert(raw, request.desired))
                if len(objects) % _OBJECTS_AT_ONCE == 0:
                    await asyncio.sleep(0)
        except Unconvertible as error:
            return messages.converted(request.uid, [], str(error))
        except (LookupError, ValueError, TypeError, AttributeError, RecursionError):
            raise Unanswerable(400, "the ConversionReview holds something that is no object") from None
        return messages.converted(request.uid, objects)

    async def _review(self, reviewer: Reviewer, body: bytes) -> bytes:
        if self._probe.is_in(body):
            return messages.allowed(messages.admission_request(body).uid, [], [])
        return await reviewer.answer(body)


def webhooks_for(
    cluster: Cluster, services: Services, options: Options, client: Client, in_memory: bool
) -> Webhooks | None:
    """None if there is nothing to serve, or no address to serve it on."""
    operator = services.operator
    for conversions in operator.conversions.values():
        conversions.check()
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
    home, service = Home("", lease_namespace, cluster.namespaces), None
    if options.webhook_service is not None:
        service = Service(*options.webhook_service.split("/"))
    elif namespace := pod_namespace(client):
        service = Service.of(operator.name, namespace)
    if service is not None:
        home = home._replace(namespace=service.namespace, secret=service.secret)
    return Webhooks(cluster, services, options, home, service)
