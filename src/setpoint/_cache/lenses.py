"""Which part of an object a subscriber cares about, judged on the stored JSON."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from setpoint._cache.topics import Subscription
from setpoint._client.entry import Entry
from setpoint._model.diff import same
from setpoint._model.errors import DecodeError
from setpoint._model.wire import parse

Path = tuple[str, ...]

_BOOKKEEPING = (("metadata",), ("metadata", "managedFields"))  # which `Entry.sections` may leave out


class Lens(msgspec.Struct, frozen=True, gc=False):
    """A predicate on two versions of an object. This one fires on every update, and all of them fire when
    the object is created, deleted or replaced.
    """

    def differs(self, old: Entry | None, new: Entry | None) -> bool:
        if old is None or new is None:
            return old is not new
        try:
            return old.uid != new.uid or self.edited(old, new)
        except DecodeError:  # it is for the subscriber to meet, not for the watch (G9)
            return True

    def edited(self, old: Entry, new: Entry) -> bool:
        return True

    def describe(self, about: Subscription) -> Subscription:
        return about


class Existence(Lens, frozen=True):
    def edited(self, old: Entry, new: Entry) -> bool:
        return False

    def describe(self, about: Subscription) -> Subscription:
        return about._replace(aspect="existence")


class Finalizer(Lens, frozen=True):
    name: str

    def edited(self, old: Entry, new: Entry) -> bool:
        return (self.name in old.finalizers()) != (self.name in new.finalizers())

    def describe(self, about: Subscription) -> Subscription:
        return about._replace(aspect="finalizer", details=(self.name,))


class Fields(Lens, frozen=True):
    paths: tuple[Path, ...]

    def edited(self, old: Entry, new: Entry) -> bool:
        return any(map(_comparison_of(old, new).differs_at, self.paths))

    def agree(self, one: Any, other: Any) -> bool:
        return all(same(_at(one, path), _at(other, path)) for path in self.paths)

    def describe(self, about: Subscription) -> Subscription:
        fields = tuple(".".join(path) for path in self.paths)
        return about._replace(aspect="fields" if fields else "existence", details=fields)


WHOLE, EXISTENCE, STATUS = Lens(), Existence(), Fields((("status",),))


def leaves(data: dict[str, Any], above: Path = ()) -> Iterator[Path]:
    """The paths that a body names. A list is one leaf."""
    for key, value in data.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*above, key))
        else:
            yield (*above, key)


@lru_cache(maxsize=256)
def fields_lens(paths: tuple[Path, ...]) -> Fields:
    """Children that are made alike share one."""
    return Fields(paths)


class _Comparison:
    """Two versions of an object. Each part is parsed once and each path compared once."""

    def __init__(self, old: Entry, new: Entry) -> None:
        self._old, self._new = old, new
        self._before, self._after = old.sections(), new.sections()
        self._parsed: dict[str, list[Any] | None] = {}  # None for a part that is the same
        self._verdicts: dict[Path, bool] = {}

    def differs_at(self, path: Path) -> bool:
        if path not in self._verdicts:
            self._verdicts[path] = self._compare(path)
        return self._verdicts[path]

    def _compare(self, path: Path) -> bool:
        if path[:2] in _BOOKKEEPING:
            return not same(_at(self._old.parsed(), path), _at(self._new.parsed(), path))
        if (name := path[0]) not in self._parsed:
            self._parsed[name] = self._parse(name)
        both = self._parsed[name]
        return both is not None and not same(_at(both[0], path[1:]), _at(both[1], path[1:]))

    def _parse(self, name: str) -> list[Any] | None:
        before, after = bytes(self._before.get(name, b"null")), bytes(self._after.get(name, b"null"))
        return None if before == after else [parse(before), parse(after)]


_comparison_of = lru_cache(maxsize=1)(_Comparison)  # all the lenses on an object share it


def _at(data: Any, path: Path) -> Any:
    for key in path:
        if not isinstance(data, dict):
            return None
        data = data.get(key)
    return data
