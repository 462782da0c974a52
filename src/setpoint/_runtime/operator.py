"""Operator: a named set of controllers that share caches."""

import re
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, TypeVar

from setpoint._client.client import Client
from setpoint._model.errors import DefinitionError
from setpoint._model.names import DNS_SUBDOMAIN
from setpoint._model.resource import Resource
from setpoint._runtime.context import Context
from setpoint._runtime.declaration import Declaration
from setpoint._runtime.outcomes import Requeue
from setpoint._runtime.runtime import Runtime
from setpoint._runtime.scope import Scope, as_scope
from setpoint._runtime.watchdog import Watchdog

R = TypeVar("R", bound=Resource)
Kinds = Iterable[type[Resource] | Scope[Resource]]
Result = Coroutine[Any, Any, Requeue | None]
Reconciler = Callable[[Context, R], Result]
Singleton = Callable[[Context], Result]


class Operator:
    """`name` names its Lease and the source of its Events, and begins its field managers."""

    def __init__(self, name: str) -> None:
        if not (isinstance(name, str) and len(name) <= 61 and re.fullmatch(DNS_SUBDOMAIN, name)):
            raise DefinitionError(
                f"{name!r} cannot name an operator; use up to 61 lower-case letters, digits, dashes and dots"
            )
        self.name = name
        self._declarations: list[Declaration] = []

    def controller(
        self,
        kind: type[R] | Scope[R],
        *,
        reads: Kinds = (),
        writes: Kinds = (),
        workers: int = 8,
        name: str | None = None,
        finalize: Reconciler[R] | None = None,
        wake_on: Callable[[R], object] | None = None,
        priority: Callable[[R], Any] | None = None,
        backoff: tuple[float, float] = (0.005, 1000),
        timeout: float | None = None,
    ) -> Callable[[Reconciler[R]], Reconciler[R]]:
        """Runs `async def f(ctx, obj)` for each object, and again when what it read or wrote changes.

        Returning None waits for such a change. `Requeue` and `Pending` may add a timer. Any other
        exception is logged, and retried after a delay that doubles within `backoff`.

        The controller is named after its function. The name is stored in the cluster, so pass the old
        one as `name=` if you rename the function.
        """
        own = as_scope(kind, "@operator.controller(Kind)")

        def register(function: Reconciler[R]) -> Reconciler[R]:
            options = {"workers": workers, "finalize": finalize, "wake_on": wake_on, "priority": priority}
            self._declare(function, name, own, reads, writes, backoff=backoff, timeout=timeout, **options)
            return function

        return register

    def singleton(
        self,
        *,
        reads: Kinds = (),
        writes: Kinds = (),
        name: str | None = None,
        backoff: tuple[float, float] = (0.005, 1000),
        timeout: float | None = None,
    ) -> Callable[[Singleton], Singleton]:
        """Runs `async def f(ctx)` at start, and again when what it read or wrote changes."""

        def register(function: Singleton) -> Singleton:
            self._declare(function, name, None, reads, writes, backoff=backoff, timeout=timeout)
            return function

        return register

    async def run(self, *, client: Client | None = None) -> None:
        """Runs until cancelled, and then gives passes under way a few seconds to finish."""
        if client is not None:
            runtime = Runtime(self.name, self._declarations, client._api)
            with Watchdog(runtime):
                return await runtime.run()
        async with Client() as own:
            return await self.run(client=own)

    def _declare(
        self,
        function: Any,
        name: str | None,
        own: Scope[Any] | None,
        reads: Kinds,
        writes: Kinds,
        **options: Any,
    ) -> None:
        name = getattr(function, "__name__", "") if name is None else name
        if any(other.name == name for other in self._declarations):
            raise DefinitionError(f"{self.name} has two controllers named {name}; give one of them name=")
        scopes = _scopes(reads, "reads"), _scopes(writes, "writes")
        self._declarations.append(Declaration(self.name, name, function, own, *scopes, **options))


def _scopes(kinds: Kinds, option: str) -> tuple[Scope[Resource], ...]:
    if isinstance(kinds, (type, Scope, str)) or not isinstance(kinds, Iterable):
        raise DefinitionError(f"{option}= takes a list of kinds, as in {option}=[ConfigMap]")
    return tuple(as_scope(kind, f"{option}=") for kind in kinds)
