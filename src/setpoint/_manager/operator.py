"""Operator: a named set of controllers that share caches."""

import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from typing import Any, Never, Protocol, TypeVar, TypeVarTuple, Unpack, overload

from setpoint._client.client import Client
from setpoint._manager.logs import configure_logging
from setpoint._manager.manager import Hooks, Manager, connect_and_run
from setpoint._model.base import Model
from setpoint._model.errors import DefinitionError, UsageError
from setpoint._model.names import DNS_SUBDOMAIN
from setpoint._model.resource import Resource, require_kind
from setpoint._model.wire import to_dict
from setpoint._reconcile.context import Context
from setpoint._reconcile.read_context import ReadContext
from setpoint._spec.controller import ControllerSpec
from setpoint._spec.conversion import Conversions, kind_converted
from setpoint._spec.operator import ObserverSpec, OperatorSpec
from setpoint._spec.options import RunOptions, check_keywords, options_from
from setpoint._spec.outcomes import Requeue
from setpoint._spec.scope import Kinds, Scope, as_scope, as_scopes
from setpoint._spec.source import Source
from setpoint._spec.webhook import FailurePolicy, Operation, WebhookSpec
from setpoint._webhooks.review import Review

R = TypeVar("R", bound=Resource)
N = TypeVar("N", bound=Resource)
V = TypeVar("V")
Args = TypeVarTuple("Args")
L = TypeVar("L", bound=Callable[[], AsyncIterator[Any]])
Result = Coroutine[Any, Any, Requeue | None]
Reconciler = Callable[[Context, R], Result]
Observer = Callable[[R | None, R | None], None]
Singleton = Callable[[Context], Result]
Validator = Callable[[Review, R, R | None], Coroutine[Any, Any, None]]
Mutator = Callable[[Review, R, R | None], Coroutine[Any, Any, R | None]]


class _SourceDecorator(Protocol):
    def __call__(self, function: Callable[[ReadContext, *Args], Awaitable[V]], /) -> Source[*Args, V]: ...


