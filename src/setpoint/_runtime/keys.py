"""What a controller remembers about one of its objects between passes."""

import asyncio
from typing import TYPE_CHECKING

from setpoint._cache.topics import Cause, Topic
from setpoint._client.entry import Key
from setpoint._model.resource import Resource, path_of

if TYPE_CHECKING:
    from setpoint._runtime.controller import Controller
    from setpoint._runtime.passes import Pass

Causes = list[Cause | str]
MAX_CAUSES = 32
_MORE = "more changes than are kept"


class Release(Topic):
    """Tells those who want an object that a key applies when that key lets go of something."""

    __slots__ = ("_holder",)

    def __init__(self, holder: "KeyState") -> None:
        super().__init__()
        self._holder = holder

    def close(self) -> None:
        self._holder.release = None

    def describe(self) -> str:
        return f"{self._holder} (which applies the same object)"


class KeyState:
    __slots__ = (
        *("causes", "controller", "doubts", "failures", "key", "queued_at"),
        *("release", "running", "timer", "topics", "trouble"),
    )

    def __init__(self, controller: "Controller", key: Key) -> None:
        self.controller, self.key = controller, key
        self.topics: tuple[Topic, ...] = ()
        self.causes: Causes | None = None  # of the pass that is queued
        self.queued_at = 0.0
        self.running: Pass | None = None
        self.timer: asyncio.TimerHandle | None = None
        self.failures = 0
        self.trouble: tuple[str, str] | None = None  # outcome and reason, unless the last pass went well
        # Objects whose write got no answer. The next pass must not guess whether it was stored.
        # True once it has been looked for and not found; the server may still be storing it.
        self.doubts: dict[tuple[type[Resource], Key], bool] | None = None
        self.release: Release | None = None

    def __str__(self) -> str:
        store, name = self.controller.store, self.controller.name
        return name if store is None else f"{name} {store.kind.kind} {path_of(*self.key)}"

    def wake(self, cause: Cause | str) -> None:
        if self.running is None:
            self.controller.enqueue(self, cause)
        else:
            self.running.hear(cause)

    def note(self, causes: Causes, cause: Cause | str) -> None:
        """Adds to the causes of a coming pass. Those past the limit are not kept, so they are logged now."""
        if len(causes) <= MAX_CAUSES:
            causes.append(cause if len(causes) < MAX_CAUSES else _MORE)
        if causes[-1] is not cause:
            self.controller.log_causes(self, "will also run", [cause])

    def keep_only(self, topics: dict[Topic, None]) -> None:
        dropped = [topic for topic in self.topics if topic not in topics]
        self.topics = tuple(topics)
        for topic in dropped:
            topic.remove(self)
        if dropped and self.release is not None:
            self.release.wake(f"{self} let go of an object")

    def stop_timer(self) -> None:
        if self.timer is not None:
            self.timer.cancel()
            self.timer = None
