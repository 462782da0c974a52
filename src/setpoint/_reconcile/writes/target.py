"""The object that one write goes to: sends the request, and records the answer in the cache."""

from collections.abc import Awaitable, Mapping
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

from setpoint._cache.causes import Change, Changed, Reason, Signal
from setpoint._cache.lenses import EXISTENCE, WHOLE, Lens
from setpoint._client.api import APPLY
from setpoint._client.bodies import Patch, require_object
from setpoint._client.endpoint import checked_key
from setpoint._client.entry import Entry, entry_from
from setpoint._client.errors import AlreadyExists, ApiError, Conflict, NotFound, Unreachable
from setpoint._cluster.access import Access
from setpoint._journal.wording import address_text
from setpoint._model.errors import DecodeError, UsageError
from setpoint._model.resource import Resource
from setpoint._model.rough_json import decode_around
from setpoint._model.selectors import satisfies
from setpoint._model.wire import decoder_for, parse
from setpoint._reconcile.passes import Pass

R = TypeVar("R", bound=Resource)

GUARDED_TRIES = 4
"""How often a write that must win is guarded by the version that we know, before it goes without."""


class Target(Generic[R]):
    """Use as `async with`. `base` is the version that the write starts from, or None if there is none."""

    __slots__ = (
        "_address",
        "_lens",
        "_result",
        "_verb",
        "base",
        "cluster",
        "endpoint",
        "key",
        "kind",
        "pass_",
        "store",
    )

    def __init__(self, pass_: Pass, access: Access, verb: str, obj: R, name: str | None = None) -> None:
        require_object(obj, verb)
        self.pass_, self._verb, self.kind = pass_, verb, type(obj)
        self.cluster = access.cluster
        key = checked_key(self.kind, name or obj.metadata.name, obj.metadata.namespace)
        stores = access.stores_with(self.kind, key, True)
        if len(stores) > 1:
            stores = [store for store in stores if satisfies(obj.metadata.labels, store.terms)] or stores
        self.store = stores[0]
        self.base = self.store.entries.get(key)
        self.key = key if self.base is None else self.base.key
        self._address = (self.store.group_kind, self.key)
        self._lens: Lens = EXISTENCE
        self._result = "skipped"

    def __str__(self) -> str:
        return address_text(self._address)

    async def __aenter__(self) -> Self:
        pass_ = self.pass_
        self.endpoint = await self.cluster.api.endpoint(self.kind)
        while (turn := pass_.take_turn(self._address)) is not None:
            await turn
        self.base = self.store.entries.get(self.key)
        return self

    async def __aexit__(self, error: object, *details: object) -> None:
        if error is DecodeError:
            self.watch(WHOLE)  # the key runs again when the object is mended (G9)
        self.pass_.log_write(self._verb, self._address, self._result if error is None else "failed")
        self.pass_.end_turn(self._address)

    def watch(self, lens: Lens, *, always: bool = False) -> None:
        """Subscribes the key. Call it before the write, which may be undone before its answer is here (G4).

        The pass's own object needs no subscription: it wakes its key anyway, or as `wake_on` says.
        """
        pass_ = self.pass_
        if always or self.store is not pass_.state.store or self.key != pass_.state.key:
            pass_.subscribe(self.store.topics.watch(self.key, lens))
        elif pass_.spec.wake_on is not None:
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
        while later := self.pass_.latest.get((self._address, version)):
            entry, version = later, str(later.version)
        return entry

    async def refresh(self) -> None:
        """Makes `base` current."""
        held = self.store.entries.get(self.key)
        if held is not None and (self.base is None or held.version > self.base.version):
            self.base = held  # the watch has brought a newer version already
        else:
            self.base = await self.cluster.cache.refresh(self.kind, self.key)

    def patch(self, patch: Patch, suffix: str = "", *, guarded: bool = True) -> Awaitable[Entry]:
        path = f"{self.endpoint.item(self.key)}{suffix}?fieldManager={self.pass_.spec.manager}"
        return self.write(
            "PATCH", f"{path}&force=true" if patch.content_type == APPLY else path, patch, guarded
        )

    async def write(self, method: str, path: str, body: Patch, guarded: bool = True) -> Entry:
        """Sends a request. After a refusal that shows the cache to be behind, `base` is current again."""
        pass_, base, cache = self.pass_, self.base, self.cluster.cache
        pass_.sent = True
        try:
            answer = await self.cluster.api.send(method, path, *body, fence=pass_.fence)
            entry, gone = self._read_answer(method, answer)
        except (Conflict, AlreadyExists, NotFound):
            await self.refresh()
            raise
        except BaseException as error:
            if not isinstance(error, ApiError) or error.code >= 500:
                pass_.mark_unconfirmed(self.kind, self.key)
            raise
        self._result = "sent"
        if not guarded:
            pass_.wake(Signal(Reason.CONTENDED_WRITE, str(self)))
        elif base is None or (entry.uid == base.uid and (gone or entry.version != base.version)):
            pass_.claim_change(self._address, base.version if base else None, None if gone else entry.version)
            if base is not None and not gone:
                pass_.latest[self._address, str(base.version)] = entry
        cache.record(self.kind, entry, gone=gone)
        held = self.store.entries.get(self.key)
        # A relist may have jumped over our write, and so hidden that it has been undone since.
        overtaken = not gone and (held is None or held.version != entry.version) and self.store.selects(entry)
        if overtaken and self._lens.differs(entry, held):
            pass_.wake(Changed(Change(self.store.group_kind, entry, held, held.version if held else -1)))
        for other in cache.other_versions.get((self.kind.api_version, self.kind.kind), ()):
            pass_.mark_unconfirmed(other, self.key)
            with suppress(ApiError, Unreachable):
                await cache.refresh(other, self.key)
                del (pass_.state.unconfirmed or {})[other, self.key]
        self.base = None if gone else entry
        return entry

    def _read_answer(self, method: str, raw: bytes) -> tuple[Entry, bool]:
        if method == "DELETE":
            answer: Any = decode_around(parse, raw)
            if "deletionTimestamp" not in (answer.get("metadata") or {}):  # a Status, or its last state
                assert self.base is not None
                return self.base, True
        entry = entry_from(raw)
        entry.key = self.key
        # A Namespace also waits for the finalizers in its spec.
        return entry, entry.ends_deletion() and (self.kind.api_version, self.kind.kind) != ("v1", "Namespace")
