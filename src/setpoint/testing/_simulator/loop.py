"""An event loop in virtual time: where it would wait, it moves its clock on instead."""

import asyncio
import selectors
from collections.abc import Callable, Mapping
from typing import Any

from setpoint.testing._simulator.life import Life, Mortal, this_life
from setpoint.testing._simulator.server.errors import Unsupported

_TICK = 1e-6  # each turn takes a moment, so that a loop which never waits cannot stop the clock


class _Task(asyncio.Task[Any]):
    """asyncio keeps tasks in sets, as in a TaskGroup. Hashed by address, their order would vary by run."""

    def __init__(self, serial: int, *args: Any, **options: Any) -> None:
        self._serial = serial
        super().__init__(*args, **options)

    def __hash__(self) -> int:
        return self._serial


class _NoSockets(selectors.BaseSelector):
    def __init__(self, wait: Callable[[float | None], None]) -> None:
        self.refuse: Callable[[], None] = lambda: None
        self._wait = wait
        self._keys: dict[Any, selectors.SelectorKey] = {}

    def register(self, fileobj: Any, events: int, data: Any = None) -> selectors.SelectorKey:
        self.refuse()
        key = self._keys[fileobj] = selectors.SelectorKey(fileobj, fileobj, events, data)
        return key

    def unregister(self, fileobj: Any) -> selectors.SelectorKey:
        return self._keys.pop(fileobj)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self._wait(timeout)
        return []

    def get_map(self) -> Mapping[Any, selectors.SelectorKey]:
        return self._keys


class VirtualLoop(asyncio.SelectorEventLoop):
    """`turning` is called at each turn with the seconds to the next timer, or None if there is no timer.

    It returns whether it has given the loop something to do; if so the clock is not moved.
    """

    def __init__(
        self, turning: Callable[[float | None], bool], refused: Callable[[Unsupported], None]
    ) -> None:
        self.turns = 0
        self.is_unwinding = False  # the run is over, and the tasks of dead processes may end
        self.tasks: dict[asyncio.Task[Any], None] = {}
        self._outside: list[asyncio.Task[Any]] = []
        self._now, self._serial = 0.0, 0
        self._turning, self._refused = turning, refused
        selector = _NoSockets(self._wait)
        super().__init__(selector)
        selector.refuse = self._refuse  # from now on: the loop has registered its own wake-up socket

    def time(self) -> float:
        return self._now

    def create_task(self, coro: Any, **options: Any) -> "asyncio.Task[Any]":
        self._serial += 1
        context = options.get("context")
        if life := context.get(this_life) if context is not None else this_life.get():
            coro = Mortal(coro, life, lambda: self.is_unwinding)
        task = _Task(self._serial, coro, loop=self, **options)
        if life is None:
            self._outside.append(task)
        self.tasks[task] = None
        task.add_done_callback(self._forget)
        return task

    def call_at(self, when: float, callback: Callable[..., object], *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        if life := context.get(this_life) if context is not None else this_life.get():
            callback, args = self._unless_dead, (life, callback, *args)
        return super().call_at(when, callback, *args, context=context)

    def _unless_dead(self, life: Life, callback: Callable[..., object], *args: Any) -> None:
        if self.is_unwinding or not life.is_over:
            callback(*args)

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        del self.tasks[task]
        asyncio._unregister_task(task)  # or the hashes of every run's tasks would pile up in asyncio's set

    def unheard_error(self) -> BaseException | None:
        """What a task outside the processes has raised, if nobody awaited it."""
        return next((task.exception() for task in self._outside if task._log_traceback), None)

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> Any:  # type: ignore[override]
        """At once, and here: a thread would finish at a different moment in each run."""
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def _wait(self, seconds: float | None) -> None:
        self.turns += 1
        self._now += _TICK if self._turning(seconds) else (seconds or 0) + _TICK

    def _refuse(self, *args: Any, **options: Any) -> Any:
        error = Unsupported("sockets and subprocesses (give the operator a fake of what it calls)")
        self._refused(error)
        raise error

    create_connection = create_unix_connection = create_datagram_endpoint = create_server = _refuse
    getaddrinfo = sock_connect = subprocess_exec = subprocess_shell = _refuse
