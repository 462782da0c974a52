"""Operator: a named set of controllers that share caches."""

import re
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, TypeVar, Unpack

from setpoint._client.client import Client
from setpoint._manager.logs import configure_logging
from setpoint._manager.manager import Hooks, Manager, connect_and_run
from setpoint._model.errors import DefinitionError, UsageError
from setpoint._model.names import DNS_SUBDOMAIN
from setpoint._model.resource import Resource
from setpoint._reconcile.context import Context
from setpoint._spec.controller import ControllerSpec
from setpoint._spec.operator import OperatorSpec
from setpoint._spec.options import RunOptions, check_keywords, options_from
from setpoint._spec.outcomes import Requeue
from setpoint._spec.scope import Scope, as_scope

R = TypeVar("R", bound=Resource)
Kinds = Iterable[type[Resource] | Scope[Resource]]
Result = Coroutine[Any, Any, Requeue | None]
Reconciler = Callable[[Context, R], Result]
Singleton = Callable[[Context], Result]


class Operator:
    """`name` names its Lease and the source of its Events, and begins its field managers.

    `defaults` are those of the keywords of `run`, and so of the flags of `setpoint run`.
    """

    def __init__(self, name: str, *, defaults: Mapping[str, Any] | None = None) -> None:
        if not (isinstance(name, str) and len(name) <= 61 and re.fullmatch(DNS_SUBDOMAIN, name)):
            raise DefinitionError(
                f"{name!r} cannot name an operator; use up to 61 lower-case letters, digits, dashes and dots"
            )
        self.name = name
        check_keywords(defaults or {})
        self._spec = OperatorSpec(name, dict(defaults or {}))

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

    async def run(self, *, client: Client | None = None, **options: Unpack[RunOptions]) -> None:
        """Runs until cancelled, and then gives passes under way a few seconds to finish.

        It takes each option of `setpoint run` as a keyword, such as `leader_elect=True` or
        `http=":8080"`. Logging is set up only if `log_format` or `verbose` is given.
        """
        chosen = options_from(self._spec.defaults, options)
        if options.get("log_format") or options.get("verbose"):
            configure_logging(chosen.log_format, chosen.verbose)
        if client is None:
            await connect_and_run(self._spec, chosen, Hooks())
        elif given := [name for name in ("kubeconfig", "context", "server") if options.get(name)]:
            raise UsageError(f"run takes client= or {given[0]}=, not both; leave one out")
        else:
            await Manager(self._spec, client, chosen, Hooks()).run()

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
        scopes = _scopes(reads, "reads"), _scopes(writes, "writes")
        self._spec.add_controller(ControllerSpec(self.name, name, function, own, *scopes, **options))


def _scopes(kinds: Kinds, option: str) -> tuple[Scope[Resource], ...]:
    if isinstance(kinds, (type, Scope, str)) or not isinstance(kinds, Iterable):
        raise DefinitionError(f"{option}= takes a list of kinds, as in {option}=[ConfigMap]")
    return tuple(as_scope(kind, f"{option}=") for kind in kinds)
