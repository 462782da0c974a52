"""The object that one write goes to: sends the request, and records the answer in the cache."""

from asyncio import CancelledError
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

from setpoint._cache.causes import Change, Changed, Reason, Signal
from setpoint._cache.lenses import EXISTENCE, WHOLE, Lens
from setpoint._client.api import APPLY
from setpoint._client.bodies import Patch, put_body, require_object
from setpoint._client.endpoint import checked_key
from setpoint._client.entry import Entry, Key, entry_from, version_of
from setpoint._client.errors import AlreadyExists, ApiError, Conflict, NotFound, Unreachable
from setpoint._cluster.access import Access
from setpoint._journal.wording import address_text
from setpoint._model.errors import DecodeError, UsageError
from setpoint._model.frozen import EMPTY
from setpoint._model.resource import Resource
from setpoint._model.rough_json import decode_around
from setpoint._model.selectors import satisfies
from setpoint._model.wire import parse
from setpoint._reconcile.fights import note_write
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.uncertain import wait_until_writable
from setpoint._reconcile.writes.adoption import require_living_owner
from setpoint._reconcile.writes.owners import add_owner

R = TypeVar("R", bound=Resource)

GUARDED_TRIES = 4
"""How often a write that must win is guarded by the version that we know, before it goes without."""

_SLOW_SECONDS = 0.5
_VERB_OF = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


