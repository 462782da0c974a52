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
        self._waits: list[str] = []
        self._timers: list[float] = []

    @contextmanager
    def noted(self) -> Iterator[None]:
        """A failure or a `Pending` ends only the block."""
        try:
            yield
        except Pending as pending:
            self._waits.append(pending.why)
        except Exception as error:
            self._errors.append(error)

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

    def outcome(self) -> Requeue | None:
        """Raises or returns what the pass should end with."""
        after = min(self._timers, default=None)
        if self._errors:
            raise ExceptionGroup("parts of the pass failed", self._errors)
        if self._waits:
            more = f" (and {len(self._waits) - 3} more)" if len(self._waits) > 3 else ""
            raise Pending("; ".join(self._waits[:3]) + more, after=after)
        return None if after is None else Requeue(after=after)
