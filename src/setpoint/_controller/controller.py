"""One running controller: its keys, and the workers that give them passes."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from setpoint._cache.causes import Cause, Change, Changed, Reason, Signal
from setpoint._client.entry import Entry, Key
from setpoint._client.transport import Fence
from setpoint._cluster.access import Access
from setpoint._cluster.cluster import Cluster
from setpoint._controller.queue import Descending, Queue
from setpoint._journal.journal import Journal, Record
from setpoint._journal.stats import Stats
from setpoint._model.diff import same
from setpoint._model.printable import logger_named
from setpoint._reconcile.failures import Ending, classify
from setpoint._reconcile.keys import KeyState
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.reconcile import reconcile
from setpoint._spec.controller import ControllerSpec
from setpoint._spec.outcomes import Pending

_DONE = Ending("done")
_STARTED, _CREATED = Signal(Reason.STARTED), Signal(Reason.CREATED)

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
        journal: Journal,
        fence_for: Callable[[KeyState], Fence | None],
        observer: PassObserver | None = None,
    ) -> None:
        self.spec, self.name = spec, spec.name
        self.access = Access(spec, cluster)
        self.store = self.access.informers[0].store if spec.own else None
        self.logger = logger_named(f"setpoint.{spec.manager}")
        self.keys: dict[Key, KeyState] = {}
        self.queue: Queue[KeyState] = Queue()
        self.active: dict[KeyState, float] = {}  # in a pass, since when
        self.stats = Stats()
        self.started = self._stopping = self._cancelled = False
        self._journal, self._fence_for, self._observer = journal, fence_for, observer
        self._clock, self._wall = cluster.environment.monotonic, cluster.environment.wall

    async def run(self) -> None:
        """Returns after `stop`, when the passes under way have ended."""
        for informer in self.access.informers:
            await informer.synced.wait()  # an empty cache would pass for an empty cluster (G2)
        if self.store is None:
            self._admit(("", ""), _STARTED)
        else:
            self.store.listeners.append(self._changed)
            entries = self.store.entries
            for count, key in enumerate(sorted(entries, key=lambda key: entries[key].version), 1):
                if key in entries and key not in self.keys:
                    self._admit(key, _STARTED, backlog=True)
                if count % 500 == 0:
                    await asyncio.sleep(0)  # with `priority`, each is decoded, and the Lease must not wait
        self.started = True
        name = self.spec.manager
        workers = [asyncio.create_task(self._work(), name=name) for _ in range(self.spec.workers)]
        try:
            for worker in (await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION))[0]:
                worker.result()
        finally:
            self._stopping = self._cancelled = True
            for worker in workers:
                worker.cancel()
            for state in self.keys.values():
                state.stop_timer()
            await asyncio.wait(workers)

    def stop(self) -> None:
        self._stopping = True
        self.queue.release_workers()

    def enqueue(self, state: KeyState, cause: Cause, *, backlog: bool = False) -> None:
        if state.causes is None:
            state.causes, state.queued_at = [cause], self._clock()
            self.stats.adds += 1
        else:
            state.add_cause(state.causes, cause)
        self.queue.add(state, self.spec.priority and self._rank(state), backlog=backlog)

    def _admit(self, key: Key, cause: Cause, *, backlog: bool = False) -> None:
        self.keys[key] = state = KeyState(self, self.store, key)
        self.enqueue(state, cause, backlog=backlog)

    def _forget(self, state: KeyState) -> None:
        del self.keys[state.key]
        self.queue.discard(state)
        state.stop_timer()
        state.keep_only({})
        self._journal.forget(state)

    def _changed(self, change: Change) -> None:
        old, new = change.old, change.new
        state = self.keys.get(change.entry.key)
        if state is not None and old is not None and new is not None and old.uid == new.uid:
            if cause := self._cause_in(change, old, new):
                state.wake(cause)
            elif self.spec.priority and state in self.queue:
                self.queue.add(state, self._rank(state))
        elif state is not None and state.running is not None:
            state.wake(Changed(change))  # a successor of the same name waits for the pass to end (G1)
        else:
            if state is not None:
                self._forget(state)
            if new is not None:
                self._admit(new.key, Signal(Reason.ENTERED_SCOPE) if old and old.uid == new.uid else _CREATED)

    def _cause_in(self, change: Change, old: Entry, new: Entry) -> Cause | None:
        own, wake_on = self.spec.own, self.spec.wake_on
        if own is None or wake_on is None or new.deleting != old.deleting:
            return Changed(change)
        try:
            seen = wake_on(old.model(own._selection.kind)), wake_on(new.model(own._selection.kind))
            return None if same(*seen) else Changed(change, None, seen)
        except (Exception, Pending):
            return Changed(change)

    def _rank(self, state: KeyState) -> Descending:
        own, priority = self.spec.own, self.spec.priority
        assert own is not None and priority is not None and self.store is not None
        try:
            return Descending(priority(self.store.entries[state.key].model(own._selection.kind)))
        except (Exception, Pending) as error:
            state.log.debug("priority= raised %r, so this goes last", error)
            return Descending(None)

    async def _work(self) -> None:
        worker, share = asyncio.current_task(), _TURN_SECONDS / self.spec.workers
        unbroken, since = 0, self._clock()
        while worker and not self._stopping:
            while worker.uncancel():  # before Python 3.13, a TaskGroup that fails leaves this raised
                pass
            state = self.queue.pop()
            if state is None:
                await self.queue.arrival()
            elif not await self._pass(state):
                unbroken += 1
                if unbroken < _TURN_PASSES and self._clock() - since < share:
                    continue
                await asyncio.sleep(0)
            unbroken, since = 0, self._clock()

    async def _pass(self, state: KeyState) -> bool:
        """Returns whether the pass sent a write, and so has let the loop turn."""
        causes, state.causes = tuple(state.causes or ()), None
        if self._observer is not None:
            self._observer.pass_started(state, causes)
        state.stop_timer()
        pass_ = state.running = Pass(state, self._fence_for(state))
        began = self.active[state] = self._clock()
        self.stats.wait_seconds.observe(began - state.queued_at)
        state.log_causes("runs", causes)
        try:
            requeue = await reconcile(pass_, causes)
            ending = Ending("requeue", f"after {requeue.after:g} s", requeue.after) if requeue else _DONE
        except BaseException as error:
            if self._cancelled or isinstance(error, (KeyboardInterrupt, GeneratorExit)):
                pass_.ended = True
                raise
            ending = classify(pass_, error)
        while (write := pass_.close()) is not None:
            await write
        seconds = self._clock() - began
        del self.active[state]
        self.stats.outcomes[ending.outcome] += 1
        self.stats.pass_seconds.observe(seconds)
        record = Record(self._wall() - seconds, seconds, causes, tuple(pass_.writes), *ending[:2])
        self._journal.add(state, record)
        self._conclude(pass_, ending)
        if self._observer is not None:
            self._observer.pass_ended(state)
        return pass_.sent

    def _conclude(self, pass_: Pass, ending: Ending) -> None:
        """Makes the pass's subscriptions the key's, and queues it again or sets its timer."""
        state, (outcome, reason, delay), failed = pass_.state, ending, ending.failed
        # A failed pass may not have come to all its reads, so the old subscriptions stay.
        state.keep_only({**dict.fromkeys(state.topics), **pass_.topics} if failed else pass_.topics)
        state.running = None
        state.problem = (outcome, reason) if failed or outcome == "pending" else None
        if not failed:
            state.failures = 0
            if state.unconfirmed is not None:
                unasked = [written for written, missing in state.unconfirmed.items() if not missing]
                state.unconfirmed = dict.fromkeys(unasked, False) or None
        if state.store is not None:
            entry = state.store.entries.get(state.key)
            if entry is not None and not state.store.is_read:
                entry.decoded = None
            if pass_.object_has_gone():
                self._forget(state)
                if entry is not None:
                    self._admit(entry.key, Signal(Reason.CREATED_AGAIN))
                return
        if failed and pass_.missed:
            state.add_cause(pass_.causes, Signal(Reason.EARLIER_READ_CHANGED))
        for cause in pass_.causes:
            self.enqueue(state, cause)
        if delay is not None and not pass_.causes:
            self.stats.retries += failed
            self.stats.timers += outcome == "pending"
            cause = Signal(Reason.RETRY if failed else Reason.TIMER)
            if delay <= 0:
                self.enqueue(state, cause)
            else:
                state.timer = asyncio.get_running_loop().call_later(delay, state.wake, cause)
