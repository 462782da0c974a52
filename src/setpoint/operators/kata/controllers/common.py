"""What the topics of one pass over the KataConfig share: making what is missing, warnings, and errors."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from setpoint import (
    AlreadyExists,
    Conflict,
    Context,
    NotFound,
    ObjectMeta,
    Pending,
    ReadContext,
    Requeue,
    Resource,
    Scope,
    untyped,
)
from setpoint.kinds.core_v1 import ConfigMap, Namespace
from setpoint.operators.kata.api import NAMESPACE, KataConfig
from setpoint.operators.kata.environment import Environment
from setpoint.operators.kata.pods import PodFinder

Scopes = list[Scope[Resource]]

MAKE_ONLY = ("get", "list", "watch", "create", "delete")
"""The verbs for what is accepted as it is, once it exists."""
CHANGE_ONLY = ("get", "list", "watch", "patch")
"""The verbs for other people's objects."""
MAKE_AND_CHANGE = (*CHANGE_ONLY, "create")


def namespace_scope(name: str) -> Scope[Namespace]:
    """Upstream's rights allow no watch of namespaces, so it is polled."""
    return Scope(Namespace, name=name, verbs=("get",))


def has_namespace(ctx: ReadContext, name: str) -> bool:
    return bool(ctx.get(Namespace, name, view=lambda each: each.metadata.deletion_timestamp is None))


def config_data(ctx: ReadContext, name: str, namespace: str = NAMESPACE) -> Mapping[str, str] | None:
    return ctx.get(ConfigMap, name, namespace=namespace, view=lambda config: config.data)


async def require_current(ctx: ReadContext, name: str) -> None:
    """Before a step that cannot be undone: a ConfigMap's event may be behind the one that woke the pass."""
    cached, stored = config_data(ctx, name), None
    with suppress(NotFound):
        stored = (await ctx.client.get(ConfigMap, name, namespace=NAMESPACE)).data
    if stored != cached:
        raise Pending(f"the ConfigMap {name} has just changed", after=1)


async def set_config_data(ctx: Context, name: str, data: Mapping[str, str]) -> None:
    with suppress(NotFound):  # its going brings another pass
        await ctx.patch(ConfigMap(metadata=ObjectMeta(name=name, namespace=NAMESPACE)), {"data": data})


@dataclass
class Memory:
    """What outlives a pass. Losing it costs a repeated line or request, and no more."""

    pods: PodFinder = field(default_factory=PodFinder)
    said: dict[str, set[Hashable]] = field(default_factory=dict)  # by each KataConfig's last pass
    requests: Hashable = None  # what was last done about CredentialsRequests that cannot be read


class Work:
    """One pass over a KataConfig. The topics are given it in turn, and `end` gives the pass its result."""

    def __init__(self, ctx: Context, kata: KataConfig, env: Environment, memory: Memory) -> None:
        self.ctx, self.kata, self.env, self.memory = ctx, kata, env, memory
        self.runs_again = False
        self._raised: list[BaseException] = []
        self._said_before = memory.said.get(kata.metadata.name, set())
        self._said = memory.said[kata.metadata.name] = set()

    def is_news(self, what: Hashable) -> bool:
        """Whether neither this pass nor the last has said it. Repeats would use up an object's Events."""
        said = self.kata.metadata.uid, what
        is_news = said not in self._said and said not in self._said_before
        self._said.add(said)
        return is_news

    def warn(self, reason: str, message: str) -> None:
        if self.is_news(message):
            self.ctx.log.warning("%s", message)
            self.ctx.event(reason, message, warning=True)

    def warn_of_skipping(self, obj: Resource, lacking: list[str]) -> None:
        self.warn("Skipped", f"{obj.kind} {obj.metadata.name} is skipped for lack of {', '.join(lacking)}")

    def exists(self, obj: Resource) -> bool:
        return self.ctx.exists(type(obj), obj.metadata.name, namespace=obj.metadata.namespace)

    def lacking(self, obj: Resource, *variables: str) -> list[str]:
        """The kind, namespace and image variables that `obj` cannot be written without."""
        namespace = obj.metadata.namespace
        return [
            *([] if self.ctx.served(type(obj)) else [obj.kind]),
            *([namespace] if namespace and not has_namespace(self.ctx, namespace) else []),
            *self.env.unset(*variables),
        ]

    def can_write(self, obj: Resource, *variables: str) -> bool:
        """Warns if not. What would mend that has been read, so no retry is needed."""
        if lacking := self.lacking(obj, *variables):
            self.warn_of_skipping(obj, lacking)
        return not lacking

    async def make(self, obj: Resource, *variables: str, owned: bool = False) -> None:
        """Creates it if it is missing, and accepts one that exists as it is."""
        if not self.exists(obj) and self.can_write(obj, *variables):
            with suppress(AlreadyExists):
                await self.ctx.create(obj, owner=self.kata if owned else None)

    async def remove(self, kind: type[Resource], name: str, namespace: str | None = None) -> None:
        if self.ctx.exists(kind, name, namespace=namespace):  # a kind that is not served has nothing
            bare = untyped(kind.api_version, kind.kind, namespaced=kind.namespaced, plural=kind.plural)
            await self.ctx.delete(bare(metadata=ObjectMeta(name=name, namespace=namespace)))

    @contextmanager
    def going_on(self) -> Iterator[None]:
        """Keeps an error or a wait for `end`, so that it holds up neither the status nor another topic."""
        try:
            yield
        except Conflict:
            raise
        except (Exception, Pending) as error:
            self.put_off(error)

    def put_off(self, error: Exception | Pending) -> None:
        self._raised.append(error)

    def end(self) -> Requeue | None:
        if self._raised:
            raise self._raised[0] if len(self._raised) == 1 else BaseExceptionGroup("pass", self._raised)
        return Requeue(after=0) if self.runs_again else None
