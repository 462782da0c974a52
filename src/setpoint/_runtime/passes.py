"""The books of one pass: what it read and wrote, and which of the changes meanwhile were its own (G7)."""

import asyncio
from typing import TYPE_CHECKING

from setpoint._cache.topics import Cause, Topic
from setpoint._client.entry import Entry, Key
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource
from setpoint._runtime.journal import MAX_WRITES, Write
from setpoint._runtime.keys import Causes, KeyState

if TYPE_CHECKING:
    from setpoint._runtime.controller import Controller

Address = tuple[str, Key]
"""Kind and key."""


class Pass:
    __slots__ = (
        *("_busy", "_made", "_own", "_unsure", "causes", "controller", "ended", "latest", "missed"),
        *("obj", "sent", "state", "topics", "uid", "writes"),
    )

    def __init__(self, state: KeyState) -> None:
        self.state = state
        self.controller: Controller = state.controller
        self.obj: Resource | None = None
        self.uid: str | None = None
        self.topics: dict[Topic, None] = {}
        self.causes: Causes = []  # for another pass
        self.missed = False  # something that only an earlier pass read has changed
        self.ended = self.sent = False
        self.writes: list[Write] = []
        self.latest: dict[tuple[Address, str], Entry] = {}  # what our write made of each version
        self._busy: dict[Address, list[asyncio.Future[None]]] = {}
        self._unsure: list[Cause] = []
        self._own: dict[tuple[Address, int | None], int | None] = {}
        self._made: set[tuple[Address, int | None]] = set()

    def check_open(self) -> None:
        if self.ended:
            raise UsageError("this Context's pass has ended; await all that a pass starts before it returns")

    def object_has_gone(self) -> bool:
        if self.controller.store is None:
            return False
        entry = self.controller.store.entries.get(self.state.key)
        return entry is None or (self.uid is not None and entry.uid != self.uid)

    def subscribe(self, topic: Topic) -> None:
        if topic not in self.topics:
            self.topics[topic] = None
            topic.add(self.state)

    def hear(self, cause: Cause | str) -> None:
        if isinstance(cause, Cause):
            if cause.topic is not None and cause.topic not in self.topics:
                self.missed = True  # if this pass reads it after all, it will see the change
                return
            # The watch's echo of a write can overtake its answer.
            if self._busy and (cause.change.store.kind.kind, cause.change.entry.key) in self._busy:
                if not self._is_own(cause):
                    self._unsure.append(cause)
                return
        self.state.note(self.causes, cause)

    def log_write(self, verb: str, kind: type[Resource], key: Key, result: str) -> None:
        self.controller.stats.writes[result] += 1
        if len(self.writes) < MAX_WRITES or (result != "skipped" and len(self.writes) < 2 * MAX_WRITES):
            self.writes.append(Write(verb, kind.kind, key, result))

    def doubt(self, kind: type[Resource], key: Key) -> None:
        self.state.doubts = self.state.doubts or {}
        self.state.doubts[kind, key] = False

    def unconfirmed_name(self, kind: type[Resource], namespace: str, prefix: str) -> str | None:
        """The name that an unanswered create chose. Used again, it keeps that one from becoming a twin."""
        doubts = self.state.doubts or {}
        for (doubted, (place, name)), missing in doubts.items():
            if missing and (doubted, place, name[:-5]) == (kind, namespace, prefix[:58]):
                del doubts[doubted, (place, name)]
                return name
        return None

    # Writes to one object take turns, so that each starts from the answer to the last.

    def take_turn(self, address: Address) -> "asyncio.Future[None] | None":
        """None if the turn is ours; otherwise what to wait for before asking again."""
        if address in self._busy:
            return self._wait_for(address)
        self.check_open()
        self._busy[address] = []
        return None

    def own(self, address: Address, before: int | None, after: int | None) -> None:
        """Our write, and nothing else, led from one version to the other. None stands for absent."""
        self._own[address, before] = after
        self._made.add((address, after))

    def end_turn(self, address: Address) -> None:
        for waiter in self._busy.pop(address):
            if not waiter.done():
                waiter.set_result(None)
        if self._unsure:
            unsure, self._unsure = self._unsure, []
            for cause in unsure:
                if not self._is_own(cause):
                    self.hear(cause)

    def close(self) -> "asyncio.Future[None] | None":
        """A write that a failed `gather` left behind, if any. It must not overlap the next pass (G1)."""
        self.ended = True
        return self._wait_for(next(iter(self._busy))) if self._busy else None

    def _wait_for(self, address: Address) -> "asyncio.Future[None]":
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._busy[address].append(waiter)
        return waiter

    def _is_own(self, cause: Cause) -> bool:
        change = cause.change
        old, new, address = change.old, change.new, (change.store.kind.kind, change.entry.key)
        if old is None:  # made by us, or given the labels of this store
            return (address, change.version) in self._made
        if cause.topic is None and new and new.deleting and not old.deleting and self.controller.finalizes:
            return False  # the finalizer must still run
        after = self._own.get((address, old.version), -1)
        return after == change.version or (after is None and new is None)
