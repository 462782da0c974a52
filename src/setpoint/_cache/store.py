"""The objects of one kind and scope. It only ever moves forwards, whichever way news arrives (G6)."""

from collections.abc import Callable, Hashable, Iterable

import msgspec

from setpoint._cache.functions import Function, identity, pin
from setpoint._cache.lenses import Lens
from setpoint._cache.lists import Lists
from setpoint._cache.objects import LensTopic, ObjectTopic, ViewTopic
from setpoint._cache.topics import Change
from setpoint._client.entry import Entry, Key
from setpoint._client.listing import Selection, Snapshot
from setpoint._client.watcher import Events
from setpoint._model.resource import Resource
from setpoint._model.selectors import satisfies, terms_of


class Tombstone(msgspec.Struct, gc=False):
    """Keeps out the events of an object that is known to have gone, until the watch has caught up."""

    uid: str | None  # None if it only left the selector, and so may come back
    version: int  # the last one known; a delete's answer does not give its own
    awaited: bool  # the watch has yet to say that it went


class Store:
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.kind = selection.kind
        self.entries: dict[Key, Entry] = {}
        self.tombstones: dict[Key, Tombstone] = {}
        self.position = -1  # how far the watch has come
        self.listeners: list[Callable[[Change], None]] = []
        self.topics: dict[Key, ObjectTopic | dict[Hashable, ObjectTopic]] = {}
        self.lists = Lists(self)
        self.is_read = False  # by `get` or `list`; if not, decoded models are not worth their memory
        self.terms = terms_of(selection.labels) if selection.labels else ()

    def covers(self, key: Key) -> bool:
        _, namespace, name, _ = self.selection
        return (namespace is None or namespace == key[0]) and (name is None or name == key[1])

    def selects(self, entry: Entry) -> bool:
        return not self.terms or satisfies(entry.labels(), self.terms)

    # Subscriptions.

    def watch(self, key: Key, lens: Lens) -> ObjectTopic:
        return self._find(key, lens) or self._keep(LensTopic(self, key, lens))

    def view(self, key: Key, kind: type[Resource], view: Function) -> ViewTopic:
        question = (kind, identity(view))
        topic = self._find(key, question) or self._keep(ViewTopic(self, key, question, kind, pin(view)))
        assert isinstance(topic, ViewTopic)
        return topic

    def topics_on(self, key: Key) -> Iterable[ObjectTopic]:
        held = self.topics.get(key)
        return () if held is None else held.values() if isinstance(held, dict) else (held,)

    def drop(self, topic: ObjectTopic) -> None:
        held = self.topics[topic.key]
        if isinstance(held, dict) and len(held) > 1:
            del held[topic.question]
        else:
            del self.topics[topic.key]

    def _find(self, key: Key, question: Hashable) -> ObjectTopic | None:
        held = self.topics.get(key)
        if isinstance(held, dict):
            return held.get(question)
        return held if held is not None and held.question == question else None

    def _keep(self, topic: ObjectTopic) -> ObjectTopic:
        held = self.topics.setdefault(topic.key, topic)
        if isinstance(held, dict):
            held[topic.question] = topic
        elif held is not topic:
            self.topics[topic.key] = {held.question: held, topic.question: topic}
        return topic

    # News from the watch.

    def observe(self, events: Events) -> None:
        entries, tombstones = self.entries, self.tombstones
        for what, entry in events:
            self.position = version = entry.version
            if what == "BOOKMARK":
                continue
            if tombstones and (tombstone := tombstones.get(entry.key)):
                if entry.uid == tombstone.uid:
                    tombstone.awaited = what != "DELETED"
                    continue
                if version <= tombstone.version:
                    continue
                del tombstones[entry.key]
            held = entries.get(entry.key)
            if what != "DELETED":
                if held is None or version > held.version:
                    self._change(held, entry, version)
            elif held is not None and version >= held.version:
                self._change(held, None, version)
        if tombstones:
            self._clear_tombstones()

    def replace(self, snapshot: Snapshot) -> None:
        """Takes in a new list, which says nothing of deletions, and may be older than our own writes."""
        listed = {entry.key: entry for entry in snapshot.entries}
        # A server restored from a backup starts again from lower versions.
        rewound = type(snapshot.version) is not int or snapshot.version < self.position
        self.position = snapshot.version
        if rewound:
            self.tombstones.clear()
        for key, tombstone in self.tombstones.items():
            entry = listed.get(key)
            tombstone.awaited = entry is not None and entry.uid == tombstone.uid
            if tombstone.awaited or snapshot.version < tombstone.version:
                listed.pop(key, None)
        self._clear_tombstones()
        for held in [held for key, held in self.entries.items() if key not in listed]:
            if rewound or held.version <= snapshot.version:
                self._change(held, None, snapshot.version)
        for key, entry in listed.items():
            old = self.entries.get(key)
            if old is None or entry.version > old.version or (rewound and entry.raw != old.raw):
                self._change(old, entry, entry.version)

    def _clear_tombstones(self) -> None:
        passed = [
            k for k, each in self.tombstones.items() if not each.awaited and each.version <= self.position
        ]
        for key in passed:
            del self.tombstones[key]

    # News from answers, which may be ahead of the watch or behind it.

    def record(self, entry: Entry) -> None:
        held, tombstone = self.entries.get(entry.key), self.tombstones.get(entry.key)
        if entry.version <= self.position or (held is not None and entry.version <= held.version):
            return
        if tombstone is not None and (entry.uid == tombstone.uid or entry.version <= tombstone.version):
            return
        if not self.terms or self.selects(entry):
            self._change(held, entry, entry.version)
        else:
            self.tombstones[entry.key] = Tombstone(None, entry.version, False)
            if held is not None:
                self._change(held, None, entry.version)

    def bury(self, entry: Entry) -> None:
        """Takes note that the object, last seen as `entry`, is gone."""
        held, tombstone = self.entries.get(entry.key), self.tombstones.get(entry.key)
        if held is not None and held.uid != entry.uid and held.version > entry.version:
            return  # its successor is here already
        if held is None and (
            entry.version <= self.position or (tombstone and tombstone.version >= entry.version)
        ):
            return
        awaited = held is not None and held.uid == entry.uid
        self.tombstones[entry.key] = Tombstone(entry.uid, entry.version, awaited)
        if held is not None:
            self._change(held, None, entry.version)

    def _change(self, old: Entry | None, new: Entry | None, version: int) -> None:
        change = Change(self, old, new, version)
        key = (old or change.entry).key
        if new is None:
            del self.entries[key]
        else:
            new.key = key  # one copy of the name is enough
            self.entries[key] = new
        for listener in self.listeners:
            listener(change)
        if key in self.topics:
            for topic in self.topics_on(key):
                topic.changed(change)
        for index in self.lists.indexes.values():
            index.changed(change)
        if old is not None:
            old.decoded = None  # the journal may hold on to the entry
