"""The stored objects, and the history of their changes. Stored data is never changed in place."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from setpoint._client.entry import Entry, Key, entry_from
from setpoint._model.resource import path_of
from setpoint.testing._simulator.server.kinds import Kind
from setpoint.testing._simulator.server.ownership import Data, Owners, managed_fields
from setpoint.testing._simulator.server.schemas import conformed
from setpoint.testing._simulator.server.versions import converted

encode = msgspec.json.Encoder(order="sorted").encode  # as Go writes maps


@dataclass(eq=False)
class Stored:
    kind: Kind
    data: Data  # without managedFields
    owners: Owners
    # The empty metadata that an apply leaves in etcd. No read shows it, but dropping it is a write.
    residue: Data = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.meta: dict[str, Any] = self.data["metadata"]
        self.key: Key = self.meta.get("namespace", ""), self.meta.get("name", "")
        self._views: dict[Kind, Stored] = {}

    def __str__(self) -> str:
        return f"{self.kind.name} {path_of(*self.key)}"

    @property
    def records(self) -> list[Data]:
        return managed_fields(self.owners, self.kind.storage.api_version)

    def seen_as(self, kind: Kind) -> "Stored":
        """In another version of its kind."""
        if kind is self.kind:
            return self
        if kind not in self._views:
            self._views[kind] = Stored(
                kind, converted(self.data, kind, self.records), self.owners, self.residue
            )
        return self._views[kind]

    @cached_property
    def raw(self) -> bytes:
        record = {"managedFields": self.records} if self.owners else {}
        return encode({**self.data, "metadata": {**self.meta, **record}})

    @cached_property
    def entry(self) -> Entry:
        return entry_from(self.raw)

    def with_meta(self, **changes: Any) -> "Stored":
        return Stored(
            self.kind, {**self.data, "metadata": {**self.meta, **changes}}, self.owners, self.residue
        )


class Change(NamedTuple):
    version: int
    old: Stored | None
    new: Stored | None

    @property
    def subject(self) -> Stored:
        return self.new or self.old  # type: ignore[return-value]


class Storage:
    def __init__(self) -> None:
        self.version = 100  # clear of 0 and 1, which requests use with other meanings
        self.history: list[Change] = []
        self.listeners: list[Callable[[Change], None]] = []
        self.by_uid: dict[str, Stored] = {}
        self._objects: dict[Kind, dict[Key, Stored]] = {}

    def get(self, kind: Kind, key: Key) -> Stored | None:
        stored = self._objects.get(kind.storage, {}).get(key)
        return stored and stored.seen_as(kind)

    def all(self, kind: Kind) -> list[Stored]:
        objects = self._objects.get(kind.storage, {})
        return [objects[key].seen_as(kind) for key in sorted(objects)]

    def since(self, version: int) -> list[Change]:
        return self.history[max(0, len(self.history) - (self.version - version)) :]

    def put(self, new: Stored) -> Stored:
        """Gives what was stored, in the version of `new`."""
        asked = new.kind
        if asked.stored_as is not None:
            data = conformed(converted(new.data, asked.storage, new.records), asked.storage.schema or {})
            new = Stored(asked.storage, data, new.owners, new.residue)
            old = self.get(new.kind, new.key)
            if old and (old.data, old.owners, old.residue) == (data, new.owners, new.residue):
                return old.seen_as(asked)
        new = new.with_meta(resourceVersion=str(self.version + 1))
        old = self.get(new.kind, new.key)
        self._objects.setdefault(new.kind, {})[new.key] = self.by_uid[new.meta["uid"]] = new
        self._announce(old, new)
        return new.seen_as(asked)

    def remove(self, old: Stored) -> None:
        old = self.by_uid[old.meta["uid"]]
        del self._objects[old.kind][old.key], self.by_uid[old.meta["uid"]]
        self._announce(old, None)

    def _announce(self, old: Stored | None, new: Stored | None) -> None:
        self.version += 1
        self.history.append(change := Change(self.version, old, new))
        for listener in list(self.listeners):
            listener(change)
