"""Works out which fields a change took from what to what. A Secret's values are left out here."""

import dataclasses
from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple

from setpoint._cache.causes import Changed
from setpoint._cache.objects import UNKNOWN
from setpoint._client.entry import Entry
from setpoint._journal.secrets import HIDDEN, without_secrets
from setpoint._model.diff import same
from setpoint._model.errors import DecodeError
from setpoint._model.wire import parse, to_json

MISSING = "<missing>"


class Difference(NamedTuple):
    field: str
    old: Any
    new: Any


_UNREADABLE = Difference("", repr(UNKNOWN), repr(UNKNOWN))


def differences_in(cause: Changed) -> list[Difference]:
    """What may be shown of a change."""
    change = cause.change
    if cause.seen is not None and not change.kind.is_secret:  # a view may hold a Secret's data anywhere
        return between_values(*cause.seen)
    if change.old is None or change.new is None:
        return []
    found = between_versions(change.old, change.new)
    return [_hide(each) for each in found] if change.kind.is_secret else found


def between_values(old: object, new: object) -> list[Difference]:
    try:
        return list(_differences("", *without_secrets(_plain(old), _plain(new))))
    except RecursionError:
        return [_UNREADABLE]


def between_versions(old: Entry, new: Entry) -> list[Difference]:
    """With every value of a Secret itself, though not of one that the object carries as a manifest."""
    try:
        before, after = parse(old.raw), parse(new.raw)
    except DecodeError:
        return [_UNREADABLE]
    for data in (before, after):
        for key in ("managedFields", "resourceVersion"):
            data["metadata"].pop(key, None)
        for key in ("apiVersion", "kind"):  # the items of a list lack them
            data.pop(key, None)
    return list(_differences("", *without_secrets(before, after)))


def _hide(difference: Difference) -> Difference:
    field, old, new = difference
    # Annotations go too: kubectl copies the data into one.
    if field.startswith("metadata.") and not field.startswith("metadata.annotations"):
        return difference
    return Difference(field, *(MISSING if value is MISSING else HIDDEN for value in (old, new)))


def _plain(value: Any) -> Any:
    """A view's value as JSON."""
    if value is UNKNOWN:
        return repr(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        value = dict(zip(value._fields, value, strict=True))
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, (tuple, list, Set)):
        return [_plain(each) for each in (sorted(value, key=repr) if isinstance(value, Set) else value)]
    try:
        return to_json(value)
    except (TypeError, ValueError):
        return repr(value)


def _by_label(items: list[Any]) -> dict[str, Any] | None:
    for key in ("type", "name"):
        labels = [item.get(key) if isinstance(item, dict) else None for item in items]
        if all(isinstance(label, str) for label in labels) and len(set(labels)) == len(labels):
            return {f"[{label}]": item for label, item in zip(labels, items, strict=True)}
    return None


def _differences(path: str, old: Any, new: Any) -> Iterator[Difference]:
    if same(old, new):
        return
    present = [value for value in (old, new) if value is not None]
    if all(isinstance(value, list) for value in present):
        before, after = _by_label(old or []), _by_label(new or [])
        if before is not None and after is not None and before != after:
            old, new, present = before, after, [before, after]
        elif old and new and len(old) == len(new):
            for at, pair in enumerate(zip(old, new, strict=True)):
                yield from _differences(f"{path}[{at}]", *pair)
            return
    if all(isinstance(value, dict) for value in present) and any(present):
        old, new = old or {}, new or {}
        for key in {**old, **new}:
            inner = f"{path}.{key}" if path and not key.startswith("[") else path + key
            yield from _differences(inner, old.get(key), new.get(key))
    else:
        yield Difference(path, MISSING if old is None else old, MISSING if new is None else new)
