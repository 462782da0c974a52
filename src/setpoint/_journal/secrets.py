"""Hides the values of Secrets in whole objects, also of one that another object carries as a manifest."""

from collections.abc import Iterator
from typing import Any

HIDDEN, HIDDEN_CHANGED = "<hidden>", "<hidden, changed>"

# Annotations go too: kubectl copies the data into one.
_SECRET_MAPS = (("data",), ("stringData",), ("metadata", "annotations"))


def without_secrets(old: Any, new: Any) -> tuple[Any, Any]:
    """Copies of two versions. They differ where the originals do."""
    before = {_name_of(each): each for each in _secrets_in(old)}
    return _masked(old, {}), _masked(new, before)


def _is_secret(data: Any) -> bool:
    return isinstance(data, dict) and data.get("kind") == "Secret" and data.get("apiVersion") in ("v1", None)


def _name_of(secret: dict[str, Any]) -> str:
    meta = _at(secret, ("metadata",))
    return f"{meta.get('namespace')}/{meta.get('name')}"


def _at(data: Any, path: tuple[str, ...]) -> dict[str, Any]:
    for step in path:
        data = data.get(step) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _secrets_in(data: Any) -> Iterator[dict[str, Any]]:
    if _is_secret(data):
        yield data
    elif isinstance(data, (dict, list)):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _secrets_in(each)


def _masked(data: Any, before: dict[str, dict[str, Any]]) -> Any:
    if isinstance(data, list):
        return [_masked(each, before) for each in data]
    if not isinstance(data, dict):
        return data
    copy = {key: _masked(value, before) for key, value in data.items()}
    for path in _SECRET_MAPS if _is_secret(data) else ():
        values, earlier = _at(copy, path), _at(before.get(_name_of(data)), path)
        for key, value in values.items():
            values[key] = HIDDEN if earlier.get(key, value) == value else HIDDEN_CHANGED
    return copy
