"""Why a key is woken, as data. `_journal.wording` puts it into words."""

import enum

import msgspec

from setpoint._client.entry import Entry, Key
from setpoint._model.resource import Resource, group_of


class GroupKind(msgspec.Struct, frozen=True, eq=False):
    """A kind in one cluster, in whatever API version. A cache makes each once, so identity is equality."""

    cluster: str  # empty for the operator's own
    group: str
    kind: str

    @classmethod
    def of(cls, model: type[Resource], cluster: str = "") -> "GroupKind":
        return cls(cluster, group_of(model.api_version), model.kind)

    @property
    def is_secret(self) -> bool:
        return not self.group and self.kind == "Secret"


Address = tuple[GroupKind, Key]
"""Names one object among all the clusters of an operator."""


class Change(msgspec.Struct, eq=False):
    """One object was added, updated or deleted. At least one of `old` and `new` is there."""

    kind: GroupKind
    old: Entry | None
    new: Entry | None
    version: int
    author: object = None  # the subscriber whose write, and nothing else, led from `old` to `new`

    @property
    def entry(self) -> Entry:
        return self.new or self.old  # type: ignore[return-value]

    @property
    def address(self) -> Address:
        return self.kind, self.entry.key


class Changed(msgspec.Struct, eq=False):
    """A change of an object that mattered. All the subscribers that it woke share it."""

    change: Change
    topic: object = None  # through which it was seen; None for the key's own object
    seen: tuple[object, object] | None = None  # a view's value before and after


class Reason(enum.Enum):
    STARTED = enum.auto()
    TAKEN_OVER = enum.auto()
    CREATED = enum.auto()
    CREATED_AGAIN = enum.auto()
    RETRY = enum.auto()
    TIMER = enum.auto()
    EARLIER_READ_CHANGED = enum.auto()
    CONTENDED_WRITE = enum.auto()
    RELEASED = enum.auto()
    LEFT_SCOPE = enum.auto()
    KIND_STATE = enum.auto()
    LIST_READY = enum.auto()
    SOURCE_CHANGED = enum.auto()
    INVALIDATED = enum.auto()
    TOO_MANY = enum.auto()
    TOO_LARGE = enum.auto()
    SIMULATOR = enum.auto()


class Signal(msgspec.Struct, frozen=True):
    """A cause that is no watch event."""

    reason: Reason
    subject: str = ""
    topic: object = None
    seen: tuple[object, object] | None = None  # a source's value before and after, if it may be shown


Cause = Changed | Signal
