"""The tasks that take keys off a work queue and give them their passes."""

import asyncio
from collections.abc import Callable
from functools import partial

from setpoint._client.limiter import TokenBucket
from setpoint._cluster.fleet import on_slow_request
from setpoint._controller.queue import Queue
from setpoint._reconcile.keys import KeyState
from setpoint._spec.controller import ControllerSpec

# How long the workers may keep the loop from the watches. Not less: a loop that turns faster than Python's
# 5 ms switch interval keeps the GIL from other threads, the probes' among them.
_TURN_SECONDS, _TURN_PASSES = 0.008, 128


class Workers:
    """Keeps `spec.workers` of them at work.

    One whose pass waits for a slow cluster steps aside: a new one takes its place, and it ends with that
    pass.
    """

    def __init__(
        self,
        spec: ControllerSpec,
        queue: Queue[KeyState],
        clock: Callable[[], float],
    ) -> None:
        self._spec, self._queue, self._clock = spec, queue, clock
        self._starts = None if spec.rate is None else TokenBucket(spec.rate, 1, clock)
        self._tasks: dict[asyncio.Task[None], bool] = {}  # False once it has stepped aside
        self._ended: asyncio.Future[None] | None = None
        self._stopping = False

    async def run(self) -> None:
        """Returns after `stop`, when the passes under way have ended."""
        self._ended = asyncio.get_running_loop().create_future()
        for _ in range(self._spec.workers):
            self._add()
        await self._ended

    def stop(self) -> None:
        self._stopping = True
        self._queue.release_workers()

    async def cancel(self) -> None:
        self._stopping = True
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(list(self._tasks))

    def _add(self) -> None:
        task = asyncio.get_running_loop().create_task(self._work(), name=self._spec.manager)
        self._tasks[task] = True
        task.add_done_callback(self._remove)

    def _remove(self, task: "asyncio.Task[None]") -> None:
        del self._tasks[task]
        error = None if task.cancelled() else task.exception()
        if self._ended is not None and not self._ended.done():
            if error is not None:
                self._ended.set_exception(error)
            elif not self._tasks:
                self._ended.set_result(None)

    def _step_aside(self, worker: "asyncio.Task[None]") -> None:
        if self._tasks.get(worker) and not self._stopping:
            self._tasks[worker] = False
            self._add()

    async def _work(self) -> None:
        worker, share = asyncio.current_task(), _TURN_SECONDS / self._spec.workers
        assert worker is not None
        on_slow_request.set(partial(self._step_aside, worker))
        unbroken, since = 0, self._clock()
        while not self._stopping and self._tasks[worker]:
            # A cancelled pass leaves this raised; before 3.13, a failed TaskGroup too.
            while worker.uncancel():
                pass
            if self._starts is not None and self._queue:
                await asyncio.sleep(self._starts.reserve())
                if self._stopping:
                    return
            state = self._queue.pop()
            if state is None:
                await self._queue.arrival()
            elif not await state.controller.run_pass(state):
                unbroken += 1
                if unbroken < _TURN_PASSES and self._clock() - since < share:
                    continue
                await asyncio.sleep(0)
            unbroken, since = 0, self._clock()
