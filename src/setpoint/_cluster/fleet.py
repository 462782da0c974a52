"""The further clusters that passes reach through `ctx.cluster`. Each is connected while some key reads it."""

import asyncio
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

from setpoint._cache import cache
from setpoint._cache.topics import Subscription, Topic
from setpoint._client.api import Api
from setpoint._client.config import Config
from setpoint._client.environment import Environment
from setpoint._client.kubeconfig import config_from
from setpoint._client.tasks import TaskSet
from setpoint._client.transport import Fence, Transport
from setpoint._cluster.access import Access
from setpoint._cluster.cluster import Cluster
from setpoint._cluster.memory import give_back
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource
from setpoint._spec.scope import Scope

SLOW_SECONDS = 0.25
_MANY = 8  # members, whose memory is worth a collection
_IDLE_SECONDS = 5.0  # after which the connections for requests are closed; those of watches stay

on_slow_request: ContextVar[Callable[[], None] | None] = ContextVar("on_slow_request", default=None)
"""Set in the task of a pass. It hands the pass's place among the workers to a new one."""


class _Pace:
    """What all the branches of one member's Api share."""

    def __init__(self) -> None:
        self.was_slow = False
        self.idle_timer: asyncio.TimerHandle | None = None


class _RemoteApi(Api):
    """A request that is slow, or that follows a slow one, holds no worker."""

    def __init__(self, transport: Transport, environment: Environment) -> None:
        super().__init__(transport, environment)
        self.pace = _Pace()

    async def send(self, *request: Any, **options: Any) -> bytes:
        loop, pace, began = asyncio.get_running_loop(), self.pace, self.environment.monotonic()
        step_aside = on_slow_request.get()

        def is_slow() -> None:
            pace.was_slow = True
            if step_aside is not None:
                step_aside()

        timer = loop.call_later(0 if pace.was_slow else SLOW_SECONDS, is_slow)
        try:
            return await super().send(*request, **options)
        finally:
            timer.cancel()
            pace.was_slow = self.environment.monotonic() - began >= SLOW_SECONDS
            if pace.idle_timer is not None:
                pace.idle_timer.cancel()
            pace.idle_timer = loop.call_later(_IDLE_SECONDS, self.transport.drop_idle)


class Member(Topic):
    """One kubeconfig's cluster. It never wakes its subscribers: they only keep it connected."""

    __slots__ = ("_accesses", "_linger", "_name", "_unused", "cluster")

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self.cluster: Cluster | None = cluster  # None once it is disconnected
        self._name = cluster.name
        self._accesses: dict[str, Access] = {}
        self._unused = asyncio.Event()
        self._linger: asyncio.TimerHandle | None = None

    def access(self, who: str, reads: Iterable[Scope[Resource]], writes: Iterable[Scope[Resource]]) -> Access:
        """The first call for a controller starts the informers of its remote kinds."""
        assert self.cluster is not None
        if who not in self._accesses:
            self._accesses[who] = Access(who, self.cluster, reads, writes)
        return self._accesses[who]

    async def run(self, tasks: TaskSet, forget: Callable[[], object]) -> None:
        cluster = self.cluster
        assert cluster is not None
        try:
            await self._unused.wait()
            while self.subscribers():  # a key came back just in time
                self._unused.clear()
                await self._unused.wait()
        finally:
            forget()
            self.cluster, self._accesses = None, {}
            cluster.api.transport.close()
            await tasks.cancel()
            cluster.cache.close()

    def close(self) -> None:
        if self._linger is not None:
            self._linger.cancel()
        self._linger = asyncio.get_running_loop().call_later(cache.LINGER_SECONDS, self._unused.set)

    def describe(self) -> Subscription:
        return Subscription("cluster", name=self._name)


class Fleet:
    """Equal kubeconfigs share one member, and members share nothing. None can end the operator."""

    def __init__(
        self,
        source: str,
        environment: Environment,
        fence: Fence | None,
        connect: Callable[[Config], Transport],
    ) -> None:
        self.members: dict[tuple[bytes, bool], Member] = {}
        self._source, self._environment, self._fence, self._connect = source, environment, fence, connect
        self._tasks: TaskSet | None = None
        self._most = 0  # members at once, since memory was last given back

    @property
    def clusters(self) -> list[Cluster]:
        return [cluster for member in list(self.members.values()) if (cluster := member.cluster)]

    def start(self, tasks: TaskSet) -> None:
        self._tasks = tasks

    def member(self, kubeconfig: str | bytes, name: str | None, trusted: bool) -> Member:
        if not isinstance(kubeconfig, (str, bytes)):
            raise UsageError(
                f"ctx.cluster takes a kubeconfig's text or bytes, not a {type(kubeconfig).__name__}"
            )
        raw = kubeconfig.encode(errors="replace") if isinstance(kubeconfig, str) else kubeconfig
        key = sha256(raw).digest(), bool(trusted)
        if (member := self.members.get(key)) is None:
            assert self._tasks is not None
            transport = self._connect(config_from(raw, trusted=trusted))
            name = name or urlsplit(transport.where.split()[0]).netloc or transport.where
            cluster = Cluster(
                _RemoteApi(transport, self._environment), self._source, name=name, fence=self._fence
            )
            member = self.members[key] = Member(cluster)
            cluster.start(tasks := self._tasks.sibling())
            self._tasks.start(member.run(tasks, partial(self._forget, key)))
            self._most = max(self._most, len(self.members))
        return member

    def _forget(self, key: tuple[bytes, bool]) -> None:
        del self.members[key]
        if self._most >= _MANY and len(self.members) <= self._most // 2:
            self._most = len(self.members)
            asyncio.get_running_loop().call_later(cache.LINGER_SECONDS, give_back)
