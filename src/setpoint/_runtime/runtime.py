"""One run of an operator: starts its watches and controllers, and stops them in order."""

import asyncio
import logging
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import Any, Protocol

from setpoint._cache.cache import Cache
from setpoint._client.api import Api
from setpoint._model.errors import DefinitionError
from setpoint._runtime.controller import Controller
from setpoint._runtime.declaration import Declaration
from setpoint._runtime.events import Events
from setpoint._runtime.journal import Journal

log = logging.getLogger("setpoint")

# How long a stop waits for passes, for Events, and for cancelled tasks. The process has 5 s in all.
_PASS_SECONDS, _EVENT_SECONDS, _CANCEL_SECONDS = 3.5, 0.3, 0.2
_LEADERS_PASS_SECONDS = 2.5  # a standby must lead within 3 s, and cannot before the passes have ended


class Leadership(Protocol):
    def check(self) -> None:
        """Raises unless we may write now."""

    async def acquire(self) -> None: ...

    async def hold(self) -> None:
        """Renews for ever, and raises when the lead is lost."""

    async def release(self) -> None: ...


class Runtime:
    def __init__(
        self, name: str, declarations: Sequence[Declaration], api: Api, leadership: Leadership | None = None
    ) -> None:
        if not declarations:
            raise DefinitionError(f"{name} has no controllers; put @operator.controller(Kind) on a function")
        self.name, self.api, self.leadership = name, api, leadership
        fence = leadership.check if leadership else None
        self.writer = api.branch(fence)
        self.cache = Cache(api)
        self.journal = Journal()
        self.events = Events(api.branch(fence), name)
        self.controllers = [Controller(self, declaration) for declaration in declarations]
        self.leading = False
        self._tasks: list[asyncio.Task[None]] = []
        self._working: list[asyncio.Task[None]] = []
        self._failure: asyncio.Future[None] | None = None

    @property
    def ready(self) -> bool:
        return all(feed.filled.is_set() for feed in self.cache.feeds.values())

    @property
    def idle(self) -> bool:
        """No pass is under way or queued. Timers may be set."""
        return all(each.started and not each.active and not each.queue for each in self.controllers)

    async def run(self) -> None:
        """Runs until cancelled, or raises what makes going on pointless."""
        self._failure = asyncio.get_running_loop().create_future()
        try:
            for feed in self.cache.feeds.values():  # a standby keeps its caches warm too
                self._start(feed.run())
            self._start(self.events.run())
            self._start(self._lead())
            await asyncio.shield(self._failure)
        except asyncio.CancelledError:
            await self._finish_work()
            raise
        finally:
            self._failure.cancel()
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=_CANCEL_SECONDS)
            # Only once no pass can write any more.
            if self.leadership is not None and all(task.done() for task in self._working):
                await self.leadership.release()

    async def _lead(self) -> None:
        if self.leadership is not None:
            await self.leadership.acquire()
            self._start(self.leadership.hold())
        self.leading = True
        self._working = [self._start(controller.run()) for controller in self.controllers]
        for feed in self.cache.feeds.values():
            await feed.filled.wait()
        log.info("%s is running: %s", self.name, ", ".join(each.name for each in self.controllers))

    async def _finish_work(self) -> None:
        for controller in self.controllers:
            controller.stop()
        # Not strict: before the lead is won, nothing is working.
        busy = [task for task, each in zip(self._working, self.controllers, strict=False) if each.started]
        seconds = _PASS_SECONDS if self.leadership is None else _LEADERS_PASS_SECONDS
        if busy and (await asyncio.wait(busy, timeout=seconds))[1]:
            late = (str(state) for controller in self.controllers for state in controller.active)
            log.warning("stopping, and cancelling the passes of %s", ", ".join(late))
        with suppress(TimeoutError):
            async with asyncio.timeout(_EVENT_SECONDS):
                await self.events.idle.wait()

    def _start(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        task.add_done_callback(self._ended)
        self._tasks.append(task)
        return task

    def _ended(self, task: "asyncio.Task[None]") -> None:
        error = None if task.cancelled() else task.exception()
        if error is not None and self._failure is not None and not self._failure.done():
            self._failure.set_exception(error)
