"""The life cycle of a running operator. `Operator.run`, the CLI, `running` and the simulator all use it."""

import asyncio
import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from setpoint._admin.watchdog import Watchdog
from setpoint._client.client import Client
from setpoint._client.config import Config
from setpoint._client.limiter import TokenBucket
from setpoint._client.tasks import TaskSet
from setpoint._client.transport import Fence, HttpTransport, Transport
from setpoint._cluster.cluster import Cluster
from setpoint._cluster.fleet import Fleet
from setpoint._controller.controller import Controller, PassObserver, share_queues
from setpoint._controller.observers import Observer
from setpoint._controller.once import OnePassController
from setpoint._controller.shards import SINGLETONS, shard_of
from setpoint._controller.sources import SourceRunner
from setpoint._journal.journal import Journal
from setpoint._manager.leader import Elector
from setpoint._manager.lifespans import Lifespans, Overrides
from setpoint._manager.mandate import SHARDS_ANNOTATION, wait_out_old_shards
from setpoint._manager.whereabouts import JOURNAL_ANNOTATION, whereabouts
from setpoint._model.errors import DefinitionError
from setpoint._model.printable import logger_named
from setpoint._reconcile.keys import KeyState
from setpoint._reconcile.readers import Services
from setpoint._spec.operator import OperatorSpec
from setpoint._spec.options import Options
from setpoint._webhooks.reach import pod_namespace

if TYPE_CHECKING:
    from setpoint._manager.sharder import Sharder
    from setpoint._webhooks.webhooks import Webhooks

log = logger_named("setpoint")

# How long a stop waits for passes, for Events, and for cancelled tasks. The process has 5 s in all.
_PASS_SECONDS, _EVENT_SECONDS, _CANCEL_SECONDS = 3.5, 0.3, 0.2
_STOP_SECONDS, _FAILED_SECONDS = 4.3, 2.0  # by when the lifespans must have ended
_LEADERS_PASS_SECONDS = 2.5  # a standby must lead within 3 s, and cannot before the passes have ended


class Hooks(Struct, frozen=True):
    """What differs between those who start a manager."""

    watchdog: bool = True  # a thread that reports a blocked loop; tests block theirs on purpose
    on_lease_lapsed: Callable[[str], None] | None = None  # called from that thread, while the loop is blocked
    observer: PassObserver | None = None
    overrides: Overrides = {}
    connect: Callable[[Config], Transport] = HttpTransport  # to a further cluster
    webhooks: Literal["on a port", "in memory", "elsewhere"] = "on a port"
    dry_run: bool = False  # nothing is stored: each key gets one pass, and no leader's lifespan is entered


