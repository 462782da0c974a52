"""Each key's last passes. Recording only keeps references; the differences are worked out on demand."""

from collections.abc import Hashable, Iterator
from itertools import islice
from typing import Any, Literal

import msgspec

from setpoint._cache.causes import Address, Cause, Changed, GroupKind, Reason, Signal
from setpoint._client.entry import Entry, Key
from setpoint._journal.wording import address_text, change_verb

MAX_PASSES = 8
MAX_WRITES = 32  # of one pass; as many again if they were sent
MAX_BYTES = 8 << 20

Outcome = Literal["done", "requeue", "pending", "conflict", "error"]


class Write(msgspec.Struct, gc=False):
    verb: str
    kind: GroupKind
    key: Key
    result: str  # sent, skipped or failed

    @property
    def address(self) -> Address:
        return self.kind, self.key


WriteLog = tuple[Any, ...]
"""The fields of one `Write` after those of the other. Every key keeps one; objects take twice the room."""

_WRITE_FIELDS = len(Write.__struct_fields__)
FULL_WRITE_LOG = MAX_WRITES * _WRITE_FIELDS


class Record(msgspec.Struct):
    """One pass, or the last of a run of like retries."""

    started: float  # by the wall clock
    seconds: float
    causes: tuple[Cause, ...]
    write_log: WriteLog
    outcome: Outcome
    reason: str
    repeats: int = 1

    @property
    def writes(self) -> list[Write]:
        log = self.write_log
        return [Write(*log[at : at + _WRITE_FIELDS]) for at in range(0, len(log), _WRITE_FIELDS)]


class Journal:
    """Holds at most `MAX_PASSES` records of a key, and about `MAX_BYTES` in all.

    When it is full, the oldest records of the keys that ran longest ago go first. A version of an object is
    counted once, however many records refer to it. Retries and timers that end alike share one record, so
    they do not push out the pass that began them.
    """

    def __init__(self) -> None:
        self.weight = 0
        # The key that ran last is last. Most have had one pass, whose record is held without a tuple.
        self._records: dict[Hashable, Record | tuple[Record, ...]] = {}
        self._references: dict[Entry, int] = {}

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._records)

    def history(self, key: Hashable) -> tuple[Record, ...]:
        """The key's records, oldest first. Any thread may ask."""
        return _each(self._records.get(key, ()))

    def add(self, key: Hashable, record: Record) -> None:
        if len(record.causes) > 1:
            record.causes = tuple(_within(MAX_BYTES // 2, record.causes))
        self._records[key] = (*self._making_room(key, record), record) if key in self._records else record
        self._count(record, 1)
        if self.weight > MAX_BYTES:
            self._shed(record)

    def _shed(self, newest: Record) -> None:
        """Makes room for many passes at once, since finding the start of a dict takes long."""
        while True:
            for key in list(islice(self._records, 64)):
                for at, oldest in enumerate(history := self.history(key)):
                    if oldest is newest or self.weight <= MAX_BYTES - MAX_BYTES // 128:
                        self._records[key] = history[at:]
                        return
                    self._count(oldest, -1)
                del self._records[key]

    def _making_room(self, key: Hashable, record: Record) -> tuple[Record, ...]:
        """Takes out the key's records, and returns those that stay before `record`."""
        history = _each(self._records.pop(key))
        if _is_repeat(history[-1], record):
            record.repeats += history[-1].repeats
            self._count(history[-1], -1)
            return history[:-1]
        if len(history) >= MAX_PASSES:
            self._count(history[0], -1)
            return history[1:]
        return history

    def forget(self, key: Hashable) -> None:
        for record in _each(self._records.pop(key, ())):
            self._count(record, -1)

    def _count(self, record: Record, step: int) -> None:
        weight = 400 + 36 * len(record.write_log) + 150 * len(record.causes) + len(record.reason)
        for cause in record.causes:
            if type(cause) is Changed:
                for entry in filter(None, (cause.change.old, cause.change.new)):
                    before = self._references.pop(entry, 0)
                    if before + step:
                        self._references[entry] = before + step
                    if not before or not before + step:
                        weight += entry.size + 400
        self.weight += step * weight


def _each(held: Record | tuple[Record, ...]) -> tuple[Record, ...]:
    return held if isinstance(held, tuple) else (held,)


def _is_repeat(last: Record, new: Record) -> bool:
    cause = new.causes[0] if len(new.causes) == 1 else None
    if not (isinstance(cause, Signal) and cause.reason in (Reason.RETRY, Reason.TIMER, Reason.INVALIDATED)):
        return False
    return (last.causes, last.outcome, last.write_log) == (new.causes, new.outcome, new.write_log)


def _within(room: int, causes: tuple[Cause, ...]) -> Iterator[Cause]:
    """The causes; of those past `room` bytes, only which object it was."""
    for cause in causes:
        if isinstance(cause, Changed):
            change = cause.change
            room -= sum(entry.size for entry in (change.old, change.new) if entry)
            if room < 0:
                cause = Signal(Reason.TOO_LARGE, f"{address_text(change.address)} {change_verb(change)}")
        yield cause
