"""What a reader can subscribe to, and the record of why it was woken."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from setpoint._client.entry import Entry

if TYPE_CHECKING:
    from setpoint._cache.store import Store


class Change(msgspec.Struct, eq=False):
    """One object of a store came, changed or went."""

    store: "Store"
    old: Entry | None
    new: Entry | None
    version: int

    @property
    def entry(self) -> Entry:
        return self.new or self.old  # type: ignore[return-value]


class Cause(msgspec.Struct, eq=False):
    """A change that mattered. It is shared by all the readers that it woke, and explained only if asked."""

    change: Change
    topic: "Topic | None" = None  # None for the key's own object
    seen: tuple[Any, Any] | None = None  # a view's value before and after


class Reader(Protocol):
    def wake(self, cause: Cause | str) -> None: ...


class Topic:
    """One question to the cache, stored once however many keys ask it."""

    __slots__ = ("_readers",)

    def __init__(self) -> None:
        # Most topics have one reader, and a dict for each would outweigh the topic.
        self._readers: Reader | dict[Reader, None] | None = None

    def readers(self) -> Iterable[Reader]:
        held = self._readers
        return () if held is None else held if isinstance(held, dict) else (held,)

    def audience(self) -> int:
        held = self._readers
        return 0 if held is None else len(held) if isinstance(held, dict) else 1

    def add(self, reader: Reader) -> None:
        held = self._readers
        if held is None:
            self._readers = reader
        elif isinstance(held, dict):
            held[reader] = None
        elif held is not reader:
            self._readers = {held: None, reader: None}

    def remove(self, reader: Reader) -> None:
        held = self._readers
        if isinstance(held, dict):
            held.pop(reader, None)
            if held:
                return
        elif held is not reader:
            return
        self._readers = None
        self.close()

    def wake(self, cause: Cause | str) -> None:
        for reader in self.readers():
            reader.wake(cause)

    def close(self) -> None:
        """The last reader has left."""

    def describe(self) -> str:
        raise NotImplementedError
