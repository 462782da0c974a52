"""One running controller: its keys, and the workers that give them passes."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, cast

from setpoint._cache.causes import Cause, Change, Changed, Reason, Signal
from setpoint._cache.store import Store
from setpoint._client.entry import Entry, Key
from setpoint._client.limiter import TokenBucket
from setpoint._client.transport import Fence
from setpoint._cluster.access import Access
from setpoint._cluster.cluster import Cluster
from setpoint._controller.queue import Descending, Queue
from setpoint._controller.stranded import find_stranded
from setpoint._journal.journal import Journal, Record
from setpoint._journal.stats import Stats
from setpoint._model.diff import same
from setpoint._model.printable import logger_named
from setpoint._reconcile.failures import Ending, backoff, classify
from setpoint._reconcile.fights import delay_for, forget_old_fights
from setpoint._reconcile.keys import KeyState
from setpoint._reconcile.passes import Pass, current_pass
from setpoint._reconcile.readers import Services
from setpoint._reconcile.reconcile import reconcile, with_condition_reported
from setpoint._reconcile.writes.finalizers import has_finalizer
from setpoint._spec.controller import ControllerSpec
from setpoint._spec.outcomes import Pending

RETRIES_A_SECOND, RETRY_BURST = 10, 100  # of all of a controller's failing keys together, as in client-go

_DONE = Ending("done")
_STARTED, _CREATED, _LEFT_SCOPE = map(Signal, (Reason.STARTED, Reason.CREATED, Reason.LEFT_SCOPE))

# How long the workers may keep the loop from the watches. Not less: a loop that turns faster than Python's
# 5 ms switch interval keeps the GIL from other threads, the probes' among them.
_TURN_SECONDS, _TURN_PASSES = 0.008, 128


class PassObserver(Protocol):
    """Told of every pass, in the task that runs it. The simulator is one."""

    def pass_started(self, state: KeyState, causes: tuple[Cause, ...]) -> None: ...

    def pass_ended(self, state: KeyState) -> None:
        """The key's `problem` and `timer` are those that the pass left."""


