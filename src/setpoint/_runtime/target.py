"""The object that one write goes to: sends the request, and squares the answer with the cache."""

from collections.abc import Awaitable, Mapping
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

from setpoint._cache.lenses import EXISTENCE, Lens
from setpoint._cache.topics import Cause, Change
from setpoint._client.api import APPLY
from setpoint._client.bodies import Patch, require_object
from setpoint._client.endpoint import checked_key
from setpoint._client.entry import Entry, entry_from
from setpoint._client.errors import AlreadyExists, ApiError, Conflict, NotFound, Unreachable
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource, path_of
from setpoint._model.selectors import satisfies
from setpoint._model.wire import decoder_for, parse
from setpoint._runtime.passes import Pass

R = TypeVar("R", bound=Resource)

GUARDED_TRIES = 4
"""How often a write that must win is guarded by the version that we know, before it goes without."""


class Target(Generic[R]):
    """Use as `async with`. `base` is the version that the write starts from, or None if there is none."""

    __slots__ = ("_address", "_lens", "_result", "_verb", "base", "endpoint", "key", "kind", "run", "store")

    def __init__(self, run: Pass, verb: str, obj: R, name: str | None = None) -> None:
        require_object(obj, verb)
        self.run, self._verb, self.kind = run, verb, type(obj)
        key = checked_key(self.kind, name or obj.metadata.name, obj.metadata.namespace)
        stores = run.controller.access.stores_with(self.kind, key, True)
        if len(stores) > 1:
            stores = [store for store in stores if satisfies(obj.metadata.labels, store.terms)] or stores
        self.store = stores[0]
        self.base = self.store.entries.get(key)
        self.key = key if self.base is None else self.base.key
        self._address = (self.kind.kind, self.key)
        self._lens: Lens = EXISTENCE
        self._result = "skipped"

    def __str__(self) -> str:
        return f"{self.kind.kind} {path_of(*self.key)}"

    async def __aenter__(self) -> Self:
        run = self.run
        self.endpoint = await run.controller.runtime.api.endpoint(self.kind)
        while (turn := run.take_turn(self._address)) is not None:
            await turn
        self.base = self.store.entries.get(self.key)
        return self

    async def __aexit__(self, error: object, *details: object) -> None:
        self.run.log_write(self._verb, self.kind, self.key, self._result if error is None else "failed")
        self.run.end_turn(self._address)

    def watch(self, lens: Lens, *, always: bool = False) -> None:
        """Before the write, not after: someone may undo it before its answer is here (G4).

        The pass's own object needs no subscription: it wakes its key anyway, or as `wake_on` says.
        """
        run = self.run
        if always or self.store is not run.controller.store or self.key != run.state.key:
            run.subscribe(self.store.watch(self.key, lens))
        elif run.controller.declaration.wake_on is not None:
            return
        self._lens = lens

    def check_labels(self, labels: Mapping[str, str]) -> None:
        if self.store.terms and not satisfies(labels, self.store.terms):
            raise UsageError(
                f"{self} lacks the labels of its Scope ({self.store.selection.labels}), "
                "so it could not be watched; add them"
            )

    def model(self, entry: Entry) -> R:
        return entry.model(self.kind) if self.store.is_read else decoder_for(self.kind)(entry.raw)

    def after_own_writes(self, version: str) -> Entry | None:
        """What this pass's writes, and they alone, have made of that version."""
        entry = None
        while later := self.run.latest.get((self._address, version)):
            entry, version = later, str(later.version)
        return entry

    async def refresh(self) -> None:
        """Makes `base` current."""
        held = self.store.entries.get(self.key)
        if held is not None and (self.base is None or held.version > self.base.version):
            self.base = held  # the watch has brought news already
        else:
            self.base = await self.run.controller.runtime.cache.refresh(self.kind, self.key)

    def patch(self, patch: Patch, suffix: str = "", *, guarded: bool = True) -> Awaitable[Entry]:
        path = (
            f"{self.endpoint.item(self.key)}{suffix}?fieldManager={self.run.controller.declaration.manager}"
        )
        return self.write(
            "PATCH", f"{path}&force=true" if patch.content_type == APPLY else path, patch, guarded
        )

    async def write(self, method: str, path: str, body: Patch, guarded: bool = True) -> Entry:
        """Sends a request. After a refusal that shows the cache to be behind, `base` is current again."""
        run, base, runtime = self.run, self.base, self.run.controller.runtime
        run.sent = True
        try:
            entry, gone = self._read_answer(method, await runtime.writer.send(method, path, *body))
        except (Conflict, AlreadyExists, NotFound):
            await self.refresh()
            raise
        except BaseException as error:
            if not isinstance(error, ApiError) or error.code >= 500:
                run.doubt(self.kind, self.key)
            raise
        self._result = "sent"
        if not guarded:
            run.hear(f"{self} kept changing while it was being written")
        elif base is None or (entry.uid == base.uid and (gone or entry.version != base.version)):
            run.own(self._address, base.version if base else None, None if gone else entry.version)
            if base is not None and not gone:
                run.latest[self._address, str(base.version)] = entry
        runtime.cache.record(self.kind, entry, gone=gone)
        held = self.store.entries.get(self.key)
        # A relist may have jumped over our write, and so hidden that it has been undone since.
        overtaken = not gone and (held is None or held.version != entry.version) and self.store.selects(entry)
        if overtaken and self._lens.differs(entry, held):
            run.hear(Cause(Change(self.store, entry, held, held.version if held else -1)))
        for other in runtime.cache.other_versions.get((self.kind.api_version, self.kind.kind), ()):
            run.doubt(other, self.key)
            with suppress(ApiError, Unreachable):
                await runtime.cache.refresh(other, self.key)
                del (run.state.doubts or {})[other, self.key]
        self.base = None if gone else entry
        return entry

    def _read_answer(self, method: str, raw: bytes) -> tuple[Entry, bool]:
        if method == "DELETE":
            answer: Any = parse(raw)
            if "deletionTimestamp" not in (answer.get("metadata") or {}):  # a Status, or its last state
                assert self.base is not None
                return self.base, True
        entry = entry_from(raw)
        entry.key = self.key
        # A Namespace also waits for the finalizers in its spec.
        return entry, entry.is_last_word() and (self.kind.api_version, self.kind.kind) != ("v1", "Namespace")
