"""Keeps a pass from giving children to an owner that the garbage collector is taking them from.

Under `--cascade=orphan`, a child that is adopted again would be deleted with its owner. Under a foreground
deletion, one that is made again would hold the deletion up for ever.
"""

from setpoint._cache.cache import Cache
from setpoint._cache.lenses import Finalizer
from setpoint._client.entry import Entry, key_of
from setpoint._model.resource import Resource, describe
from setpoint._reconcile.passes import Pass
from setpoint._spec.outcomes import Pending

ORPHAN, FOREGROUND = "orphan", "foregroundDeletion"


def may_need_a_look(pass_: Pass, owner: Resource, body: bytes, child: Entry | None) -> bool:
    """False if `body` names no owner, or makes a new child of the pass's object, which is as it was."""
    if body.find(b'"ownerReferences"') < 0:
        return False
    state, seen = pass_.state, pass_.entry
    if child is not None or owner is not pass_.obj or state.store is None or seen is None:
        return True
    return seen.deleting or state.store.entries.get(state.key) is not seen


async def require_living_owner(
    pass_: Pass, cache: Cache, owner: Resource, body: bytes, child: Entry | None
) -> None:
    """Raises `Pending` if `body` would make or adopt a child of an owner that is going, or gone."""
    uid, key = owner.metadata.uid, key_of(owner)
    if f'"uid":"{uid}"'.encode() not in body or (
        child is not None and (child.uid == uid or _is_owned(child, uid))
    ):
        return
    is_deleting, finalizers = owner.metadata.deletion_timestamp is not None, owner.metadata.finalizers
    stores = [store for store in cache.stores_of(owner.api_version, owner.kind) if store.covers(key)]
    if stores:
        entry = next((store.entries[key] for store in stores if key in store.entries), None)
        # The child's event may have overtaken the owner's, so only the server can clear an adoption.
        if child is not None or entry is None or entry.uid != uid:
            entry = await cache.refresh(type(owner), key)
        if entry is None or entry.uid != uid:
            raise Pending(f"{describe(owner)} is gone, so it gets no children", reason="OwnerDeleted")
        is_deleting, finalizers = entry.deleting, entry.finalizers() if entry.deleting else ()
    if is_deleting and (ORPHAN in finalizers or FOREGROUND in finalizers):
        for store in stores:
            pass_.subscribe(
                store.topics.watch(key, Finalizer(ORPHAN if ORPHAN in finalizers else FOREGROUND))
            )
        raise Pending(f"{describe(owner)} is being deleted, so it gets no children", reason="OwnerDeleted")


def _is_owned(child: Entry, uid: str | None) -> bool:
    return any(each.get("uid") == uid for each in child.parsed()["metadata"].get("ownerReferences") or ())
