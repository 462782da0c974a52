"""Which part of an object a subscriber cares about, judged on the stored JSON."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

import msgspec

from setpoint._cache.topics import Subscription
from setpoint._client.entry import Entry
from setpoint._model.diff import same
from setpoint._model.errors import DecodeError

Path = tuple[str, ...]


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
        return any(map(_differs_at(old, new), self.paths))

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


@lru_cache(maxsize=1)
def _differs_at(old: Entry, new: Entry) -> Callable[[Path], bool]:
    """All the lenses on an object share this, so a change is parsed once and each path compared once."""
    before, after = old.parsed(), new.parsed()
    return cache(lambda path: not same(_at(before, path), _at(after, path)))


def _at(data: Any, path: Path) -> Any:
    for key in path:
        if not isinstance(data, dict):
            return None
        data = data.get(key)
    return data
