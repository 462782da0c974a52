"""Server-side apply that is sent only when needed, even though the server defaults and normalises (G7)."""

from contextlib import suppress
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec

from setpoint._client import bodies
from setpoint._client.api import APPLY, MERGE
from setpoint._client.bodies import Patch
from setpoint._client.emptying import emptying_patch, may_empty
from setpoint._client.errors import Conflict, Invalid
from setpoint._cluster.access import Access
from setpoint._model.blanks import digested_form
from setpoint._model.errors import SetpointError
from setpoint._model.resource import Resource, is_secret
from setpoint._model.wire import encode, parse
from setpoint._reconcile.keys import KeyState, Release
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.writes.managed_fields import (
    Applied,
    Tree,
    applied_by,
    applied_lens,
    contested,
    covers,
    digest_in,
)
from setpoint._reconcile.writes.owners import add_owner, controller_of, is_namesake, is_same_object
from setpoint._reconcile.writes.target import GUARDED_TRIES, Target
from setpoint._spec.controller import DIGEST_PREFIX

R = TypeVar("R", bound=Resource)

_sorted_json = msgspec.json.Encoder(order="sorted").encode
_NEVER_MATCHES = "1"  # as a guard: conflicts if the object exists, and is ignored if it does not


class NotOurs(SetpointError):
    """The object belongs to someone else, and applying it would start a fight."""


async def apply(pass_: Pass, access: Access, obj: R, owner: Any) -> R:
    async with Target(pass_, access, "apply", obj) as target:
        target.check_labels(obj.metadata.labels)
        data = _body(target, obj, owner)
        own_object = is_same_object(data, pass_.obj)
        digest = _digest(digested_form(obj, data), is_secret(target.kind))
        meta, manager = data["metadata"], pass_.spec.manager
        meta["annotations"] = {**meta.get("annotations", {}), DIGEST_PREFIX + manager: digest}
        tries_left = GUARDED_TRIES
        while True:
            base = target.base
            stored = parse(base.raw) if base else None
            if target.key in target.store.topics.by_key:
                _refuse_rivals(target, data, stored)
            # The pass's own object is subscribed to as well: that is how a second applier finds this key.
            target.watch(applied_lens(manager), always=pass_.spec.wake_on is None)
            try:
                if base and stored:
                    if owner is not None and not own_object and await _adopt(target, data, stored):
                        continue
                    if digest_in(manager, stored) == digest and _is_in_place(target, data, stored):
                        return target.model(base)
                    if may_empty(target.kind, data) and (first := emptying_patch(data, base, manager)):
                        with suppress(Invalid):  # the apply has the last word
                            base = await target.patch(first)
                # Unguarded, the answer could hide someone else's change, or take over an object that we
                # have not seen yet. The UID keeps the pass's own object from being brought back.
                guards = {"uid": pass_.uid} if own_object else {}
                if tries_left:
                    guards["resourceVersion"] = str(base.version) if base else _NEVER_MATCHES
                body = Patch(bodies.apply_body({**data, "metadata": {**meta, **guards}}), APPLY)
                return target.model(await target.patch(body, guarded=bool(tries_left)))
            except Conflict:
                if not tries_left or (own_object and (target.base is None or target.base.uid != pass_.uid)):
                    raise
                tries_left -= 1


def _body(target: Target[R], obj: R, owner: Any) -> Tree:
    data = bodies.new_object(obj)
    meta = data["metadata"]
    if target.endpoint.has_status:
        data.pop("status", None)
    if annotations := meta.pop("annotations", None):  # a copy of a stored object brings digests along
        kept = {key: value for key, value in annotations.items() if not key.startswith(DIGEST_PREFIX)}
        meta.update({"annotations": kept} if kept else {})
    add_owner(data, target.pass_.obj, owner)
    return data


def _digest(data: Tree, secret: bool) -> str:
    if secret:  # a weak password could be guessed from its digest
        meta = {**data["metadata"], "annotations": sorted(data["metadata"].get("annotations", ()))}
        data = {**data, "metadata": meta, "data": sorted(data.get("data") or ())}
    return blake2b(_sorted_json(data), digest_size=10).hexdigest()


def _is_in_place(target: Target[R], data: Tree, stored: Tree) -> bool:
    if is_secret(target.kind):
        for wanted, held, key in (
            (data, stored, "data"),
            (data["metadata"], stored["metadata"], "annotations"),
        ):
            if not (wanted.get(key) or {}).items() <= (held.get(key) or {}).items():
                return False
    wanted = {key: value for key, value in data.items() if key not in ("apiVersion", "kind")}
    wanted["metadata"] = {k: v for k, v in data["metadata"].items() if k not in ("name", "namespace")}
    return covers(applied_by(target.pass_.spec.manager, stored), wanted, stored)


async def _adopt(target: Target[R], data: Tree, stored: Tree) -> bool:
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


def _refuse_rivals(target: Target[R], data: Tree, stored: Tree | None) -> None:
    """Those who apply an object are the subscribers of its `Applied` topics."""
    pass_ = target.pass_
    for topic in target.store.topics.on(target.key):
        lens = topic.question
        if not isinstance(lens, Applied):
            continue
        rival = next((reader for reader in topic.subscribers() if reader is not pass_.state), None)
        if not isinstance(rival, KeyState):
            continue
        what = str(target)
        if lens.manager != pass_.spec.manager:  # another field manager may have the other fields
            field = stored and next(contested(applied_by(lens.manager, stored), data, stored), None)
            if not field:
                continue
            what = f"{field} of {target}"
        rival.release = rival.release or Release(rival)
        pass_.subscribe(rival.release)
        raise NotOurs(f"{what} is applied by both {rival} and {pass_.state}; give each its own object")
