"""Keeps the values of one source while they are read: calls its function, polls, and wakes the readers."""

import asyncio
import copy
from collections import Counter, OrderedDict, deque
from contextlib import suppress
from functools import partial
from types import TracebackType
from typing import Any

from setpoint._cache.causes import Cause, Reason, Signal
from setpoint._cache.functions import can_be_shared
from setpoint._cache.topics import Subscription, Topic
from setpoint._client.tasks import TaskSet
from setpoint._cluster.access import Access
from setpoint._cluster.cluster import Cluster
from setpoint._journal.stats import Histogram
from setpoint._model.diff import same
from setpoint._model.errors import SetpointError, UsageError
from setpoint._model.printable import logger_named
from setpoint._reconcile.logs import Adapter, KeyLogger
from setpoint._reconcile.passes import Pass, current_pass
from setpoint._reconcile.read_context import ReadContext
from setpoint._reconcile.readers import Reader, Services
from setpoint._spec.outcomes import Pending
from setpoint._spec.source import Source

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.1, 60.0


def _is_same(before: Any, after: Any) -> bool:
    try:
        return same(before, after)
    except Exception:  # an array, for one, has no truth value; a needless pass is the safe side
        return False


class _Call(Reader, kw_only=True):
    """One call of a source's function."""

    value: "SourceValue"

    @property
    def log(self) -> Adapter:
        return self.value.runner.log


class SourceValue(Topic):
    """A source's answer for one tuple of arguments: a value or an error. It subscribes to what its call read.

    Each invalidation begins a new epoch. A read waits for the answer of a call that began in the epoch in
    which the read did, or in a later one. A periodic call begins no epoch, so no read waits for it.
    """

    __slots__ = (
        *("_shared", "_traceback", "_value", "answered", "answered_epoch", "args", "began", "call"),
        *("epoch", "error", "failures", "not_before", "runner", "started_epoch", "task", "timer"),
        *("topics", "waiting"),
    )

    def __init__(self, runner: "SourceRunner", args: tuple[Any, ...]) -> None:
        super().__init__()
        self.runner, self.args = runner, args
        self.epoch, self.started_epoch, self.answered_epoch = 0, -1, -1
        self.began = 0.0  # of the latest call
        self.not_before: float | None = None  # for the sources that its next call reads
        self.error: BaseException | None = None
        self.failures = 0
        self.call: _Call | None = None
        self.task: asyncio.Task[None] | None = None
        self.timer: asyncio.TimerHandle | None = None
        self.topics: dict[Topic, None] = {}
        self.waiting: dict[object, Reader] = {}  # the reads that wait for an answer
        self.answered: asyncio.Event | None = None
        self._value: Any = None
        self._shared = True
        self._traceback: TracebackType | None = None

    def __str__(self) -> str:
        about = self.describe()
        return f"{about.name}({', '.join(about.details)})"

    def describe(self) -> Subscription:
        source = self.runner.source
        shown = tuple(repr(each) if source._show else "<hidden>" for each in self.args)
        return Subscription("source", name=source._name, details=shown)

    def wake(self, cause: Cause) -> None:
        """Something that it read has changed. A call under way that has yet to read it will see that."""
        call = self.call
        if call is None or (cause.topic in call.topics and cause.topic not in call.awaited):
            self.invalidate()

    def invalidate(self) -> None:
        if self.epoch == self.started_epoch:  # otherwise the next call has not begun yet
            self.epoch += 1
            self.runner.schedule(self, urgent=True)
            for each in list(self.subscribers()):
                if isinstance(each, SourceValue):
                    each.wake(Signal(Reason.INVALIDATED, topic=self))

    def hand_to(self, reader: Reader) -> Any:
        error = self.error
        if error is None:
            return self._value if self._shared else copy.deepcopy(self._value)
        if isinstance(error, Pending):
            raise type(error)(error.why, reason=error.reason)  # without its timer, which is the source's
        reader.source_errors += (error,)
        raise error.with_traceback(self._traceback)

    def publish(self, epoch: int, value: Any, shared: bool, error: BaseException | None) -> None:
        before, error_before = self._value, self.error
        if error is None:
            differs = error_before is not None or not _is_same(before, value)
        else:
            differs = type(error) is not type(error_before)
            differs |= isinstance(error, Pending) and str(error) != str(error_before)
        self._value, self._shared, self.error = value, shared, error
        self._traceback, self.answered_epoch = error.__traceback__ if error else None, epoch
        if differs:
            seen = (before, value) if self.runner.source._show and not (error or error_before) else None
            cause = Signal(Reason.SOURCE_CHANGED, str(self), self, seen)
            for each in list(self.subscribers()):
                each.wake(cause)
        if self.answered is not None:
            self.answered.set()
            self.answered = None

    def keep_only(self, topics: dict[Topic, None]) -> None:
        dropped, self.topics = [topic for topic in self.topics if topic not in topics], topics
        for topic in dropped:
            topic.remove(self)

    def close(self) -> None:
        if self.waiting or self.subscribers():
            return
        self.runner.drop(self)
        if self.timer is not None:
            self.timer.cancel()
        if self.task is not None:
            self.task.cancel()
        self.keep_only({})
        self.args, self._value, self.error, self._traceback = (
            (),
            None,
            None,
            None,
        )  # the journal may hold this

    def is_awaited_by(self, other: "SourceValue") -> bool:
        """Whether `other`'s call cannot end before this one's has."""
        callers = (reader.value for reader in self.waiting.values() if isinstance(reader, _Call))
        return other is self or any(each.is_awaited_by(other) for each in callers)


