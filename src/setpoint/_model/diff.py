"""Carries a change between two models over to the stored JSON, so that nothing else is lost (G8)."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from setpoint._model.base import Model
from setpoint._model.quantity import Quantity
from setpoint._model.resource import Untyped
from setpoint._model.wire import to_json

_ABSENT: Any = object()


def rebase(old: Any, new: Any, stored: Any, to_json: Callable[[Any], Any] = to_json) -> Any:
    """`stored`, the JSON that `old` was read from, changed as `old` was changed into `new`.

    What did not change is shared with `stored`; if nothing did, the result is `stored` itself.
    """
    if old is None:
        return stored if new is None else to_json(new)
    if isinstance(old, Untyped) and isinstance(new, Untyped):
        old, new = old.body, new.body
    return _rebase(old, new, to_json(old), to_json(new), stored)


def _rebase(old: Any, new: Any, before: Any, after: Any, stored: Any) -> Any:
    # The models go along with their JSON because only they know identity and equal quantities.
    if old is new:
        return stored
    if type(before) is dict and type(after) is dict:
        if type(stored) is not dict:  # `old` showed a default
            return stored if same(before, after) else after
        merged = {key: value for key, value in stored.items() if key in after or key not in before}
        changed = len(merged) != len(stored)
        for key, value in after.items():
            held = stored.get(key, _ABSENT)
            if key in before:
                value = _rebase(_child(old, key), _child(new, key), before[key], value, held)
            if value is not held:
                merged[key], changed = value, True
        return merged if changed else stored
    if type(before) is list and type(after) is list and type(stored) is list and len(stored) == len(before):
        items = [
            after[at] if was is None else _rebase(old[was], new[at], before[was], after[at], stored[was])
            for at, was in enumerate(pair(old, new, before, after))
        ]
        unchanged = len(items) == len(stored) and all(a is b for a, b in zip(items, stored, strict=True))
        return stored if unchanged else items
    return stored if same(before, after) or (type(old) is Quantity and old == new) else after


@cache
def _attributes(kind: type[Model]) -> dict[str, str]:
    return dict(zip(kind.__struct_encode_fields__, kind.__struct_fields__, strict=True))


def _child(parent: Any, key: str) -> Any:
    if isinstance(parent, Model):
        name = _attributes(type(parent)).get(key)
        return getattr(parent, name) if name else None
    return parent.get(key, object())


def _label(item: Any) -> Hashable:
    if type(item) is dict:
        for key in ("name", "type"):
            if isinstance(item.get(key), (str, int)):
                return key, item[key]
    return None


def pair(old: Any, new: Any, before: list[Any], after: list[Any]) -> list[int | None]:
    """For each new item, the place of the old item that it continues."""
    pairs: list[int | None] = [None] * len(after)
    free = set(range(len(before)))

    def pair_by(old_key: Callable[[int], Hashable], new_key: Callable[[int], Hashable]) -> None:
        places: dict[Hashable, list[int]] = {}
        for was in sorted(free, reverse=True):
            places.setdefault(old_key(was), []).append(was)
        places.pop(None, None)
        for at in range(len(after)):
            if pairs[at] is None and places and (candidates := places.get(new_key(at))):
                pairs[at] = was = candidates.pop()
                free.remove(was)

    pair_by(lambda i: id(old[i]), lambda i: id(new[i]))
    pair_by(lambda i: (old[i],), lambda i: (new[i],))
    pair_by(lambda i: _label(before[i]), lambda i: _label(after[i]))
    if len(before) == len(after):
        pair_by(lambda i: None if _label(before[i]) else i, lambda i: None if _label(after[i]) else i)
    return pairs


def same(a: Any, b: Any) -> bool:
    """JSON equality, in which, unlike Python's, true is not 1."""
    if a is b:
        return True
    if a != b:
        return False
    if isinstance(a, dict):
        return all(same(value, b[key]) for key, value in a.items())
    if isinstance(a, (list, tuple)):
        return all(map(same, a, b))
    return (type(a) is bool) == (type(b) is bool)


class NullValue(Exception):
    """The change sets a key to null, which a merge patch cannot say."""


def merge_patch(stored: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    """The JSON merge patch that turns `stored` into `wanted`."""
    patch: dict[str, Any] = {key: None for key in stored if key not in wanted} if stored else {}
    for key, value in wanted.items():
        held = stored.get(key, _ABSENT)
        if value is held:
            continue
        if type(value) is dict:
            inner = merge_patch(held if type(held) is dict else {}, value)
            if inner or type(held) is not dict:
                patch[key] = inner
        elif held is _ABSENT or not same(value, held):
            if value is None:
                raise NullValue(key)
            patch[key] = value
    return patch


def patched(stored: Any, patch: Any) -> Any:
    """What a JSON merge patch makes of `stored` (RFC 7386)."""
    if not isinstance(patch, dict):
        return patch
    result = dict(stored) if isinstance(stored, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = patched(result.get(key), value)
    return result
