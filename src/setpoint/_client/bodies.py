"""The bodies of writes. No I/O."""

from base64 import b64encode
from collections.abc import Mapping
from functools import cache, partial
from random import Random
from typing import Any, Literal, get_args

import msgspec

from setpoint._client.api import JSON, JSON_PATCH, MERGE
from setpoint._client.apply_body import apply_body as apply_body
from setpoint._client.entry import Entry
from setpoint._client.errors import Conflict
from setpoint._model.base import Model, fields_of
from setpoint._model.blanks import json_for, needs_corrections
from setpoint._model.diff import NullValue, merge_patch, patched, rebase
from setpoint._model.errors import UsageError
from setpoint._model.frozen import freeze
from setpoint._model.replace import replace
from setpoint._model.resource import Resource, Untyped, describe, is_secret
from setpoint._model.rough_json import Unmasker
from setpoint._model.wire import encode, parse, to_json

SERVER_METADATA = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
)
Propagation = Literal["Background", "Foreground", "Orphan"]
_SERVER_KEYS = frozenset(SERVER_METADATA)


class Patch(msgspec.Struct, gc=False):
    body: bytes
    content_type: str


def require_object(obj: object, call: str) -> None:
    if not isinstance(obj, Resource):
        got = f"the class {obj.__name__}" if isinstance(obj, type) else type(obj).__name__
        raise UsageError(f"{call} takes an object such as ConfigMap(metadata=...), not {got}")


def new_object(obj: Resource) -> dict[str, Any]:
    """`obj` without what only the server may set, so that a copy of a stored object can be written."""
    kind = type(obj)
    if _is_sent_as_encoded(kind):
        data = {"apiVersion": kind.api_version, "kind": kind.kind, **parse(encode(obj))}
    else:
        data = _without_string_data(kind, json_for(kind, obj))
    metadata = data.setdefault("metadata", {})
    if not _SERVER_KEYS.isdisjoint(metadata):
        for key in _SERVER_KEYS.intersection(metadata):
            del metadata[key]
    return data


@cache
def _is_sent_as_encoded(kind: type[Resource]) -> bool:
    is_typed = hasattr(kind, "api_version") and not issubclass(kind, Untyped)
    return is_typed and not (is_secret(kind) or needs_corrections(kind))


def patch_changes(obj: Resource, changes: Mapping[str, Any]) -> dict[str, Any]:
    """A merge patch of `obj` as plain JSON, in the fields that the server will store."""
    if not isinstance(changes, Mapping):
        raise UsageError('patch takes a mapping in wire names, such as {"metadata": {"labels": {"a": "b"}}}')
    return _without_string_data(type(obj), to_json(dict(changes)))


def _without_string_data(kind: type[Resource], body: dict[str, Any]) -> dict[str, Any]:
    """The server moves a Secret's `stringData` to `data`, where no write could watch, skip or remove it."""
    if not (is_secret(kind) and "stringData" in body):
        return body
    body = dict(body)
    if not isinstance(texts := body.pop("stringData") or {}, dict):
        raise UsageError("a Secret's stringData takes a mapping of names to text")
    encoded = {k: None if v is None else b64encode(str(v).encode()).decode() for k, v in texts.items()}
    return {**body, "data": {**(body.get("data") or {}), **encoded}} if texts else body


def generated_name(prefix: str, random: Random) -> str:
    """Chosen here, not by the server, so that a create whose answer is lost can be looked for."""
    return prefix[:58] + "".join(random.choices("bcdfghjklmnpqrstvwxz2456789", k=5))


def check_propagation(propagation: str) -> None:
    if propagation not in get_args(Propagation):
        raise UsageError(f'propagation={propagation!r} is not "Background", "Foreground" or "Orphan"')


def check_subresource(subresource: str) -> str:
    """The end of its path."""
    if not (isinstance(subresource, str) and subresource.isascii() and subresource.isalpha()):
        raise UsageError(f'subresource= takes a name such as "scale" or "approval", not {subresource!r}')
    return f"/{subresource}"


def put_body(kind: type[Resource], stored: bytes, patch: Patch) -> Patch:
    """What a patch of ours makes of `stored`, whole, for a PUT. It is guarded even if the patch is not."""
    held, changes = parse(stored), parse(patch.body)
    if patch.content_type == MERGE:
        data = patched(held, changes)
    else:  # as `guarded_patch` makes it: whole top-level fields, and then the guard
        data, (*steps, guard) = dict(held), changes
        for step in steps:
            key = step["path"][1:].replace("~1", "/").replace("~0", "~")
            data.pop(key, None)
            data.update({key: step["value"]} if "value" in step else {})
        data["metadata"] = {**data["metadata"], "resourceVersion": guard["value"]}
    return Patch(encode({"apiVersion": kind.api_version, "kind": kind.kind, **data}), JSON)


def delete_body(uid: str | None, version: int | None = None, propagation: str = "Background") -> bytes:
    guards = {"uid": uid, "resourceVersion": None if version is None else str(version)}
    # Without a policy, some kinds (Job, ReplicationController) would orphan their children.
    return encode({"propagationPolicy": propagation, "preconditions": {k: v for k, v in guards.items() if v}})


