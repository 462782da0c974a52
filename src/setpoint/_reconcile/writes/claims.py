"""Whose an object is. An apply is refused with `NotOurs` where it would take what is someone else's."""

from collections.abc import Iterator
from typing import Any

from setpoint._cache.store import Store
from setpoint._client import bodies
from setpoint._client.api import MERGE
from setpoint._client.bodies import Patch
from setpoint._client.entry import Key
from setpoint._model.wire import encode
from setpoint._reconcile.keys import KeyState, Release
from setpoint._reconcile.writes.managed_fields import (
    Applied,
    Tree,
    applied_by,
    contested,
    digest_in,
    records_of,
)
from setpoint._reconcile.writes.owners import NotOurs, controller_of, is_namesake
from setpoint._reconcile.writes.target import Target


def refuse_strangers(target: Target[Any], stored: Tree, adopt: bool | None, has_owner: bool) -> None:
    """An object that this controller never wrote is taken only as `adopt` says."""
    assert target.base is not None
    if adopt or (adopt is None and (not has_owner or target.store.selects(target.base))):
        return
    spec, controller = target.pass_.spec, controller_of(stored)
    is_controlled = controller is not None and controller.get("uid") == target.pass_.uid
    # The digest outlasts a reset of managedFields.
    if is_controlled and (adopt is None or any(digest_in(each, stored) for each in spec.managers)):
        return
    for record in records_of(stored):
        if record.get("manager") in (*spec.managers, *spec.former_managers):
            return
    why = (
        "exists, and was not made by this controller"
        if adopt is False
        else "exists, but is outside its Scope"
    )
    raise NotOurs(f"{target} {why}; give yours another name, or pass adopt=True to take it over")


async def clear_namesake(target: Target[Any], data: Tree, stored: Tree) -> bool:
    """Removes the controller reference of a deleted namesake. Returns whether that took a write."""
    ours, theirs = controller_of(data), controller_of(stored)
    if theirs is None or (ours and ours["uid"] == theirs["uid"]):
        return False
    fields = applied_by(target.pass_.spec.manager, stored)
    if not (ours and is_namesake(ours, theirs)):
        state = target.pass_.state
        us = f"{ours['kind']} {ours['name']}" if ours else str(state)
        raise NotOurs(
            f"{target} is controlled by {theirs['kind']} {theirs['name']}, so {us} cannot apply it; "
            "give it another name, or use patch to change only a part of it"
        )
    if theirs["uid"].encode() in encode(fields):
        return False  # we applied the old reference, so applying drops it
    assert target.base is not None
    others = [each for each in stored["metadata"]["ownerReferences"] if each is not theirs]
    body = bodies.with_version({"metadata": {"ownerReferences": others}}, target.base.version)
    await target.patch(Patch(encode(body), MERGE))
    return True


def rivals(store: Store, key: Key, state: KeyState) -> Iterator[tuple[KeyState, str]]:
    """Other keys that apply the object, with their field managers. They subscribe to its `Applied` topics."""
    for topic in store.topics.on(key):
        if isinstance(lens := topic.question, Applied):
            rival = next((reader for reader in topic.subscribers() if reader is not state), None)
            if isinstance(rival, KeyState):
                yield rival, lens.manager


def refuse_rivals(target: Target[Any], data: Tree, stored: Tree | None) -> None:
    pass_ = target.pass_
    for rival, manager in rivals(target.store, target.key, pass_.state):
        what = str(target)
        if manager != pass_.spec.manager:  # another field manager may have the other fields
            field = stored and next(contested(applied_by(manager, stored), data, stored), None)
            if not field:
                continue
            what = f"{field} of {target}"
        rival.release = rival.release or Release(rival)
        pass_.subscribe(rival.release)
        raise NotOurs(f"{what} is applied by both {rival} and {pass_.state}; give each its own object")
