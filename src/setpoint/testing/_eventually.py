"""Waiting for something to become true."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from setpoint._client.errors import NotFound
from setpoint.testing._running import troubles_now

T = TypeVar("T")

# What a check meets while an object, or its status, is not there yet.
_NOT_YET = (AssertionError, NotFound, AttributeError, LookupError, TypeError)


@overload
async def eventually(check: Callable[[], Awaitable[T]], *, timeout: float = 30.0) -> T: ...


@overload
async def eventually(check: Callable[[], T], *, timeout: float = 30.0) -> T: ...


async def eventually(check: Callable[[], Any], *, timeout: float = 30.0) -> Any:
    """Calls `check`, plain or async, until it returns something true, and returns that.

    A function that holds `assert` statements may also just return. On time-out the failure gives the
    last result, and what the running operators are failing on or waiting for.
    """
    __tracebackhide__ = True
    loop = asyncio.get_running_loop()
    deadline, pause = loop.time() + timeout, 0.005
    while True:
        error = None
        try:
            result = check()
            if inspect.isawaitable(result):
                result = await result
            if result or (result is None and _asserts(check)):
                return result
            last = f"it last gave {result!r}"
        except _NOT_YET as raised:
            error, last = raised, f"it last raised {type(raised).__name__}: {raised}"
        if loop.time() >= deadline:
            lines = [f"{_source(check)} was not true within {timeout:g} s; {last}", *troubles_now()]
            raise AssertionError("\n  ".join(lines)) from error
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.2)


def _asserts(check: Callable[[], object]) -> bool:
    """A lambda's None is a look-up that found nothing; a function's is the end of its asserts."""
    return getattr(check, "__name__", "") != "<lambda>" and "assert" in _text(check)


def _text(check: Callable[[], object]) -> str:
    try:
        return inspect.getsource(getattr(check, "func", check))
    except (OSError, TypeError):
        return "assert"


def _source(check: Callable[[], object]) -> str:
    name = getattr(check, "__name__", "the check")
    return f"`{' '.join(_text(check).split())[:200]}`" if name == "<lambda>" else name
