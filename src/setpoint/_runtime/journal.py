"""Each key's last passes. Recording only keeps references; the diffs are worked out when someone asks."""

from collections import OrderedDict
from typing import TYPE_CHECKING

import msgspec

from setpoint._cache.topics import Cause
from setpoint._client.entry import Key

if TYPE_CHECKING:
    from setpoint._runtime.keys import KeyState

MAX_PASSES = 8
MAX_WRITES = 32  # of one pass; as many again if they were sent
MAX_BYTES = 8 << 20


class Write(msgspec.Struct, gc=False):
    verb: str
    kind: str
    key: Key
    result: str  # sent, skipped or failed


class Record(msgspec.Struct):
    started: float  # by the wall clock
    seconds: float
    causes: tuple[Cause | str, ...]
    writes: tuple[Write, ...]
    outcome: str  # done, requeue, pending, conflict or error
    reason: str
    weight: int = 0


def _weigh(record: Record) -> int:
    weight = 400 + 100 * len(record.writes) + len(record.reason)
    for cause in record.causes:
        if isinstance(cause, Cause):
            held = sum(len(entry.raw) + 400 for entry in (cause.change.old, cause.change.new) if entry)
            weight += held // max(cause.topic.audience() if cause.topic else 1, 1)  # its readers share it
    return weight


class Journal:
    """When it is full, the keys that ran longest ago lose their history."""

    def __init__(self) -> None:
        self.weight = 0
        self.records: OrderedDict[KeyState, tuple[Record, ...]] = OrderedDict()

    def add(self, state: "KeyState", record: Record) -> None:
        record.weight = _weigh(record)
        self.weight += record.weight
        history = (*self.records.pop(state, ()), record)
        if len(history) > MAX_PASSES:
            self.weight -= history[0].weight
            history = history[1:]
        self.records[state] = history
        while self.weight > MAX_BYTES and len(self.records) > 1:
            self.forget(next(iter(self.records)))

    def forget(self, state: "KeyState") -> None:
        for record in self.records.pop(state, ()):
            self.weight -= record.weight