class Operator:
    """`name` names its Lease and the source of its Events, and begins its field managers.

    `rules` are `rbac_v1.PolicyRule`s that `setpoint manifests` grants besides those that it works out.
    It also prints `objects`, and gives the Deployment `env`: `core_v1.EnvVar`s and `EnvFromSource`s.
    `defaults` are those of the keywords of `run`, and so of the flags of `setpoint run`.
    `event_source` signs its Events in place of `name`.
    """

    def __init__(
        self,
        name: str,
        *,
        rules: Iterable[Model] = (),
        objects: Iterable[Resource] = (),
        env: Iterable[Model] = (),
        defaults: Mapping[str, Any] | None = None,
        event_source: str | None = None,
    ) -> None:
        if not (isinstance(name, str) and len(name) <= 61 and re.fullmatch(DNS_SUBDOMAIN, name)):
            raise DefinitionError(
                f"{name!r} cannot name an operator; use up to 61 lower-case letters, digits, dashes and dots"
            )
        self.name = name
        check_keywords(defaults or {})
        self._spec = OperatorSpec(name, dict(defaults or {}), _rules(rules), event_source=event_source)
        self._spec.objects, self._spec.env = _objects(objects), _env(env)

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
        queue: str | None = None,
        backoff: tuple[float, float] = (0.005, 1000),
        timeout: float | None = None,
        condition: str | None = None,
        former_names: Iterable[str] = (),
        former_managers: Iterable[str] = (),
        rate: float | None = None,
    ) -> Callable[[Reconciler[R]], Reconciler[R]]:
        """Runs `async def f(ctx, obj)` for each object, and again when what it read or wrote changes.

        Returning None waits for such a change. `Requeue` and `Pending` may add a timer. Any other
        exception is logged, and retried after a delay that doubles within `backoff`.

        The controller is named after its function. The name is stored in the cluster, so if you rename
        the function, pass the old name as `name=` or in `former_names=`.
        """
        own = as_scope(kind, "@operator.controller(Kind)")

        def register(function: Reconciler[R]) -> Reconciler[R]:
            options: dict[str, Any] = {"workers": workers, "finalize": finalize, "wake_on": wake_on}
            options.update(priority=priority, condition=condition, rate=rate, queue=queue)
            options.update(former_names=former_names, former_managers=former_managers)
            self._declare(function, name, own, reads, writes, backoff=backoff, timeout=timeout, **options)
            return function

        return register

    def singleton(
        self,
        *misplaced: Never,
        reads: Kinds = (),
        writes: Kinds = (),
        name: str | None = None,
        backoff: tuple[float, float] = (0.005, 1000),
        timeout: float | None = None,
        former_names: Iterable[str] = (),
        former_managers: Iterable[str] = (),
        rate: float | None = None,
    ) -> Callable[[Singleton], Singleton]:
        """Runs `async def f(ctx)` at start, and again when what it read or wrote changes."""
        _refuse_positional(misplaced, "singleton")

        def register(function: Singleton) -> Singleton:
            options = {"former_names": former_names, "former_managers": former_managers, "rate": rate}
            self._declare(function, name, None, reads, writes, backoff=backoff, timeout=timeout, **options)
            return function

        return register

    @overload
    def lifespan(self, function: L, /) -> L: ...

    @overload
    def lifespan(self, /, *, leader_only: bool = False) -> Callable[[L], L]: ...

    def lifespan(self, function: Any = None, /, *, leader_only: bool = False) -> Any:
        """Runs an async generator up to its `yield` before the first pass, and on from there after the last.

        `ctx.use(function)` gives what it yielded. One that is `leader_only` is entered only by the leader.
        """

        def register(function: L) -> L:
            self._spec.add_lifespan(function, leader_only)
            return function

        return register if function is None else register(function)

    def source(
        self,
        *misplaced: Never,
        every: float | None = None,
        reads: Kinds = (),
        workers: int = 8,
        timeout: float | None = None,
        show: bool = False,
    ) -> "_SourceDecorator":
        """Makes a Source of `async def f(ctx, *args)`, which `await ctx.read(f, *args)` subscribes to.

        While it is read, the value is worked out again every `every` seconds, when something that `f` read
        changes, and after `f.invalidate(*args)`. Unless `show`, `why` hides its arguments and values.
        """
        _refuse_positional(misplaced, "source")

        def register(function: Callable[[ReadContext, *Args], Awaitable[V]]) -> Source[*Args, V]:
            made: Source[*Args, V] = Source(
                function, every, as_scopes(reads, "reads"), workers, timeout, show
            )
            if any(other._name == made._name for other in self._spec.sources):
                raise DefinitionError(f"{self.name} has two sources named {made._name}; rename one")
            self._spec.sources.append(made)
            return made

        return register

    def observer(self, kind: type[R]) -> Callable[[Observer[R]], Observer[R]]:
        """Calls `def f(old, new)` for each change of a cached kind, before any pass sees it.

        `old` is None for an object that is new or was there at the start, and `new` for one that is gone.
        """
        require_kind(kind, "@operator.observer(Kind)")

        def register(function: Observer[R]) -> Observer[R]:
            if inspect.iscoroutinefunction(function):
                raise DefinitionError(
                    f"{function.__name__} is async; an observer is a plain `def f(old, new)`"
                )
            self._spec.observers.append(ObserverSpec(kind, function))
            return function

        return register

    def validate(
        self,
        kind: type[R] | Scope[R],
        *,
        reads: Kinds = (),
        operations: Iterable[Operation] = ("CREATE", "UPDATE"),
        failure_policy: FailurePolicy = "Fail",
        timeout: int = 10,
        name: str | None = None,
        path: str | None = None,
    ) -> Callable[[Validator[R]], Validator[R]]:
        """Calls `async def f(ctx, new, old)` before each write of the kind; `raise Denied(why)` refuses it.

        Any other exception refuses it too. `failure_policy` decides only when no replica answers within
        `timeout` seconds. `old` is None for a new object, and for one that does not fit the model.
        """
        options = {"operations": operations, "failure_policy": failure_policy, "timeout": timeout}
        return self._webhook(kind, reads, mutating=False, name=name, path=path, **options)

    def mutate(
        self,
        kind: type[R] | Scope[R],
        *,
        reads: Kinds = (),
        operations: Iterable[Operation] = ("CREATE", "UPDATE"),
        failure_policy: FailurePolicy = "Fail",
        timeout: int = 10,
        name: str | None = None,
        path: str | None = None,
    ) -> Callable[[Mutator[R]], Mutator[R]]:
        """As `validate`, but `f` may return a changed `new`, which is then what is validated and stored."""
        options = {"operations": operations, "failure_policy": failure_policy, "timeout": timeout}
        return self._webhook(kind, reads, mutating=True, name=name, path=path, **options)

    def conversion(self, source: type[R], target: type[N]) -> Callable[[Callable[[R], N]], Callable[[R], N]]:
        """Has the pure `def f(old)` convert an object from one version of a kind to another.

        The other direction is required too, and chains are followed. What `f` cannot carry over is kept in
        an annotation, and put back on the way back.
        """
        kind = kind_converted(source, target)

        def register(function: Callable[[R], N]) -> Callable[[R], N]:
            conversions = self._spec.conversions.get(kind) or Conversions()
            conversions.add(source, target, function)
            self._spec.conversions[kind] = conversions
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

    def _webhook(self, kind: object, reads: Kinds, **options: Any) -> Callable[[Any], Any]:
        scope = as_scope(kind, f"@operator.{'mutate' if options['mutating'] else 'validate'}(Kind)")

        def register(function: Any) -> Any:
            scopes = as_scopes(reads, "reads")
            self._spec.add_webhook(WebhookSpec(self.name, function, scope, reads=scopes, **options))
            return function

        return register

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
        scopes = as_scopes(reads, "reads"), as_scopes(writes, "writes")
        for option in ("former_names", "former_managers"):
            if isinstance(options[option], Iterable) and not isinstance(options[option], str):
                options[option] = tuple(options[option])
        self._spec.add_controller(ControllerSpec(self.name, name, function, own, *scopes, **options))