class Controller:
    """Gives each object of one kind a pass when something that it depends on changes.

    Invariants:
    - There is one key for each cached object of its own kind, and no other key (G1).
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
        observer: PassObserver | None = None,
    ) -> None:
        self.spec, self.name, self.services = spec, spec.name, services
        own = spec.own
        self.access = Access(spec.name, cluster, spec.reads, (*([own] if own else []), *spec.writes))
        self.kind = own._kind if own else None
        self.stores = [each.store for each in self.access.informers_of(own)] if own else []
        self.logger = logger_named(f"setpoint.{spec.manager}")
        self.keys: dict[Key, KeyState] = {}
        self.queue: Queue[KeyState] = Queue()
        self.sharing = [self]  # all that use this queue; the first runs the workers
        self.active: dict[KeyState, float] = {}  # in a pass, since when
        self.stats = Stats()
        self.started = self._stopping = self._cancelled = False
        self._journal, self._fence_for, self._observer = journal, fence_for, observer
        self._clock, self._wall = cluster.environment.monotonic, cluster.environment.wall
        self.retries = TokenBucket(RETRIES_A_SECOND, RETRY_BURST, self._clock)
        self._starts = None if spec.rate is None else TokenBucket(spec.rate, 1, self._clock)
        self._held: dict[KeyState, tuple[Cause, asyncio.TimerHandle]] = {}
        self._may_strand = bool(spec.finalize and own and (own._labels or own._fields))
        self._sweeping = self._may_strand  # until the objects that left the Scope earlier have been found

    @property
    def idle(self) -> bool:
        """No pass is under way, queued or held back. Timers may be set."""
        return self.started and not (self.active or self.queue or self._held or self._sweeping)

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
        loop, name = asyncio.get_running_loop(), self.spec.manager
        workers = [loop.create_task(self._work(), name=name) for _ in range(self.spec.workers)]
        sweeps = [loop.create_task(each._sweep()) for each in self.sharing if each._sweeping]
        try:
            for worker in (await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION))[0]:
                worker.result()
        finally:
            for each in self.sharing:
                each._stopping = each._cancelled = True
                for state in each.keys.values():
                    state.stop_timer()
                    each._take_held(state)
            for task in (*workers, *sweeps):
                task.cancel()
            await asyncio.wait([*workers, *sweeps])

    async def _fill_queue(self) -> None:
        await self.access.wait_for_sync()
        if self.spec.own is None:
            self._admit(None, ("", ""), _STARTED)
        for store in self.stores:
            store.listeners.append(partial(self._changed, store))
            await self._admit_all(store)

    def stop(self) -> None:
        self._stopping = True
        self.queue.release_workers()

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

    async def _admit_all(self, store: Store) -> None:
        entries = store.entries
        for count, key in enumerate(sorted(entries, key=lambda key: entries[key].version), 1):
            if key in entries and key not in self.keys:
                self._admit(store, key, _STARTED, backlog=True)
            if count % 500 == 0:
                await asyncio.sleep(0)  # with `priority`, each is decoded, and the Lease must not wait

    async def _sweep(self) -> None:
        for store in self.stores:
            for key in await find_stranded(self.access.cluster.api, self.spec, store):
                if key not in self.keys:
                    self._admit(store, key, _LEFT_SCOPE, backlog=True).leaving = True
        self._sweeping = False

    def _admit(self, store: Store | None, key: Key, cause: Cause, *, backlog: bool = False) -> KeyState:
        self.keys[key] = state = KeyState(self, store, key)
        self.enqueue(state, cause, backlog=backlog)
        return state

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
            self._admit(store, change.entry.key, _LEFT_SCOPE).leaving = True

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

    async def _work(self) -> None:
        worker, share = asyncio.current_task(), _TURN_SECONDS / self.spec.workers
        unbroken, since = 0, self._clock()
        while worker and not self._stopping:
            while worker.uncancel():  # before Python 3.13, a TaskGroup that fails leaves this raised
                pass
            if self._starts is not None and self.queue:
                await asyncio.sleep(self._starts.reserve())
                if self._stopping:
                    return
            state = self.queue.pop()
            if state is None:
                await self.queue.arrival()
            elif not await cast(Controller, state.controller)._pass(state):
                unbroken += 1
                if unbroken < _TURN_PASSES and self._clock() - since < share:
                    continue
                await asyncio.sleep(0)
            unbroken, since = 0, self._clock()

    async def _pass(self, state: KeyState) -> bool:
        """Returns whether the pass sent a write, and so has let the loop turn."""
        causes, state.causes = tuple(state.causes or ()), None
        if state.fights:
            causes += self._take_held(state)
            forget_old_fights(state, self._clock())
        if self._observer is not None:
            self._observer.pass_started(state, causes)
        state.stop_timer()
        pass_ = state.running = Pass(state, self._fence_for(state), causes)
        if self.services.sources:
            current_pass.set(pass_)
        began = self.active[state] = self._clock()
        self.stats.wait_seconds.observe(began - state.queued_at)
        state.log_causes("runs", causes)
        try:
            requeue = await reconcile(pass_)
            ending = Ending("requeue", f"after {requeue.after:g} s", requeue.after) if requeue else _DONE
        except BaseException as error:
            if self._cancelled or isinstance(error, (KeyboardInterrupt, GeneratorExit)):
                pass_.ended = True
                raise
            ending = classify(pass_, error)
        if self.spec.condition is not None:
            ending = await with_condition_reported(pass_, ending)
        while (write := pass_.close()) is not None:
            await write
        seconds = self._clock() - began
        del self.active[state]
        self.stats.outcomes[ending.outcome] += 1
        self.stats.pass_seconds.observe(seconds)
        record = Record(self._wall() - seconds, seconds, causes, tuple(pass_.writes), *ending[:2])
        self._journal.add(state, record)
        self._conclude(pass_, ending)
        if self.services.sources:
            current_pass.set(None)
        if self._observer is not None:
            self._observer.pass_ended(state)
        return pass_.sent

    def _conclude(self, pass_: Pass, ending: Ending) -> None:
        """Makes the pass's subscriptions the key's, and queues it again or sets its timer."""
        state, (outcome, reason, delay, _), failed = pass_.state, ending, ending.failed
        # A failed pass may not have come to all its reads, so the old subscriptions stay.
        state.keep_only({**dict.fromkeys(state.topics), **pass_.topics} if failed else pass_.topics)
        state.running = None
        state.problem = (outcome, reason) if failed or outcome == "pending" else None
        if not failed:
            state.failures, state.failed_at = 0, None
            if state.unconfirmed is not None:
                unasked = [written for written, missing in state.unconfirmed.items() if not missing]
                state.unconfirmed = dict.fromkeys(unasked, False) or None
        if state.store is not None:
            entry = state.store.entries.get(state.key)
            if entry is not None and not state.store.is_read:
                entry.decoded = None
            if pass_.object_has_gone() and not (state.leaving and failed and entry is None):
                self._forget(state)
                if entry is not None:
                    self._admit(state.store, entry.key, Signal(Reason.CREATED_AGAIN))
                elif state.leaving:
                    self._admit(state.store, state.key, _LEFT_SCOPE).leaving = True
                return
        if failed and pass_.missed:
            state.add_cause(pass_.causes, Signal(Reason.EARLIER_READ_CHANGED))
        for cause in pass_.causes:
            self.enqueue(state, cause)
        state.rechecks = state.rechecks + 1 if pass_.invalidated else 0
        if pass_.causes:
            return
        why = Reason.RETRY if failed else Reason.TIMER
        if (
            pass_.invalidated and not failed
        ):  # its work may have been undone before the source was asked again
            again = backoff(pass_, state.rechecks - 1)
            if delay is None or again < delay:
                delay, why = again, Reason.INVALIDATED
        if delay is not None:
            self.stats.retries += failed
            self.stats.timers += outcome == "pending"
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
