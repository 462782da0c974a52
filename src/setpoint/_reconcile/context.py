"""Context: all that a pass can do."""

import sys
from collections.abc import Awaitable, Iterable, Mapping
from typing import Any, TypeVar

from setpoint._client.bodies import Propagation
from setpoint._cluster.access import Access
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.read_context import ReadContext
from setpoint._reconcile.writes import apply, prune, verbs
from setpoint._reconcile.writes.finalizers import set_finalizers
from setpoint._reconcile.writes.needless import skip_apply, skip_status
from setpoint._reconcile.writes.owners import PASS_OBJECT
from setpoint._reconcile.writes.results import DROPPED, may_use_status, use_of_result, watch_status

R = TypeVar("R", bound=Resource)


class Context(ReadContext):
    """Reads come from the cache and subscribe the pass. Writes return the stored object, and are watched too.

    A Context is good for one pass only.
    """

    __slots__ = ("_pass",)

    def __init__(self, pass_: Pass, access: Access) -> None:
        self._pass = self._reader = pass_
        self._access = access

    async def apply(
        self,
        obj: R,
        *,
        owner: Resource | None = PASS_OBJECT,
        adopt: bool | None = None,
        release: Iterable[str] = (),
        recreate: bool = False,
    ) -> R:
        """Makes the fields that `obj` sets so, and removes those that an earlier apply set and this does not.

        The pass's object becomes its controller wherever Kubernetes allows that. An object with another
        controller, or that a second key applies too, raises `NotOurs`. So does one that this controller never
        wrote: always with `adopt=False`, never with `adopt=True`, and by default if its Scope hides it.

        The fields in `release` count only at creation, and are then left to others. With `recreate`, a change
        of an immutable field deletes the object and makes it anew. Ceasing to apply deletes only by `prune`.
        """
        use, pass_, access = use_of_result(sys._getframe(1)), self._pass, self._access
        if not release and (result := skip_apply(pass_, access, obj, owner, use is DROPPED)) is not None:
            if use is not DROPPED and may_use_status(obj, use):
                watch_status(pass_, access, result)
            return result
        write = apply.apply(pass_, access, obj, owner, adopt, release, recreate, use is DROPPED)
        return await (self._with_status(write) if may_use_status(obj, use) else write)

    async def prune(self, *kinds: type[Resource]) -> None:
        """Deletes each child that this key applied earlier, and has not tried to apply in this pass.

        By default it covers every kind in `writes`. Call it last, so that an early `return` deletes nothing.
        """
        await prune.prune(self._pass, self._access, kinds)

    async def create(self, obj: R, *, owner: Resource | None = PASS_OBJECT) -> R:
        """Raises `AlreadyExists` if the name is taken."""
        use = use_of_result(sys._getframe(1))
        write = verbs.create(self._pass, self._access, obj, owner, use is DROPPED)
        return await (self._with_status(write) if may_use_status(obj, use) else write)

    async def delete(self, obj: Resource, *, propagation: Propagation = "Background") -> None:
        """Deletes this very object, never a successor of the same name. One that is gone is no error."""
        await verbs.delete(self._pass, self._access, obj, propagation)

    async def update(self, old: R, new: R) -> R:
        """Changes only what differs. Raises `Conflict` if the object has changed since `old` was read."""
        return await self._watched(verbs.update(self._pass, self._access, old, new), old)

    async def patch(self, obj: R, changes: Mapping[str, Any], *, subresource: str | None = None) -> R:
        """A JSON merge patch, in wire names. None removes a key. It returns the object, never a Scale."""
        return await self._watched(verbs.patch(self._pass, self._access, obj, changes, subresource), obj)

    async def set_status(self, obj: R, status: object) -> R:
        """`update`, for the status, starting from this pass's latest write of `obj`."""
        if skip_status(self._pass, self._access, obj, status):
            return obj
        is_dropped = use_of_result(sys._getframe(1)) is DROPPED
        return await verbs.set_status(self._pass, self._access, obj, status, is_dropped)

    async def add_finalizer(self, obj: R, name: str) -> R:
        """Adds it if it is missing, and keeps the others."""
        return await self._watched(set_finalizers(self._pass, self._access, obj, name), obj)

    async def remove_finalizer(self, obj: R, name: str) -> R:
        """Removes it if it is there. An object that is gone is no error."""
        return await self._watched(set_finalizers(self._pass, self._access, obj, None, [name]), obj)

    def cluster(
        self, kubeconfig: str | bytes, *, name: str | None = None, trusted: bool = False
    ) -> "Context":
        """A Context for another cluster, whose kinds are listed as `Scope(Kind, remote=True)`.

        Equal kubeconfigs share their caches, and `name` is only a label. Unless it is `trusted`, a
        kubeconfig may name no command and no local file.
        """
        pass_, spec = self._pass, self._pass.spec
        pass_.check_open()
        member = pass_.services.fleet.member(kubeconfig, name, trusted)
        pass_.subscribe(member)
        return Context(pass_, member.access(spec.name, spec.reads, spec.writes))

    def _watched(self, write: Awaitable[R], obj: R) -> Awaitable[R]:
        """Call it straight from the method that the author awaits: it looks two frames up."""
        return self._with_status(write) if may_use_status(obj, use_of_result(sys._getframe(2))) else write

    async def _with_status(self, write: Awaitable[R]) -> R:
        result = await write
        watch_status(self._pass, self._access, result)
        return result

    def event(self, reason: str, message: str, *, warning: bool = False, on: Resource | None = None) -> None:
        """Records an Event on the pass's object, or on `on`. It is sent in the background."""
        access = self._pass.state.controller.access if on is None or on is self._pass.obj else self._access
        on = on or self._pass.obj
        if not isinstance(on, Resource):
            raise UsageError("this Event has no object to be about; pass one as on=")
        access.cluster.events.add(on, reason, message, warning)
