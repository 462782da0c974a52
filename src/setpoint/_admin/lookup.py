"""From the words that someone gives `setpoint why` to kinds, and from a child to the keys behind it."""

from collections.abc import Iterator

from setpoint._admin.view import OperatorView
from setpoint._cache.children import owners_of
from setpoint._cache.store import Store
from setpoint._client.entry import Entry, Key
from setpoint._cluster.cluster import Cluster
from setpoint._journal.wording import address_text
from setpoint._model.resource import Resource, group_of
from setpoint._reconcile.keys import KeyState


def names_of(cluster: Cluster, kind: type[Resource]) -> list[str]:
    """What kubectl takes for the kind, in lower case."""
    known = cluster.api.discovered(kind)
    words = [kind.kind.lower(), *kind.__short_names__, *((known.plural, *known.short_names) if known else ())]
    return [*words, *(f"{word}.{group_of(kind.api_version)}" for word in words)]


def stores_named(operator: OperatorView, word: str) -> list[Store]:
    return [store for cluster, store in all_stores(operator) if word.lower() in names_of(cluster, store.kind)]


def parents_of(operator: OperatorView, stores: list[Store], path: str) -> dict[KeyState, str]:
    """The keys that write the object or, failing that, its nearest cached owner that has any."""
    namespace, _, name = path.rpartition("/")
    found: dict[KeyState, str] = {}
    for store in stores:
        # An object that could not be made is known only by its subscriptions.
        for key in sorted({*store.entries, *store.topics.by_key}):
            if key[1] == name and namespace in ("", key[0]):
                for state in _behind(operator, store, key, set()):
                    found.setdefault(state, address_text((store.group_kind, key)))
    return found


def _behind(operator: OperatorView, store: Store, key: Key, seen: set[Entry]) -> list[KeyState]:
    keys = [
        subscriber
        for topic in list(store.topics.on(key))
        if topic.describe().aspect in ("applied", "fields")
        for subscriber in list(topic.subscribers())
        if isinstance(subscriber, KeyState)
    ]
    if keys or (entry := store.entries.get(key)) is None or entry in seen:
        return keys
    owners = owners_of(entry)
    for _, home in all_stores(operator) if owners else ():
        for owner in [each for each in list(home.entries.values()) if each.uid in owners]:
            states = (each.keys.get(owner.key) for each in operator.controllers if home in each.stores)
            keys += list(filter(None, states)) or _behind(operator, home, owner.key, {*seen, entry})
    return keys


def all_stores(operator: OperatorView) -> Iterator[tuple[Cluster, Store]]:
    for cluster in (operator.cluster, *operator.fleet.clusters):
        for informer in list(cluster.cache.informers.values()):
            yield cluster, informer.store
