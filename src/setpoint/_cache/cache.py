"""The informers of one cluster, shared by all controllers, as in client-go's shared informer factory."""

from setpoint._cache.causes import GroupKind
from setpoint._cache.informer import Informer
from setpoint._cache.store import Store
from setpoint._client.api import Api
from setpoint._client.entry import Entry, Key
from setpoint._client.listing import Selection
from setpoint._client.tasks import run_together
from setpoint._model.resource import Resource, group_of


class Cache:
    """Has one informer for each selection, whichever models and controllers ask for it.

    What is recorded here reaches every store that covers the object, so no reader is behind another (G6).
    """

    def __init__(self, api: Api, cluster: str = "") -> None:
        self.informers: dict[tuple[object, ...], Informer] = {}
        self._api, self._cluster = api, cluster
        self._stores: dict[tuple[str, str], list[Store]] = {}
        self._group_kinds: dict[tuple[str, str], GroupKind] = {}
        # For each kind, its other cached API versions. Only the server can convert an answer for them.
        self.other_versions: dict[tuple[str, str], list[type[Resource]]] = {}

    def informer(self, selection: Selection) -> Informer:
        kind = selection.kind
        name = (kind.api_version, kind.kind, *selection[1:])
        if name not in self.informers:
            new = GroupKind.of(kind, self._cluster)
            store = Store(selection, self._group_kinds.setdefault((new.group, new.kind), new))
            self.informers[name] = Informer(self._api, store)
            if name[:2] not in self._stores:
                self._pair_versions(kind)
            self._stores.setdefault((kind.api_version, kind.kind), []).append(store)
        return self.informers[name]

    async def run(self) -> None:
        """Runs the informers until cancelled, or raises the first fatal error of one."""
        await run_together([informer.run() for informer in self.informers.values()])

    def record(self, kind: type[Resource], entry: Entry, *, gone: bool = False) -> None:
        """Puts an answer where every reader will see it (G6)."""
        for store in self._stores[kind.api_version, kind.kind]:
            if store.covers(entry.key):
                if gone:
                    store.record_deletion(entry)
                else:
                    store.record(entry)

    def _pair_versions(self, kind: type[Resource]) -> None:
        for (api_version, name), stores in self._stores.items():
            if name == kind.kind and group_of(api_version) == group_of(kind.api_version):
                self.other_versions.setdefault((api_version, name), []).append(kind)
                self.other_versions.setdefault((kind.api_version, name), []).append(stores[0].kind)

    async def refresh(self, kind: type[Resource], key: Key) -> Entry | None:
        """Asks the server for one object, and brings the stores up to that."""
        stores = self._stores[kind.api_version, kind.kind]
        # "Not found" speaks only of what was there before we asked.
        known = [store.entries[key] for store in stores if key in store.entries]
        entry = await self._api.fetch(kind, key)
        if entry is not None:
            self.record(kind, entry)
        else:
            for held in known:
                self.record(kind, held, gone=True)
        return entry
