"""Subscriptions to one object, present or not."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from setpoint._cache.causes import Change, Changed, GroupKind
from setpoint._cache.functions import Function, can_be_shared, identity, pin
from setpoint._cache.lenses import Lens
from setpoint._cache.projections import projection_for
from setpoint._cache.topics import Subscription, Topic
from setpoint._client.entry import Entry, Key
from setpoint._model.diff import same
from setpoint._model.resource import Resource


class _Unknown:
    def __repr__(self) -> str:
        return "<unreadable>"


UNKNOWN: Any = _Unknown()
"""In place of a value that could not be had. The error is raised afresh for each reader."""


class ObjectTopics:
    """The topics on single objects of one store. An event costs only what its own object's topics cost."""

    def __init__(self, kind: GroupKind, entries: Mapping[Key, Entry]) -> None:
        self.kind, self.entries = kind, entries
        # Most objects have one topic, which is then held without a dict.
        self.by_key: dict[Key, ObjectTopic | dict[Hashable, ObjectTopic]] = {}

    def watch(self, key: Key, lens: Lens) -> "ObjectTopic":
        if key not in self.by_key:
            topic = self.by_key[key] = LensTopic(self, key, lens)
            return topic
        return self._find(key, lens) or self._keep(LensTopic(self, key, lens))

    def view(self, key: Key, kind: type[Resource], view: Function) -> "ViewTopic":
        question = (kind, identity(view))
        topic = self._find(key, question) or self._keep(ViewTopic(self, key, question, kind, pin(view)))
        assert isinstance(topic, ViewTopic)
        return topic

    def on(self, key: Key) -> Iterable["ObjectTopic"]:
        held = self.by_key.get(key)
        return () if held is None else held.values() if isinstance(held, dict) else (held,)

    def drop(self, topic: "ObjectTopic") -> None:
        held = self.by_key[topic.key]
        if isinstance(held, dict) and len(held) > 1:
            del held[topic.question]
        else:
            del self.by_key[topic.key]

    def _find(self, key: Key, question: Hashable) -> "ObjectTopic | None":
        held = self.by_key.get(key)
        if isinstance(held, dict):
            return held.get(question)
        return held if held is not None and held.question == question else None

    def _keep(self, topic: "ObjectTopic") -> "ObjectTopic":
        held = self.by_key.setdefault(topic.key, topic)
        if isinstance(held, dict):
            held[topic.question] = topic
        elif held is not topic:
            self.by_key[topic.key] = {held.question: held, topic.question: topic}
        return topic


class ObjectTopic(Topic):
    __slots__ = ("_all", "key", "question")

    def __init__(self, topics: ObjectTopics, key: Key, question: Hashable) -> None:
        self._subscribers = None
        self._all, self.key, self.question = topics, key, question

    def changed(self, change: Change) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self._all.drop(self)

    def describe(self) -> Subscription:
        return Subscription("object", self._all.kind, *self.key, exists=self.key in self._all.entries)


class LensTopic(ObjectTopic):
    """Needs no value of its own: the lens compares the two versions."""

    __slots__ = ()
    question: Lens

    def changed(self, change: Change) -> None:
        if change.author is not self._subscribers and self.question.differs(change.old, change.new):
            self.wake(Changed(change, self))

    def describe(self) -> Subscription:
        return self.question.describe(super().describe())


class ViewTopic(ObjectTopic):
    """Remembers the view's value, so that an event costs one call however many keys read it (G3)."""

    __slots__ = ("_project", "_shared", "_value", "_view")

    def __init__(
        self, topics: ObjectTopics, key: Key, question: Hashable, kind: type[Resource], view: Function
    ) -> None:
        super().__init__(topics, key, question)
        self._project, self._view = projection_for(kind, view), view
        self._value, self._shared = UNKNOWN, True

    def read(self) -> Any:
        if self._value is UNKNOWN:
            self._evaluate(self._all.entries.get(self.key))
        return self._value if self._shared else copy.deepcopy(self._value)

    def _evaluate(self, entry: Entry | None) -> None:
        value = None if entry is None else self._view(self._project(entry))
        self._shared, self._value = can_be_shared(value), value

    def changed(self, change: Change) -> None:
        before = self._value
        try:
            self._evaluate(change.new)
            if same(before, self._value):
                return
        except KeyboardInterrupt:
            raise
        except BaseException:  # Pending too: the reader gets it when it reads again
            self._value = UNKNOWN
        self.wake(Changed(change, self, (before, self._value)))

    def describe(self) -> Subscription:
        return super().describe()._replace(aspect="view", details=(name_of(self._view),))


def name_of(function: Function) -> str:
    return getattr(getattr(function, "func", function), "__name__", "<lambda>")
