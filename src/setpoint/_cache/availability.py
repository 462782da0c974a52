"""Whether an informer's kind can be read. It matters for the kinds that a controller does not wait for."""

import asyncio
import enum
from collections.abc import Callable, Hashable

from setpoint._cache.causes import GroupKind, Reason, Signal
from setpoint._cache.topics import Subscription, Topic
from setpoint._client.errors import ApiError, NoSuchKind
from setpoint._model.errors import DefinitionError, UsageError


class State(enum.Enum):
    SYNCING = "is being listed"
    SYNCED = "is served, and has been listed"
    ABSENT = "is not served"
    REFUSED = "may not be listed"
    UNAVAILABLE = "cannot be listed for now"


class Availability(Topic):
    """Wakes its subscribers when the state changes.

    A synced store stays readable while its watch is down, unless it is suspended.
    """

    __slots__ = ("_kind", "_own", "_suspensions", "answered", "error", "on_unused", "state")

    def __init__(self, kind: GroupKind) -> None:
        super().__init__()
        self._kind = kind
        self.state = State.SYNCING
        self.error: Exception | None = None  # what led to the state
        self.answered = asyncio.Event()  # the state is no longer SYNCING
        self.on_unused: Callable[[], None] | None = None  # set if the informer runs only while it is read
        self._own: tuple[State, Exception | None] = State.SYNCING, None  # but for suspensions
        self._suspensions: dict[Hashable, Exception | None] = {}

    @property
    def is_suspended(self) -> bool:
        return bool(self._suspensions)

    def failed(self, error: Exception) -> None:
        code, state = error.code if isinstance(error, ApiError) else 0, self._own[0]
        if isinstance(error, NoSuchKind):
            self.enter(State.ABSENT, error)
        elif state is State.SYNCED or code in (404, 410, 429):
            return
        elif code in (400, 401, 403, 405) or isinstance(error, (DefinitionError, UsageError)):
            self.enter(State.REFUSED, error)
        elif code == 503 or state is State.SYNCING:  # 503: an aggregated API that is down
            self.enter(State.UNAVAILABLE, error)

    def enter(self, state: State, error: Exception | None = None) -> None:
        self._own = state, error
        self._update()

    def suspend(self, name: Hashable, error: Exception | None) -> None:
        """The store may be behind, and must not be read until `resume`. With no error, that will be soon."""
        self._suspensions[name] = error
        self._update()

    def resume(self, name: Hashable) -> None:
        if name in self._suspensions:
            del self._suspensions[name]
            self._update()

    def _update(self) -> None:
        before, (self.state, self.error) = self.state, self._own
        if self._suspensions and self.state in (State.SYNCED, State.ABSENT):
            self.error = next(filter(None, self._suspensions.values()), None)
            self.state = State.SYNCING if self.error is None else State.UNAVAILABLE
        if self.state is State.SYNCING:
            self.answered.clear()
        else:
            self.answered.set()
        if self.state is not before:
            where = self._kind.cluster and f" in the cluster {self._kind.cluster}"
            self.wake(Signal(Reason.KIND_STATE, f"{self._kind.kind}{where} {self.state.value}", self))

    def close(self) -> None:
        if self.on_unused is not None:
            self.on_unused()

    def describe(self) -> Subscription:
        return Subscription("kind", self._kind)
