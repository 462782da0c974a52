"""Tells at once that an apply or a status needs no write, as is so for every object after a restart.

Each function only ever spares the general way its work. In any doubt it leaves the write to that, which has
the last word and raises the errors.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypedDict, TypeVar

import msgspec

from setpoint._client.entry import Entry
from setpoint._cluster.access import Access
from setpoint._model.base import Model
from setpoint._model.blanks import digested_form
from setpoint._model.errors import SetpointError
from setpoint._model.frozen import EMPTY
from setpoint._model.resource import Resource, Untyped, is_secret
from setpoint._model.selectors import satisfies
from setpoint._model.wire import encode
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.writes.claims import rivals
from setpoint._reconcile.writes.managed_fields import applied_lens
from setpoint._reconcile.writes.owners import PASS_OBJECT, add_owner
from setpoint._reconcile.writes.prune import owner_mark
from setpoint._reconcile.writes.wanted import body_of, digest_of

R = TypeVar("R", bound=Resource)

_COMPARED_METADATA = frozenset({"name", "namespace", "labels", "annotations", "ownerReferences"})


class _Record(msgspec.Struct, gc=False):
    manager: str = ""
    operation: str = ""
    subresource: str = ""
    fields: msgspec.Raw = msgspec.field(name="fieldsV1", default=msgspec.Raw(b"null"))


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: Any = None
    managed_fields: tuple[_Record, ...] = ()


@lru_cache(maxsize=256)
def _decoder_for(fields: tuple[str, ...]) -> Callable[[bytes], dict[str, Any]]:
    """Reads those top-level fields in one scan, with no limit: only the body's levels are looked at."""
    types = {**{name: Any for name in fields if name != "status"}, "metadata": _Metadata}
    shape = TypedDict("shape", types, total=False)  # type: ignore[misc]
    return msgspec.json.Decoder(shape).decode  # type: ignore[return-value]


def skip_apply(pass_: Pass, access: Access, obj: R, owner: Any, is_dropped: bool) -> R | None:
    """The stored object, if nobody has touched it since this very apply. The key then subscribes to it."""
    grant = access.grants.get((kind := type(obj), True))
    if grant is None or not grant.is_certain or (store := grant.only_store) is None:
        return None
    try:
        meta, state = obj.metadata, pass_.state
        entry = store.entries.get((meta.namespace or "", meta.name))
        if entry is None or pass_.ended or (pass_.busy and (store.group_kind, entry.key) in pass_.busy):
            return None
        key, topics = entry.key, store.topics
        is_own = store is state.store and key == state.key
        lacks_labels = store.terms and not satisfies(meta.labels, store.terms)
        has_rival = key in topics.by_key and any(rivals(store, key, state))
        if is_own or lacks_labels or has_rival or not _is_stored(pass_, obj, owner, entry):
            return None
        result = obj if is_dropped else entry.model(kind) if store.is_read else entry.decode(kind)
    except (SetpointError, TypeError, ValueError, RecursionError):
        return None
    pass_.applied[store.group_kind, key] = None
    pass_.subscribe(topics.watch(key, applied_lens(pass_.spec.manager)))
    pass_.log_write("apply", store.group_kind, key, "skipped")
    return result


def _is_stored(pass_: Pass, obj: Resource, owner: Any, entry: Entry) -> bool:
    """Whether all of the body is there, in an object in which nobody else has a field."""
    kind, spec = type(obj), pass_.spec
    fields = tuple(obj.body) if isinstance(obj, Untyped) else kind.__struct_encode_fields__
    stored = _decoder_for(fields)(entry.raw)
    if not _is_sole_applier(spec.manager, held := stored.pop("metadata")):
        return False
    is_marked = not add_owner(data := body_of(obj), pass_.obj, owner) and owner is PASS_OBJECT
    digest = digest_of(digested_form(obj, data), is_secret(kind))
    del data["apiVersion"], data["kind"]
    wanted, annotations = data.pop("metadata"), held.annotations
    labels = wanted.get("labels", EMPTY)
    return (
        annotations.get(spec.digest_annotation) == digest
        and annotations.get(spec.owner_annotation) == (owner_mark(pass_) if is_marked else None)
        and held.owner_references == wanted.get("ownerReferences")
        and _COMPARED_METADATA.issuperset(wanted)
        and (labels == held.labels or labels.items() <= held.labels.items())
        and ("annotations" not in wanted or wanted["annotations"].items() <= annotations.items())
        and (stored == data or all(name in stored and _holds(stored[name], data[name]) for name in data))
    )


def _is_sole_applier(manager: str, meta: _Metadata) -> bool:
    found = False
    for record in meta.managed_fields:
        if not record.subresource:
            if record.manager != manager or record.operation != "Apply":
                return False
            found = len(record.fields) > 4  # neither null nor {}
    return found


def _holds(held: Any, wanted: Any) -> bool:
    """The server may have added defaults."""
    if held == wanted:
        return True
    if not wanted or type(held) is not type(wanted):
        return False
    if type(wanted) is dict:
        return all(map(_holds, map(held.get, wanted), wanted.values()))
    return type(wanted) is list and len(held) == len(wanted) and all(map(_holds, held, wanted))


def skip_status(pass_: Pass, access: Access, obj: Any, status: object) -> bool:
    """Whether `obj` is the pass's own object, is still current, and has that status."""
    state = pass_.state
    if obj is not pass_.obj or pass_.sent or pass_.busy or pass_.ended or state.store is None:
        return False
    held = getattr(obj, "status", None)
    if held != status or access is not state.controller.access or not issubclass(type(held), Model):
        return False
    if state.store.entries.get(state.key) is not pass_.entry or encode(held) != encode(status):
        return False  # in Python, true equals 1
    pass_.log_write("set_status", state.store.group_kind, state.key, "skipped")
    return True
