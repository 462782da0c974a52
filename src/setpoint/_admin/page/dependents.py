"""What would wake if this changed? The subscriptions, followed from their other end."""

from collections.abc import Iterable, Iterator
from heapq import nsmallest
from typing import NamedTuple

from setpoint._admin.lookup import all_stores
from setpoint._admin.page import nodes
from setpoint._admin.page.nodes import Json, Query
from setpoint._admin.view import OperatorView
from setpoint._cache.causes import Address, GroupKind
from setpoint._cache.store import Store
from setpoint._cache.topics import Topic
from setpoint._client.entry import Key
from setpoint._controller.sources import SourceValue
from setpoint._journal.wording import aspect_text, subscription_text
from setpoint._model.errors import UsageError
from setpoint._reconcile.keys import KeyState

_MOST_FOUND = 50


class _Group(NamedTuple):
    """The keys that depend on something in one way."""

    keys: set[KeyState]
    how: str
    writes: bool = False


def search(operator: OperatorView, query: Query) -> Json:
    """Among the cached objects, and those that are read and missing. Only names are searched, or shown."""
    words, found = query.get("q", "").lower().split(), dict[Address, bool]()
    for _, store in all_stores(operator):
        kind = store.group_kind
        keys = [*list(store.entries), *list(store.topics.by_key)]
        for word in (each for each in words if each not in f"{kind.kind} {kind.cluster}".lower()):
            keys = [key for key in keys if word in f"{key[0]}/{key[1]}".lower()]
        found.update({(kind, key): found.get((kind, key)) or key in store.entries for key in keys})
    first = nsmallest(_MOST_FOUND, found, key=lambda each: (each[0].cluster, each[0].kind, each[1]))
    return {
        "total": len(found),
        "objects": [{"link": nodes.object_link(each), "exists": found[each]} for each in first],
    }


def of_object(operator: OperatorView, query: Query) -> Json:
    asked = tuple(query.get(name, "") for name in ("cluster", "group", "kind"))
    key = query.get("namespace", ""), query.get("name", "")
    kinds = (store.group_kind for _, store in all_stores(operator))
    kind = next((each for each in kinds if (each.cluster, each.group, each.kind) == asked), None)
    if kind is None:
        raise UsageError(f"{operator.name} watches no kind {asked[2]}, so nothing would wake.")
    stores = _stores_with(operator, kind, key)
    found = list(_dependents(operator, stores, key))
    unmatched = (each for store in stores for each in store.lists.that_could_take(key))
    return {
        "link": nodes.object_link((kind, key)),
        "exists": any(key in store.entries for store in stores),
        "waking": len(_keys_in(found)),
        "writers": _side((each for each in found if each.writes), query),
        "readers": _side((each for each in found if not each.writes), query),
        "otherLists": sum(bool(each.topics) for each in unmatched),
    }


def of_topic(operator: OperatorView, query: Query) -> Json:
    """For what is no single object, and so is named by one of the keys that read it."""
    state = nodes.find_key(operator, query)
    if (topic := nodes.topics_by_id(state).get(query.get("topic", ""))) is None:
        raise UsageError(f"{state} no longer reads this.")
    about = topic.describe()
    return {
        "type": about.type,
        "title": subscription_text(about),
        "readers": _side(_through(topic, "", set()), query),
    }


def count_dependents(operator: OperatorView, address: Address, but: KeyState) -> int:
    stores = _stores_with(operator, *address)
    return len(_keys_in(_dependents(operator, stores, address[1])) - {but})


def _stores_with(operator: OperatorView, kind: GroupKind, key: Key) -> list[Store]:
    return [store for _, store in all_stores(operator) if store.group_kind is kind and store.covers(key)]


def _dependents(operator: OperatorView, stores: list[Store], key: Key) -> Iterator[_Group]:
    for store in stores:
        for controller in operator.controllers:
            if store in controller.stores and (state := controller.keys.get(key)):
                yield _Group({state}, "its own object" + ", through wake_on" * bool(controller.spec.wake_on))
        for topic in list(store.topics.on(key)):
            about = topic.describe()
            for each in _through(topic, aspect_text(about), set()):
                yield each._replace(writes=about.aspect in ("applied", "fields"))
        for listed in (each for query in store.lists.that_hold(key) for each in list(query.topics.values())):
            yield from _through(listed, subscription_text(listed.describe()), set())


def _through(topic: Topic, how: str, seen: set[Topic]) -> Iterator[_Group]:
    """A source that reads the topic passes a change on, if its own value then differs."""
    seen.add(topic)
    subscribers = list(topic.subscribers())
    yield _Group({each for each in subscribers if isinstance(each, KeyState)}, how)
    for value in [each for each in subscribers if isinstance(each, SourceValue)]:
        if value not in seen:
            yield from _through(value, f"through the source {value}", seen)


def _keys_in(groups: Iterable[_Group]) -> set[KeyState]:
    return set[KeyState]().union(*(each.keys for each in groups))


def _side(found: Iterable[_Group], query: Query) -> Json:
    keys = _keys_in(groups := list(found))
    first = nsmallest(
        nodes.most_nodes(query), keys, key=lambda state: (state.key, state.controller.spec.name)
    )
    ways: dict[KeyState, dict[str, None]] = {state: {} for state in first}
    shown = set(first)
    for group in groups:
        for state in group.keys & shown:
            ways[state][group.how] = None
    return {
        "nodes": [
            {"type": "reconciler", **nodes.key_json(each), "how": "; ".join(ways[each])} for each in first
        ],
        "total": len(keys),
    }
