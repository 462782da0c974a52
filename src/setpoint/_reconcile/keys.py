"""What is remembered about one key between passes, and the little that a pass may know of its controller."""

import asyncio
import logging
from collections.abc import Iterable
from typing import Protocol

from msgspec import Struct

from setpoint._cache.cache import Cache
from setpoint._cache.causes import Address, Cause, Change, Changed, Reason, Signal
from setpoint._cache.store import Store
from setpoint._cache.topics import Subscriber, Subscription, Topic
from setpoint._client.entry import Key
from setpoint._client.limiter import TokenBucket
from setpoint._cluster.access import Access
from setpoint._journal.stats import Stats
from setpoint._journal.wording import cause_text
from setpoint._model.resource import Resource, path_of
from setpoint._reconcile.logs import Adapter, KeyLogger
from setpoint._reconcile.readers import Services
from setpoint._spec.controller import ControllerSpec

MAX_CAUSES = 32
_TOO_MANY = Signal(Reason.TOO_MANY)
_LARGE_BYTES = 16 << 10


class Host(Protocol):
    """A controller, as its keys and passes see it."""

    spec: ControllerSpec
    access: Access
    services: Services
    retries: TokenBucket  # shared by the retries of all its keys
    stats: Stats
    logger: logging.Logger

    def enqueue(self, state: "KeyState", cause: Cause) -> None: ...

    async def run_pass(self, state: "KeyState") -> bool: ...


class Release(Topic):
    """Wakes the keys that want an object which `holder` applies, when `holder` drops a subscription."""

    __slots__ = ("_holder",)

    def __init__(self, holder: "KeyState") -> None:
        super().__init__()
        self._holder = holder

    def close(self) -> None:
        self._holder.release = None

    def describe(self) -> Subscription:
        return Subscription("key", name=str(self._holder))


class Fight(Struct):
    """A run of repairs of one field."""

    field: str
    repairs: int = 0
    repaired_at: float = 0.0
    delay: float = 0.0  # before the next repair
    rival: str = ""


class KeyState:
    """One object of one controller, or a singleton.

    It is in at most one pass at a time (G1): while `running` is set, a wake-up goes to that pass and not to
    the queue. It is a subscriber of exactly its `topics`, and of those of the pass under way.
    """

    __slots__ = (
        *("causes", "controller", "failed_at", "failures", "key", "problem", "queued_at"),
        *("condition_at", "fights", "leaving"),
        *("rechecks", "release", "running", "store", "timer", "topics", "unconfirmed"),
    )

    def __init__(self, controller: Host, store: Store | None, key: Key) -> None:
        self.controller, self.key = controller, key
        self.store = store  # which holds its object; None for a singleton
        self.topics: tuple[Topic, ...] = ()
        self.causes: list[Cause] | None = None  # of the pass that is queued
        self.queued_at = 0.0
        self.running: Subscriber | None = None
        self.timer: asyncio.TimerHandle | None = None
        self.failures = 0
        self.failed_at: float | None = None  # when the last pass failed, unless a source's error failed it
        self.rechecks = 0  # passes in a row that invalidated a source which they had read
        self.problem: tuple[str, str] | None = None  # outcome and reason, unless the last pass went well
        # Objects whose write got no answer. The next pass asks the server for them before it reads.
        # True once it has been looked for and not found; the server may still be storing it.
        self.unconfirmed: dict[tuple[Cache, type[Resource], Key], bool] | None = None
        self.release: Release | None = None
        self.fights: dict[Address, Fight] | None = None
        self.condition_at: float | None = None  # when its `condition=` was last written
        self.leaving = False  # its object is no longer cached, and may still have the controller's finalizer

    def __str__(self) -> str:
        name = self.controller.spec.name
        return name if self.store is None else f"{name} {self.store.kind.kind} {path_of(*self.key)}"

    @property
    def log(self) -> Adapter:
        about = {"controller": self.controller.spec.name}
        if self.store is not None:
            about.update(kind=self.store.kind.kind, namespace=self.key[0], name=self.key[1])
        return KeyLogger(self.controller.logger, str(self), about)

    def wake(self, cause: Cause) -> None:
        if self.running is None:
            self.controller.enqueue(self, cause)
        else:
            self.running.wake(cause)

    def add_cause(self, causes: list[Cause], cause: Cause) -> None:
        """Adds to the causes of a coming pass. Those past the limit are not kept, so they are logged now."""
        if isinstance(cause, Changed) and cause.change.entry.size > _LARGE_BYTES and _fold(causes, cause):
            return
        if len(causes) <= MAX_CAUSES:
            causes.append(cause if len(causes) < MAX_CAUSES else _TOO_MANY)
        if causes[-1] is not cause:
            self.log_causes("will also run", [cause])

    def log_causes(self, verb: str, causes: Iterable[Cause]) -> None:
        if self.controller.logger.isEnabledFor(logging.DEBUG):
            self.log.debug("%s because %s", verb, ", and ".join(map(cause_text, causes)))

    def keep_only(self, topics: dict[Topic, None]) -> None:
        before, has_dropped, self.topics = self.topics, False, tuple(topics)
        for topic in before:
            if topic not in topics:
                topic.remove(self)
                has_dropped = True
        if has_dropped and self.release is not None:
            self.release.wake(Signal(Reason.RELEASED, str(self)))

    def stop_timer(self) -> None:
        if self.timer is not None:
            self.timer.cancel()
            self.timer = None


def _fold(causes: list[Cause], new: Changed) -> bool:
    """Merges an update into the one before it, so that a waiting key holds two versions and not all."""
    change = new.change
    for at, earlier in enumerate(causes):
        if (
            isinstance(earlier, Changed)
            and earlier.topic is new.topic
            and earlier.change.address == change.address
            and earlier.change.new
            and change.new
        ):
            seen = earlier.seen and new.seen and (earlier.seen[0], new.seen[1])
            whole = Change(change.kind, earlier.change.old, change.new, change.version)
            causes[at] = Changed(whole, new.topic, seen)
            return True
    return False
