"""`prune`: deletes the children that a key applied earlier, and no longer applies.

Nothing is remembered in memory. A child is known by what the cluster holds: the controller's apply in its
`managedFields`, and its controller reference or owner annotation. So a restart loses nothing.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from setpoint._cache.children import OWNER_PREFIX
from setpoint._client import bodies
from setpoint._client.api import JSON, MERGE
from setpoint._client.entry import Entry, Key
from setpoint._client.errors import Conflict, NoSuchKind, NotFound
from setpoint._cluster.access import Access
from setpoint._model.errors import DecodeError, SetpointError, UsageError
from setpoint._model.resource import AnyKind, Resource, kind_of_manifest, require_kind
from setpoint._model.wire import encode
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.uncertain import require_readable, wait_for_answers
from setpoint._reconcile.writes.adoption import ORPHAN
from setpoint._reconcile.writes.managed_fields import records_of
from setpoint._reconcile.writes.owners import controller_of
from setpoint._reconcile.writes.target import GUARDED_TRIES, target_at
from setpoint._spec.outcomes import Pending

KINDS_PREFIX = "kinds.setpoint.internal/"
"""With a field manager, the annotation that lists the kinds which it applied through AnyKind."""

_CLUSTER_SCOPED = " cluster-scoped"


def owner_mark(pass_: Pass) -> str:
    return pass_.uid or pass_.spec.name


async def prune(pass_: Pass, access: Access, kinds: Sequence[type[Resource]]) -> None:
    """A kind that cannot be read for now does not keep the others from being pruned."""
    pass_.check_open()
    for kind in kinds:
        if kind is not AnyKind:
            require_kind(kind, "each argument of prune")
    own = _own_entry(pass_)
    if own is not None and own.deleting and ORPHAN in own.finalizers():
        return
    noted = _noted(pass_) if not kinds or AnyKind in kinds else frozenset()
    chosen: dict[type[Resource], str | None] = {_kind_from(text): text for text in sorted(noted)}
    chosen.update(
        dict.fromkeys(kind for kind in kinds or _written_kinds(pass_, access) if kind is not AnyKind)
    )
    obstacle: BaseException | None = None
    emptied = set()
    for kind, text in chosen.items():
        try:
            if text is not None and not access.allows(kind):
                continue
            if not await _prune_kind(pass_, access, kind) and text is not None:
                emptied.add(text)
        except (Pending, SetpointError) as error:
            if isinstance(error, UsageError):
                raise
            obstacle = obstacle or error
    # One note serves all clusters, so it stays if another may have children of that kind.
    if emptied - pass_.unlisted and not any(s._remote and s._kind is AnyKind for s in pass_.spec.writes):
        await _write_note(pass_, emptied)
    if obstacle is not None:
        raise obstacle


async def note_kind(pass_: Pass, kind: type[Resource]) -> None:
    """Notes an unlisted kind on the pass's object, before any child of that kind is made."""
    pass_.unlisted |= {f"{kind.api_version} {kind.kind}{'' if kind.namespaced else _CLUSTER_SCOPED}"}
    if not pass_.unlisted <= _noted(pass_):
        await _write_note(pass_, set())


def _written_kinds(pass_: Pass, access: Access) -> list[type[Resource]]:
    """Those whose Scope lets a child be applied and deleted."""
    needed = {"patch", "delete"}
    scopes = (each for each in pass_.spec.writes if each._remote == access.cluster.cache.is_remote)
    return [each._kind for each in scopes if each._cache and needed <= (each._verbs or needed)]


async def _prune_kind(pass_: Pass, access: Access, kind: type[Resource]) -> bool:
    """Returns whether the key still has a child of that kind."""
    grant = access.grant(kind, True)
    if not grant.is_certain:
        await wait_for_answers(pass_, grant)
        try:
            require_readable(pass_, grant)
        except NoSuchKind:
            return False
    remains = False
    for store in grant.stores:
        for owner in [pass_.uid] if pass_.uid else [pass_.spec.name, *pass_.spec.former_names]:
            children = store.children_index()
            pass_.subscribe(children.topic(owner))
            for key in children.of(owner):
                if (store.group_kind, key) not in pass_.applied and _is_child(pass_, store.entries.get(key)):
                    await _delete(pass_, access, kind, key)
                remains |= _is_child(pass_, store.entries.get(key))
    return remains


