"""Subscriptions to one object, present or not."""

import copy
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from setpoint._cache.functions import Function, can_be_shared
from setpoint._cache.lenses import Lens
from setpoint._cache.topics import Cause, Change, Topic
from setpoint._client.entry import Entry, Key
from setpoint._model.diff import same
from setpoint._model.resource import Resource, path_of

if TYPE_CHECKING:
    from setpoint._cache.store import Store


class _Unknown:
    def __repr__(self) -> str:
        return "<unreadable>"


UNKNOWN: Any = _Unknown()
"""In place of a value that could not be had. The error is raised afresh for each reader."""


class ObjectTopic(Topic):
    __slots__ = ("key", "question", "store")

    def __init__(self, store: "Store", key: Key, question: Hashable) -> None:
        self._readers = None
        self.store, self.key, self.question = store, key, question

    def changed(self, change: Change) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self.store.drop(self)

    def _name(self) -> str:
        return f"{self.store.kind.kind} {path_of(*self.key)}"


class LensTopic(ObjectTopic):
    """Needs no value of its own: the lens compares the two versions."""

    __slots__ = ()
    question: Lens

    def changed(self, change: Change) -> None:
        if self.question.differs(change.old, change.new):
            self.wake(Cause(change, self))

    def describe(self) -> str:
        what = self.question.describe() if self.key in self.store.entries else "does not exist"
        return f"{self._name()} ({what})"


class ViewTopic(ObjectTopic):
    """Remembers the view's value, so that an event costs one call however many keys read it (G3)."""

    __slots__ = ("_kind", "_shared", "_value", "_view")

    def __init__(
        self, store: "Store", key: Key, question: Hashable, kind: type[Resource], view: Function
    ) -> None:
        super().__init__(store, key, question)
        self._kind, self._view = kind, view
        self._value, self._shared = UNKNOWN, True

    def read(self) -> Any:
        if self._value is UNKNOWN:
            self._evaluate(self.store.entries.get(self.key))
        return self._value if self._shared else copy.deepcopy(self._value)

    def _evaluate(self, entry: Entry | None) -> None:
        value = None if entry is None else self._view(entry.model(self._kind))
        self._shared, self._value = can_be_shared(value), value

    def changed(self, change: Change) -> None:
        before = self._value
        try:
            self._evaluate(change.new)
            if same(before, self._value):
                return
        except KeyboardInterrupt:
            raise
        except BaseException:  # Pending too: it is for the reader to meet, not for the watch
            self._value = UNKNOWN
        self.wake(Cause(change, self, (before, self._value)))

    def describe(self) -> str:
        what = f"through {name_of(self._view)}" if self.key in self.store.entries else "does not exist"
        return f"{self._name()} ({what})"


def name_of(function: Function) -> str:
    name = getattr(getattr(function, "func", function), "__name__", "<lambda>")
    return "a view" if name == "<lambda>" else name
