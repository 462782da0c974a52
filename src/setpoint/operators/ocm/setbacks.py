"""Lets a pass go on after one of its parts has failed, and end accordingly."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from setpoint import Pending, Requeue

T = TypeVar("T")

_WRITES_AT_ONCE = 16


class Setbacks:
    def __init__(self) -> None:
        self._errors: list[Exception] = []
        self._waits: dict[str, None] = {}
        self._timers: list[float] = []

    def note(self, setback: Pending | Exception) -> None:
        if not isinstance(setback, Pending):
            self._errors.append(setback)
            return
        self._waits[setback.why] = None
        if setback.after is not None:
            self._timers.append(setback.after)

    @contextmanager
    def noted(self, *, but: type[Exception] | None = None) -> Iterator[None]:
        """A failure or a `Pending` ends only the block. One of the type `but` ends the pass."""
        try:
            yield
        except (Pending, Exception) as setback:
            if but and isinstance(setback, but):
                raise
            self.note(setback)

    async def each(self, items: Iterable[T], write: Callable[[T], Awaitable[None]]) -> None:
        """Writes them in order, a few at a time. One that fails does not stop the others."""
        waiting = list(items)
        shared = iter(waiting)

        async def work() -> None:
            for item in shared:
                with self.noted():
                    await write(item)

        async with asyncio.TaskGroup() as tasks:
            for _ in waiting[:_WRITES_AT_ONCE]:
                tasks.create_task(work())

    def look_again(self, *, after: float) -> None:
        self._timers.append(after)

    def raise_any(self) -> None:
        if len(self._errors) == 1:
            raise self._errors[0]
        if self._errors:
            raise ExceptionGroup("parts of the pass failed", self._errors)
        if waits := list(self._waits):
            more = f" (and {len(waits) - 3} more)" if len(waits) > 3 else ""
            raise Pending("; ".join(waits[:3]) + more, after=min(self._timers, default=None))

    def outcome(self) -> Requeue | None:
        """Raises or returns what the pass should end with."""
        self.raise_any()
        return Requeue(after=min(self._timers)) if self._timers else None
