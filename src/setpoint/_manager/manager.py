"""The life cycle of a running operator. `Operator.run`, the CLI, `running` and the simulator all use it."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from setpoint._admin.watchdog import Watchdog
from setpoint._client.client import Client
from setpoint._client.limiter import TokenBucket
from setpoint._client.transport import Fence
from setpoint._cluster.cluster import Cluster
from setpoint._controller.controller import Controller, PassObserver
from setpoint._journal.journal import Journal
from setpoint._manager.leader import Elector
from setpoint._model.errors import DefinitionError
from setpoint._model.printable import logger_named
from setpoint._reconcile.keys import KeyState
from setpoint._spec.operator import OperatorSpec
from setpoint._spec.options import Options

log = logger_named("setpoint")

# How long a stop waits for passes, for Events, and for cancelled tasks. The process has 5 s in all.
_PASS_SECONDS, _EVENT_SECONDS, _CANCEL_SECONDS = 3.5, 0.3, 0.2
_LEADERS_PASS_SECONDS = 2.5  # a standby must lead within 3 s, and cannot before the passes have ended


@dataclass(frozen=True)
class Hooks:
    """What differs between those who start a manager."""

    watchdog: bool = True  # a thread that reports a blocked loop; tests block theirs on purpose
    on_lease_lapsed: Callable[[str], None] | None = None  # called from that thread, while the loop is blocked
    observer: PassObserver | None = None


class Manager:
    """Starts an operator's parts in order, and stops them in reverse.

    The order is: its own ports, the caches, the Leases, the controllers. So a standby answers probes and
    keeps its caches warm. A Lease is released only once no pass can write any more. The first part that
    fails stops all the others, and `run` raises its error. A manager runs once.
    """

    def __init__(self, spec: OperatorSpec, client: Client, options: Options, hooks: Hooks) -> None:
        if not spec.controllers:
            raise DefinitionError(
                f"{spec.name} has no controllers; put @operator.controller(Kind) on a function"
            )
        api, self.name, self._options, self._hooks = client._api, spec.name, options, hooks
        names = dict.fromkeys(filter(None, (options.lease_name or spec.name, options.former_lease_name)))
        namespace = options.lease_namespace or client._namespace
        self._electors = [Elector(api, name, namespace, options) for name in names if options.leader_elect]
        self._fence = self._check_leases if self._electors else None
        limiter = None
        if options.qps is not None:
            burst = options.burst or math.ceil(options.qps)
            limiter = TokenBucket(options.qps, burst, api.environment.monotonic)
        self.cluster = Cluster(api, spec.name, fence=self._fence, limiter=limiter)
        self.journal = Journal()
        self.controllers = [
            Controller(each, self.cluster, self.journal, self._fence_for, hooks.observer)
            for each in spec.controllers
        ]
        self.leading = False
        self.ports: list[int] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._working: list[asyncio.Task[None]] = []
        self._failure: asyncio.Future[None] | None = None

    @property
    def leases(self) -> dict[str, bool]:
        return {each.name: each.is_held for each in self._electors}

    @property
    def idle(self) -> bool:
        """No pass is under way or queued. Timers may be set."""
        return all(each.started and not each.active and not each.queue for each in self.controllers)

    async def run(self) -> None:
        """Runs until cancelled, or raises what makes going on pointless."""
        with ExitStack() as stack:
            watchdog, options = Watchdog(self, self._while_blocked), self._options
            if self._hooks.watchdog:
                stack.enter_context(watchdog)
            if options.http or options.probes or options.metrics:
                from setpoint._admin.server import serving  # slow to import

                self.ports = stack.enter_context(serving(self, watchdog, options))
            await self._run_parts()

    async def _run_parts(self) -> None:
        self._failure = asyncio.get_running_loop().create_future()
        try:
            self._start(self.cluster.run())
            self._start(self._lead())
            await asyncio.shield(self._failure)
        except asyncio.CancelledError:
            await self._finish_passes()
            raise
        finally:
            self._failure.cancel()
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=_CANCEL_SECONDS)
            if self._electors and all(task.done() for task in self._working):
                await asyncio.gather(*(each.release() for each in self._electors))

    async def _lead(self) -> None:
        for elector in self._electors:  # every replica takes them in this order, so none waits in a circle
            await elector.acquire()
            self._start(elector.hold())
        self.leading = True
        self._working = [self._start(controller.run()) for controller in self.controllers]
        for informer in self.cluster.cache.informers.values():
            await informer.synced.wait()
        log.info("%s is running: %s", self.name, ", ".join(each.name for each in self.controllers))

    async def _finish_passes(self) -> None:
        for controller in self.controllers:
            controller.stop()
        # Not strict: before the lead is won, nothing is working.
        busy = [task for task, each in zip(self._working, self.controllers, strict=False) if each.started]
        seconds = _LEADERS_PASS_SECONDS if self._electors else _PASS_SECONDS
        if busy and (await asyncio.wait(busy, timeout=seconds))[1]:
            late = (str(state) for controller in self.controllers for state in controller.active)
            log.warning("stopping, and cancelling the passes of %s", ", ".join(late))
        with suppress(TimeoutError):
            async with asyncio.timeout(_EVENT_SECONDS):
                await self.cluster.events.idle.wait()

    def _fence_for(self, state: KeyState) -> Fence | None:
        return self._fence

    def _check_leases(self) -> None:
        for elector in self._electors:
            elector.check()

    def _while_blocked(self) -> None:
        for elector in self._electors:
            if elector.lapsed and self._hooks.on_lease_lapsed is not None:
                self._hooks.on_lease_lapsed(f"lost {elector.title}: the event loop is still blocked")

    def _start(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        task.add_done_callback(self._ended)
        self._tasks.append(task)
        return task

    def _ended(self, task: "asyncio.Task[None]") -> None:
        error = None if task.cancelled() else task.exception()
        if error is not None and self._failure is not None and not self._failure.done():
            self._failure.set_exception(error)


async def connect_and_run(spec: OperatorSpec, options: Options, hooks: Hooks) -> None:
    """Runs a manager on the cluster that the options name."""
    async with Client._connect(options.kubeconfig, options.context, options.server) as client:
        await Manager(spec, client, options, hooks).run()
