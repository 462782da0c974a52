"""Waiting for something to become true."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar, overload

from setpoint._client.errors import NotFound
from setpoint.testing._running import troubles_now
from setpoint.testing._verdicts import Style, code_of, style_of

T = TypeVar("T")

# What a check meets while an object, or its status, is not there yet.
_NOT_YET = (AssertionError, NotFound, AttributeError, LookupError, TypeError)


@overload
async def eventually(check: Callable[[], Awaitable[T]], *, timeout: float = 30.0) -> T: ...


@overload
async def eventually(check: Callable[[], T], *, timeout: float = 30.0) -> T: ...


async def eventually(check: Callable[[], Any], *, timeout: float = 30.0) -> Any:
    """Calls `check`, plain or async, until it returns something true, and returns that.

    A function that holds `assert` statements, and returns no value anywhere, succeeds by returning. On
    time-out the failure gives the last result, and what the running operators are failing on or waiting for.
    """
    __tracebackhide__ = True
    loop = asyncio.get_running_loop()
    deadline, pause = loop.time() + timeout, 0.005
    while True:
        error = None
        try:
            result, code = check(), code_of(check)
            if inspect.iscoroutine(result) and style_of(code) is Style.ANSWERS:
                code = result.cr_code  # a lambda only passes on what the coroutine gives
            if inspect.isawaitable(result):
                result = await result
            if result or (result is None and style_of(code) is Style.ASSERTS):
                return result
            last = f"it last gave {result!r}"
            if result is None:
                last += ", which counts only from a function that has an `assert` and returns no value"
        except _NOT_YET as raised:
            error, last = raised, f"it last raised {type(raised).__name__}: {raised}"
        if loop.time() >= deadline:
            lines = [f"{_label(check)} was not true within {timeout:g} s; {last}", *troubles_now()]
            raise AssertionError("\n  ".join(lines)) from error
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.2)


def _label(check: Callable[[], object]) -> str:
    name = getattr(check, "__name__", "the check")
    if name == "<lambda>":
        with suppress(OSError):
            return f"`{' '.join(inspect.getsource(check).split())[:200]}`"
    return name
