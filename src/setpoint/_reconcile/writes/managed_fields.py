"""Reads the server's record of which fields an apply set. Whoever edits a field takes it off that record.

A record is a tree in the FieldsV1 format: `f:name` is a field, `k:{...}` a list item by its key, `v:...` an
item of a set, and `.` the node itself.
"""

from collections.abc import Hashable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

from setpoint._cache.lenses import Lens
from setpoint._cache.topics import Subscription
from setpoint._client.entry import Entry
from setpoint._model.diff import same
from setpoint._model.frozen import EMPTY, freeze
from setpoint._model.quantity import Quantity
from setpoint._model.wire import parse
from setpoint._reconcile.writes.owners import controller_of
from setpoint._spec.controller import DIGEST_PREFIX

Tree = dict[str, Any]


def records_of(stored: Tree) -> list[Tree]:
    """The entries of `managedFields` for the object itself, and not for a subresource."""
    return [each for each in stored["metadata"].get("managedFields") or () if not each.get("subresource")]


def applied_by(manager: str, stored: Tree) -> Tree:
    for record in stored["metadata"].get("managedFields") or ():
        if (
            record.get("manager") == manager
            and record.get("operation") == "Apply"
            and not record.get("subresource")
        ):
            return record.get("fieldsV1") or {}
    return {}


def digest_in(manager: str, stored: Tree) -> str | None:
    return (stored["metadata"].get("annotations") or {}).get(DIGEST_PREFIX + manager)


def union(trees: Iterable[Tree]) -> Tree:
    result: Tree = {}
    for tree in trees:
        for name, child in tree.items():
            if name not in result:
                result[name] = child
            elif child != result[name]:  # an empty node stands for itself, which takes a dot beside children
                result[name] = union([result[name] or {".": {}}, child or {".": {}}])
    return result


class Applied(Lens, frozen=True):
    """What one manager applied. It holds no values, so one lens serves all of a controller's objects."""

    manager: str

    def edited(self, old: Entry, new: Entry) -> bool:
        before, after = old.parsed(), new.parsed()
        if self._marks(before) != self._marks(after):
            return True
        fields = applied_by(self.manager, after)  # a new order of a list leaves the record as it was
        return any(
            _is_reordered(child, before.get(name[2:]), after.get(name[2:]))
            for name, child in fields.items()
            if child and name != "f:metadata"
        )

    def _marks(self, stored: Tree) -> object:
        return applied_by(self.manager, stored), digest_in(self.manager, stored), controller_of(stored)

    def describe(self, about: Subscription) -> Subscription:
        return about._replace(aspect="applied")


applied_lens = cache(Applied)


@lru_cache(maxsize=4096)
def _member_key(name: str) -> Any:
    return freeze(parse(name[2:].encode()))


class Members:
    """The items of a list that a node of a record names. Finding one does not depend on their number."""

    def __init__(self, node: Tree) -> None:
        self._keys = {name: _member_key(name) for name in node if name[0] in "kv"}
        self._fields = sorted({each for name, key in self._keys.items() if name[0] == "k" for each in key})
        self._by_fields: dict[tuple[str, ...], dict[Hashable, str]] = {}

    def __bool__(self) -> bool:
        return bool(self._keys)

    def name_of(self, item: Any) -> str | None:
        """A key field that `item` leaves out, such as a port's protocol, was defaulted, and matches any."""
        if self._fields and not isinstance(item, dict):
            return None
        given = tuple(each for each in self._fields if item.get(each) is not None)
        if given not in self._by_fields:
            names = reversed(self._keys)  # so that the first one wins
            self._by_fields[given] = {self._identity(self._keys[name], given): name for name in names}
        return self._by_fields[given].get(self._identity(item, given))

    def among(self, items: Any) -> dict[str, Any]:
        """The items that are members, by name, in their order."""
        named = ((self.name_of(item), item) for item in (items if isinstance(items, list) else ()))
        return {name: item for name, item in named if name is not None}

    def _identity(self, item: Any, given: tuple[str, ...]) -> Hashable:
        identity: Hashable = freeze([item.get(each) for each in given] if self._fields else item)
        return identity