class SourceRunner:
    """Has one value for each tuple of arguments that is being read, and at most one call for each value."""

    def __init__(self, source: Source[*tuple[Any, ...], Any], cluster: Cluster, services: Services) -> None:
        self.source, self.name = source, source._name
        self.access = Access(f"the source {self.name}", cluster, source._reads)
        self.values: dict[tuple[Any, ...], SourceValue] = {}
        self.results: Counter[str] = Counter()
        self.call_seconds = Histogram()
        logger = logger_named(f"setpoint.{services.operator.name}.{self.name}")
        self.log = KeyLogger(logger, f"source {self.name}", {"source": self.name})
        self._services, self._clock = services, cluster.environment.monotonic
        # Not plain dicts, whose first item takes longer to find with each one that is removed.
        self._urgent: OrderedDict[SourceValue, None] = OrderedDict()
        self._periodic: OrderedDict[SourceValue, None] = OrderedDict()
        self._calls = 0
        self._invalidations: deque[tuple[tuple[Any, ...], Pass | None]] = deque()
        self._tasks: TaskSet | None = None

    @property
    def idle(self) -> bool:
        return not (self._calls or self._urgent or self._periodic or self._invalidations)

    async def run(self) -> None:
        self._loop, self._tasks = asyncio.get_running_loop(), TaskSet()
        self.source._running[self] = None
        tasks = self._tasks
        try:
            await tasks.first_failure()
        finally:
            self._tasks = None
            self.source._running.pop(self, None)
            for value in self.values.values():
                if value.timer is not None:
                    value.timer.cancel()
            await tasks.cancel()

    async def read(self, reader: Reader, args: tuple[Any, ...]) -> Any:
        self._take_invalidations()
        if (value := self.values.get(args)) is None:
            value = self.values[args] = SourceValue(self, args)
        if reader.not_before is not None and value.began <= reader.not_before:
            value.not_before = max(reader.not_before, value.not_before or 0)
            value.invalidate()
        if value.answered_epoch < value.epoch:
            await self._wait_for(value, reader)
        else:
            reader.subscribe(value)
        return value.hand_to(reader)

    async def _wait_for(self, value: SourceValue, reader: Reader) -> None:
        if isinstance(reader, _Call) and reader.value.is_awaited_by(value):
            raise UsageError(f"the source {self.name} reads its own value, directly or not; break the circle")
        needed, ticket = value.epoch, object()
        value.waiting[ticket] = reader
        try:
            if value.task is None:
                if isinstance(reader, _Call) and reader.value.runner is self:
                    self._start(value)  # its caller holds a worker, and all of them might
                else:
                    self.schedule(value, urgent=True)
            while value.answered_epoch < needed:
                value.answered = value.answered or asyncio.Event()
                await value.answered.wait()
            reader.check_open()
            reader.subscribe(value)
            if isinstance(reader, _Call) and value.answered_epoch < value.epoch:
                reader.value.invalidate()
        finally:
            del value.waiting[ticket]
            value.close()

    def invalidate(self, args: tuple[Any, ...]) -> None:
        """From any thread. A read takes these first, so it cannot overtake one."""
        self._invalidations.append((args, current_pass.get()))
        with suppress(RuntimeError):  # there is no loop in this thread
            if asyncio.get_running_loop() is self._loop:
                self._take_invalidations()
                return
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._take_invalidations)

    def invalidate_all(self) -> None:
        for value in list(self.values.values()):
            value.invalidate()

    def _take_invalidations(self) -> None:
        while self._invalidations:
            args, caller = self._invalidations.popleft()
            for value in filter(None, [self.values.get(args)]) if args else list(self.values.values()):
                value.invalidate()
                if caller is not None and value in caller.topics:
                    caller.invalidated = True

    def schedule(self, value: SourceValue, *, urgent: bool) -> None:
        if value.task is None and value not in self._urgent:  # a call under way looks again when it ends
            self._periodic.pop(value, None)
            (self._urgent if urgent else self._periodic)[value] = None
            self._fill_workers()

    def drop(self, value: SourceValue) -> None:
        for held in (self._urgent, self._periodic):
            held.pop(value, None)
        if self.values.get(value.args) is value:
            del self.values[value.args]
        if not self.values:
            for table in (self.values, self._urgent, self._periodic):
                table.clear()  # gives back the room that a burst took

    def _fill_workers(self) -> None:
        while (
            self._tasks and self._calls < self.source._workers and (queue := self._urgent or self._periodic)
        ):
            self._start(next(iter(queue)))

    def _start(self, value: SourceValue) -> None:
        assert self._tasks is not None
        for held in (self._urgent, self._periodic):
            held.pop(value, None)
        if value.timer is not None:
            value.timer.cancel()
            value.timer = None
        self._calls += 1
        value.task = self._tasks.start(self._call(value), f"source {self.name}")
        value.task.add_done_callback(partial(self._call_ended, value))

    async def _call(self, value: SourceValue) -> None:
        await self.access.wait_for_sync()
        epoch = value.started_epoch = value.epoch
        value.began = self._clock()
        call = value.call = _Call(value, self._services, not_before=value.not_before, value=value)
        result, shared, error, limit = None, True, None, asyncio.timeout(self.source._timeout)
        try:
            async with limit:
                result = await self.source._function(ReadContext(call, self.access), *value.args)
            if not (shared := can_be_shared(result)):
                result = copy.deepcopy(result)  # the function may change its own in place
        except BaseException as raised:
            if self._tasks is None or isinstance(raised, (KeyboardInterrupt, GeneratorExit)):
                raise
            result, error = None, self._error_from(raised, limit.expired())
        finally:
            call.ended, value.call = True, None
        if not self._holds(value):  # its last reader left meanwhile
            value.keep_only(call.topics)
            value.keep_only({})
            return
        # A failed call may not have come to all its reads, so the old subscriptions stay.
        value.keep_only(call.topics if error is None else {**value.topics, **call.topics})
        self.call_seconds.observe(self._clock() - value.began)
        self.results[
            "success" if error is None else "pending" if isinstance(error, Pending) else "error"
        ] += 1
        if isinstance(error, Exception) and type(error) is not type(value.error):
            trace = None if isinstance(error, SetpointError) else error
            self.log.warning("%s failed: %s: %s", value, type(error).__name__, error, exc_info=trace)
        value.failures = 0 if error is None else value.failures + 1
        value.publish(epoch, result, shared, error)

    def _error_from(self, raised: BaseException, timed_out: bool) -> BaseException:
        if timed_out:
            return TimeoutError(f"the source {self.name} took longer than {self.source._timeout:g} s")
        while isinstance(raised, BaseExceptionGroup) and not isinstance(raised, Exception):
            raised = raised.exceptions[0]  # a Pending out of a TaskGroup
        if isinstance(raised, (Exception, Pending)):
            return raised
        return RuntimeError(f"the source {self.name} raised {type(raised).__name__}")

    def _call_ended(self, value: SourceValue, task: "asyncio.Task[None]") -> None:
        self._calls -= 1
        value.task = None
        if self._tasks is not None and self._holds(value):
            if value.answered_epoch < value.epoch:
                self._urgent[value] = None
            elif (delay := self._delay_after(value)) is not None:
                value.timer = self._loop.call_later(delay, partial(self.schedule, value, urgent=False))
        self._fill_workers()

    def _delay_after(self, value: SourceValue) -> float | None:
        every = self.source._every
        if value.error is None:
            return every
        asked = value.error.after if isinstance(value.error, Pending) else None
        backoff = min(FIRST_RETRY_SECONDS * 2.0 ** min(value.failures - 1, 32), LONGEST_RETRY_SECONDS)
        return min(backoff if asked is None else asked, every or float("inf"))

    def _holds(self, value: SourceValue) -> bool:
        return self.values.get(value.args) is value
