"""The cached objects of one kind and selection.

Unlike client-go's store, it also takes in the answers to our own writes, which may be ahead of the watch or
behind it. That is what lets a pass read what it has just written (G6).
"""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

import msgspec

from setpoint._cache.causes import Change, GroupKind
from setpoint._cache.children import Children
from setpoint._cache.lists import Lists
from setpoint._cache.objects import ObjectTopics
from setpoint._cache.packing import Packer
from setpoint._client.entry import Entry, Key
from setpoint._client.listing import Selection, Snapshot
from setpoint._model.selectors import terms_of

CHANGES_A_TURN = 500  # of a list; each may call every view and index of its kind


class Tombstone(msgspec.Struct, gc=False):
    """Keeps out the events of an object that is known to have gone, until the watch has caught up."""

    uid: str | None  # None if it only left the selector, and so may come back
    version: int  # the last one known; a delete's answer does not give its own
    awaited: bool  # the watch has yet to say that it went


class Store:
    """Holds the newest known version of each object, and tells subscribers of each change.

    Invariants:
    - An entry is replaced only by a higher resource version, unless the server itself has gone back.
    - An object known to be deleted stays out: its tombstone is kept until the watch has passed it.
    - Listeners, topics and indexes hear of a change before the call that made it returns.
    """

    def __init__(self, selection: Selection, group_kind: GroupKind | None = None) -> None:
        self.selection = selection
        self.kind, self._namespace, self._name = selection[:3]
        self._covers_all = self._namespace is None and self._name is None
        self.group_kind = group_kind or GroupKind.of(self.kind)
        self.entries: dict[Key, Entry] = {}
        self.tombstones: dict[Key, Tombstone] = {}
        self.resource_version = -1  # how far the watch has come
        self.listeners: list[Callable[[Change], None]] = []
        self.topics = ObjectTopics(self.group_kind, self.entries)
        self._packer = Packer()
        self.lists = Lists(self.group_kind, self.entries, self._packer)
        self.is_metadata_only = False  # it keeps nothing else of an object
        self.is_read = False  # by `get` or `list`; if not, decoded models are not worth their memory
        self.terms = terms_of(selection.labels) if selection.labels else ()
        self.is_filtered = bool(selection.labels or selection.fields)  # it may hide an object that exists
        self.children: Children | None = None  # made for the first `prune`

    def covers(self, key: Key) -> bool:
        return self._covers_all or (self._namespace in (None, key[0]) and self._name in (None, key[1]))

    def selects(self, entry: Entry) -> bool:
        return not (self.is_filtered and self.selection.hides(entry))

    def children_index(self) -> Children:
        if self.children is None:
            self.children = Children(self.group_kind, self.entries.values())
            self.listeners.append(self.children.changed)
        return self.children

    # From the watch.

    def observe(self, events: Iterable[tuple[str, Entry]]) -> None:
        entries, tombstones = self.entries, self.tombstones
        for what, entry in events:
            self.resource_version = version = entry.version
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
                    self._change(held, entry.without_body() if self.is_metadata_only else entry, version)
            elif held is not None and version >= held.version:
                self._change(held, None, version)
        if tombstones:
            self._clear_tombstones()

    def prepare(self, page: list[Entry], among: int) -> list[Entry]:
        """What a list that is still arriving should keep of a page, so that it is never whole in memory."""
        if self.is_metadata_only:
            page = [entry.without_body() for entry in page]
        if self.entries:
            page = list(map(self._held_as, page))
        self._packer.add(page, among, spare_small=True)
        return page

    def _held_as(self, entry: Entry) -> Entry:
        held = self.entries.get(entry.key)
        if held is not None and held.version == entry.version and not entry.reads_unlike(held):
            return held
        return entry

    def complete(self, snapshot: Snapshot) -> None:
        """Takes in the first list of whole objects. An object that only gains its body has not changed."""
        for entry in snapshot.entries:
            if (held := self.entries.get(entry.key)) is not None and held.version == entry.version:
                self.entries[entry.key] = entry
        self.replace(snapshot)

    def approach(self, snapshot: Snapshot) -> Iterator[None]:
        """Takes in most of a list that changes much, and yields whenever the loop should turn.

        The objects go in as answers do, oldest first, which is safe at any time. `replace` must follow.
        """
        if not self.entries or self._is_rewound(snapshot):
            return
        changed = [each for each in snapshot.entries if self.entries.get(each.key) is not each]
        listed = {each.key for each in snapshot.entries}
        gone = [held for key, held in self.entries.items() if key not in listed]
        steps = [*gone, *sorted(changed, key=attrgetter("version"))]
        for start in range(0, len(steps) - CHANGES_A_TURN, CHANGES_A_TURN):
            for entry in steps[start : start + CHANGES_A_TURN]:
                if entry.key in listed:
                    self.record(entry)
                elif (held := self.entries.get(entry.key)) and held.version <= snapshot.version:
                    self.tombstones[entry.key] = Tombstone(None, snapshot.version, False)
                    self._change(held, None, snapshot.version)
            yield

    def _is_rewound(self, snapshot: Snapshot) -> bool:
        """A server restored from a backup starts again from lower versions."""
        return type(snapshot.version) is not int or snapshot.version < self.resource_version

    def replace(self, snapshot: Snapshot) -> None:
        """Takes in a new list, which says nothing of deletions, and may be older than our own writes."""
        listed = {entry.key: entry for entry in snapshot.entries}
        rewound = self._is_rewound(snapshot)
        self.resource_version = snapshot.version
        if rewound:
            self.tombstones.clear()
        for key, tombstone in self.tombstones.items():
            entry = listed.get(key)
            tombstone.awaited = entry is not None and entry.uid == tombstone.uid
            if tombstone.awaited or snapshot.version < tombstone.version:
                listed.pop(key, None)
        self._clear_tombstones()
        if not (self.entries or self.listeners or self.topics.by_key or self.lists.indexes):
            self.entries.update(listed)  # as at the start, when there is nobody to tell
            self._packer.add(listed.values(), len(listed), spare_small=True)
            self._packer.flush()
            return
        for held in [held for key, held in self.entries.items() if key not in listed]:
            if rewound or held.version <= snapshot.version:
                self._change(held, None, snapshot.version)
        for key, entry in listed.items():
            if (old := self.entries.get(key)) is entry:
                continue
            comparable = old is not None and (rewound or entry.version == old.version)
            if old is None or entry.version > old.version or (comparable and entry.reads_unlike(old)):
                self._change(old, entry, entry.version)
        self._packer.flush()

    def clear(self) -> None:
        """Every object has gone with its kind."""
        for held in list(self.entries.values()):
            self._change(held, None, held.version)
        self.tombstones.clear()

    def _clear_tombstones(self) -> None:
        passed = [
            k
            for k, each in self.tombstones.items()
            if not each.awaited and each.version <= self.resource_version
        ]
        for key in passed:
            del self.tombstones[key]

    # From the answers to requests.

    def record(self, entry: Entry, author: object = None, base: Entry | None = None) -> None:
        """`author` is the subscriber whose write alone has made `entry` of `base`."""
        key, version = entry.key, entry.version
        held = self.entries.get(key)
        if version <= self.resource_version or (held is not None and version <= held.version):
            return
        tombstone = self.tombstones.get(key)
        if tombstone is not None and (entry.uid == tombstone.uid or version <= tombstone.version):
            return
        if self.selects(entry):
            kept = entry.without_body() if self.is_metadata_only else entry
            self._change(held, kept, version, author if held is base else None)
        else:
            self.tombstones[key] = Tombstone(None, version, False)
            if held is not None:
                self._change(held, None, version)

    def record_deletion(self, entry: Entry) -> None:
        """Takes note that the object, last seen as `entry`, is gone."""
        held, tombstone = self.entries.get(entry.key), self.tombstones.get(entry.key)
        if held is not None and held.uid != entry.uid and held.version > entry.version:
            return  # its successor is here already
        if held is None and (
            entry.version <= self.resource_version or (tombstone and tombstone.version >= entry.version)
        ):
            return
        awaited = held is not None and held.uid == entry.uid
        self.tombstones[entry.key] = Tombstone(entry.uid, entry.version, awaited)
        if held is not None:
            self._change(held, None, entry.version)

    def _change(self, old: Entry | None, new: Entry | None, version: int, author: object = None) -> None:
        change, entries = Change(self.group_kind, old, new, version, author), self.entries
        key = (old or new).key  # type: ignore[union-attr]
        if new is None:
            del entries[key]
        else:
            new.key = key  # the versions share one tuple
            entries[key] = new
        for listener in self.listeners:
            listener(change)
        if key in self.topics.by_key:
            for topic in self.topics.on(key):
                topic.changed(change)
        for index in self.lists.indexes.values():
            index.changed(change)
        if old is not None:
            old.decoded = None  # the journal may hold on to the entry
        # A new version takes the room of one that was spared, which the allocator would not give back anyway.
        if new is not None:
            self._packer.add((new,), len(entries), old is not None and type(old.stored) is bytes)
