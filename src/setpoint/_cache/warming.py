"""Keeps the first list of a large cache from blocking the event loop, and so the watches and the Lease.

A read is synchronous, and decodes what it has not seen yet. When that takes too long, the read gives up, the
rest is done in the background a slice at a time, and its reader is woken when all is ready.
"""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import suppress

from setpoint._cache.causes import GroupKind, Reason, Signal
from setpoint._cache.topics import Subscription, Topic

READ_SECONDS, SLICE_SECONDS = 0.25, 0.02


class Unfinished(Exception):
    """The budget is spent. What has been done is kept."""


class Budget:
    """Seconds for which the loop may be kept. They count from the first `check`."""

    __slots__ = ("_clock", "_ends", "_seconds")

    def __init__(self, seconds: float, clock: Callable[[], float]) -> None:
        self._seconds, self._clock = seconds, clock
        self._ends: float | None = None

    def check(self) -> None:
        if self._ends is None:
            self._ends = self._clock() + self._seconds
        elif self._clock() >= self._ends:
            raise Unfinished


class Warming(Topic):
    """One list that is being worked out in the background."""

    __slots__ = ("kind",)

    def __init__(self, kind: GroupKind) -> None:
        super().__init__()
        self.kind = kind

    async def run(
        self,
        step: Callable[[Budget], object],
        clock: Callable[[], float],
        running: dict[Hashable, "Warming"],
        name: Hashable,
    ) -> None:
        is_done = False
        while not is_done:
            await asyncio.sleep(0.001)  # other threads get the GIL too
            with suppress(Unfinished):
                step(Budget(SLICE_SECONDS, clock))
                is_done = True
        del running[name]
        self.wake(Signal(Reason.LIST_READY, self.kind.kind, self))

    def describe(self) -> Subscription:
        return Subscription("list", self.kind)
