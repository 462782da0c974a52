"""Server-side apply that is sent only when needed, even though the server defaults and normalises (G7)."""

from collections.abc import Awaitable, Iterable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from setpoint._cache.causes import Changed
from setpoint._cache.children import OWNER_PREFIX
from setpoint._client import bodies
from setpoint._client.api import APPLY
from setpoint._client.bodies import Patch
from setpoint._client.emptying import emptying_patch, may_empty
from setpoint._client.entry import Entry
from setpoint._client.errors import Conflict, Invalid, NotFound
from setpoint._cluster.access import Access
from setpoint._model.blanks import digested_form
from setpoint._model.resource import Resource, is_secret
from setpoint._model.wire import parse
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.writes.claims import clear_namesake, refuse_rivals, refuse_strangers
from setpoint._reconcile.writes.handover import handover_patch, paths_in, without
from setpoint._reconcile.writes.managed_fields import (
    Tree,
    applied_lens,
    covers,
    digest_in,
    records_of,
)
from setpoint._reconcile.writes.obstacles import clear_the_way, repair_manager
from setpoint._reconcile.writes.owners import PASS_OBJECT, add_owner, is_same_object
from setpoint._reconcile.writes.prune import note_kind, owner_mark
from setpoint._reconcile.writes.recreation import delete_for_recreation, needs_recreating
from setpoint._reconcile.writes.target import GUARDED_TRIES, Target, target_at_once, target_of
from setpoint._reconcile.writes.wanted import body_of, digest_of

R = TypeVar("R", bound=Resource)

_NEVER_MATCHES = "1"  # as a guard: conflicts if the object exists, and is ignored if it does not
_MOST_HANDOVERS = 3  # a server that keeps no `managedFields` of its own would ignore them for ever


async def apply(
    pass_: Pass,
    access: Access,
    obj: R,
    owner: Any,
    adopt: bool | None,
    release: Iterable[str],
    recreate: bool,
    is_dropped: bool,
) -> R:
    """A result that `is_dropped` by the caller is not decoded."""
    at_once = target_at_once(pass_, access, "apply", obj)
    target = at_once or target_of(pass_, access, "apply", obj)
    pass_.applied[target.address] = None
    with at_once or await target.in_turn():
        entry = None
        if at_once and owner is PASS_OBJECT and not release and (creation := _creation(target, obj)):
            try:
                entry = await target.patch(creation)
            except Conflict:
                entry = None  # it exists, and `base` is now that
        if entry is None:
            target.check_labels(obj.metadata.labels)
            target.require_verb("patch")
            one = _Apply(target, obj, owner, adopt, release, recreate)
            if target.grant.is_unlisted:
                await note_kind(pass_, target.kind)
            entry = await one.run()
        return obj if is_dropped else target.model(entry)


def _creation(target: Target[R], obj: R) -> Patch | None:
    """What `_Apply` would send for a new child of the pass's object, to which no key subscribes yet."""
    pass_, spec = target.pass_, target.pass_.spec
    if target.base is not None or target.key in target.store.topics.by_key:
        return None
    data = body_of(obj)
    meta = data["metadata"]
    if "status" in data or "ownerReferences" in meta or not add_owner(data, pass_.obj, PASS_OBJECT):
        return None
    digest = digest_of(digested_form(obj, data), is_secret(target.kind))
    meta.setdefault("annotations", {})[spec.digest_annotation] = digest
    meta["resourceVersion"] = _NEVER_MATCHES
    target.watch(applied_lens(spec.manager))
    return Patch(bodies.apply_body(data), APPLY)


