"""What the author said about one controller, checked, and the names that it leaves in a cluster."""

import inspect
import re
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from msgspec import Struct

from setpoint._cache.children import OWNER_PREFIX
from setpoint._model.errors import DefinitionError
from setpoint._model.names import DNS_SUBDOMAIN, QUALIFIED_NAME
from setpoint._model.resource import AnyKind, Resource, declares
from setpoint._spec.scope import Scope
from setpoint._spec.signatures import is_positive, require_async

DIGEST_PREFIX = "applied.setpoint.internal/"  # and then the manager
FINALIZER_PREFIX = "setpoint.internal/"  # likewise
_CONDITION_TYPE = rf"({DNS_SUBDOMAIN}/)?{QUALIFIED_NAME}"


class ControllerSpec(Struct, frozen=True, dict=True):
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
    condition: str | None = None
    former_names: tuple[str, ...] = ()
    former_managers: tuple[str, ...] = ()
    rate: float | None = None
    queue: str | None = None

    # These names are stored in users' clusters, and can never change.

    @cached_property
    def manager(self) -> str:
        return f"{self.operator}.{self.name}"

    @cached_property
    def finalizer(self) -> str:
        return FINALIZER_PREFIX + self.manager

    @cached_property
    def digest_annotation(self) -> str:
        return DIGEST_PREFIX + self.manager

    @cached_property
    def owner_annotation(self) -> str:
        return OWNER_PREFIX + self.manager

    @cached_property
    def managers(self) -> tuple[str, ...]:
        """Its own, and then those that it had under its former names."""
        return self.manager, *(f"{self.operator}.{name}" for name in self.former_names)

    @cached_property
    def finalizers(self) -> tuple[str, ...]:
        return tuple(FINALIZER_PREFIX + manager for manager in self.managers)

    @property
    def scopes(self) -> tuple[Scope[Resource], ...]:
        return *([self.own] if self.own else []), *self.reads, *self.writes

    def __post_init__(self) -> None:
        for function in (self.function, *([] if self.finalize is None else [self.finalize])):
            require_async(function, ("ctx",) if self.own is None else ("ctx", "obj"))
        if not self.name or not re.fullmatch(QUALIFIED_NAME, self.manager):
            raise DefinitionError(
                f"{self.manager!r} cannot name a finalizer or annotation; pass name= so that it has at most "
                "63 letters, digits and -_. and ends in a letter or digit"
            )
        if self.own is not None and not self.own._cache:
            self._refuse("cannot run on a kind with cache=False; leave that out")
        if self.own is not None and self.own._remote:
            self._refuse("cannot run on a remote kind; run it on the object that names the cluster")
        if self.own is not None and self.own._kind is AnyKind:
            self._refuse("cannot run on AnyKind; name one kind, and put AnyKind in reads or writes")
        if self.own is not None and self.condition is not None:
            self._check_condition(self.own._kind)
        if self.rate is not None and not is_positive(self.rate):
            self._refuse(f"has rate={self.rate!r}; give passes a second above 0, or None")
        self._check_takeovers()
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

    def _check_takeovers(self) -> None:
        for option, names in (("former_names", self.former_names), ("former_managers", self.former_managers)):
            if not isinstance(names, tuple) or not all(each and isinstance(each, str) for each in names):
                self._refuse(f'needs a list of names as {option}=, as in {option}=["old"]')

    def _check_condition(self, kind: type[Resource]) -> None:
        if not (isinstance(self.condition, str) and re.fullmatch(_CONDITION_TYPE, self.condition)):
            self._refuse(f'has condition={self.condition!r}; give a type such as "Ready"')
        if not declares(kind, "status", "conditions"):
            self._refuse(
                f"has condition=, but {kind.__name__} has no status.conditions; "
                "give its status `conditions: tuple[Condition, ...] = ()`"
            )

    def _refuse(self, problem: str) -> None:
        raise DefinitionError(f"the controller {self.name} {problem}")