def _refuse_positional(arguments: tuple[object, ...], decorator: str) -> None:
    if arguments:
        raise DefinitionError(f"write `@operator.{decorator}()`, with brackets, and any options as keywords")


def _objects(objects: Iterable[Resource]) -> tuple[Resource, ...]:
    listed = tuple(objects) if isinstance(objects, Iterable) else None
    if listed is None or not all(isinstance(each, Resource) and each.metadata.name for each in listed):
        raise DefinitionError("objects= takes a list of objects, each with a name")
    return listed


def _env(env: Iterable[Model]) -> tuple[dict[str, Any], ...]:
    listed = list(env) if isinstance(env, Iterable) else [None]
    found = tuple(to_dict(each) if isinstance(each, Model) else {} for each in listed)
    if not all(each.keys() & {"name", "configMapRef", "secretRef"} for each in found):
        raise DefinitionError("env= takes a list of core_v1.EnvVar and EnvFromSource")
    return found


def _rules(rules: Iterable[Model]) -> tuple[dict[str, Any], ...]:
    listed = list(rules) if isinstance(rules, Iterable) else [None]
    found = tuple(to_dict(each) if isinstance(each, Model) else {} for each in listed)
    if not all(
        each.get("verbs") and (each.get("resources") or each.get("nonResourceURLs")) for each in found
    ):
        raise DefinitionError("rules= takes a list of rbac_v1.PolicyRule, each with verbs and resources")
    return found
