"""The informers of one cluster, shared by all controllers, as in client-go's shared informer factory."""

import asyncio
from collections.abc import Iterable
from functools import partial
from itertools import count

from setpoint._cache.causes import GroupKind
from setpoint._cache.functions import Function, pin
from setpoint._cache.informer import Informer
from setpoint._cache.lists import Question
from setpoint._cache.store import Store
from setpoint._cache.warming import Budget, Warming
from setpoint._client.api import Api
from setpoint._client.entry import Entry, Key
from setpoint._client.errors import ApiError, NoSuchKind, Unreachable
from setpoint._client.listing import Selection
from setpoint._client.tasks import TaskSet
from setpoint._model.resource import Resource, group_of, is_metadata_only

LINGER_SECONDS = 2.0  # an informer that was started on demand outlives its last reader by this much


class Cache:
    """Has one informer for each selection, whichever models and controllers ask for it.

    What is recorded here reaches every store that covers the object, so no reader is behind another (G6).
    Informers that are asked for before `start`, or as `lasting`, run for good. Any other runs while its
    `availability` has subscribers.
    """

    def __init__(self, api: Api, cluster: str = "") -> None:
        self.informers: dict[tuple[object, ...], Informer] = {}
        self._api, self._cluster, self.is_remote = api, cluster, bool(cluster)
        self._stores: dict[tuple[str, str], list[Store]] = {}
        self._group_kinds: dict[tuple[str, str], GroupKind] = {}
        self._tasks: TaskSet | None = None
        self._lingering: dict[Informer, asyncio.TimerHandle] = {}
        # For each kind, its other cached API versions. Only the server can convert an answer for them.
        self.other_versions: dict[tuple[str, str], list[type[Resource]]] = {}

    def informer(self, selection: Selection, verbs: Iterable[str], *, lasting: bool = False) -> Informer:
        """With no verb it holds no objects, and only finds out whether the kind is served."""
        kind, verbs = selection.kind, set(verbs)
        name = (kind.api_version, kind.kind, kind.namespaced, bool(verbs), *selection[1:])
        if (informer := self.informers.get(name)) is None:
            new = GroupKind.of(kind, self._cluster)
            store = Store(selection, self._group_kinds.setdefault((new.group, new.kind), new))
            store.is_metadata_only = not selection.fields
            informer = self.informers[name] = Informer(self._api, store)
            if verbs:
                self._stores.setdefault((kind.api_version, kind.kind), []).append(store)
                self._pair_versions()
            if self._tasks is not None:
                task = self._tasks.start(informer.run())
                informer.availability.on_unused = partial(self._linger, name, task)
                self._linger(name, task)
        if lasting and informer in self._lingering:
            self._lingering.pop(informer).cancel()
        if lasting:
            informer.availability.on_unused = None
        informer.verbs |= verbs
        if not is_metadata_only(kind):
            informer.need_whole_objects()
        return informer

    def start(self, tasks: TaskSet) -> None:
        self._tasks = tasks
        for informer in self.informers.values():
            tasks.start(informer.run())

    def warm(
        self, store: Store, question: Question, index: Function | None, view: Function | None
    ) -> Warming:
        """Finishes in the background what a list has begun."""
        lists, index, view = store.lists, pin(index), pin(view)

        def step(budget: Budget) -> None:
            query = lists.query(question, index, view, budget)
            if not query.topics:
                lists.mark_idle(query)
            query.prepare(budget)

        if question not in lists.warming:
            assert self._tasks is not None
            warming = lists.warming[question] = Warming(store.group_kind)
            self._tasks.start(warming.run(step, self._api.environment.monotonic, lists.warming, question))
        return lists.warming[question]

    def relist(self) -> None:
        for informer in self.informers.values():
            informer.relist()

    def close(self) -> None:
        """Lets go of every object, once the informers have been cancelled."""
        for timer in self._lingering.values():
            timer.cancel()
        for informer in self.informers.values():
            informer.availability.on_unused = None
            informer.store.clear()  # the journal may still refer to its topics

    def confirm_later(self, kind: type[Resource], key: Key, error: Exception) -> None:
        """Finds out what became of a write with no answer. Until then its kind cannot be read (G6).

        This is for another cluster: a pass that asked it first would wait for it, whatever else it has to do.
        """
        ticket, stores = object(), self.stores_of(kind.api_version, kind.kind)
        informers = [
            each for each in self.informers.values() if each.store in stores and each.store.covers(key)
        ]

        async def confirm() -> None:
            for attempt in count():
                try:
                    await self.refresh(kind, key)
                except NoSuchKind:
                    pass
                except (ApiError, Unreachable, ValueError):
                    await asyncio.sleep(min(0.1 * 2 ** min(attempt, 10), 10))
                    continue
                for informer in informers:
                    informer.availability.resume(ticket)
                return

        assert self._tasks is not None
        self._tasks.start(confirm())
        for informer in informers:
            informer.availability.suspend(ticket, error)

    def stores_of(self, api_version: str, kind: str) -> list[Store]:
        return self._stores.get((api_version, kind), [])

    def _linger(self, name: tuple[object, ...], task: "asyncio.Task[None]") -> None:
        informer = self.informers[name]
        if timer := self._lingering.get(informer):
            timer.cancel()
        loop = asyncio.get_running_loop()
        self._lingering[informer] = loop.call_later(LINGER_SECONDS, self._stop_if_unused, name, task)

    def _stop_if_unused(self, name: tuple[object, ...], task: "asyncio.Task[None]") -> None:
        informer = self.informers[name]
        del self._lingering[informer]
        if informer.availability.subscribers():
            return
        task.cancel()
        del self.informers[name]
        informer.availability.on_unused = None
        store, kind = informer.store, (informer.store.kind.api_version, informer.store.kind.kind)
        store.clear()  # the journal may still refer to its topics
        if store in self._stores.get(kind, ()):
            self._stores[kind].remove(store)
            if not self._stores[kind]:
                del self._stores[kind]
            self._pair_versions()

    def record(
        self, kind: type[Resource], entry: Entry, author: object = None, base: Entry | None = None
    ) -> None:
        """Puts an answer where every reader will see it (G6). The last two are as in `Store.record`."""
        for store in self.stores_of(kind.api_version, kind.kind):
            if store.covers(entry.key):
                store.record(entry, author, base)

    def record_deletion(self, kind: type[Resource], entry: Entry) -> None:
        for store in self.stores_of(kind.api_version, kind.kind):
            if store.covers(entry.key):
                store.record_deletion(entry)

    def _pair_versions(self) -> None:
        versions: dict[tuple[str, str], list[type[Resource]]] = {}
        for (api_version, kind), stores in self._stores.items():
            versions.setdefault((group_of(api_version), kind), []).append(stores[0].kind)
        self.other_versions = {
            (model.api_version, model.kind): [other for other in models if other is not model]
            for models in versions.values()
            if len(models) > 1
            for model in models
        }

    async def refresh(self, kind: type[Resource], key: Key) -> Entry | None:
        """Asks the server for one object, and brings the stores up to that."""
        stores = self.stores_of(kind.api_version, kind.kind)
        # "Not found" speaks only of what was there before we asked.
        known = [store.entries[key] for store in stores if key in store.entries]
        entry = await self._api.fetch(kind, key)
        if entry is not None:
            self.record(kind, entry)
        else:
            for held in known:
                self.record_deletion(kind, held)
        return entry