class Target(Generic[R]):
    """Use as `async with`. `base` is the version that the write starts from, or None if there is none.

    Within the block no other write of the pass goes to this object. Each answer is in the cache before the
    write returns (G6), and a write whose fate is unknown is noted for the key's next pass.
    """

    __slots__ = (
        *("_grant", "_lens", "_result", "_verb", "address", "base", "cluster"),
        *("endpoint", "key", "kind", "owner", "pass_", "pass_object", "store"),
    )

    def __init__(
        self,
        pass_: Pass,
        access: Access,
        verb: str,
        kind: type[R],
        key: Key,
        labels: Mapping[str, str] = EMPTY,
    ) -> None:
        self.pass_, self._verb, self.kind, self.cluster = pass_, verb, kind, access.cluster
        self._grant = access.grant(kind, True)
        stores = self._grant.stores_with(key)
        if len(stores) > 1:
            fitting = [store for store in stores if satisfies(labels, store.terms)]
            stores = [store for store in fitting or stores if key in store.entries] or fitting or stores
        self.store = stores[0]
        self.base = self.store.entries.get(key)
        self.key = key if self.base is None else self.base.key
        self.address = (self.store.group_kind, self.key)
        # Of which this write may make the object a child. The pass's object is no owner in another cluster.
        self.owner = self.pass_object = None if self.cluster.cache.is_remote else pass_.obj
        self._lens: Lens = EXISTENCE
        self._result = "skipped"

    def need_whole_objects(self) -> None:
        """For a write that goes beyond its model. Call it before the block."""
        self._grant.need_whole_objects()

    @classmethod
    def of(cls, pass_: Pass, access: Access, verb: str, obj: R, name: str | None = None) -> "Target[R]":
        require_object(obj, verb)
        key = checked_key(type(obj), name or obj.metadata.name, obj.metadata.namespace)
        return cls(pass_, access, verb, type(obj), key, obj.metadata.labels)

    def __str__(self) -> str:
        return address_text(self.address)

    async def __aenter__(self) -> Self:
        pass_ = self.pass_
        if not self._grant.is_certain:
            pass_.check_open()
            await wait_until_writable(pass_, self._grant)
        self.endpoint = await self.cluster.api.endpoint(self.kind)
        while (turn := pass_.take_turn(self.address)) is not None:
            await turn
        self.base = self.store.entries.get(self.key)
        return self

    async def __aexit__(self, error: object, *details: object) -> None:
        if error is DecodeError:
            self.watch(WHOLE)  # the key runs again when the object is mended (G9)
        self.pass_.log_write(self._verb, self.address, self._result if error is None else "failed")
        self.pass_.end_turn(self.address)

    @property
    def is_unlisted(self) -> bool:
        return self._grant.is_unlisted

    def require_verb(self, verb: str) -> None:
        if verb not in self._grant.verbs[self.store]:
            cure = ", or use create and update" if (self._verb, verb) == ("apply", "patch") else ""
            raise UsageError(
                f"{self._verb} of {self} needs the verb {verb}; add it to the verbs of its Scope{cure}"
            )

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

    def set_owner(self, data: dict[str, Any], owner: Any) -> None:
        """Makes `owner` the controller of the object about to be written."""
        if isinstance(owner, Resource):
            if self.cluster.cache.is_remote and self.pass_.uid and owner.metadata.uid == self.pass_.uid:
                raise UsageError(f"the pass's object cannot own {self}; leave owner= out, and use prune")
            self.owner = owner
        add_owner(data, self.pass_object, owner)

    def check_labels(self, labels: Mapping[str, str]) -> None:
        if self.store.terms and not satisfies(labels, self.store.terms):
            raise UsageError(
                f"{self} lacks the labels of its Scope ({self.store.selection.labels}), "
                "so it could not be watched; add them"
            )

    def model(self, entry: Entry) -> R:
        return entry.model(self.kind) if self.store.is_read else entry.decode(self.kind)

    def after_own_writes(self, version: str) -> Entry | None:
        """What this pass's writes, and they alone, have made of that version."""
        entry = None
        while later := self.pass_.latest.get((self.address, version)):
            entry, version = later, str(later.version)
        return entry

    async def refresh(self) -> None:
        """Makes `base` current."""
        held = self.store.entries.get(self.key)
        if held is not None and (self.base is None or held.version > self.base.version):
            self.base = held  # the watch has brought a newer version already
        else:
            self.base = await self.cluster.cache.refresh(self.kind, self.key)

    async def at_least(self, uid: str | None, version: str | None) -> Entry:
        """The stored object with that UID, no older than that version."""
        if self.base is None or (version and version_of(version) > self.base.version):
            self.base = await self.cluster.cache.refresh(self.kind, self.key)
        if self.base is None:
            raise NotFound(f"{self} does not exist")
        if uid not in (None, self.base.uid):
            raise Conflict(f"{self} was deleted and made again since it was read; read it again")
        return self.base

    def path(self, suffix: str = "", manager: str | None = None) -> str:
        return f"{self.endpoint.item(self.key)}{suffix}?fieldManager={manager or self.pass_.spec.manager}"

    def patch(self, patch: Patch, suffix: str = "", *, guarded: bool = True) -> Awaitable[Entry]:
        if patch.content_type == APPLY:
            return self.write("PATCH", f"{self.path()}&force=true", patch, guarded)
        verbs = self._grant.verbs[self.store]
        if "patch" not in verbs and "update" in verbs:
            return self._put(patch, suffix)
        return self.write("PATCH", self.path(suffix), patch, guarded)

    async def _put(self, patch: Patch, suffix: str) -> Entry:
        assert self.base is not None
        stored = self.base.raw
        if suffix == "/scale":
            stored = await self.cluster.api.send("GET", self.endpoint.item(self.key) + suffix)
        return await self.write("PUT", self.path(suffix), put_body(self.kind, stored, patch))

    async def write(self, method: str, path: str, body: Patch, guarded: bool = True) -> Entry:
        """Sends a request. After a refusal that shows the cache to be behind, `base` is current again."""
        pass_, base, cache = self.pass_, self.base, self.cluster.cache
        self.require_verb(_VERB_OF[method])
        if self.owner is not None and b'"ownerReferences"' in body.body:
            await require_living_owner(pass_, cache, self.owner, body.body, base)
        pass_.sent, began = True, self.cluster.environment.monotonic()
        try:
            answer = await self.cluster.api.send(method, path, *body, fence=pass_.fence)
            if "/scale?" in path and path.startswith(f"{self.endpoint.item(self.key)}/"):
                answer, guarded = await self._scaled(answer, guarded)
            entry, gone = self._read_answer(method, answer)
        except (Conflict, AlreadyExists, NotFound):
            await self.refresh()
            raise
        except BaseException as error:
            if (now := self.cluster.environment.monotonic()) - began > _SLOW_SECONDS and isinstance(
                error, CancelledError
            ):
                pass_.services.slow_write_abandoned_at = now
            if not isinstance(error, ApiError) or error.code >= 500:
                pass_.mark_unconfirmed(cache, self.kind, self.key)
                if cache.is_remote and getattr(error, "sent", True):
                    cache.confirm_later(self.kind, self.key, Unreachable("a write got no answer"))
            raise
        self._result = "sent"
        if not guarded:
            pass_.wake(Signal(Reason.CONTENDED_WRITE, str(self)))
        elif base is None or (entry.uid == base.uid and (gone or entry.version != base.version)):
            pass_.claim_change(self.address, base.version if base else None, None if gone else entry.version)
            if base is not None and not gone:
                pass_.latest[self.address, str(base.version)] = entry
        self._record(entry, gone)
        if cache.other_versions:
            await self._refresh_other_versions()
        note_write(pass_, self.address, self._lens, None if gone else entry)
        self.base = None if gone else entry
        return entry

    def _record(self, entry: Entry, gone: bool) -> None:
        pass_, cache = self.pass_, self.cluster.cache
        cache.record(self.kind, entry, gone=gone)
        held = self.store.entries.get(self.key)
        # A relist may have jumped over our write, and so hidden that it has been undone since.
        overtaken = not gone and (held is None or held.version != entry.version) and self.store.selects(entry)
        if overtaken and self._lens.differs(entry, held):
            pass_.wake(Changed(Change(self.store.group_kind, entry, held, held.version if held else -1)))

    async def _refresh_other_versions(self) -> None:
        pass_, cache = self.pass_, self.cluster.cache
        for other in cache.other_versions.get((self.kind.api_version, self.kind.kind), ()):
            pass_.mark_unconfirmed(cache, other, self.key)
            with suppress(ApiError, Unreachable):
                await cache.refresh(other, self.key)
                del (pass_.state.unconfirmed or {})[cache, other, self.key]

    async def _scaled(self, scale: bytes, guarded: bool) -> tuple[bytes, bool]:
        """The object in place of a Scale, and whether our write alone made it what it is."""
        raw = await self.cluster.api.send("GET", self.endpoint.item(self.key))
        return raw, guarded and entry_from(raw).version == entry_from(scale).version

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
