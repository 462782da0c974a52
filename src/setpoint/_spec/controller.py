"""What the author said about one controller, checked, and the names that it leaves in a cluster."""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from setpoint._model.errors import DefinitionError
from setpoint._model.names import QUALIFIED_NAME
from setpoint._model.resource import Resource
from setpoint._spec.scope import Scope

DIGEST_PREFIX = "applied.setpoint.internal/"  # and then the manager


@dataclass(frozen=True)
class ControllerSpec:
    """The arguments of `@operator.controller` or `@operator.singleton`. One that exists is valid."""

    operator: str
    name: str
    function: Callable[..., Awaitable[Any]]
    own: Scope[Resource] | None  # None for a singleton
    reads: tuple[Scope[Resource], ...]
    writes: tuple[Scope[Resource], ...]
    backoff: tuple[float, float]
    timeout: float | None
    workers: int = 1
    finalize: Callable[..., Awaitable[Any]] | None = None
    wake_on: Callable[[Any], object] | None = None
    priority: Callable[[Any], Any] | None = None

    # These names are stored in users' clusters, and can never change.

    @cached_property
    def manager(self) -> str:
        return f"{self.operator}.{self.name}"

    @cached_property
    def finalizer(self) -> str:
        return f"setpoint.internal/{self.manager}"

    @property
    def scopes(self) -> tuple[Scope[Resource], ...]:
        return *([self.own] if self.own else []), *self.reads, *self.writes

    def __post_init__(self) -> None:
        for function in (self.function, *([] if self.finalize is None else [self.finalize])):
            self._check_function(function)
        if not self.name or not re.fullmatch(QUALIFIED_NAME, self.manager):
            raise DefinitionError(
                f"{self.manager!r} cannot name a finalizer or annotation; pass name= so that it has at most "
                "63 letters, digits and -_. and ends in a letter or digit"
            )
        if self.own is not None and not self.own._cache:
            self._refuse("cannot run on a kind with cache=False; leave that out")
        if not isinstance(self.workers, int) or self.workers < 1:
            self._refuse(f"has workers={self.workers!r}; it needs at least 1")
        match self.backoff:
            case (int() | float() as first, int() | float() as longest) if 0 < first <= longest:
                pass
            case _:
                self._refuse(
                    f"has backoff={self.backoff!r}; give (first, longest) in seconds, as in (0.005, 1000)"
                )
        if self.timeout is not None and not (isinstance(self.timeout, (int, float)) and self.timeout > 0):
            self._refuse(f"has timeout={self.timeout!r}; give seconds above 0, or None")
        for option, given in (("wake_on", self.wake_on), ("priority", self.priority)):
            if given is not None and (not callable(given) or inspect.iscoroutinefunction(given)):
                self._refuse(f"needs a plain function of the object as {option}=")

    def _check_function(self, function: Any) -> None:
        parameters = ("ctx",) if self.own is None else ("ctx", "obj")
        name = getattr(function, "__name__", repr(function))
        cure = f"write `async def {name}({', '.join(parameters)})`"
        candidates = (function, inspect.unwrap(function), type(function).__call__)
        if not any(map(inspect.iscoroutinefunction, candidates)):
            raise DefinitionError(f"{name} is not async; {cure}")
        try:
            inspect.signature(function, follow_wrapped=False).bind(*parameters)
        except TypeError:
            raise DefinitionError(f"{name} takes the wrong arguments; {cure}") from None

    def _refuse(self, problem: str) -> None:
        raise DefinitionError(f"the controller {self.name} {problem}")
