"""Finds a store's objects by their owner, so that `prune` costs what one owner's children cost."""

from collections.abc import Iterable

import msgspec

from setpoint._cache.causes import Change, Changed, GroupKind
from setpoint._cache.topics import Subscription, Topic
from setpoint._client import sections
from setpoint._client.entry import Entry, Key

OWNER_PREFIX = "owner.setpoint.internal/"
"""With a field manager, the annotation that names an owner where Kubernetes allows no owner reference."""


class _Reference(msgspec.Struct, gc=False):
    uid: str = ""
    controller: bool | None = None


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    owner_references: list[_Reference] | None = None
    annotations: dict[str, str] | None = None


class _Object(msgspec.Struct, gc=False):
    metadata: _Metadata


_decode = msgspec.json.Decoder(_Object).decode


def owners_of(entry: Entry | None) -> tuple[str, ...]:
    """The UID of its controller, and whatever its owner annotations hold."""
    if entry is None:
        return ()
    try:
        meta = _decode(
            sections.leading_metadata(entry.raw) if entry.has_leading_metadata else entry.raw
        ).metadata
    except (ValueError, RecursionError):  # what cannot be read is nobody's child, and is never pruned
        return ()
    noted = [owner for name, owner in (meta.annotations or {}).items() if name.startswith(OWNER_PREFIX)]
    return *(each.uid for each in meta.owner_references or () if each.controller), *noted


class Children:
    def __init__(self, kind: GroupKind, entries: Iterable[Entry]) -> None:
        self.kind = kind
        self.topics: dict[str, ChildrenTopic] = {}
        self._keys: dict[str, dict[Key, None]] = {}
        for entry in entries:
            for owner in owners_of(entry):
                self._keys.setdefault(owner, {})[entry.key] = None

    def of(self, owner: str) -> list[Key]:
        return sorted(self._keys.get(owner, ()))

    def topic(self, owner: str) -> "ChildrenTopic":
        if owner not in self.topics:
            self.topics[owner] = ChildrenTopic(self, owner)
        return self.topics[owner]

    def changed(self, change: Change) -> None:
        key, before, after = change.entry.key, set(owners_of(change.old)), owners_of(change.new)
        for owner in before.difference(after):
            del self._keys[owner][key]
            if not self._keys[owner]:
                del self._keys[owner]
        for owner in after:
            is_new = key not in (keys := self._keys.setdefault(owner, {}))
            keys[key] = None
            replaced = change.old is not None and change.old.uid != change.entry.uid
            if (is_new or replaced) and (topic := self.topics.get(owner)):
                topic.wake(Changed(change, topic))


class ChildrenTopic(Topic):
    """Wakes its subscribers when an object becomes that owner's."""

    __slots__ = ("_children", "_owner")

    def __init__(self, children: Children, owner: str) -> None:
        super().__init__()
        self._children, self._owner = children, owner

    def close(self) -> None:
        del self._children.topics[self._owner]

    def describe(self) -> Subscription:
        return Subscription("children", self._children.kind)
