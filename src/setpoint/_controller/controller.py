"""One running controller: its keys, and the workers that give them passes."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Protocol, cast

from setpoint._cache.causes import Cause, Change, Changed, Reason, Signal
from setpoint._cache.store import Store
from setpoint._client.entry import Entry, Key
from setpoint._client.limiter import TokenBucket
from setpoint._client.transport import Fence
from setpoint._cluster.access import Access
from setpoint._cluster.cluster import Cluster
from setpoint._controller.queue import Descending, Queue, RankedQueue
from setpoint._controller.shards import SINGLETONS, shard_of
from setpoint._controller.stranded import find_stranded
from setpoint._controller.workers import Workers
from setpoint._journal.journal import Journal, Record
from setpoint._journal.stats import Stats
from setpoint._model.diff import same
from setpoint._model.printable import logger_named
from setpoint._reconcile.failures import DONE, Ending, backoff, classify, ending_for
from setpoint._reconcile.fights import delay_for, forget_old_fights
from setpoint._reconcile.keys import KeyState
from setpoint._reconcile.passes import Pass, current_pass
from setpoint._reconcile.readers import Services
from setpoint._reconcile.reconcile import reconcile, with_condition_reported
from setpoint._reconcile.writes.finalizers import has_finalizer
from setpoint._spec.controller import ControllerSpec
from setpoint._spec.options import Options
from setpoint._spec.outcomes import Pending

RETRIES_A_SECOND, RETRY_BURST = 10, 100  # of all of a controller's failing keys together, as in client-go

_ADMITTED_A_TURN = 500

_TAKEN_OVER = Signal(Reason.TAKEN_OVER)
_SHARD_LOST = Ending("conflict", "this replica no longer serves its shard")
_STARTED, _CREATED, _LEFT_SCOPE = map(Signal, (Reason.STARTED, Reason.CREATED, Reason.LEFT_SCOPE))
_AT_THE_START: tuple[Cause, ...] = (_STARTED,)


class PassObserver(Protocol):
    """Told of every pass, in the task that runs it. The simulator is one."""

    def pass_started(self, state: KeyState, causes: tuple[Cause, ...]) -> None: ...

    def pass_ended(self, state: KeyState) -> None:
        """The key's `problem` and `timer` are those that the pass left."""


