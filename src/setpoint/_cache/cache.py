"""An operator's stores, and the watches that feed them."""

import asyncio
import logging
from contextlib import aclosing

from setpoint._cache.store import Store
from setpoint._client.api import Api, NotKubernetes
from setpoint._client.entry import Entry, Key
from setpoint._client.errors import ApiError, NoSuchKind, Unreachable
from setpoint._client.listing import Selection, Snapshot
from setpoint._client.watcher import follow
from setpoint._model.resource import Resource, group_of

log = logging.getLogger("setpoint")

REFUSAL_SECONDS = 5.0  # rights that were granted along with the Deployment may take a moment to hold


def _is_routine(error: Exception) -> bool:
    """410: the server's history is short. 429: its cache is warming up, or it is busy."""
    return isinstance(error, ApiError) and error.code in (410, 429)


class Feed:
    """Keeps one store current, and knows how well that is going."""

    def __init__(self, api: Api, store: Store) -> None:
        self.store = store
        self.filled = asyncio.Event()
        self.error: Exception | None = None
        self.broken_since: float | None = None
        self._api = api
        self._refused_since: float | None = None
        self._failed_at: float | None = None  # the first failure since a watch last did its job
        self._is_open = self._opens_in_vain = False

    @property
    def scope(self) -> str:
        _, namespace, name, labels = self.store.selection
        limits = {"namespace": namespace, "name": name, "labels": labels}
        return " ".join(f"{limit}={value}" for limit, value in limits.items() if value is not None)

    def __str__(self) -> str:
        return self.store.kind.kind + (f" ({self.scope})" if self.scope else "")

    async def run(self) -> None:
        """Runs for ever, unless the first list fails in a way that waiting will not mend."""
        async with aclosing(follow(self._api, self.store.selection)) as steps:
            async for step in steps:
                if isinstance(step, Exception):
                    self._failed(step)
                elif isinstance(step, Snapshot):
                    self.store.replace(step)
                    self.filled.set()
                else:
                    self.store.observe(step)
                    if self._failed_at is not None:
                        self._recovering(proven=bool(step) or self._is_open)
                    self._is_open = True
                del step  # a list would otherwise stay in memory until the next event

    def _recovering(self, proven: bool) -> None:
        """An event or a clean end proves a watch. Opening will do, unless the last one opened and failed."""
        if self.error is not None and (proven or not self._opens_in_vain):
            log.log(logging.DEBUG if _is_routine(self.error) else logging.INFO, "watching %s", self)
            self.error = self.broken_since = None
        if proven:
            self._failed_at, self._opens_in_vain = None, False

    def _failed(self, error: Exception) -> None:
        now = self._api.environment.monotonic()
        if not self.filled.is_set() and self._is_hopeless(error, now):
            raise error
        self._opens_in_vain, self._is_open = self._is_open and self._failed_at is not None, False
        self.broken_since = self._failed_at = now if self._failed_at is None else self._failed_at
        if str(error) != str(self.error):
            if isinstance(error, NoSuchKind):
                log.warning("waiting for %s: %s", self, error)
            elif _is_routine(error):
                log.debug("the watch of %s starts again: %s", self, error)
            elif self.filled.is_set() or self._refused_since is None:
                log.warning("cannot watch %s, and will try again: %s", self, error)
        self.error = error

    def _is_hopeless(self, error: Exception, now: float) -> bool:
        if isinstance(error, NotKubernetes):
            return True
        if isinstance(error, Unreachable):
            return not error.sent and not any(status for _, status in self._api.requests)
        if not isinstance(error, ApiError) or error.code not in (400, 401, 403, 405):
            self._refused_since = None
            return False
        if self._refused_since is None:
            self._refused_since = now
        return error.code != 403 or now - self._refused_since >= REFUSAL_SECONDS


class Cache:
    def __init__(self, api: Api) -> None:
        self.feeds: dict[tuple[object, ...], Feed] = {}
        self._api = api
        self._stores: dict[tuple[str, str], list[Store]] = {}
        # For each kind, its other cached API versions. Only the server can convert an answer for them.
        self.other_versions: dict[tuple[str, str], list[type[Resource]]] = {}

    def feed(self, selection: Selection) -> Feed:
        """Models of one kind share a store, as do controllers."""
        kind = selection.kind
        name = (kind.api_version, kind.kind, *selection[1:])
        if name not in self.feeds:
            self.feeds[name] = feed = Feed(self._api, Store(selection))
            if name[:2] not in self._stores:
                self._pair_versions(kind)
            self._stores.setdefault((kind.api_version, kind.kind), []).append(feed.store)
        return self.feeds[name]

    def record(self, kind: type[Resource], entry: Entry, *, gone: bool = False) -> None:
        """Puts an answer where every reader will see it (G6)."""
        for store in self._stores[kind.api_version, kind.kind]:
            if store.covers(entry.key):
                if gone:
                    store.bury(entry)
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