def stale(obj: Resource) -> Conflict:
    return Conflict(f"{describe(obj)} has changed since it was read; read it again")


def check_update(old: Resource, new: Resource) -> None:
    require_object(old, "update")
    if type(new) is not type(old):
        raise UsageError(
            f"update takes two {type(old).__name__} objects; make the second with replace(old, ...)"
        )
    if (old.metadata.namespace, old.metadata.name) != (new.metadata.namespace, new.metadata.name):
        raise UsageError(f"update cannot turn {describe(old)} into {describe(new)}; create the new one")
    check_was_read(old, "update")


def check_was_read(obj: Resource, call: str) -> None:
    if not obj.metadata.resource_version:
        raise UsageError(
            f"{call} needs {describe(obj)} as it was read, with its resourceVersion; get it first"
        )


def status_of(obj: Resource) -> Any:
    return obj.body.get("status") if isinstance(obj, Untyped) else getattr(obj, "status", None)


def checked_status(obj: Resource, status: object) -> Any:
    """`status` as `obj` would hold it. Raises `TypeError` if it could not."""
    if isinstance(obj, Untyped):
        return freeze(status)
    if isinstance(status, Model) and _holds_status(type(obj), type(status)):
        return status
    return status_of(replace(obj, status=status))


@cache
def _holds_status(kind: type[Resource], model: type[Model]) -> bool:
    return any(field.name == "status" and field.shape.type is model for field in fields_of(kind))


def update_patch(old: Resource, new: Resource, stored: Entry, *, has_status: bool) -> Patch | None:
    """What changes `stored` as `old` was changed into `new`, or None if that is nothing."""
    held = parse(stored.raw)
    wanted = _without_string_data(type(old), rebase(old, new, held, partial(json_for, type(old))))
    if wanted is held:
        return None
    if has_status and wanted.get("status") is not held.get("status"):
        raise UsageError(
            f"the server would ignore this update's change to the status of {describe(old)}; "
            "keep old.status, and use set_status"
        )
    metadata = {key: value for key, value in wanted["metadata"].items() if key not in SERVER_METADATA}
    metadata.update({key: value for key, value in held["metadata"].items() if key in SERVER_METADATA})
    return guarded_patch(held, {**wanted, "metadata": metadata}, stored.version)


class _Status(msgspec.Struct, gc=False):
    status: msgspec.Raw = msgspec.Raw(b"null")


_decode_status = msgspec.json.Decoder(_Status).decode


def _status_in(raw: bytes) -> Any:
    """Raises `DecodeError` if the status cannot be read, but not for the rest of the object (G9)."""
    try:
        return parse(bytes(_decode_status(raw).status))
    except (ValueError, RecursionError):
        unmasker = Unmasker(raw)
        piece = bytes(_decode_status(unmasker.text).status)
        return None if piece == b"null" else parse(unmasker.original(piece))


def status_patch(old: Any, new: Any, stored: Entry, kind: type[Resource] = Resource) -> Patch | None:
    if old == new and encode(old) == encode(new):  # in Python, true equals 1
        return None
    if old is None and (first := _first_status(new, stored, kind)):
        return first
    held = _status_in(stored.raw)
    wanted = rebase(old, new, held, partial(json_for, kind))
    if wanted is held:
        return None
    before = {} if held is None else {"status": held}
    return guarded_patch(before, {} if wanted is None else {"status": wanted}, stored.version)


def _first_status(status: Any, stored: Entry, kind: type[Resource]) -> Patch | None:
    """The patch for an object that has no status yet, if that is the status as it stands."""
    if not _status_is_sent_as_encoded(kind, status.__class__) or stored.raw.find(b'"status"') >= 0:
        return None
    body = encode({"status": status, "metadata": {"resourceVersion": str(stored.version)}})
    return Patch(body, MERGE) if body.find(b"null") < 0 else None  # which a merge patch cannot say


@cache
def _status_is_sent_as_encoded(kind: type[Resource], model: Any) -> bool:
    return _is_sent_as_encoded(kind) and _holds_status(kind, model)


def guarded_patch(held: dict[str, Any], wanted: dict[str, Any], version: int) -> Patch | None:
    try:
        patch = merge_patch(held, wanted)
    except NullValue:
        steps = [{"op": "remove", "path": _pointer(key)} for key in held if key not in wanted]
        changed = [key for key, value in wanted.items() if value is not held.get(key, ...)]
        steps += [{"op": "add", "path": _pointer(key), "value": wanted[key]} for key in changed]
        # Not a `test`, whose failure is a 422: an old version in the result is a plain conflict.
        steps.append({"op": "replace", "path": "/metadata/resourceVersion", "value": str(version)})
        return Patch(encode(steps), JSON_PATCH)
    return Patch(encode(with_version(patch, version)), MERGE) if patch else None


def with_version(patch: dict[str, Any], version: int) -> dict[str, Any]:
    return {**patch, "metadata": {**(patch.get("metadata") or {}), "resourceVersion": str(version)}}


def _pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")
