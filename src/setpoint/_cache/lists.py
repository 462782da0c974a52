"""Subscriptions to a list. Its result is kept up to date one object at a time."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from setpoint._cache.causes import Change, Changed, GroupKind
from setpoint._cache.functions import Function, can_be_shared, identity, pin
from setpoint._cache.indexes import Bucket, Index, Plan, plan_for
from setpoint._cache.objects import UNKNOWN, name_of
from setpoint._cache.packing import Packer
from setpoint._cache.projections import projection_for
from setpoint._cache.topics import Subscription, Topic
from setpoint._cache.warming import Budget, Warming
from setpoint._client.entry import Entry, Key
from setpoint._model.diff import same
from setpoint._model.printable import logger_named
from setpoint._model.resource import Resource
from setpoint._model.selectors import LabelSelector, Term, satisfies, terms_of

_IDLE_QUERIES, _IDLE_INDEXES, _MANY_INDEXES = 32, 16, 100
_MOST_LABEL_INDEXES = 8
_FEW = 16  # members, which are not worth a look at the clock
_SHORT = 64  # members, whose models are quick to decode again
_ABSENT: Any = object()


class Question(NamedTuple):
    """The arguments of a list, in a form that is equal whenever they mean the same."""

    kind: type[Resource]
    namespace: str | None
    labels: LabelSelector | None
    indexer: Hashable
    value: Hashable
    view: Hashable


class Lists:
    """All the list queries on one store."""

    def __init__(self, kind: GroupKind, entries: Mapping[Key, Entry], packer: Packer) -> None:
        self.kind, self.entries, self.packer = kind, entries, packer
        self.indexes: dict[Plan, Index] = {}
        self.queries: dict[Question, ListQuery] = {}
        self.warming: dict[Hashable, Warming] = {}  # by question
        self._idle: dict[ListQuery, None] = {}  # with no readers; kept a while for `track=False`

    def query(
        self, question: Question, index: Function | None, view: Function | None, budget: Budget | None = None
    ) -> "ListQuery":
        query = self.queries.get(question)
        if query is None:
            query = self.queries[question] = ListQuery(self, question, index, pin(view), budget)
        return query

    def place(
        self, question: Question, terms: tuple[Term, ...], function: Function | None, budget: Budget | None
    ) -> tuple[Index, tuple[Bucket, ...]]:
        """The index that serves a query, and its buckets there.

        Each set of label keys gets an index of its own, which is small and exact. But every index costs a
        walk of the store and a step in each event, so past the first few all others share one.
        """
        kind, namespace = question.kind, question.namespace
        name = None if function is None else (kind, question.indexer)
        plan, buckets = plan_for(namespace, terms, name, question.value)
        if plan.labels and plan not in self.indexes:
            is_full = sum(bool(each.labels) for each in self.indexes) >= _MOST_LABEL_INDEXES
            if is_full and function is None:
                shared = self._index(plan._replace(labels=None), kind, None, budget)
                return shared, shared.narrowest(namespace, terms)
            if is_full:
                plan, buckets = plan_for(namespace, (), name, question.value)
        return self._index(plan, kind, function, budget), buckets

    def _index(
        self, plan: Plan, kind: type[Resource], function: Function | None, budget: Budget | None
    ) -> Index:
        if plan not in self.indexes:
            if len(self.indexes) == _MANY_INDEXES and function is not None:
                logger_named("setpoint").warning(
                    "%s has %d indexes. An index function that captures a value makes a new one for each: "
                    "have it return the object's values, and pass yours as index=(function, value)",
                    kind.kind,
                    _MANY_INDEXES,
                )
            unused = [each for each, index in self.indexes.items() if not index.queries]
            for each in unused[:-_IDLE_INDEXES]:
                del self.indexes[each]
            self.indexes[plan] = Index(plan, kind, pin(function), self.entries)
        self.indexes[plan].fill(budget)
        return self.indexes[plan]

    def that_hold(self, key: Key) -> list["ListQuery"]:
        """The queries whose result has the object. Any thread may ask."""
        return [query for query in list(self.queries.values()) if query.holds(key)]

    def that_could_take(self, key: Key) -> list["ListQuery"]:
        """Those that lack it, and would have it with other labels or index values. Any thread may ask."""
        near = (query for query in list(self.queries.values()) if query.question.namespace in (None, key[0]))
        return [query for query in near if not query.holds(key)]

    def mark_idle(self, query: "ListQuery") -> None:
        self._idle.pop(query, None)
        self._idle[query] = None
        if len(self._idle) > _IDLE_QUERIES:
            oldest = next(iter(self._idle))
            del self._idle[oldest]
            if not oldest.topics:
                del self.queries[oldest.question]
                oldest.unfile()


class ListQuery:
    def __init__(
        self,
        lists: Lists,
        question: Question,
        index: Function | None,
        view: Function | None,
        budget: Budget | None,
    ) -> None:
        self.lists, self.question, self.view = lists, question, view
        self._project = projection_for(question.kind, view)
        self.topics: dict[Hashable, ListTopic] = {}  # one for each `keep`
        self._terms = terms_of(question.labels) if question.labels else ()
        self._index, self._buckets = lists.place(question, self._terms, index, budget)
        self._values: dict[Key, Any] = {}
        self._failed: dict[Key, Entry] = {}  # that an unfinished `prepare` need not try again
        self._sorted: tuple[Any, ...] | None = None
        self._shared = True
        entries = lists.entries
        # Members whose value is not known: not asked for yet, or it raised.
        self._unknown = dict.fromkeys(k for k in self._index.members(self._buckets) if self._fits(entries[k]))
        for bucket in self._buckets:
            self._index.queries.setdefault(bucket, {})[self] = None

    def unfile(self) -> None:
        for bucket in self._buckets:
            del self._index.queries[bucket][self]
            if not self._index.queries[bucket]:
                del self._index.queries[bucket]

    def holds(self, key: Key) -> bool:
        return key in self._values or key in self._unknown

    def topic(self, keep: Function | None) -> "ListTopic":
        name = identity(keep)
        if name not in self.topics:
            self.topics[name] = ListTopic(self, name, pin(keep))
        return self.topics[name]

    def prepare(self, budget: Budget) -> None:
        """Works out the members that are not known yet. Those that raise are left for `items`."""
        if len(self._unknown) < _FEW:
            return
        for key in list(self._unknown):
            if self._failed.get(key) is not (entry := self.lists.entries[key]):
                budget.check()
                try:
                    self._values[key] = self._evaluate(entry)
                    del self._unknown[key]
                except KeyboardInterrupt:
                    raise
                except BaseException:
                    self._failed[key] = entry
        self._failed.clear()

    def items(self) -> dict[Key, Any]:
        """Raises if a member cannot be read."""
        failure: BaseException | None = None
        for key in sorted(self._unknown):
            try:
                self._values[key] = self._evaluate(self.lists.entries[key])
                del self._unknown[key]
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                failure = failure or error
        if failure is not None:
            raise failure
        return self._values

    def values(self, keep: Function | None) -> tuple[Any, ...]:
        if (values := self._sorted) is None:
            items = self.items()
            values = tuple([items[key] for key in sorted(items)])
            if self.keeps_values:
                self._sorted = values
            else:
                self._values, self._unknown = {}, dict.fromkeys(items)
        return values if keep is None else tuple(filter(keep, values))

    @property
    def keeps_values(self) -> bool:
        """Not the whole models of a short list of a large store, unless a `keep` must see what one was."""
        if self.view is not None or not self.lists.packer.is_in_use:
            return True
        return len(self._values) + len(self._unknown) > _SHORT or any(
            name is not None for name in self.topics
        )

    @property
    def is_shared(self) -> bool:
        """Whether its values are immutable, so that readers need no copies."""
        return self._shared

    def hand_out(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return values if self._shared else copy.deepcopy(values)

    def changed(self, change: Change, in_bucket: bool) -> None:
        key, new = change.entry.key, change.new
        before = self._values.pop(key, _ABSENT)
        if key in self._unknown:
            del self._unknown[key]
            before = UNKNOWN
        after = _ABSENT
        if in_bucket and new is not None and self._fits(new):
            after = UNKNOWN
            if self.topics and self.keeps_values:  # otherwise it can wait for the next read
                try:
                    after = self._values[key] = self._evaluate(new)
                    if self.view is not None and same(before, after):
                        return
                except KeyboardInterrupt:
                    raise
                except BaseException:
                    after = UNKNOWN
            if after is UNKNOWN:
                self._values.pop(key, None)
                self._unknown[key] = None
        elif before is _ABSENT:
            return
        self._sorted = None
        for topic in self.topics.values():
            topic.changed(change, before, after)

    def _fits(self, entry: Entry) -> bool:
        return not self._terms or satisfies(entry.labels(), self._terms)

    def _evaluate(self, entry: Entry) -> Any:
        if entry.key in self._index.broken:
            self._index.values_of(entry)  # to raise what broke it
        value = self._project(entry)
        if self.view is not None:
            value = self.view(value)
            self._shared = can_be_shared(value) and self._shared
        return value


class ListTopic(Topic):
    __slots__ = ("_keep", "_name", "_result", "query")

    def __init__(self, query: ListQuery, name: Hashable, keep: Function | None) -> None:
        self._subscribers = None
        self.query, self._name, self._keep = query, name, keep
        self._result: tuple[Any, ...] | None = None

    def read(self) -> tuple[Any, ...]:
        if (result := self._result) is None:
            result = self.query.values(self._keep)
            self._result = result if self.query.keeps_values else None
        return self.query.hand_out(result)

    def changed(self, change: Change, before: Any, after: Any) -> None:
        if self._shows(after) or self._shows(before):
            self._result = None
            seen = (None if before is _ABSENT else before, None if after is _ABSENT else after)
            self.wake(Changed(change, self, seen if self.query.view else None))

    def _shows(self, value: Any) -> bool:
        if value is _ABSENT:
            return False
        try:
            return self._keep is None or value is UNKNOWN or bool(self._keep(value))
        except KeyboardInterrupt:
            raise
        except BaseException:
            return True

    def close(self) -> None:
        del self.query.topics[self._name]
        if not self.query.topics:
            self.query.lists.mark_idle(self.query)

    def describe(self) -> Subscription:
        question, view = self.query.question, self.query.view
        return Subscription(
            "list",
            self.query.lists.kind,
            question.namespace or "",
            aspect="view" if view else "whole",
            details=(name_of(view),) if view else (),
            labels=str(question.labels or ""),
            indexed_under=None if question.indexer is None else repr(question.value),
        )