class Controller:
    """Gives each object of one kind a pass when something that it depends on changes.

    Invariants:
    - There is one key for each cached object of its own kind in a shard that it serves, and no other (G1).
    - A key is queued, in a pass, or asleep. All that wakes it during a pass leads to one more.
    - No pass starts before all of its informers are synced (G2).
    - Every write of a pass goes through the fence that `fence_for` gave its key when the pass began.
    """

    def __init__(
        self,
        spec: ControllerSpec,
        cluster: Cluster,
        services: Services,
        journal: Journal,
        fence_for: Callable[[KeyState], Fence | None],
        options: Options,
        observer: PassObserver | None = None,
    ) -> None:
        self.spec, self.name, self.services = spec, spec.name, services
        own = spec.own
        if own is not None and options.watch_label_selector:
            own = own._narrowed(options.watch_label_selector)
        self.access = Access(spec.name, cluster, spec.reads, (*([own] if own else []), *spec.writes))
        self.kind = own._kind if own else None
        self.stores = [each.store for each in self.access.informers_of(own)] if own else []
        self.logger = logger_named(f"setpoint.{spec.manager}")
        self.keys: dict[Key, KeyState] = {}
        self.queue: Queue[KeyState] = RankedQueue() if spec.priority else Queue()
        self.sharing = [self]  # all that use this queue; the first runs the workers
        self.active: dict[KeyState, float] = {}  # in a pass, since when
        self.stats = Stats()
        self.started = self._listening = self._cancelled = False
        self._shards = options.shards
        self._served: set[int] = set()
        self._awaited: dict[int, object] = {}  # to be served once the caches are current
        self._journal, self._fence_for, self._observer = journal, fence_for, observer
        self._clock, self._wall = cluster.environment.monotonic, cluster.environment.wall
        self.retries = TokenBucket(RETRIES_A_SECOND, RETRY_BURST, self._clock)
        self._workers = Workers(spec, self.queue, self._clock)
        self._held: dict[KeyState, tuple[Cause, asyncio.TimerHandle]] = {}
        self._may_strand = bool(spec.finalize and spec.own and (spec.own._labels or spec.own._fields))
        # Until the objects that left the Scope earlier have been found.
        self._sweeping = self._may_strand and not self._shards

    @property
    def idle(self) -> bool:
        """No pass is under way, queued or held back. Timers may be set."""
        return self.started and not (
            self.active or self.queue or self._held or self._sweeping or self._awaited
        )

    @property
    def depth(self) -> int:
        """How many of its keys wait for a worker. Any thread may ask."""
        if len(self.sharing) == 1:
            return len(self.queue)
        return sum(state in self.queue for state in list(self.keys.values()))

    async def run(self) -> None:
        """Returns after `stop`, when the passes under way have ended; at once, if it has no workers."""
        if self.sharing[0] is not self:
            return
        for each in self.sharing:
            await each._fill_queue()
        for each in self.sharing:
            each.started = True
        loop = asyncio.get_running_loop()
        sweeps = [loop.create_task(each._sweep()) for each in self.sharing if each._sweeping]
        try:
            await self._workers.run()
        finally:
            for each in self.sharing:
                each._cancelled = True
                for state in each.keys.values():
                    state.stop_timer()
                    each._take_held(state)
            for task in sweeps:
                task.cancel()
            await self._workers.cancel()

    def serve(self, shards: Collection[int]) -> Coroutine[Any, Any, None]:
        """Takes on the keys of those shards once its caches are current, unless they are retired first."""
        self._awaited.update(dict.fromkeys(shards, ticket := object()))
        return self._serve(ticket)

    async def _serve(self, ticket: object) -> None:
        await self.access.wait_for_sync()
        for shard in [shard for shard, each in self._awaited.items() if each is ticket]:
            self._served.add(shard)
            del self._awaited[shard]
        if self.spec.own is None:
            self._admit(None, ("", ""), _TAKEN_OVER)
        for store in self.stores if self._listening else ():
            await self._admit_all(store, _TAKEN_OVER)
        if self._may_strand:
            await self._sweep()

    def retire(self, shards: Collection[int]) -> None:
        """Starts no further pass in those shards. A key that is in one is dropped when that ends."""
        self._served.difference_update(shards)
        self._awaited = {shard: ticket for shard, ticket in self._awaited.items() if shard not in shards}
        for state in [each for each in self.keys.values() if not (each.running or self._owns(each.key))]:
            self._forget(state)

    def passes_in(self, shards: Collection[int]) -> list[Pass]:
        running = (cast(Pass, state.running) for state in self.active)
        return [each for each in running if self.shard_of(each.state.key) in shards]

    def shard_of(self, key: Key) -> int:
        return SINGLETONS if self.spec.own is None or not self._shards else shard_of(key, self._shards)

    def _owns(self, key: Key) -> bool:
        return not self._shards or self.shard_of(key) in self._served

    async def _fill_queue(self) -> None:
        await self.access.wait_for_sync()
        if self.spec.own is None:
            self._admit(None, ("", ""), _STARTED)
        self._listening = True
        for store in self.stores:
            store.listeners.append(partial(self._changed, store))
        for store in self.stores:
            await self._admit_all(store, _STARTED)

    def stop(self) -> None:
        self._workers.stop()

    def enqueue(self, state: KeyState, cause: Cause, *, backlog: bool = False) -> None:
        if state.fights and state.causes is None and (delay := delay_for(state, cause, self._clock())):
            self._hold(state, cause, delay)
            return
        if state.causes is None:
            state.causes, state.queued_at = [cause], self._clock()
            self.stats.adds += 1
        else:
            state.add_cause(state.causes, cause)
        self.queue.add(state, self.spec.priority and self._rank(state), backlog=backlog)

    def _hold(self, state: KeyState, cause: Cause, delay: float) -> None:
        """Slows a fight down. Any other cause still wakes the key at once."""

        def release() -> None:
            self.enqueue(state, *self._take_held(state))

        self._take_held(state)
        self._held[state] = cause, asyncio.get_running_loop().call_later(delay + 0.002, release)

    def _take_held(self, state: KeyState) -> tuple[Cause, ...]:
        if state not in self._held:
            return ()
        cause, timer = self._held.pop(state)
        timer.cancel()
        return (cause,)

    async def _admit_all(self, store: Store, cause: Cause) -> None:
        entries = store.entries
        keys = [each.key for each in sorted(entries.values(), key=attrgetter("version"))]
        for start in range(0, len(keys), _ADMITTED_A_TURN):
            if start:
                await asyncio.sleep(0)  # with `priority`, each is decoded, and the Lease must not wait
            for key in keys[start : start + _ADMITTED_A_TURN]:
                if key in entries:
                    self._admit(store, key, cause, backlog=True)

    async def _sweep(self) -> None:
        for store in self.stores:
            for key in await find_stranded(self.access.cluster.api, self.spec, store):
                self._admit(store, key, _LEFT_SCOPE, backlog=True)
        self._sweeping = False

    def _admit(self, store: Store | None, key: Key, cause: Cause, *, backlog: bool = False) -> None:
        if key not in self.keys and self._owns(key):
            self.keys[key] = state = KeyState(self, store, key)
            state.leaving = cause is _LEFT_SCOPE
            self.enqueue(state, cause, backlog=backlog)

    def _forget(self, state: KeyState) -> None:
        del self.keys[state.key]
        self.queue.discard(state)
        state.stop_timer()
        self._take_held(state)
        state.keep_only({})
        self._journal.forget(state)

    def _changed(self, store: Store, change: Change) -> None:
        old, new = change.old, change.new
        state = self.keys.get(change.entry.key)
        if state is not None and old is not None and new is not None and old.uid == new.uid:
            if change.author is state and not new.deleting:
                return
            if cause := self._cause_in(change, old, new):
                state.wake(cause)
            elif self.spec.priority and state in self.queue:
                self.queue.add(state, self._rank(state))
            return
        # A watch reports an object that stops matching its selectors as deleted.
        may_have_left = self._may_strand and new is None and has_finalizer(self.spec, change.entry)
        if state is not None and state.running is not None:
            state.leaving |= may_have_left
            state.wake(Changed(change))  # a successor of the same name waits for the pass to end (G1)
            return
        if state is not None:
            self._forget(state)
        if new is not None:
            self._admit(store, new.key, _CREATED)
        elif may_have_left:
            self._admit(store, change.entry.key, _LEFT_SCOPE)

    def _cause_in(self, change: Change, old: Entry, new: Entry) -> Cause | None:
        own, wake_on = self.spec.own, self.spec.wake_on
        if own is None or wake_on is None or new.deleting != old.deleting:
            return Changed(change)
        try:
            seen = wake_on(old.model(own._kind)), wake_on(new.model(own._kind))
            return None if same(*seen) else Changed(change, None, seen)
        except (Exception, Pending):
            return Changed(change)

    def _rank(self, state: KeyState) -> Descending:
        own, priority = self.spec.own, self.spec.priority
        assert own is not None and priority is not None and state.store is not None
        try:
            return Descending(priority(state.store.entries[state.key].model(own._kind)))
        except (Exception, Pending) as error:
            state.log.debug("priority= raised %r, so this goes last", error)
            return Descending(None)

    async def run_pass(self, state: KeyState) -> bool:
        """Returns whether the pass sent a write, and so has let the loop turn."""
        causes, state.causes = tuple(state.causes or ()), None
        if len(causes) == 1 and causes[0] is _STARTED:
            causes = _AT_THE_START  # which the journal keeps for every key
        if state.fights:
            causes += self._take_held(state)
            forget_old_fights(state, self._clock())
        if self._observer is not None:
            self._observer.pass_started(state, causes)
        state.stop_timer()
        fence, spec, stats = self._fence_for(state), self.spec, self.stats
        pass_ = state.running = Pass(
            state, self.services, fence, causes, state.failed_at, state=state, spec=spec, stats=stats
        )
        if has_sources := self.services.sources:
            current_pass.set(pass_)
        began = self.active[state] = self._clock()
        stats.wait_seconds.observe(began - state.queued_at)
        state.queued_at = 0.0  # or every key would keep a float of its own
        state.log_causes("runs", causes)
        try:
            if self._shards:
                pass_.task = asyncio.current_task()
            result = await reconcile(pass_)
            ending = DONE if result is None else ending_for(result)
        except BaseException as error:
            if self._cancelled or isinstance(error, (KeyboardInterrupt, GeneratorExit)):
                pass_.ended = True
                raise
            is_retired = self._shards and pass_.task is None and isinstance(error, asyncio.CancelledError)
            ending = _SHARD_LOST if is_retired else classify(pass_, error)
        pass_.task = None
        if spec.condition is not None:
            ending = await with_condition_reported(pass_, ending)
        pass_.ended = True
        while pass_.busy:
            await pass_.straggler()
        seconds = self._clock() - began
        del self.active[state]
        stats.outcomes[ending.outcome] += 1
        stats.pass_seconds.observe(seconds)
        record = Record(
            self._wall() - seconds, seconds, causes, pass_.write_log, ending.outcome, ending.reason
        )
        self._journal.add(state, record)
        self._conclude(pass_, ending)
        if has_sources:
            current_pass.set(None)
        if self._observer is not None:
            self._observer.pass_ended(state)
        return pass_.sent

    def _conclude(self, pass_: Pass, ending: Ending) -> None:
        """Makes the pass's subscriptions the key's, and queues it again or sets its timer."""
        state, failed = pass_.state, ending is not DONE and ending.failed
        # A failed pass may not have come to all its reads, so the old subscriptions stay.
        state.keep_only({**dict.fromkeys(state.topics), **pass_.topics} if failed else pass_.topics)
        state.running = None
        state.problem = (ending.outcome, ending.reason) if failed or ending.outcome == "pending" else None
        if self._shards and not self._owns(state.key):
            self._forget(state)
            return
        if not failed:
            state.failures, state.failed_at = 0, None
            if state.unconfirmed is not None:
                unasked = [written for written, missing in state.unconfirmed.items() if not missing]
                state.unconfirmed = dict.fromkeys(unasked, False) or None
        if (store := state.store) is not None:
            entry = store.entries.get(state.key)
            if entry is not None and not store.is_read:
                entry.decoded = None
            if pass_.object_has_gone() and not (state.leaving and failed and entry is None):
                self._forget(state)
                if entry is not None:
                    self._admit(store, entry.key, Signal(Reason.CREATED_AGAIN))
                elif state.leaving:
                    self._admit(store, state.key, _LEFT_SCOPE)
                return
        if failed and pass_.missed:
            state.add_cause(pass_.causes, Signal(Reason.EARLIER_READ_CHANGED))
        for cause in pass_.causes:
            self.enqueue(state, cause)
        state.rechecks = state.rechecks + 1 if pass_.invalidated else 0
        if not pass_.causes and (pass_.invalidated or ending.delay is not None):
            self._set_timer(pass_, ending)

    def _set_timer(self, pass_: Pass, ending: Ending) -> None:
        state, delay, failed = pass_.state, ending.delay, ending.failed
        why = Reason.RETRY if failed else Reason.TIMER
        if pass_.invalidated and not failed:  # its work may have been undone meanwhile
            again = backoff(pass_, state.rechecks - 1)
            if delay is None or again < delay:
                delay, why = again, Reason.INVALIDATED
        if delay is not None:
            self.stats.retries += failed
            self.stats.timers += ending.outcome == "pending"
            if delay <= 0:
                self.enqueue(state, Signal(why))
            else:
                state.timer = asyncio.get_running_loop().call_later(delay, state.wake, Signal(why))


def share_queues(controllers: Sequence[Controller]) -> None:
    """Gives the controllers that name the same `queue=` one queue, and one set of workers."""
    firsts: dict[str, Controller] = {}
    for each in controllers:
        if each.spec.queue is not None and (first := firsts.setdefault(each.spec.queue, each)) is not each:
            each.queue, each.sharing = first.queue, first.sharing
            first.sharing.append(each)
