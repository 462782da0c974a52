"""Enters an operator's lifespans in order, and resumes them in reverse."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from typing import Any, NamedTuple, cast

from setpoint._client.tasks import TaskSet
from setpoint._model.errors import DefinitionError, UsageError
from setpoint._model.printable import logger_named
from setpoint._reconcile.readers import Services
from setpoint._spec.operator import Lifespan
from setpoint._spec.signatures import name_of

log = logger_named("setpoint")

Overrides = Mapping[Any, object]
"""For tests: what `use` gives in place of a lifespan, by its function or that function's name."""

_SLOW_SECONDS = 10.0
_LEAST_SECONDS = 0.2  # that each lifespan gets to end in, however late it is


class _Entered(NamedTuple):
    name: str
    leader_only: bool
    task: "asyncio.Task[None]"
    leave: asyncio.Event


class Lifespans:
    """Each lifespan lives in a task of its own, so that a TaskGroup in it works across its `yield`."""

    def __init__(self, services: Services, overrides: Overrides) -> None:
        self.tasks = TaskSet()
        self.entering: str | None = None
        self._services = services
        self._entered: list[_Entered] = []
        self._fakes = {
            function: overrides[key]
            for function in services.operator.lifespans
            for key in (name_of(function), function)
            if key in overrides
        }

    async def enter(self, *, leader_only: bool) -> None:
        for function, for_leader in self._services.operator.lifespans.items():
            if for_leader != leader_only:
                continue
            if function in self._fakes:
                self._services.yielded[function] = self._fakes[function]
                continue
            name, entered, leave = name_of(function), asyncio.Event(), asyncio.Event()
            task = self.tasks.start(self._hold(function, entered, leave), f"lifespan {name}")
            self._entered.append(_Entered(name, leader_only, task, leave))
            self.entering = name
            complaint = "the lifespan %s has not yielded after %g s; no pass runs until it does"
            slow = asyncio.get_running_loop().call_later(
                _SLOW_SECONDS, log.warning, complaint, name, _SLOW_SECONDS
            )
            try:
                await entered.wait()
            finally:
                slow.cancel()
            self.entering = None

    async def leave(self, deadline: float, *, leader_only: bool) -> BaseException | None:
        """One that has not ended by its share of the time is cancelled. Returns the first error."""
        loop, failure = asyncio.get_running_loop(), None
        while self._entered and (self._entered[-1].leader_only or not leader_only):
            name, _, task, leave = self._entered.pop()
            if task.done():
                continue
            leave.set()
            if name == self.entering:
                task.cancel()
            seconds = max(deadline - loop.time() - _LEAST_SECONDS * len(self._entered), _LEAST_SECONDS)
            if (await asyncio.wait([task], timeout=seconds))[1]:
                log.warning("the lifespan %s did not end in time, and is cancelled", name)
                task.cancel()
                await asyncio.wait([task], timeout=_LEAST_SECONDS / 2)
            if task.done() and not task.cancelled():
                failure = failure or task.exception()
        return failure

    async def _hold(self, function: Lifespan, entered: asyncio.Event, leave: asyncio.Event) -> None:
        try:
            await self._drive(function, entered, leave)
        except BaseExceptionGroup as group:  # from a TaskGroup
            if len(group.exceptions) == 1:
                raise group.exceptions[0] from None
            raise
        finally:
            self._services.yielded.pop(function, None)

    async def _drive(self, function: Lifespan, entered: asyncio.Event, leave: asyncio.Event) -> None:
        name, generator = name_of(function), cast(AsyncGenerator[Any, None], function())
        try:
            self._services.yielded[function] = await anext(generator)
        except StopAsyncIteration:
            raise DefinitionError(
                f"the lifespan {name} returned without yielding; make it yield once"
            ) from None
        entered.set()
        try:
            try:
                await leave.wait()
            except asyncio.CancelledError as cancelled:  # a task of its TaskGroup has failed
                await generator.athrow(cancelled)
            else:
                await anext(generator)
        except StopAsyncIteration:
            if leave.is_set():
                return
            raise UsageError(f"the lifespan {name} ended while the operator was running") from None
        await generator.aclose()
        raise DefinitionError(f"the lifespan {name} yielded twice; make it yield once")


def check_overrides(overrides: Overrides, lifespans: list[Lifespan]) -> None:
    names = [name_of(each) for each in lifespans]
    for key in overrides:
        if key not in lifespans and key not in names:
            there = f"there are {', '.join(names)}" if names else "the operator has none"
            shown = key if isinstance(key, str) else name_of(key)
            cure = "; one that a factory makes anew is named by a string" if shown in names else ""
            raise UsageError(f"overrides= names {shown}, which is no lifespan; {there}{cure}")
