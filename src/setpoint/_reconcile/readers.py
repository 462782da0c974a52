"""What a pass, a source's call and an admission review have in common: they read, and so subscribe."""

import asyncio
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

from msgspec import Struct

from setpoint._cache.causes import Cause
from setpoint._cache.topics import Subscriber, Topic
from setpoint._client.transport import Fence
from setpoint._cluster.fleet import Fleet
from setpoint._model.errors import UsageError
from setpoint._reconcile.logs import Adapter
from setpoint._spec.operator import Lifespan, OperatorSpec
from setpoint._spec.signatures import name_of
from setpoint._spec.source import Source


class SourceValues(Protocol):
    async def read(self, reader: "Reader", args: tuple[Any, ...]) -> Any: ...


class Services(Struct):
    """What all the readers of one running operator share."""

    operator: OperatorSpec
    fleet: Fleet
    yielded: dict[Lifespan, Any] = {}  # by the lifespans that are entered now
    sources: Mapping[Source[*tuple[Any, ...], Any], SourceValues] = {}
    dry_run: bool = False
    slow_write_abandoned_at: float = -1.0  # when a pass was last cancelled in one; it may yet be stored
    singleton_kinds: dict[str, frozenset[str]] = {}  # applied through AnyKind
    warned: set[str] = set()  # about these unclaimed finalizers

    def use(self, lifespan: Lifespan) -> Any:
        try:
            return self.yielded[lifespan]
        except (KeyError, TypeError):
            name = name_of(lifespan)
        if not callable(lifespan) or lifespan not in self.operator.lifespans:
            raise UsageError(f"{name} is no lifespan of {self.operator.name}; put @operator.lifespan on it")
        cure = "check ctx.dry_run first" if self.dry_run else "leave that option out"
        raise UsageError(f"the lifespan {name} is leader_only, and is not entered here; {cure}")


class Reader(Struct, eq=False):
    """Collects the topics of one run of an author's function, and subscribes `subscriber` to each."""

    may_be_sliced: ClassVar[bool] = True  # a long list may end its run, to be finished in the background

    subscriber: Subscriber
    services: Services
    fence: Fence | None = None
    woken_by: tuple[Cause, ...] = ()
    not_before: float | None = None  # a source's value is too old unless its call began after this
    topics: dict[Topic, None] = {}
    ended: bool = False
    awaited: tuple[Topic, ...] = ()
    source_errors: tuple[BaseException, ...] = ()  # that its reads of sources raised

    __repr__ = object.__repr__  # its fields may lead to a Secret

    @property
    def log(self) -> Adapter:
        raise NotImplementedError

    def check_open(self) -> None:
        if self.ended:
            raise UsageError("this Context's pass has ended; await all that a pass starts before it returns")

    def subscribe(self, topic: Topic) -> None:
        if topic not in self.topics:
            self.topics[topic] = None
            topic.add(self.subscriber)

    async def wait_for(self, topic: Topic, changed: asyncio.Event) -> None:
        """Waits for a change of a topic that it subscribes to. It sees that, so it is not woken."""
        self.awaited += (topic,)
        try:
            await changed.wait()
        finally:
            at = self.awaited.index(topic)
            self.awaited = self.awaited[:at] + self.awaited[at + 1 :]
