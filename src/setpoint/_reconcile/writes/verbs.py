"""A pass's writes, apart from apply and finalizers. Each watches what it names, and may be skipped."""

from collections.abc import Awaitable, Mapping
from functools import partial
from typing import Any, TypeVar

from setpoint._cache.lenses import EXISTENCE, STATUS, Path, fields_lens, leaves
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
from setpoint._reconcile.writes.conditions import with_managed_parts
from setpoint._reconcile.writes.target import GUARDED_TRIES, Target, target_at_once, target_of

R = TypeVar("R", bound=Resource)

_NAMING = {("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")}


async def create(pass_: Pass, access: Access, obj: R, owner: Any, is_dropped: bool) -> R:
    """A result that `is_dropped` by the caller is not decoded."""
    bodies.require_object(obj, "create")
    data, meta = bodies.new_object(obj), obj.metadata
    if meta.generate_name and not meta.name:
        random = access.cluster.environment.random
        earlier = pass_.unconfirmed_name(
            access.cluster.cache, type(obj), meta.namespace or "", meta.generate_name
        )
        data["metadata"]["name"] = earlier or bodies.generated_name(meta.generate_name, random)
    with await target_of(pass_, access, "create", obj, data["metadata"].get("name")).in_turn() as target:
        target.check_labels(meta.labels)
        target.set_owner(data, owner)
        if target.endpoint.has_status:
            data.pop("status", None)
        target.watch(fields_lens(tuple(path for path in leaves(data) if path not in _NAMING)))
        path = f"{target.endpoint.collection(target.key[0])}?fieldManager={pass_.spec.manager}"
        entry = await target.write("POST", path, Patch(encode(data), JSON))
        return obj if is_dropped else target.model(entry)


async def delete(pass_: Pass, access: Access, obj: Resource, propagation: str) -> None:
    bodies.check_propagation(propagation)
    with await target_of(pass_, access, "delete", obj).in_turn() as target:
        target.watch(EXISTENCE)
        uid, version = obj.metadata.uid, obj.metadata.resource_version
        if uid and not (target.base and target.base.uid == uid):
            # It may have come from ctx.client, which can be ahead of the cache or outside its labels.
            unseen = (
                target.store.is_filtered or not version or version_of(version) > target.store.resource_version
            )
            tombstone = target.store.tombstones.get(target.key)
            if unseen and not (tombstone and tombstone.uid == uid):
                await target.refresh()
        uid = uid or (target.base.uid if target.base else None)
        for tries_left in reversed(range(GUARDED_TRIES + 1)):
            base = target.base
            if base is None or base.uid != uid or base.deleting:
                return
            body = Patch(bodies.delete_body(uid, base.version if tries_left else None, propagation), JSON)
            try:
                await target.write("DELETE", target.endpoint.item(target.key), body, bool(tries_left))
                return
            except (Conflict, NotFound):
                if not tries_left and target.base and target.base.uid == uid:
                    raise


async def update(pass_: Pass, access: Access, old: R, new: R) -> R:
    bodies.check_update(old, new)
    with await target_of(pass_, access, "update", old).in_turn() as target:
        lens = fields_lens(tuple(_touched(old, new)))
        target.watch(lens)
        base = await _at_least(target, old)
        if str(base.version) != old.metadata.resource_version:
            current = target.model(base)
            if old == new and lens.agree(to_json(current), to_json(new)):
                return current
            raise bodies.stale(old)
        patch = bodies.update_patch(old, new, base, has_status=target.endpoint.has_status)
        return target.model(await target.patch(patch)) if patch else old


async def set_status(pass_: Pass, access: Access, obj: R, status: object, is_dropped: bool) -> R:
    target = target_at_once(pass_, access, "set_status", obj)
    with target or await target_of(pass_, access, "set_status", obj).in_turn() as target:
        base, operator = target.base, pass_.services.operator
        is_as_read = base is pass_.entry and obj is pass_.obj
        if not is_as_read:
            bodies.check_was_read(obj, "set_status")
            if latest := pass_.after_own_writes(target.address, obj.metadata.resource_version or ""):
                obj = target.model(latest)
        wanted = bodies.checked_status(obj, status)
        target.watch(STATUS)
        if operator.conditions and not target.grant.is_remote:
            wanted = with_managed_parts(operator, obj, wanted)
        if base is None or not is_as_read:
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
        entry = await target.cluster.api.write_status(target.kind, base.version, write)
        return obj if is_dropped else target.model(entry)


async def patch(
    pass_: Pass, access: Access, obj: R, changes: Mapping[str, Any], subresource: str | None = None
) -> R:
    body = bodies.patch_changes(obj, changes)
    suffix = "" if subresource is None else bodies.check_subresource(subresource)
    target = target_of(pass_, access, "patch", obj)
    if suffix or body.keys() - {"metadata"}:
        target.grant.need_whole_objects()
    with await target.in_turn():
        if "status" in body and target.endpoint.has_status and not suffix:
            raise UsageError(f"the server would ignore a patch of the status of {target}; use set_status")
        stored_form = _replicas_in(target.kind, body) if subresource == "scale" else body
        return await _patch_loop(target, obj, body, stored_form, suffix)


async def _patch_loop(
    target: Target[R], obj: R, body: dict[str, Any], stored_form: dict[str, Any] | None, suffix: str
) -> R:
    """`stored_form` is what the patch comes to in the object itself, if that is known."""
    required = (body.get("metadata") or {}).pop("resourceVersion", None)
    named = [
        path
        for path in leaves({"spec": None} if stored_form is None else stored_form)
        if path != ("metadata",)
    ]
    target.watch(fields_lens(tuple(named)))
    tries_left = GUARDED_TRIES
    while True:
        base = await _at_least(target, obj)
        if required not in (None, str(base.version)):
            raise bodies.stale(obj)
        if stored_form is not None and _holds(base.parsed(), stored_form):
            return target.model(base)
        guarded = bool(tries_left or required)
        sent = bodies.with_version(body, base.version)
        if not guarded:
            del sent["metadata"]["resourceVersion"]
            sent["metadata"]["uid"] = base.uid
        try:
            return target.model(await target.patch(Patch(encode(sent), MERGE), suffix, guarded=guarded))
        except Conflict:
            if not tries_left:
                raise
            tries_left -= 1


def _replicas_in(kind: type[Resource], scale: dict[str, Any]) -> dict[str, Any] | None:
    """A patch of a Scale as a patch of its object, if the model or the kind's group tells where that is."""
    if not (kind.__scale__ or kind.api_version in ("apps/v1", "v1")) or "replicas" not in (
        scale.get("spec") or {}
    ):
        return None
    form = scale["spec"]["replicas"]
    for step in reversed((kind.__scale__ or [".spec.replicas"])[0].split(".")[1:]):
        form = {step: form}
    return form  # type: ignore[no-any-return]


def _at_least(target: Target[R], obj: R) -> Awaitable[Entry]:
    return target.at_least(obj.metadata.uid, obj.metadata.resource_version)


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
