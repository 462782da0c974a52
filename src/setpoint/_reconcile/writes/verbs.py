"""A pass's writes, apart from apply. Each watches what it names, and is skipped if it changes nothing."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar

from setpoint._cache.lenses import EXISTENCE, STATUS, Fields, Finalizer, Path, leaves
from setpoint._client import bodies
from setpoint._client.api import JSON, MERGE
from setpoint._client.bodies import Patch
from setpoint._client.entry import Entry, version_of
from setpoint._client.errors import Conflict, NotFound
from setpoint._cluster.access import Access
from setpoint._model.diff import same
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource, Untyped
from setpoint._model.wire import encode, to_json
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.writes.owners import add_owner
from setpoint._reconcile.writes.target import GUARDED_TRIES, Target

R = TypeVar("R", bound=Resource)

_NAMING = {("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")}


async def create(pass_: Pass, access: Access, obj: R, owner: Any) -> R:
    bodies.require_object(obj, "create")
    data, meta = bodies.new_object(obj), obj.metadata
    if meta.generate_name and not meta.name:
        random = access.cluster.environment.random
        earlier = pass_.unconfirmed_name(type(obj), meta.namespace or "", meta.generate_name)
        data["metadata"]["name"] = earlier or bodies.generated_name(meta.generate_name, random)
    async with Target(pass_, access, "create", obj, data["metadata"].get("name")) as target:
        target.check_labels(meta.labels)
        add_owner(data, pass_.obj, owner)
        if target.endpoint.has_status:
            data.pop("status", None)
        target.watch(Fields(tuple(path for path in leaves(data) if path not in _NAMING)))
        path = f"{target.endpoint.collection(target.key[0])}?fieldManager={pass_.spec.manager}"
        return target.model(await target.write("POST", path, Patch(encode(data), JSON)))


async def delete(pass_: Pass, access: Access, obj: Resource) -> None:
    async with Target(pass_, access, "delete", obj) as target:
        target.watch(EXISTENCE)
        uid, version = obj.metadata.uid, obj.metadata.resource_version
        if uid and not (target.base and target.base.uid == uid):
            # It may have come from ctx.client, which can be ahead of the cache or outside its labels.
            unseen = target.store.terms or not version or version_of(version) > target.store.resource_version
            tombstone = target.store.tombstones.get(target.key)
            if unseen and not (tombstone and tombstone.uid == uid):
                await target.refresh()
        uid = uid or (target.base.uid if target.base else None)
        for tries_left in reversed(range(GUARDED_TRIES + 1)):
            base = target.base
            if base is None or base.uid != uid or base.deleting:
                return
            body = Patch(bodies.delete_body(uid, base.version if tries_left else None), JSON)
            try:
                await target.write("DELETE", target.endpoint.item(target.key), body, bool(tries_left))
                return
            except (Conflict, NotFound):
                if not tries_left and target.base and target.base.uid == uid:
                    raise


async def update(pass_: Pass, access: Access, old: R, new: R) -> R:
    bodies.check_update(old, new)
    async with Target(pass_, access, "update", old) as target:
        lens = Fields(tuple(_touched(old, new)))
        target.watch(lens)
        base = await _at_least(target, old)
        if str(base.version) != old.metadata.resource_version:
            current = target.model(base)
            if old == new and lens.agree(to_json(current), to_json(new)):
                return current
            raise bodies.stale(old)
        patch = bodies.update_patch(old, new, base, has_status=target.endpoint.has_status)
        return target.model(await target.patch(patch)) if patch else old


async def set_status(pass_: Pass, access: Access, obj: R, status: object) -> R:
    async with Target(pass_, access, "set_status", obj) as target:
        bodies.check_was_read(obj, "set_status")
        wanted = bodies.checked_status(obj, status)
        target.watch(STATUS)
        if latest := target.after_own_writes(obj.metadata.resource_version or ""):
            obj = target.model(latest)
        base = await _at_least(target, obj)
        if str(base.version) != obj.metadata.resource_version:
            current = target.model(base)
            if bodies.status_of(obj) == wanted == bodies.status_of(current):
                return current
            raise bodies.stale(obj)
        patch = bodies.status_patch(bodies.status_of(obj), wanted, base, target.kind)
        if patch is None:
            return obj
        write = partial(target.patch, patch)
        return target.model(await target.cluster.api.write_status(target.kind, base.version, write))


async def patch(pass_: Pass, access: Access, obj: R, changes: Mapping[str, Any]) -> R:
    body = bodies.patch_changes(obj, changes)
    async with Target(pass_, access, "patch", obj) as target:
        if "status" in body and target.endpoint.has_status:
            raise UsageError(f"the server would ignore a patch of the status of {target}; use set_status")
        required = (body.get("metadata") or {}).pop("resourceVersion", None)
        target.watch(Fields(tuple(path for path in leaves(body) if path != ("metadata",))))
        tries_left = GUARDED_TRIES
        while True:
            base = await _at_least(target, obj)
            if required not in (None, str(base.version)):
                raise bodies.stale(obj)
            if _holds(base.parsed(), body):
                return target.model(base)
            guarded = bool(tries_left or required)
            sent = bodies.with_version(body, base.version)
            if not guarded:
                del sent["metadata"]["resourceVersion"]
                sent["metadata"]["uid"] = base.uid
            try:
                return target.model(await target.patch(Patch(encode(sent), MERGE), guarded=guarded))
            except Conflict:
                if not tries_left:
                    raise
                tries_left -= 1


async def set_finalizer(
    pass_: Pass, access: Access, obj: R, name: str, present: bool, *, automatic: bool = False
) -> R:
    async with Target(pass_, access, "add_finalizer" if present else "remove_finalizer", obj) as target:
        target.watch(Finalizer(name), always=automatic and pass_.spec.wake_on is not None)
        tries_left = 2 * GUARDED_TRIES  # never unguarded: the patch replaces the whole list
        while True:
            try:
                base = await _at_least(target, obj)
                held = base.finalizers()
                if (name in held) == present or (automatic and base.deleting):
                    return target.model(base)
                wanted = [*held, name] if present else [each for each in held if each != name]
                body = bodies.with_version({"metadata": {"finalizers": wanted}}, base.version)
                return target.model(await target.patch(Patch(encode(body), MERGE)))
            except (Conflict, NotFound):
                gone = target.base is None or obj.metadata.uid not in (None, target.base.uid)
                if gone and not present:
                    return obj
                if gone or not tries_left:
                    raise
                tries_left -= 1


async def _at_least(target: Target[R], obj: R) -> Entry:
    """The stored object that `obj` is a version of, no older than `obj`."""
    version = obj.metadata.resource_version
    if target.base is None or (version and version_of(version) > target.base.version):
        target.base = await target.cluster.cache.refresh(target.kind, target.key)
    if target.base is None:
        raise NotFound(f"{target} does not exist")
    if obj.metadata.uid not in (None, target.base.uid):
        raise Conflict(f"{target} was deleted and made again since it was read; read it again")
    return target.base


def _touched(old: Resource, new: Resource) -> list[Path]:
    """The fields that the author set anew, whether or not to other values."""
    if isinstance(old, Untyped) and isinstance(new, Untyped):
        keys = {**old.body, **new.body}
        paths: list[Path] = [(k,) for k in keys if k != "metadata" and old.body.get(k) is not new.body.get(k)]
        pairs: list[tuple[Path, Any, Any]] = []
    else:
        paths, pairs = [], [((), old, new)]
    for above, before, after in [*pairs, (("metadata",), old.metadata, new.metadata)]:
        for name, wire_name in zip(before.__struct_fields__, before.__struct_encode_fields__, strict=True):
            automatic = above and wire_name in bodies.SERVER_METADATA
            if name != "metadata" and not automatic and getattr(before, name) is not getattr(after, name):
                paths.append((*above, wire_name))
    return paths


def _holds(stored: Any, patch: dict[str, Any], path: Path = ()) -> bool:
    """Whether a merge patch would leave `stored` as it is."""
    for key, value in patch.items():
        held = stored.get(key)
        if isinstance(value, dict) and (isinstance(held, dict) or (held is None and value)):
            if not _holds(held or {}, value, (*path, key)):
                return False
        elif not same(held, value) and not (path == ("metadata",) and held is None and value in ({}, [])):
            return False
    return True
