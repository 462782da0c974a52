"""Adds and removes finalizers: the author's, and the one that `finalize=` stands behind."""

from collections.abc import Collection
from typing import TypeVar

from setpoint._cache.lenses import Finalizer
from setpoint._client import bodies
from setpoint._client.api import MERGE
from setpoint._client.entry import Entry
from setpoint._client.errors import Conflict, NotFound
from setpoint._cluster.access import Access
from setpoint._model.meta import ObjectMeta
from setpoint._model.resource import Resource, untyped
from setpoint._model.wire import encode
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.writes.target import GUARDED_TRIES, Target, target_at, target_of
from setpoint._spec.controller import ControllerSpec

R = TypeVar("R", bound=Resource)


async def set_finalizers(
    pass_: Pass,
    access: Access,
    obj: R,
    add: str | None,
    remove: Collection[str] = (),
    *,
    automatic: bool = False,
) -> R:
    """An `automatic` one is not added to an object that is being deleted."""
    verb = "add_finalizer" if add else "remove_finalizer"
    with await target_of(pass_, access, verb, obj).in_turn() as target:
        for name in [add] if add else remove:
            target.watch(Finalizer(name), always=automatic and pass_.spec.wake_on is not None)
        entry = await _write(target, obj.metadata.uid, obj.metadata.resource_version, add, remove, automatic)
        return obj if entry is None else target.model(entry)


async def release_if_outside(pass_: Pass) -> None:
    """Takes the controller's finalizer off the key's object, if that exists and has left the Scope."""
    state, spec = pass_.state, pass_.spec
    assert state.store is not None and spec.own is not None
    access, kind = state.controller.access, spec.own._kind
    entry = await access.cluster.cache.refresh(kind, state.key)
    if entry is None or not is_stranded(spec, entry):
        return
    with await target_at(pass_, access, "remove_finalizer", kind, state.key).in_turn() as target:
        target.base = entry
        await _write(target, entry.uid, None, None, spec.finalizers, False)
    meta = ObjectMeta(namespace=state.key[0] or None, name=state.key[1], uid=entry.uid)
    message = f"it is outside {spec.own!r}, so the finalizer {spec.finalizer} was removed without finalizing"
    about = untyped(kind.api_version, kind.kind, namespaced=kind.namespaced)(metadata=meta)
    access.cluster.events.add(about, "LeftScope", message, warning=True)
    pass_.log.warning("%s", message)


def has_finalizer(spec: ControllerSpec, entry: Entry) -> bool:
    return any(name in spec.finalizers for name in entry.finalizers())


def is_stranded(spec: ControllerSpec, entry: Entry) -> bool:
    """Whether it has the controller's finalizer, and the Scope that the author declared hides it."""
    return spec.own is not None and has_finalizer(spec, entry) and spec.own._selections(())[0].hides(entry)


async def _write(
    target: Target[R],
    uid: str | None,
    version: str | None,
    add: str | None,
    remove: Collection[str],
    automatic: bool,
) -> Entry | None:
    """None if the object has gone and there was nothing to add."""
    tries_left = 2 * GUARDED_TRIES  # never unguarded: the patch replaces the whole list
    while True:
        try:
            base = await target.at_least(uid, version)
            held = base.finalizers()
            wanted = [
                *(each for each in held if each not in remove),
                *([add] if add and add not in held else []),
            ]
            if wanted == list(held) or (automatic and base.deleting):
                return base
            body = bodies.with_version({"metadata": {"finalizers": wanted}}, base.version)
            return await target.patch(bodies.Patch(encode(body), MERGE))
        except (Conflict, NotFound):
            gone = target.base is None or uid not in (None, target.base.uid)
            if gone and not add:
                return None
            if gone or not tries_left:
                raise
            tries_left -= 1
