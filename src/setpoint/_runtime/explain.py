"""Turns a recorded cause into words: which fields of which object went from what to what."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple

from setpoint._cache.objects import UNKNOWN
from setpoint._cache.topics import Cause
from setpoint._model.diff import same
from setpoint._model.resource import is_secret, path_of
from setpoint._model.wire import parse, to_json

MISSING, HIDDEN = "<missing>", "<hidden>"
_MAX_FIELDS, _MAX_TEXT = 24, 120


class Difference(NamedTuple):
    field: str
    old: Any
    new: Any


class Explanation(NamedTuple):
    subject: str  # kind and name
    what: str  # created, changed, replaced or deleted
    differences: list[Difference]


def explain(cause: Cause) -> Explanation:
    change = cause.change
    old, new, kind = change.old, change.new, change.store.kind
    what = "created" if not old else "deleted" if not new else "changed" if old.uid == new.uid else "replaced"
    found: list[Difference] = []
    secret = is_secret(kind)
    if cause.seen is not None and not secret:  # a view may have taken a Secret's data anywhere
        found = list(_differences("", *map(_plain, cause.seen)))
    elif old and new:
        before, after = parse(old.raw), parse(new.raw)
        for data in (before, after):
            for key in ("managedFields", "resourceVersion"):
                data["metadata"].pop(key, None)
            for key in ("apiVersion", "kind"):  # the items of a list lack them
                data.pop(key, None)
        found = [_hide(each) if secret else each for each in _differences("", before, after)]
    return Explanation(f"{kind.kind} {path_of(*change.entry.key)}", what, found)


def cause_text(cause: Cause | str) -> str:
    if isinstance(cause, str):
        return cause
    subject, what, found = explain(cause)
    parts = [f"{field or 'value'}: {_show(old)} -> {_show(new)}" for field, old, new in found[:_MAX_FIELDS]]
    if len(found) > _MAX_FIELDS:
        parts.append(f"{len(found) - _MAX_FIELDS} more")
    return f"{subject} {what}" + (f" ({'; '.join(parts)})" if parts else "")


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


def _show(value: Any) -> str:
    if value is MISSING or value is HIDDEN:
        return str(value)
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_TEXT else text[: _MAX_TEXT - 3] + "..."