def _is_reordered(node: Tree, old: Any, new: Any) -> bool:
    if old == new:
        return False
    if isinstance(old, dict) and isinstance(new, dict):
        return any(
            child and _is_reordered(child, old.get(n[2:]), new.get(n[2:])) for n, child in node.items()
        )
    members = Members(node)
    before, after = members.among(old), members.among(new)
    return list(before) != list(after) or any(_is_reordered(node[n], before[n], after[n]) for n in after)


def covers(manager: str, wanted: Tree, stored: Tree) -> bool:
    """Whether every leaf of `wanted` is still on the manager's record, and its lists are in their order."""
    others = [each.get("fieldsV1") or {} for each in records_of(stored) if each.get("manager") != manager]
    return _covers(applied_by(manager, stored), wanted, stored, others, True)


def _covers(fields: Tree, wanted: Tree, stored: Any, others: list[Tree], ordered: bool) -> bool:
    stored = stored if isinstance(stored, dict) else {}
    for key, value in wanted.items():
        node, held = fields.get(name := "f:" + key), stored.get(key)
        if node is None:  # the server records nothing for an empty value
            if isinstance(value, dict) and value:
                if not _covers({}, value, held, [], ordered):
                    return False
            elif (value not in (None, []) and value is not EMPTY) or held:
                return False
        elif isinstance(value, (dict, list)):
            is_ordered = ordered and key not in ("finalizers", "ownerReferences")
            if not _node_covers(node, value, held, _below(others, name), is_ordered):
                return False
    return True


def _below(trees: list[Tree], name: str) -> list[Tree]:
    return [tree[name] for tree in trees if name in tree] if trees else trees


def _node_covers(node: Tree, value: Any, held: Any, others: list[Tree], ordered: bool) -> bool:
    if not node.keys() - {"."}:
        # A struct that is owned as a whole looks just like a map whose every key was taken. If no other
        # manager has a field in it, what differs from `value` is the server's own doing.
        return not isinstance(value, dict) or _shows(held, value, defaulted=not any(others))
    if isinstance(value, dict):
        return _covers(node, value, held, others, ordered)
    if not isinstance(value, list):
        return True
    members = Members(node)
    ours, stored = members.among(value), members.among(held)
    if len(ours) < len(value) or (ordered and list(ours) != [name for name in stored if name in ours]):
        return False
    return all(
        _node_covers(node[name], item, stored.get(name), _below(others, name), ordered)
        for name, item in ours.items()
    )


def _shows(held: Any, wanted: Any, *, defaulted: bool = False) -> bool:
    """Whether `held` is `wanted`, give or take added fields, omitted zeros and the spelling of quantities.

    With `defaulted`, a zero in `wanted` may have been replaced by anything.
    """
    if isinstance(wanted, dict):
        held = held or {}
        return isinstance(held, dict) and all(
            _shows(held.get(key), value, defaulted=defaulted) for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        held = held or []
        if defaulted and not wanted:
            return True
        pairs = (
            zip(held, wanted, strict=True) if isinstance(held, list) and len(held) == len(wanted) else None
        )
        return pairs is not None and all(_shows(*pair, defaulted=defaulted) for pair in pairs)
    if same(held, wanted) or wanted is None or (not wanted and (held is None or defaulted)):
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
    elif isinstance(wanted, dict) and isinstance(stored, dict):
        for key, value in wanted.items():
            if (child := fields.get("f:" + key)) is not None:
                yield from contested(child, value, stored.get(key), f"{path}.{key}")
    elif isinstance(wanted, list):
        members = Members(fields)
        held = members.among(stored)
        for name, item in members.among(wanted).items():
            if name[0] == "k":
                yield from contested(fields[name], item, held.get(name), f"{path}[{name[2:]}]")