class Manager:
    """Starts an operator's parts in order, and stops them in reverse.

    The order is: its own ports, the lifespans, the webhooks, the caches and sources, the Leases, the
    leader's lifespans, the controllers. So a standby answers probes and reviews, and keeps its caches warm.
    A Lease is released only once no pass can write any more. The first part that fails stops all the others,
    and `run` raises its error. A manager runs once. With shards the controllers start at once, and the
    Sharder gives them keys.
    """

    sharder: "Sharder | None"

    def __init__(self, spec: OperatorSpec, client: Client, options: Options, hooks: Hooks) -> None:
        if not (spec.controllers or spec.webhook_titles):
            raise DefinitionError(
                f"{spec.name} has no controllers; put @operator.controller(Kind) on a function"
            )
        api, self.name, self._options, self._hooks = client._api, spec.name, options, hooks
        names = dict.fromkeys(filter(None, (options.lease_name or spec.name, options.former_lease_name)))
        namespace = options.lease_namespace or client._namespace
        self._electors = [Elector(api, name, namespace, options) for name in names if options.leader_elect]
        for elector in self._electors[1:]:
            elector.follow(self._electors[0])
        self._api, self._lease_namespace, self._pod_namespace = api, namespace, pod_namespace(client)
        self._fence = self._check_leases if self._electors else None
        events_fence = self._check_mandate if options.shards else self._fence
        limiter = None
        if options.qps is not None:
            burst = options.burst or math.ceil(options.qps)
            limiter = TokenBucket(options.qps, burst, api.environment.monotonic)
        watched = tuple(dict.fromkeys(options.watch_namespaces))
        self.cluster = Cluster(
            api, spec.event_source or spec.name, fence=events_fence, limiter=limiter, namespaces=watched
        )
        self.fleet = Fleet(spec.event_source or spec.name, api.environment, events_fence, hooks.connect)
        services = self._services = Services(spec, self.fleet, dry_run=hooks.dry_run)
        self.sources = [SourceRunner(each, self.cluster, services) for each in spec.sources]
        services.sources = {each.source: each for each in self.sources}
        self._lifespans = Lifespans(services, hooks.overrides)
        self.webhooks: Webhooks | None = None
        if hooks.webhooks != "elsewhere" and (spec.webhook_titles or spec.conversions or options.webhooks):
            from setpoint._webhooks.webhooks import webhooks_for  # slow to import

            self.webhooks = webhooks_for(
                self.cluster, services, options, client, hooks.webhooks == "in memory"
            )
        self.journal = Journal()
        make = OnePassController if hooks.dry_run else Controller
        self.controllers = [
            make(each, self.cluster, services, self.journal, self._fence_for, options, hooks.observer)
            for each in spec.controllers
        ]
        share_queues(self.controllers)
        self._observers = [Observer(each, self.controllers) for each in spec.observers]
        self.sharder = None
        if options.shards:
            from setpoint._manager.sharder import Sharder  # slow to import

            leader = self._electors[0]
            self.sharder = Sharder(api, leader, namespace, options, self.controllers, self._catch_up)
        self.leading = False
        self.ports: list[int] = []
        self._tasks, self._renewals = TaskSet(), TaskSet()
        self._working: list[asyncio.Task[None]] = []

    @property
    def leases(self) -> dict[str, bool]:
        return {each.name: each.is_held for each in self._electors}

    @property
    def idle(self) -> bool:
        """No pass or call of a source is under way or queued. Timers may be set."""
        return all(each.idle for each in self.controllers) and all(each.idle for each in self.sources)

    @property
    def entering(self) -> str | None:
        return self._lifespans.entering

    async def run(self) -> None:
        """Runs until cancelled, or raises what makes going on pointless."""
        with ExitStack() as stack:
            watchdog, options = Watchdog(self, self._while_blocked), self._options
            if self._hooks.watchdog:
                stack.enter_context(watchdog)
            if options.http or options.probes or options.metrics:
                from setpoint._admin.server import serving  # slow to import

                self.ports = stack.enter_context(serving(self, watchdog, options))
            for leader in self._electors[:1]:
                found = whereabouts(leader.identity, self.name, options, self.ports, self._pod_namespace)
                leader.annotations[JOURNAL_ANNOTATION] = str(found)
            await self._run_parts()

    async def _run_parts(self) -> None:
        loop, tasks = asyncio.get_running_loop(), self._tasks
        stopped_at = None
        try:
            tasks.start(self._lifespans.tasks.first_failure())
            tasks.start(self._start_parts())
            await tasks.first_failure()
        except asyncio.CancelledError:
            stopped_at = loop.time()
            draining = [tasks.start(self.webhooks.drain())] if self.webhooks else []
            await self._finish_passes()
            await asyncio.gather(*draining)
            raise
        finally:
            if (failure := await self._stop_parts(stopped_at)) and stopped_at is not None:
                raise failure

    async def _start_parts(self) -> None:
        tasks = self._tasks
        await self._lifespans.enter(leader_only=False)
        if self.webhooks is not None:
            tasks.start(self.webhooks.failure())
            await self.webhooks.start()
        self.cluster.start(tasks)
        self.fleet.start(tasks)
        for source in self.sources:
            tasks.start(source.run())
        if self.sharder is None:
            await self._lead()
        else:
            tasks.start(self.sharder.run())
            tasks.start(self._lead())
        await self._work()

    async def _lead(self) -> None:
        tasks = self._tasks
        for elector in self._electors:  # every replica takes them in this order, so none waits in a circle
            await elector.acquire()
            self._renewals.start(elector.hold())
            tasks.start(self._renewals.first_failure())
        if self._electors:
            leader = self._electors[0]
            await wait_out_old_shards(self._api, leader, self._lease_namespace, self._options)
            if self.sharder is None:
                leader.annotations[SHARDS_ANNOTATION] = None
            else:
                await self.sharder.lead(leader)
            if leader.predecessor is not None:
                self._catch_up()
        if not self._hooks.dry_run:
            await self._lifespans.enter(leader_only=True)
        self.leading = True
        for controller in self.controllers if self.sharder else ():
            if controller.kind is None:
                tasks.start(controller.serve([SINGLETONS]))

    def _catch_up(self) -> None:
        """Whoever takes keys over must read nothing older than their last holder's writes."""
        for cluster in (self.cluster, *self.fleet.clusters):
            cluster.cache.relist()
        for source in self.sources:
            source.invalidate_all()

    async def _work(self) -> None:
        tasks = self._tasks
        for observer in self._observers:
            observer.start()
        self._working = [tasks.start(controller.run()) for controller in self.controllers]
        for informer in [each for each in self.cluster.cache.informers.values() if each.required]:
            await informer.synced.wait()
        log.info("%s is running: %s", self.name, ", ".join(c.name for c in self.controllers) or "webhooks")

    async def _stop_parts(self, stopped_at: float | None) -> BaseException | None:
        """Returns what a lifespan raised as it ended. A failure leaves less time than a stop."""
        now, cancelled_at = asyncio.get_running_loop().time(), self._api.environment.monotonic()
        await self._tasks.cancel(_CANCEL_SECONDS)
        if self.webhooks is not None:
            await self.webhooks.stop()
        deadline = now + _FAILED_SECONDS if stopped_at is None else stopped_at + _STOP_SECONDS
        handover = min(deadline, (stopped_at or now) + _LEADERS_PASS_SECONDS) if self._electors else deadline
        failure = await self._lifespans.leave(handover, leader_only=True)
        await self._renewals.cancel(_CANCEL_SECONDS)
        may_release = all(task.done() for task in self._working)
        may_release &= self._services.slow_write_abandoned_at < cancelled_at
        if self.sharder is not None:
            await self.sharder.leave(self._electors, release=may_release)
        elif self._electors and may_release:
            await asyncio.gather(*(each.release() for each in self._electors))
        return await self._lifespans.leave(deadline, leader_only=False) or failure

    async def _finish_passes(self) -> None:
        if self.sharder is not None:
            self.sharder.stop()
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
                for cluster in (self.cluster, *self.fleet.clusters):
                    await cluster.events.idle.wait()

    def _fence_for(self, state: KeyState) -> Fence | None:
        if self.sharder is None or state.store is None:
            return self._fence
        return self.sharder.fence_for(shard_of(state.key, self.sharder.count))

    def _check_mandate(self) -> None:
        assert self.sharder is not None
        self.sharder.check()

    def _check_leases(self) -> None:
        for elector in self._electors:
            elector.check()

    def _while_blocked(self) -> None:
        for elector in self._electors:
            if elector.lapsed and self._hooks.on_lease_lapsed is not None:
                self._hooks.on_lease_lapsed(f"lost {elector.title}: the event loop is still blocked")


async def connect_and_run(spec: OperatorSpec, options: Options, hooks: Hooks) -> None:
    """Runs a manager on the cluster that the options name."""
    async with Client._connect(options.kubeconfig, options.context, options.server) as client:
        await Manager(spec, client, options, hooks).run()
