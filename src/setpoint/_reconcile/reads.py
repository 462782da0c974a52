"""Reads of the cache. Each subscribes before it looks, so that even one that raises is watched."""

import copy
from collections.abc import Hashable
from typing import Any

from setpoint._cache import warming
from setpoint._cache.functions import Function, identity
from setpoint._cache.lenses import EXISTENCE, WHOLE
from setpoint._cache.lists import Question
from setpoint._cache.store import Store
from setpoint._cache.warming import Budget, Unfinished, Warming
from setpoint._client.endpoint import check_namespace, checked_key
from setpoint._client.entry import Key
from setpoint._cluster.access import Access, Grant
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource, require_kind
from setpoint._model.selectors import Labels, as_selector
from setpoint._reconcile.readers import Reader
from setpoint._reconcile.uncertain import require_readable
from setpoint._spec.outcomes import CacheSyncing


def get(
    reader: Reader,
    access: Access,
    kind: type[Resource],
    name: str,
    namespace: str | None,
    view: Function | None,
    track: bool,
) -> Any:
    key = _key(kind, name, namespace, "get")
    for store in _grant(reader, access, kind).stores_with(key):
        store.is_read = True
        entry = store.entries.get(key)
        if track and view is not None:
            topic = store.topics.view(key, kind, view)
            reader.subscribe(topic)
            value = topic.read()
            if entry is not None:
                return value
            continue
        if track:
            reader.subscribe(store.topics.watch(key, WHOLE))
        if entry is not None:
            return entry.model(kind) if view is None else view(entry.model(kind))
    return None


def exists(reader: Reader, access: Access, kind: type[Resource], name: str, namespace: str | None) -> bool:
    key = _key(kind, name, namespace, "exists")
    for store in _grant(reader, access, kind).stores_with(key):
        reader.subscribe(store.topics.watch(key, EXISTENCE))
        if key in store.entries:
            return True
    return False


def list_(
    reader: Reader,
    access: Access,
    kind: type[Resource],
    namespace: str | None,
    labels: Labels | None,
    index: tuple[Function, Hashable] | None,
    view: Function | None,
    keep: Function | None,
    track: bool,
) -> tuple[Any, ...]:
    stores = _grant(reader, access, kind).stores_in(namespace)
    check_namespace(kind, namespace)
    if index is not None and not (isinstance(index, tuple) and len(index) == 2 and callable(index[0])):
        raise UsageError("index= takes a pair: (function, value)")
    function, value = index or (None, None)
    question = Question(
        kind, namespace or None, as_selector(labels), identity(function), value, identity(view)
    )
    merged: dict[Key, Any] = {}
    is_shared = True
    for store in stores:
        store.is_read = True
        try:
            budget = _budget(reader, access, store)
            query = store.lists.query(question, function, view, budget)
            if track:
                topic = query.topic(keep)
                reader.subscribe(topic)
            elif not query.topics:
                store.lists.mark_idle(query)
            if budget is not None:
                query.prepare(budget)
        except Unfinished:
            reader.subscribe(access.cluster.cache.warm(store, question, function, view))
            raise CacheSyncing(f"a large list of {kind.kind} is being decoded") from None
        if len(stores) == 1:
            return topic.read() if track else query.hand_out(query.values(keep))
        merged.update(query.items())
        is_shared &= query.is_shared
    values = (merged[key] for key in sorted(merged))
    result = tuple(values if keep is None else filter(keep, values))
    return result if is_shared else copy.deepcopy(result)


def _budget(reader: Reader, access: Access, store: Store) -> Budget | None:
    """A reader that has waited for a list once gets no limit: its view may be a new one in every pass."""
    if not reader.may_be_sliced:
        return None
    for cause in reader.woken_by:
        if isinstance(cause.topic, Warming) and cause.topic.kind is store.group_kind:
            return None
    seconds = warming.SLICE_SECONDS if store.lists.warming else warming.READ_SECONDS
    return Budget(seconds, access.cluster.environment.monotonic)


def _key(kind: type[Resource], name: str, namespace: str | None, call: str) -> Key:
    if not isinstance(kind, type) or not hasattr(kind, "api_version"):
        require_kind(kind, call)
    return checked_key(kind, name, namespace)


def _grant(reader: Reader, access: Access, kind: type[Resource]) -> Grant:
    reader.check_open()
    grant = access.grant(kind, False)
    if not grant.is_certain:
        require_readable(reader, grant)
    return grant
