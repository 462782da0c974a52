"""What a read subscribes to. A topic may stand for a store's objects, or for anything else that changes."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Protocol

from setpoint._cache.causes import Cause, GroupKind


class Subscription(NamedTuple):
    """What a topic is about, as data: for `why`, and for a picture of who depends on what."""

    type: Literal["object", "list", "children", "kind", "cluster", "source", "key"]
    kind: GroupKind | None = None
    namespace: str = ""
    name: str = ""
    exists: bool = True
    aspect: Literal["whole", "existence", "finalizer", "fields", "applied", "view"] = "whole"
    details: tuple[str, ...] = ()  # the finalizer, the fields, the view's name, or a source's arguments
    labels: str = ""
    indexed_under: str | None = None  # the value that a list looks up


class Subscriber(Protocol):
    def wake(self, cause: Cause) -> None: ...


class Topic:
    """One question, stored once however many subscribers ask it.

    It wakes them all when its answer changes. It is closed when the last one leaves, and is not used again.
    """

    __slots__ = ("_subscribers",)

    def __init__(self) -> None:
        # Most topics have one subscriber, and a dict for each would outweigh the topic.
        self._subscribers: Subscriber | dict[Subscriber, None] | None = None

    def subscribers(self) -> Iterable[Subscriber]:
        held = self._subscribers
        return () if held is None else held if isinstance(held, dict) else (held,)

    def add(self, subscriber: Subscriber) -> None:
        held = self._subscribers
        if held is None:
            self._subscribers = subscriber
        elif isinstance(held, dict):
            held[subscriber] = None
        elif held is not subscriber:
            self._subscribers = {held: None, subscriber: None}

    def remove(self, subscriber: Subscriber) -> None:
        held = self._subscribers
        if isinstance(held, dict):
            held.pop(subscriber, None)
            if held:
                return
        elif held is not subscriber:
            return
        self._subscribers = None
        self.close()

    def wake(self, cause: Cause) -> None:
        for subscriber in self.subscribers():
            subscriber.wake(cause)

    def close(self) -> None:
        """The last subscriber has left."""

    def describe(self) -> Subscription:
        raise NotImplementedError
