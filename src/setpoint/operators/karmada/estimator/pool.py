"""One connection for each cluster's estimator, made and mended in the background."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Protocol

from setpoint import Client, Context, NotFound
from setpoint.operators.karmada.api import Cluster
from setpoint.operators.karmada.estimator.address import Address, Service, addresses_of
from setpoint.operators.karmada.estimator.wire import Call
from setpoint.operators.karmada.options import Options

log = logging.getLogger("setpoint.scheduler.estimator")

FIRST_DELAY, LONGEST_DELAY, _GROWTH = 1.0, 120.0, 1.6
_LOOKUP_SECONDS = 10.0


class Connection(Protocol):
    async def ask(self, call: Call, seconds: float) -> int: ...

    async def broken(self) -> None: ...


Connect = Callable[[Address, Options], AbstractAsyncContextManager[Connection]]


class _Link:
    """The state of one cluster's connection."""

    def __init__(self) -> None:
        self.connection: Connection | None = None
        self.problem = "no connection yet"
        self.tried, self.cluster_changed = asyncio.Event(), asyncio.Event()
        self.task: asyncio.Task[None] | None = None


class Estimators:
    """It connects within `running`, from the first call of `start` on."""

    def __init__(self, options: Options, connect: Connect) -> None:
        self._options, self._connect = options, connect
        self._links: dict[str, _Link] = {}
        self._untried: list[_Link] = []  # of the clusters known at start-up
        self._tasks: asyncio.TaskGroup | None = None
        self._client: Client | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as self._tasks:
            try:
                yield
            finally:
                self._tasks = self._client = None
                for name in list(self._links):
                    self._close(name)

    async def start(self, ctx: Context) -> None:
        """Waits for one try at each cluster known at start-up, so that a restart changes no decision."""
        if self._client is None:
            self._client = ctx.client
            for cluster in ctx.list(Cluster, track=False):
                self.follow(cluster.metadata.name, cluster)
            self._untried = list(self._links.values())
        for link in self._untried:
            await link.tried.wait()
        self._untried = []

    def follow(self, name: str, cluster: Cluster | None) -> None:
        """Takes note of a cluster's appearance, change or removal."""
        left_out = self._options.disable_scheduler_estimator_in_pull_mode
        if cluster is None or (left_out and cluster.spec.sync_mode == "Pull"):
            self._close(name)
        elif name in self._links:
            self._links[name].cluster_changed.set()
        elif self._tasks and self._client:
            link = self._links[name] = _Link()
            link.task = self._tasks.create_task(self._keep(name, link, self._client))

    async def ask(self, cluster: str, call: Call) -> int:
        """Raises `OSError` or `ValueError` if there is no answer. It never waits for a connection."""
        link = self._links.get(cluster)
        if link is None or link.connection is None:
            raise ConnectionError(link.problem if link else "it is left out, as it is in pull mode")
        return await link.connection.ask(call, self._options.scheduler_estimator_timeout.total_seconds())

    def _close(self, name: str) -> None:
        if (link := self._links.pop(name, None)) and link.task:
            link.tried.set()
            link.task.cancel()

    async def _keep(self, cluster: str, link: _Link, client: Client) -> None:
        delay = FIRST_DELAY
        while True:
            link.cluster_changed.clear()
            try:
                await self._hold(cluster, link, client)
                problem, delay = "the connection broke", FIRST_DELAY
                link.cluster_changed.clear()
            except Exception as error:
                problem = str(error) or type(error).__name__
            if problem != link.problem:
                log.warning("cannot reach the estimator of %s: %r", cluster, problem)
            link.problem = problem
            link.tried.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await link.cluster_changed.wait()
            delay = min(delay * _GROWTH, LONGEST_DELAY)

    async def _hold(self, cluster: str, link: _Link, client: Client) -> None:
        """Returns when a connection that was made has broken."""
        options, problems = self._options, []
        namespace = options.scheduler_estimator_service_namespace
        name = f"{options.scheduler_estimator_service_prefix}-{cluster}"
        service = None
        with suppress(NotFound):
            async with asyncio.timeout(_LOOKUP_SECONDS):
                service = await client.get(Service, name, namespace=namespace)
        for address in addresses_of(service, namespace, name, options.scheduler_estimator_port):
            try:
                async with self._connect(address, options) as link.connection:
                    log.info("connected to the estimator of %s at %s", cluster, address)
                    link.problem = ""
                    link.tried.set()
                    return await link.connection.broken()
            except OSError as error:
                problems.append(str(error))
            finally:
                link.connection = None
        raise ConnectionError("; ".join(dict.fromkeys(problems)))
