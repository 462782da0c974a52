"""One life of a simulated process, and how it ends: at any await, with no code of its own run afterwards.

Cancelling its tasks would run their `finally` blocks, which a killed process never does. So they are only
never resumed. Python cannot discard a suspended coroutine without unwinding it, so that is done when the run
is over and all checks have been made.
"""

import asyncio
from collections.abc import Callable, Coroutine, Generator
from contextvars import Context, ContextVar, copy_context
from typing import Any

from setpoint.testing._simulator.chance import Chance

_RUNTIME = ("setpoint._", "setpoint.testing", "asyncio.", "contextlib")


class Trip(asyncio.Future[Any]):
    """A wait for which the seed has already decided whether the process crashes."""


class Life:
    """`this_life` names it in all that the process starts.

    `note` puts a fault on the timeline, and `crash` kills the process and restarts it after some seconds.
    """

    def __init__(
        self, name: str, chance: Chance, note: Callable[[str], None], crash: Callable[[float], None]
    ) -> None:
        self.is_over = False
        self.connections: dict[Callable[[], None], None] = {}  # how to close each, as the kernel would
        self._name, self._chance, self._note, self._crash = name, chance, note, crash

    def end(self) -> None:
        self.is_over = True
        for close in list(self.connections):
            close()

    async def call_outside(self, label: str) -> None:
        site, loop = f"{self._name} outside {label}", asyncio.get_running_loop()
        fault, seconds = self._chance.fault(site, "slow", "crash"), self._chance.latency(site)
        if fault and fault.kind == "slow":
            self._note(f"{label} takes {fault.seconds:.2f} s")
            seconds = fault.seconds
        trip = Trip()
        loop.call_later(seconds, lambda: None if trip.done() else trip.set_result(None))
        if fault and fault.kind == "crash":
            self._note(f"crashes at {label}")
            self._crash(fault.seconds)
        await trip

    def suspended(self, coroutine: Any) -> None:
        """The seed may end the life here, if the operator's own code is what waits."""
        place = None
        while (frame := getattr(coroutine, "cr_frame", None)) is not None:
            if not frame.f_globals.get("__name__", "").startswith(_RUNTIME):
                place = frame
            coroutine = coroutine.cr_await
        if place is not None:
            where = f"{place.f_code.co_name} awaits on line {place.f_lineno}"
            if fault := self._chance.fault(f"{self._name} {where}", "crash"):
                self._note(f"crashes while {where}")
                self._crash(fault.seconds)


this_life: ContextVar[Life | None] = ContextVar("this_life", default=None)


def context_of(life: Life | None) -> Context:
    """A copy of the current context, for work that belongs to that life, or to none."""
    context = copy_context()
    context.run(this_life.set, life)
    return context


class Mortal(Coroutine[Any, Any, Any]):
    """A task's coroutine, which stands still from the end of its process's life until `may_unwind()`."""

    def __init__(self, inner: Coroutine[Any, Any, Any], life: Life, may_unwind: Callable[[], bool]) -> None:
        self._inner, self._life, self._may_unwind = inner, life, may_unwind

    def send(self, value: Any) -> Any:
        return self._step(self._inner.send, value)

    def throw(self, error: Any, *_: Any) -> Any:
        return self._step(self._inner.throw, error)

    def close(self) -> None:
        self._inner.close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._inner.__await__()

    def _step(self, resume: Callable[[Any], Any], argument: Any) -> Any:
        life = self._life
        if life.is_over and not self._may_unwind():
            return next(asyncio.get_running_loop().create_future().__await__())
        awaited = resume(argument)
        if type(awaited) is not Trip and not life.is_over:
            life.suspended(self._inner)
        return awaited
