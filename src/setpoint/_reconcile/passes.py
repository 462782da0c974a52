"""The state of one pass: what it read and wrote, and which of the changes meanwhile were its own (G7)."""

import asyncio
from contextvars import ContextVar
from typing import Any

from setpoint._cache.cache import Cache
from setpoint._cache.causes import Address, Cause, Changed, GroupKind
from setpoint._client.entry import Entry, Key
from setpoint._journal.journal import FULL_WRITE_LOG, WriteLog
from setpoint._journal.stats import Stats
from setpoint._model.resource import Resource
from setpoint._reconcile.keys import KeyState
from setpoint._reconcile.logs import Adapter
from setpoint._reconcile.readers import Reader
from setpoint._spec.controller import ControllerSpec

current_pass: ContextVar["Pass | None"] = ContextVar("current_pass", default=None)
"""Set in the task of a pass, if its operator has sources: `invalidate` must know who calls it."""


class Pass(Reader, kw_only=True):
    """One reconcile of one key.

    It subscribes the key as it reads and writes, and collects in `causes` what calls for another pass. A
    change that its own write made is no such cause; any other writer's is, however the two interleave.
    Its writes to one object take turns, and each passes `fence`. None begins once it has ended.
    """

    state: KeyState
    spec: ControllerSpec
    stats: Stats
    invalidated: bool = False  # a source's value that it had read
    applied: dict[Address, None] = {}  # or tried to; `prune` spares these
    unlisted: frozenset[str] = frozenset()  # the kinds that it applied through AnyKind
    task: asyncio.Task[Any] | None = None  # while it may be cancelled for the loss of its shard
    obj: Resource | None = None
    entry: Entry | None = None  # the version of its object that it began with
    uid: str | None = None
    causes: list[Cause] = []  # for another pass
    missed: bool = False  # something that only an earlier pass read has changed
    sent: bool = False
    write_log: WriteLog = ()
    busy: dict[Address, list[asyncio.Future[None]]] = {}  # being written, and who waits
    _unsure: list[Changed] = []
    _own: dict[Address, list[tuple[Entry | None, Entry | None]]] = {}  # before and after each of its writes

    @property
    def log(self) -> Adapter:
        return self.state.log

    def object_has_gone(self) -> bool:
        state = self.state
        if state.store is None:
            return False
        entry = state.store.entries.get(state.key)
        return entry is None or (self.uid is not None and entry.uid != self.uid)

    def wake(self, cause: Cause) -> None:
        """Something that the key subscribes to has changed during this pass."""
        if cause.topic in self.awaited:
            return
        if cause.topic is not None and cause.topic not in self.topics:
            self.missed = True  # if this pass reads it after all, it will see the change
        elif self.busy and isinstance(cause, Changed) and cause.change.address in self.busy:
            # The event of our own write can overtake its answer, so this is judged when the write ends.
            if not self._is_own(cause):
                self._unsure.append(cause)
        else:
            self.state.add_cause(self.causes, cause)

    def log_write(self, verb: str, kind: GroupKind, key: Key, result: str) -> None:
        self.stats.writes[result] += 1
        log = self.write_log
        if len(log) < FULL_WRITE_LOG or (result != "skipped" and len(log) < 2 * FULL_WRITE_LOG):
            self.write_log = log + (verb, kind, key, result)  # noqa: RUF005  # with no list in between

    def mark_unconfirmed(self, cache: Cache, kind: type[Resource], key: Key) -> None:
        self.state.unconfirmed = self.state.unconfirmed or {}
        self.state.unconfirmed[cache, kind, key] = False

    def unconfirmed_name(self, cache: Cache, kind: type[Resource], namespace: str, prefix: str) -> str | None:
        """The name that an unanswered create chose. If that is stored late, it is then no duplicate."""
        unconfirmed = self.state.unconfirmed or {}
        for (cached_in, model, (place, name)), missing in unconfirmed.items():
            if missing and (cached_in, model, place, name[:-5]) == (cache, kind, namespace, prefix[:58]):
                del unconfirmed[cached_in, model, (place, name)]
                return name
        return None

    # Writes to one object take turns, so that each starts from the answer to the last.

    def take_turn(self, address: Address) -> "asyncio.Future[None] | None":
        """None if the turn is ours; otherwise what to wait for before asking again."""
        if address in self.busy:
            return self._wait_for(address)
        self.check_open()
        self.busy[address] = []
        return None

    def claim_change(self, address: Address, before: Entry | None, after: Entry | None) -> None:
        """Our write, and nothing else, led from one version to the other. None stands for absent."""
        self._own.setdefault(address, []).append((before, after))

    def after_own_writes(self, address: Address, version: str) -> Entry | None:
        """What its writes, and they alone, have made of that version."""
        entry = None
        for before, after in self._own.get(address, ()):
            if before is not None and after is not None and str(before.version) == version:
                entry, version = after, str(after.version)
        return entry

    def end_turn(self, address: Address) -> None:
        for waiter in self.busy.pop(address):
            if not waiter.done():
                waiter.set_result(None)
        if self._unsure:
            unsure, self._unsure = self._unsure, []
            for cause in unsure:
                if not self._is_own(cause):
                    self.wake(cause)

    def straggler(self) -> "asyncio.Future[None]":
        """A write that a failed `gather` left behind. It must not overlap the next pass (G1)."""
        return self._wait_for(next(iter(self.busy)))

    def _wait_for(self, address: Address) -> "asyncio.Future[None]":
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.busy[address].append(waiter)
        return waiter

    def _is_own(self, cause: Changed) -> bool:
        change = cause.change
        old, new, own = change.old, change.new, self._own.get(change.address, ())
        if old is None:  # made by us, or given the labels of this store
            return any(after is not None and after.version == change.version for _, after in own)
        if cause.topic is None and new and new.deleting and not old.deleting and self.spec.finalize:
            return False  # the finalizer must still run
        return any(
            new is None if after is None else after.version == change.version
            for before, after in own
            if before is not None and before.version == old.version
        )
