"""Files objects and list queries under the same values, so that an event meets only its own queries."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from setpoint._cache.causes import Change
from setpoint._cache.functions import Function
from setpoint._cache.projections import projection_for
from setpoint._cache.warming import Budget
from setpoint._client.entry import Entry, Key
from setpoint._model.resource import Resource
from setpoint._model.selectors import Term

Bucket = tuple[Hashable, ...]

_MOST_BUCKETS = 64

BROKEN = object()
"""The value of an object that cannot be indexed. Every query looks there too, so it is never missed (G9)."""


class Query(Protocol):
    def changed(self, change: Change, in_bucket: bool) -> None: ...


class Plan(NamedTuple):
    """What an index goes by."""

    by_namespace: bool
    labels: tuple[tuple[str, bool], ...] | None
    """Label keys, each with whether its value counts. With None, objects are filed under every label."""
    function: Hashable


def plan_for(
    namespace: str | None, terms: tuple[Term, ...], function: Hashable, value: Hashable
) -> tuple[Plan, tuple[Bucket, ...]]:
    """The index made for queries of this form, and the buckets in it that can hold a match."""
    buckets: list[Bucket] = [(namespace,) if namespace else ()]
    chosen: list[tuple[str, bool]] = []
    for key, _, values in sorted(_positive(terms), key=lambda term: len(term[2])):
        if len(buckets) == 1 or len(buckets) * len(values) <= _MOST_BUCKETS:
            chosen.append((key, bool(values)))
            buckets = [(*bucket, each) for bucket in buckets for each in sorted(values) or [""]]
    if function is not None:
        buckets = [(*bucket, each) for bucket in buckets for each in (value, BROKEN)]
    return Plan(bool(namespace), tuple(chosen), function), tuple(buckets)


def _positive(terms: tuple[Term, ...]) -> list[Term]:
    return [term for term in terms if term[1] in ("In", "Exists")]


class Index:
    def __init__(
        self, plan: Plan, kind: type[Resource], function: Function | None, entries: Mapping[Key, Entry]
    ) -> None:
        self.queries: dict[Bucket, dict[Query, None]] = {}
        self.broken: dict[Key, None] = {}
        self._plan, self._function, self._project = plan, function, projection_for(kind, function)
        self._members: dict[Bucket, dict[Key, None]] = {}
        self._filed: dict[Key, tuple[Bucket, ...]] = {}
        self._entries, self._unfiled = entries, list(entries)

    def fill(self, budget: Budget | None) -> None:
        """Files the objects that were there when it was made. No query may use it before this returns."""
        while self._unfiled:
            if budget is not None:
                budget.check()
            key = self._unfiled.pop()
            self._file(key, self._entries.get(key))

    def members(self, buckets: Iterable[Bucket]) -> Iterable[Key]:
        return (key for bucket in buckets for key in self._members.get(bucket, ()))

    def narrowest(self, namespace: str | None, terms: tuple[Term, ...]) -> tuple[Bucket, ...]:
        """In an index of all labels: the buckets of the term that the fewest objects and queries share."""
        place = (namespace,) if namespace else ()
        choices = [
            tuple([(*place, key, each) for each in values or {None}]) for key, _, values in _positive(terms)
        ]
        return min(choices, key=lambda buckets: sum(map(self._crowd, buckets)))

    def _crowd(self, bucket: Bucket) -> int:
        return len(self._members.get(bucket, ())) + len(self.queries.get(bucket, ()))

    def values_of(self, entry: Entry) -> tuple[Hashable, ...]:
        assert self._function is not None
        found: Any = self._function(self._project(entry))
        if found is None:
            return ()
        return (found,) if isinstance(found, (str, int)) else tuple(dict.fromkeys(found))

    def changed(self, change: Change) -> None:
        key = change.entry.key
        before = self._filed.get(key, ())
        concerned: dict[Query, bool] = {}
        for inside, buckets in ((False, before), (True, self._file(key, change.new))):
            for bucket in buckets:
                for query in self.queries.get(bucket, ()):
                    concerned[query] = inside
        for query, inside in concerned.items():
            query.changed(change, inside)

    def _file(self, key: Key, entry: Entry | None) -> tuple[Bucket, ...]:
        self.broken.pop(key, None)
        before, after = self._filed.get(key, ()), () if entry is None else self._buckets_of(entry)
        if before != after:
            for bucket in before:
                del self._members[bucket][key]
                if not self._members[bucket]:
                    del self._members[bucket]
            for bucket in after:
                self._members.setdefault(bucket, {})[key] = None
            if after:
                self._filed[key] = after
            else:
                del self._filed[key]
        return after

    def _buckets_of(self, entry: Entry) -> tuple[Bucket, ...]:
        bucket: Bucket = (entry.key[0],) if self._plan.by_namespace else ()
        if self._plan.labels is None:
            return tuple(
                [(*bucket, key, each) for key, value in entry.labels().items() for each in (value, None)]
            )
        if self._plan.labels:
            labels = entry.labels()
            for key, by_value in self._plan.labels:
                bucket += (labels.get(key) if by_value or key not in labels else "",)
            if None in bucket:
                return ()
        if self._function is None:
            return (bucket,)
        try:
            return tuple([(*bucket, value) for value in self.values_of(entry)])
        except KeyboardInterrupt:
            raise
        except BaseException:
            self.broken[entry.key] = None
            return ((*bucket, BROKEN),)
