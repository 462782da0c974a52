"""Context: all that a pass can do."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar, overload

from setpoint._cache.functions import Impure
from setpoint._client.client import Client
from setpoint._cluster.access import Access
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource
from setpoint._model.selectors import Labels
from setpoint._reconcile import reads
from setpoint._reconcile.logs import Adapter
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.writes import apply, verbs
from setpoint._reconcile.writes.owners import PASS_OBJECT

R = TypeVar("R", bound=Resource)
V = TypeVar("V")
Index = tuple[Callable[[R], Iterable[Hashable] | None], Hashable]


class Context(Impure):
    """Reads come from the cache and subscribe the pass. Writes return the stored object, and are watched too.

    A Context is good for one pass only.
    """

    __slots__ = ("_access", "_pass")

    def __init__(self, pass_: Pass, access: Access) -> None:
        self._pass, self._access = pass_, access

    @overload
    def get(
        self, kind: type[R], name: str, *, namespace: str | None = None, view: None = None, track: bool = True
    ) -> R | None: ...

    @overload
    def get(
        self,
        kind: type[R],
        name: str,
        *,
        namespace: str | None = None,
        view: Callable[[R], V],
        track: bool = True,
    ) -> V | None: ...

    def get(
        self,
        kind: type[R],
        name: str,
        *,
        namespace: str | None = None,
        view: Callable[[R], Any] | None = None,
        track: bool = True,
    ) -> Any:
        """The object, or None. With `view`, what that makes of it; then only a change of that wakes the key.

        `track=False` reads without subscribing.
        """
        return reads.get(self._pass, self._access, kind, name, namespace, view, track)

    @overload
    def list(
        self,
        kind: type[R],
        *,
        namespace: str | None = None,
        labels: Labels | None = None,
        index: Index[R] | None = None,
        view: None = None,
        keep: Callable[[R], object] | None = None,
        track: bool = True,
    ) -> tuple[R, ...]: ...

    @overload
    def list(
        self,
        kind: type[R],
        *,
        namespace: str | None = None,
        labels: Labels | None = None,
        index: Index[R] | None = None,
        view: Callable[[R], V],
        keep: Callable[[V], object] | None = None,
        track: bool = True,
    ) -> tuple[V, ...]: ...

    def list(
        self,
        kind: type[R],
        *,
        namespace: str | None = None,
        labels: Labels | None = None,
        index: Index[R] | None = None,
        view: Callable[[R], Any] | None = None,
        keep: Callable[[Any], object] | None = None,
        track: bool = True,
    ) -> tuple[Any, ...]:
        """The objects or their views, sorted by namespace and name.

        `index=(f, value)` takes those for which `f(obj)` holds `value`; `f` must capture nothing. `keep`
        filters what `view` gives. Only a change of the result wakes the key.
        """
        return reads.list_(self._pass, self._access, kind, namespace, labels, index, view, keep, track)

    async def apply(self, obj: R, *, owner: Resource | None = PASS_OBJECT) -> R:
        """Makes the fields that `obj` sets so, and removes those that an earlier apply set and this does not.

        The pass's object becomes its controller wherever Kubernetes allows that. An object with another
        controller, or that a second key applies too, is an error. Ceasing to apply does not delete.
        """
        return await apply.apply(self._pass, self._access, obj, owner)

    async def create(self, obj: R, *, owner: Resource | None = PASS_OBJECT) -> R:
        """Raises `AlreadyExists` if the name is taken."""
        return await verbs.create(self._pass, self._access, obj, owner)

    async def delete(self, obj: Resource) -> None:
        """Deletes this very object, never a successor of the same name. One that is gone is no error."""
        await verbs.delete(self._pass, self._access, obj)

    async def update(self, old: R, new: R) -> R:
        """Changes only what differs. Raises `Conflict` if the object has changed since `old` was read."""
        return await verbs.update(self._pass, self._access, old, new)

    async def patch(self, obj: R, changes: Mapping[str, Any]) -> R:
        """A JSON merge patch, in wire names. None removes a key."""
        return await verbs.patch(self._pass, self._access, obj, changes)

    async def set_status(self, obj: R, status: object) -> R:
        """`update`, for the status, starting from this pass's latest write of `obj`."""
        return await verbs.set_status(self._pass, self._access, obj, status)

    async def add_finalizer(self, obj: R, name: str) -> R:
        """Adds it if it is missing, and keeps the others."""
        return await verbs.set_finalizer(self._pass, self._access, obj, name, True)

    async def remove_finalizer(self, obj: R, name: str) -> R:
        """Removes it if it is there. An object that is gone is no error."""
        return await verbs.set_finalizer(self._pass, self._access, obj, name, False)

    def event(self, reason: str, message: str, *, warning: bool = False, on: Resource | None = None) -> None:
        """Records an Event on the pass's object, or on `on`. It is sent in the background."""
        on = on or self._pass.obj
        if not isinstance(on, Resource):
            raise UsageError("this Event has no object to be about; pass one as on=")
        self._access.cluster.events.add(on, reason, message, warning)

    def now(self) -> datetime:
        """The time, in UTC. It is virtual in a simulation."""
        return datetime.fromtimestamp(self._access.cluster.environment.wall(), UTC)

    @property
    def log(self) -> Adapter:
        """A logger that names the key in each line."""
        return self._pass.state.log

    @property
    def client(self) -> Client:
        """The uncached, untracked client. Its writes count as another writer's."""
        return Client._over(self._access.cluster.api.fenced(self._pass.fence), self._access.permit)
