"""Checks on the functions and numbers that an author hands over, so that a mistake shows at definition."""

import inspect
import math
from typing import Any

from setpoint._model.errors import DefinitionError


def name_of(function: object) -> str:
    return getattr(function, "__name__", repr(function))


def is_positive(value: object) -> bool:
    return isinstance(value, (int, float)) and 0 < value < math.inf


def require_async(function: Any, parameters: tuple[str, ...], *, more: bool = False) -> None:
    """`more` allows further positional parameters."""
    name = name_of(function)
    cure = f"write `async def {name}({', '.join([*parameters, *(['...'] if more else [])])})`"
    candidates = (function, inspect.unwrap(function), type(function).__call__)
    if not any(map(inspect.iscoroutinefunction, candidates)):
        raise DefinitionError(f"{name} is not async; {cure}")
    signature = inspect.signature(function, follow_wrapped=False)
    try:
        (signature.bind_partial if more else signature.bind)(*parameters)
    except TypeError:
        raise DefinitionError(f"{name} takes the wrong arguments; {cure}") from None