class _Apply(Generic[R]):
    """Each try looks at the stored object afresh, and either takes one preparing step or sends the apply."""

    __slots__ = (
        *("_adopt", "_data", "_digest", "_handovers_left", "_initial", "_is_own", "_marks_owner"),
        *("_may_clear", "_owner", "_recreate", "_released", "_target", "_tries_left"),
    )

    def __init__(
        self,
        target: Target[R],
        obj: R,
        owner: Any,
        adopt: bool | None,
        release: Iterable[str],
        recreate: bool,
    ) -> None:
        self._target, self._owner, self._adopt, self._recreate = target, owner, adopt, recreate
        self._released = paths_in(release) if release else []
        self._initial = self._data = body_of(obj)  # the first has the released fields too
        if target.endpoint.has_status:
            self._data.pop("status", None)
        has_controller = target.set_owner(self._data, owner)
        digested = digested_form(obj, self._initial)
        for path in self._released:
            self._data, digested = without(self._data, path), without(digested, path)
        self._digest = digest_of(digested, is_secret(target.kind))
        self._is_own = is_same_object(self._data, target.pass_object)
        self._marks_owner = owner is PASS_OBJECT and not (self._is_own or has_controller)
        self._tries_left, self._handovers_left, self._may_clear = GUARDED_TRIES, _MOST_HANDOVERS, True

    async def run(self) -> Entry:
        target, pass_ = self._target, self._target.pass_
        while True:
            stored = parse(target.base.raw) if target.base else None
            if target.key in target.store.topics.by_key:
                refuse_rivals(target, self._data, stored)
            # The pass's own object is subscribed to as well: that is how a second applier finds this key.
            target.watch(applied_lens(pass_.spec.manager), always=pass_.spec.wake_on is None)
            try:
                if entry := await self._try(stored):
                    return entry
            except (Conflict, NotFound) as error:
                has_gone = self._is_own and (target.base is None or target.base.uid != pass_.uid)
                if not self._tries_left or has_gone or (isinstance(error, NotFound) and stored is None):
                    raise
                self._tries_left -= 1

    async def _try(self, stored: Tree | None) -> Entry | None:
        target = self._target
        body = self._with_annotations(self._initial if stored is None else self._data, stored)
        if stored is None:
            target.require_verb("create")
            entry = await self._send(body)
            return None if self._released else entry
        if await self._prepare(stored):
            return None
        assert target.base is not None
        manager = target.pass_.spec.manager
        if digest_in(manager, stored) == self._digest and _is_in_place(target, body, stored):
            return target.base
        if may_empty(target.kind, body) and (first := emptying_patch(body, target.base, manager)):
            with suppress(Invalid):  # the apply has the last word
                stored = parse((await target.patch(first)).raw)
        try:
            return await self._send(body)
        except Invalid as refusal:
            if self._recreate and not self._is_own and await needs_recreating(target, self._initial, refusal):
                await delete_for_recreation(target)
            elif self._may_clear and await clear_the_way(target, body, stored, refusal):
                self._may_clear = False
            else:
                raise
        return None

    async def _prepare(self, stored: Tree) -> bool:
        """Returns whether it took a write."""
        target, spec = self._target, self._target.pass_.spec
        if not self._is_own:
            refuse_strangers(target, stored, self._adopt, self._owner is not None)
            if self._owner is not None and await clear_namesake(target, self._data, stored):
                return True
        assert target.base is not None
        former = (repair_manager(spec.manager), *spec.managers[1:], *spec.former_managers)
        patch = handover_patch(stored, target.base.version, spec.manager, former, self._released)
        if patch is None or not self._handovers_left:
            return False
        await target.patch(patch)
        self._handovers_left -= 1
        return True

    def _with_annotations(self, data: Tree, stored: Tree | None) -> Tree:
        """Neither annotation is digested. The owner's is set only at creation, and then kept."""
        pass_, meta = self._target.pass_, data["metadata"]
        annotations = {**meta.get("annotations", {}), pass_.spec.digest_annotation: self._digest}
        if self._marks_owner and (stored is None or self._was_marked(stored)):
            annotations[pass_.spec.owner_annotation] = owner_mark(pass_)
        return {**data, "metadata": {**meta, "annotations": annotations}}

    def _was_marked(self, stored: Tree) -> bool:
        """It has an owner annotation, or had one until someone removed it (G4)."""
        target, versions, manager = self._target, [stored], self._target.pass_.spec.manager
        if digest_in(manager, stored) is None and {each.get("manager") for each in records_of(stored)} == {
            manager
        }:
            return True  # its annotations were wiped, and nobody else has a field in it
        for cause in target.pass_.woken_by:
            old = (
                cause.change.old
                if isinstance(cause, Changed) and cause.change.address == target.address
                else None
            )
            if old is not None and old.uid == stored["metadata"].get("uid"):
                versions.append(old.parsed())
        names = [OWNER_PREFIX + each for each in target.pass_.spec.managers]
        return any(name in (each["metadata"].get("annotations") or ()) for each in versions for name in names)

    def _send(self, body: Tree) -> Awaitable[Entry]:
        # Unguarded, the answer could hide someone else's change, or take over an object that we have not
        # seen yet. The UID keeps the pass's own object from being brought back.
        target, meta = self._target, body["metadata"].copy()
        if self._is_own:
            meta["uid"] = target.pass_.uid
        if guarded := self._tries_left > 0:
            meta["resourceVersion"] = _NEVER_MATCHES if target.base is None else str(target.base.version)
        return target.patch(Patch(bodies.apply_body({**body, "metadata": meta}), APPLY), "", guarded)


def _is_in_place(target: Target[R], data: Tree, stored: Tree) -> bool:
    mark = target.pass_.spec.owner_annotation
    if data["metadata"]["annotations"].get(mark) != stored["metadata"]["annotations"].get(mark):
        return False
    if is_secret(target.kind):
        for wanted, held, key in (
            (data, stored, "data"),
            (data["metadata"], stored["metadata"], "annotations"),
        ):
            if not (wanted.get(key) or {}).items() <= (held.get(key) or {}).items():
                return False
    wanted = {key: value for key, value in data.items() if key not in ("apiVersion", "kind")}
    wanted["metadata"] = {k: v for k, v in data["metadata"].items() if k not in ("name", "namespace")}
    return covers(target.pass_.spec.manager, wanted, stored)
