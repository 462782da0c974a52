"""Reads the server's record of which fields an apply set. Whoever edits a field takes it off that record."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from setpoint._cache.lenses import Lens
from setpoint._cache.topics import Subscription
from setpoint._client.entry import Entry
from setpoint._model.diff import same
from setpoint._model.frozen import EMPTY
from setpoint._model.quantity import Quantity
from setpoint._model.wire import parse
from setpoint._reconcile.writes.owners import controller_of
from setpoint._spec.controller import DIGEST_PREFIX

Tree = dict[str, Any]


def applied_by(manager: str, stored: Tree) -> Tree:
    for entry in stored["metadata"].get("managedFields") or ():
        if (
            entry.get("manager") == manager
            and entry.get("operation") == "Apply"
            and not entry.get("subresource")
        ):
            return entry.get("fieldsV1") or {}
    return {}


def digest_in(manager: str, stored: Tree) -> str | None:
    return (stored["metadata"].get("annotations") or {}).get(DIGEST_PREFIX + manager)


class Applied(Lens, frozen=True):
    """What one manager applied. It holds no values, so one lens serves all of a controller's objects."""

    manager: str

    def edited(self, old: Entry, new: Entry) -> bool:
        return self._marks(old.parsed()) != self._marks(new.parsed())

    def _marks(self, stored: Tree) -> object:
        return applied_by(self.manager, stored), digest_in(self.manager, stored), controller_of(stored)

    def describe(self, about: Subscription) -> Subscription:
        return about._replace(aspect="applied")


applied_lens = cache(Applied)


def covers(fields: Tree, wanted: Tree, stored: Any) -> bool:
    """Whether every leaf of `wanted` is still on the record."""
    stored = stored if isinstance(stored, dict) else {}
    for key, value in wanted.items():
        node, held = fields.get("f:" + key), stored.get(key)
        if node is None:  # the server records nothing for an empty value
            if isinstance(value, dict) and value:
                if not covers({}, value, held):
                    return False
            elif (value not in (None, []) and value is not EMPTY) or held:
                return False
        elif not _node_covers(node, value, held):
            return False
    return True


def _node_covers(node: Tree, value: Any, held: Any) -> bool:
    if not node.keys() - {"."}:
        # A map that is owned as a whole looks just like one whose every key was taken.
        return not isinstance(value, dict) or _shows(held, value)
    if isinstance(value, dict):
        return covers(node, value, held)
    if not isinstance(value, list):
        return True
    members = [(name[0], parse(name[2:].encode()), child) for name, child in node.items() if name != "."]
    return len(members) >= len(value) and all(
        any(
            same(key, item) if form == "v" else _node_covers(child, item, _item_with(key, held))
            for form, key, child in members
            if form == "v" or _has_key(item, key)
        )
        for item in value
    )


def _has_key(item: Any, key: Tree) -> bool:
    # A key field that we left out, such as a port's protocol, was defaulted.
    return isinstance(item, dict) and all(item.get(name, value) == value for name, value in key.items())


def _item_with(key: Tree, items: Any) -> Any:
    return next((item for item in items or () if _has_key(item, key)), None)


def _shows(held: Any, wanted: Any) -> bool:
    """Whether `held` is `wanted`, give or take defaults, omitted zeros and the spelling of quantities."""
    if isinstance(wanted, dict):
        held = held or {}
        return isinstance(held, dict) and all(_shows(held.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        held = held or []
        return isinstance(held, list) and len(held) == len(wanted) and all(map(_shows, held, wanted))
    if same(held, wanted) or wanted is None or (held is None and not wanted):
        return True
    try:
        return Quantity(held) == Quantity(wanted)
    except (TypeError, ValueError):
        return False


def contested(fields: Tree, wanted: Any, stored: Any, path: str = "") -> Iterator[str]:
    """The leaves on someone else's record that applying `wanted` would change."""
    if not fields.keys() - {"."}:
        if path and not _shows(stored, wanted):
            yield path.lstrip(".")
        return
    for name, child in fields.items():
        if name[0] == "f" and isinstance(wanted, dict) and name[2:] in wanted and isinstance(stored, dict):
            yield from contested(child, wanted[name[2:]], stored.get(name[2:]), f"{path}.{name[2:]}")
        elif name[0] == "k" and isinstance(wanted, list):
            key = parse(name[2:].encode())
            if (item := _item_with(key, wanted)) is not None:
                yield from contested(child, item, _item_with(key, stored), f"{path}[{name[2:]}]")