async def _delete(pass_: Pass, access: Access, kind: type[Resource], key: Key) -> None:
    """Always guarded by the version that was judged: someone may have taken the child since."""
    with await target_at(pass_, access, "prune", kind, key).in_turn() as target:
        for tries_left in reversed(range(2 * GUARDED_TRIES)):
            base = target.base
            if base is None or base.deleting or target.address in pass_.applied or not _is_child(pass_, base):
                return
            try:
                body = bodies.Patch(bodies.delete_body(base.uid, base.version), JSON)
                await target.write("DELETE", target.endpoint.item(key), body)
            except (Conflict, NotFound):
                if not tries_left:
                    raise


def _is_child(pass_: Pass, entry: Entry | None) -> bool:
    try:
        stored = entry.parsed() if entry else None
    except DecodeError:
        return False
    if stored is None:
        return False
    spec = pass_.spec
    appliers = {each.get("manager", "") for each in records_of(stored) if each.get("operation") == "Apply"}
    ours = {name for name in appliers if name.startswith(f"{spec.operator}.")}
    if not ours or not ours.issubset(spec.managers):
        return False
    if (controller := controller_of(stored)) is not None:
        return pass_.uid is not None and controller.get("uid") == pass_.uid
    annotations = stored["metadata"].get("annotations") or {}
    marks = [pass_.uid] if pass_.uid else [spec.name, *spec.former_names]
    return any(annotations.get(OWNER_PREFIX + manager) in marks for manager in spec.managers)


def _own_entry(pass_: Pass) -> Entry | None:
    store = pass_.state.store
    entry = store.entries.get(pass_.state.key) if store is not None else None
    return entry if entry is not None and entry.uid == pass_.uid else pass_.entry


def _noted(pass_: Pass, entry: Entry | None = None) -> frozenset[str]:
    """A singleton has no object to note them on, and knows only those that it applied since the start."""
    if pass_.state.store is None:
        return pass_.services.singleton_kinds.get(pass_.spec.name, frozenset())
    entry = entry or _own_entry(pass_)
    if entry is None or KINDS_PREFIX.encode() not in entry.raw:
        return frozenset()
    annotations = entry.parsed()["metadata"].get("annotations") or {}
    texts = ",".join(annotations.get(KINDS_PREFIX + manager, "") for manager in pass_.spec.managers).split(
        ","
    )
    return frozenset(filter(_is_kind, texts))


def _is_kind(text: str) -> bool:
    with suppress(ValueError):  # whoever may edit the object may have edited this
        return bool(_kind_from(text))
    return False


def _kind_from(text: str) -> type[Resource]:
    api_version, kind = text.removesuffix(_CLUSTER_SCOPED).split(" ")
    metadata = {"namespace": not text.endswith(_CLUSTER_SCOPED)}
    return kind_of_manifest({"apiVersion": api_version, "kind": kind, "metadata": metadata})


async def _write_note(pass_: Pass, dropped: set[str]) -> None:
    state, spec = pass_.state, pass_.spec
    if spec.own is None:
        pass_.services.singleton_kinds[spec.name] = (_noted(pass_) - dropped) | pass_.unlisted
        return
    target = target_at(pass_, state.controller.access, "note_kinds", spec.own._kind, state.key)
    with await target.in_turn():
        for tries_left in reversed(range(2 * GUARDED_TRIES)):
            base = await target.at_least(pass_.uid, None)
            noted = _noted(pass_, base)
            if (wanted := (noted - dropped) | pass_.unlisted) == noted:
                return
            annotations: dict[str, Any] = dict.fromkeys(KINDS_PREFIX + manager for manager in spec.managers)
            annotations[KINDS_PREFIX + spec.manager] = ",".join(sorted(wanted)) or None
            body = bodies.with_version({"metadata": {"annotations": annotations}}, base.version)
            try:
                await target.patch(bodies.Patch(encode(body), MERGE))
                return
            except Conflict:
                if not tries_left:
                    raise
