"""All that an author declared on one Operator. The manager runs it, and `setpoint manifests` prints it."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from setpoint._model.errors import DefinitionError
from setpoint._model.resource import Resource
from setpoint._spec.controller import FINALIZER_PREFIX, ControllerSpec
from setpoint._spec.conversion import Conversions
from setpoint._spec.scope import Scope
from setpoint._spec.signatures import name_of
from setpoint._spec.source import Source
from setpoint._spec.webhook import WebhookSpec

Lifespan = Callable[[], AsyncIterator[Any]]


class ObserverSpec(NamedTuple):
    kind: type[Resource]
    function: Callable[[Any, Any], None]


class OperatorSpec(Struct):
    name: str
    defaults: Mapping[str, Any] = {}  # for the keywords of `run`
    rules: tuple[dict[str, Any], ...] = ()  # further RBAC rules, as JSON
    lifespans: dict[Lifespan, bool] = {}  # in order; True if for the leader only
    sources: list[Source[*tuple[Any, ...], Any]] = []
    controllers: list[ControllerSpec] = []
    conditions: dict[tuple[str, str], set[str]] = {}  # of `condition=`, by kind
    finalizers: set[str] = set()  # that some controller will remove
    observers: list[ObserverSpec] = []
    event_source: str | None = None
    objects: tuple[Resource, ...] = ()  # further ones for `manifests` to print
    env: tuple[dict[str, Any], ...] = ()  # the Deployment's EnvVars and EnvFromSources, as JSON
    webhooks: list[WebhookSpec] = []
    conversions: dict[tuple[str, str], Conversions] = {}  # by group and kind

    def add_controller(self, new: ControllerSpec) -> None:
        if any(other.name == new.name for other in self.controllers):
            raise DefinitionError(f"{self.name} has two controllers named {new.name}; give one of them name=")
        claimed = {name: each for each in self.controllers for name in (each.name, *each.former_names)}
        for name in (new.name, *new.former_names):
            if name in claimed:
                raise DefinitionError(
                    f"both {claimed[name].name} and {new.name} claim the name {name}; "
                    "former_names= takes only names that no controller has, and each once"
                )
            claimed[name] = new
        for other in self.controllers if new.queue is not None else ():
            alike = (other.workers, other.rate, not other.priority) == (
                new.workers,
                new.rate,
                not new.priority,
            )
            if other.queue == new.queue and not alike:
                raise DefinitionError(
                    f"{other.name} and {new.name} share the queue {new.queue}; "
                    "give them the same workers= and rate=, and priority= to both or neither"
                )
        if new.own is not None and new.condition is not None:
            types = self.conditions.setdefault((new.own._kind.api_version, new.own._kind.kind), set())
            if new.condition in types:
                raise DefinitionError(
                    f"two controllers of {new.own._kind.kind} have condition={new.condition!r}; give "
                    f"{new.name} a type of its own"
                )
            types.add(new.condition)
        self.finalizers.update(new.finalizers if new.finalize else new.finalizers[1:])
        self.controllers.append(new)

    def add_webhook(self, new: WebhookSpec) -> None:
        for other in self.webhooks:
            if (other.name, other.mutating) == (new.name, new.mutating):
                raise DefinitionError(f"{self.name} has {new} twice; give one of them name=")
            if other.path == new.path:
                raise DefinitionError(f"{other} and {new} have the path {new.path}; give one of them path=")
        self.webhooks.append(new)

    @property
    def webhook_titles(self) -> list[str]:
        """One for each thing that `--webhooks` would serve."""
        return [str(each) for each in (*self.webhooks, *self.conversions.values())]

    def unclaimed(self, finalizers: Iterable[str]) -> list[str]:
        """Those that a controller of this operator once added, and that none will remove."""
        prefix = f"{FINALIZER_PREFIX}{self.name}."
        return [each for each in finalizers if each.startswith(prefix) and each not in self.finalizers]

    def add_lifespan(self, function: Lifespan, leader_only: bool) -> None:
        name = name_of(function)
        cure = f"write `async def {name}():` with one `yield` in it, and no other decorator"
        if not inspect.isasyncgenfunction(function):
            problem = "never yields" if inspect.iscoroutinefunction(function) else "is no async generator"
            raise DefinitionError(f"the lifespan {name} {problem}; {cure}")
        try:
            inspect.signature(function).bind()
        except TypeError:
            raise DefinitionError(f"the lifespan {name} takes arguments; {cure}") from None
        self.lifespans[function] = leader_only

    def scopes(self) -> Iterator[Scope[Resource]]:
        for controller in self.controllers:
            yield from controller.scopes
        for source in self.sources:
            yield from source._reads
        for webhook in self.webhooks:
            yield from webhook.reads
