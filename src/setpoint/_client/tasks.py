"""Background tasks that can be added to at any time. Unlike a TaskGroup's, an error is raised bare."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any


class TaskSet:
    """A task runs in the context in which the set was made, not in that of the pass that asked for it."""

    def __init__(self) -> None:
        self._tasks: dict[asyncio.Task[None], None] = {}
        self._context = contextvars.copy_context()
        self._error: BaseException | None = None
        self._failed = asyncio.Event()

    def start(self, work: Coroutine[Any, Any, None], name: str | None = None) -> "asyncio.Task[None]":
        task = asyncio.get_running_loop().create_task(work, name=name, context=self._context.copy())
        self._tasks[task] = None
        task.add_done_callback(self._ended)
        return task

    def sibling(self) -> "TaskSet":
        """Another set with the same context, which fails and is cancelled by itself."""
        return self._context.copy().run(TaskSet)

    async def first_failure(self) -> None:
        """Waits until a task raises, and raises that."""
        await self._failed.wait()
        assert self._error is not None
        raise self._error

    async def cancel(self, seconds: float | None = None) -> None:
        """Cancels every task, and waits for them for at most `seconds`."""
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(list(self._tasks), timeout=seconds)

    def _ended(self, task: "asyncio.Task[None]") -> None:
        del self._tasks[task]
        if not task.cancelled() and task.exception() is not None and self._error is None:
            self._error = task.exception()
            self._failed.set()
