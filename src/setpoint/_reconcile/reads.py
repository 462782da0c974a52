"""A pass's reads. Each subscribes before it looks, so that even one that raises is watched."""

import copy
from collections.abc import Hashable
from typing import Any

from setpoint._cache.functions import Function, identity
from setpoint._cache.lenses import WHOLE
from setpoint._cache.lists import Question
from setpoint._client.endpoint import check_namespace, checked_key
from setpoint._client.entry import Key
from setpoint._cluster.access import Access
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource, require_kind
from setpoint._model.selectors import Labels, as_selector
from setpoint._reconcile.passes import Pass


def get(
    pass_: Pass,
    access: Access,
    kind: type[Resource],
    name: str,
    namespace: str | None,
    view: Function | None,
    track: bool,
) -> Any:
    pass_.check_open()
    if not isinstance(kind, type) or not hasattr(kind, "api_version"):
        require_kind(kind, "get")
    key = checked_key(kind, name, namespace)
    for store in access.stores_with(kind, key, False):
        store.is_read = True
        entry = store.entries.get(key)
        if track and view is not None:
            topic = store.topics.view(key, kind, view)
            pass_.subscribe(topic)
            value = topic.read()
            if entry is not None:
                return value
            continue
        if track:
            pass_.subscribe(store.topics.watch(key, WHOLE))
        if entry is not None:
            return entry.model(kind) if view is None else view(entry.model(kind))
    return None


def list_(
    pass_: Pass,
    access: Access,
    kind: type[Resource],
    namespace: str | None,
    labels: Labels | None,
    index: tuple[Function, Hashable] | None,
    view: Function | None,
    keep: Function | None,
    track: bool,
) -> tuple[Any, ...]:
    pass_.check_open()
    stores = access.stores_in(kind, namespace)
    check_namespace(kind, namespace)
    if index is not None and not (isinstance(index, tuple) and len(index) == 2 and callable(index[0])):
        raise UsageError("index= takes a pair: (function, value)")
    function, value = index or (None, None)
    question = Question(
        kind, namespace or None, as_selector(labels), identity(function), value, identity(view)
    )
    merged: dict[Key, Any] = {}
    for store in stores:
        store.is_read = True
        query = store.lists.query(question, function, view)
        if track:
            topic = query.topic(keep)
            pass_.subscribe(topic)
        elif not query.topics:
            store.lists.mark_idle(query)
        if len(stores) == 1:
            return topic.read() if track else query.hand_out(query.values(keep))
        merged.update(query.items())
    values = (merged[key] for key in sorted(merged))
    return copy.deepcopy(tuple(values if keep is None else filter(keep, values)))
