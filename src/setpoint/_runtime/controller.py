"""One running controller: its keys, and the workers that give them passes."""

import asyncio
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

from setpoint._cache.topics import Cause, Change
from setpoint._client.client import Client
from setpoint._client.entry import Entry, Key
from setpoint._model.diff import same
from setpoint._runtime.access import Access
from setpoint._runtime.declaration import Declaration
from setpoint._runtime.explain import cause_text
from setpoint._runtime.journal import Record
from setpoint._runtime.judging import Ending, judge
from setpoint._runtime.keys import KeyState
from setpoint._runtime.logs import KeyLogger
from setpoint._runtime.managed_fields import Applied
from setpoint._runtime.outcomes import Pending
from setpoint._runtime.passes import Pass
from setpoint._runtime.queue import Descending, Queue
from setpoint._runtime.reconcile import reconcile
from setpoint._runtime.stats import Stats

if TYPE_CHECKING:
    from setpoint._runtime.runtime import Runtime

# How long the workers may keep the loop from the watches. Not less: a loop that turns faster than Python's
# 5 ms switch interval keeps the GIL from other threads, the probes' among them.
_TURN_SECONDS, _TURN_PASSES = 0.008, 128


class Controller:
    def __init__(self, runtime: "Runtime", declaration: Declaration) -> None:
        self.runtime, self.declaration, self.name = runtime, declaration, declaration.name
        self.access = Access(declaration, runtime.cache)
        self.store = self.access.feeds[0].store if declaration.own else None
        self.finalizes = declaration.finalize is not None
        self.applied = Applied(declaration.manager)
        self.client = Client._over(runtime.writer, self.access.permit)
        self.logger = logging.getLogger(f"setpoint.{declaration.manager}")
        self.keys: dict[Key, KeyState] = {}  # only ever of its own kind (G1)
        self.queue: Queue[KeyState] = Queue()
        self.active: dict[KeyState, float] = {}  # in a pass, since when
        self.stats = Stats()
        self.started = self._stopping = self._cancelled = False
        self._clock = runtime.api.environment.monotonic

    async def run(self) -> None:
        """Returns after `stop`, when the passes under way have ended."""
        for feed in self.access.feeds:
            await feed.filled.wait()  # an empty cache would pass for an empty cluster (G2)
        if self.store is None:
            self._admit(("", ""), "the operator started")
        else:
            self.store.listeners.append(self._changed)
            entries = self.store.entries
            for count, key in enumerate(sorted(entries, key=lambda key: entries[key].version), 1):
                if key in entries and key not in self.keys:
                    self._admit(key, "the operator started", backlog=True)
                if count % 500 == 0:
                    await asyncio.sleep(0)  # with `priority`, each is decoded, and the Lease must not wait
        self.started = True
        name = self.declaration.manager
        workers = [asyncio.create_task(self._work(), name=name) for _ in range(self.declaration.workers)]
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

    def enqueue(self, state: KeyState, cause: Cause | str, *, backlog: bool = False) -> None:
        if state.causes is None:
            state.causes, state.queued_at = [cause], self._clock()
            self.stats.adds += 1
        else:
            state.note(state.causes, cause)
        self.queue.add(state, self.declaration.priority and self._rank(state), backlog=backlog)

    def log_causes(self, state: KeyState, verb: str, causes: Iterable[Cause | str]) -> None:
        if self.logger.isEnabledFor(logging.DEBUG):
            KeyLogger(state).debug("%s because %s", verb, ", and ".join(map(cause_text, causes)))

    def _admit(self, key: Key, cause: str, *, backlog: bool = False) -> None:
        self.keys[key] = state = KeyState(self, key)
        self.enqueue(state, cause, backlog=backlog)

    def _forget(self, state: KeyState) -> None:
        del self.keys[state.key]
        self.queue.discard(state)
        state.stop_timer()
        state.keep_only({})
        self.runtime.journal.forget(state)

    def _changed(self, change: Change) -> None:
        old, new = change.old, change.new
        state = self.keys.get(change.entry.key)
        if state is not None and old is not None and new is not None and old.uid == new.uid:
            if cause := self._cause_in(change, old, new):
                state.wake(cause)
            elif self.declaration.priority and state in self.queue:
                self.queue.add(state, self._rank(state))
        elif state is not None and state.running is not None:
            state.wake(Cause(change))  # even a namesake waits for the pass to end (G1)
        else:
            if state is not None:
                self._forget(state)
            if new is not None:
                self._admit(new.key, "it changed" if old and old.uid == new.uid else "it was created")

    def _cause_in(self, change: Change, old: Entry, new: Entry) -> Cause | None:
        own, wake_on = self.declaration.own, self.declaration.wake_on
        if own is None or wake_on is None or new.deleting != old.deleting:
            return Cause(change)
        try:
            seen = wake_on(old.model(own._selection.kind)), wake_on(new.model(own._selection.kind))
            return None if same(*seen) else Cause(change, None, seen)
        except (Exception, Pending):
            return Cause(change)

    def _rank(self, state: KeyState) -> Descending:
        own, priority = self.declaration.own, self.declaration.priority
        assert own is not None and priority is not None and self.store is not None
        try:
            return Descending(priority(self.store.entries[state.key].model(own._selection.kind)))
        except (Exception, Pending) as error:
            KeyLogger(state).debug("priority= raised %r, so this goes last", error)
            return Descending(None)

    async def _work(self) -> None:
        worker, share = asyncio.current_task(), _TURN_SECONDS / self.declaration.workers
        unbroken, since = 0, self._clock()
        while worker and not self._stopping:
            while worker.uncancel():  # before Python 3.13, a TaskGroup that fails leaves this raised
                pass
            state = self.queue.pop()
            if state is None:
                await self.queue.arrival()
            elif not await self._pass(state):  # which may never have waited
                unbroken += 1
                if unbroken < _TURN_PASSES and self._clock() - since < share:
                    continue
                await asyncio.sleep(0)
            unbroken, since = 0, self._clock()

    async def _pass(self, state: KeyState) -> bool:
        causes, state.causes = tuple(state.causes or ()), None
        state.stop_timer()
        run = state.running = Pass(state)
        began = self.active[state] = self._clock()
        self.stats.wait_seconds.observe(began - state.queued_at)
        self.log_causes(state, "runs", causes)
        try:
            requeue = await reconcile(run, causes)
            ending: Ending = (
                ("requeue", f"after {requeue.after:g} s", requeue.after) if requeue else ("done", "", None)
            )
        except BaseException as error:
            if self._cancelled or isinstance(error, (KeyboardInterrupt, GeneratorExit)):
                run.ended = True
                raise
            ending = judge(run, error)
        while (write := run.close()) is not None:
            await write
        seconds = self._clock() - began
        del self.active[state]
        self.stats.outcomes[ending[0]] += 1
        self.stats.pass_seconds.observe(seconds)
        started = self.runtime.api.environment.wall() - seconds
        self.runtime.journal.add(state, Record(started, seconds, causes, tuple(run.writes), *ending[:2]))
        self._conclude(run, ending)
        return run.sent

    def _conclude(self, run: Pass, ending: Ending) -> None:
        state, (outcome, reason, delay) = run.state, ending
        failed = outcome in ("error", "conflict")
        # A failed pass may not have come to all its reads, so the old subscriptions stay.
        state.keep_only({**dict.fromkeys(state.topics), **run.topics} if failed else run.topics)
        state.running = None
        state.trouble = (outcome, reason) if failed or outcome == "pending" else None
        if not failed:
            state.failures = 0
            if state.doubts is not None:
                state.doubts = {
                    doubt: False for doubt, missing in state.doubts.items() if not missing
                } or None
        if self.store is not None:
            entry = self.store.entries.get(state.key)
            if entry is not None and not self.store.is_read:
                entry.decoded = None
            if run.object_has_gone():
                self._forget(state)
                if entry is not None:
                    self._admit(entry.key, "it was created again")
                return
        if failed and run.missed:
            state.note(run.causes, "something that an earlier pass read changed")
        for cause in run.causes:
            self.enqueue(state, cause)
        if delay is not None and not run.causes:
            self.stats.retries += failed
            self.stats.timers += outcome == "pending"
            cause = "the last pass failed" if failed else "its timer ran out"
            if delay <= 0:
                self.enqueue(state, cause)
            else:
                state.timer = asyncio.get_running_loop().call_later(delay, state.wake, cause)
