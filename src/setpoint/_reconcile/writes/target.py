"""The object that one write goes to: sends the request, and records the answer in the cache."""

from asyncio import CancelledError
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

from msgspec import Struct

from setpoint._cache.causes import Address, Change, Changed, Reason, Signal
from setpoint._cache.lenses import EXISTENCE, WHOLE, Lens
from setpoint._cache.store import Store
from setpoint._client.api import APPLY
from setpoint._client.apply_body import APPLY_QUERY
from setpoint._client.bodies import Patch, put_body, require_object
from setpoint._client.endpoint import Endpoint, checked_key
from setpoint._client.entry import Entry, Key, entry_from, version_of
from setpoint._client.errors import AlreadyExists, ApiError, Conflict, NotFound, Unreachable
from setpoint._cluster.access import Access, Grant
from setpoint._cluster.cluster import Cluster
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
from setpoint._reconcile.writes.adoption import may_need_a_look, require_living_owner
from setpoint._reconcile.writes.owners import add_owner

R = TypeVar("R", bound=Resource)

GUARDED_TRIES = 4
"""How often a write that must win is guarded by the version that we know, before it goes without."""

_SLOW_SECONDS = 0.5
_VERB_OF = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_NOT_LOOKED_UP: Any = None


class Target(Struct, Generic[R], eq=False):
    """Use in `with`, once it has its turn. `base` is the version that the write starts from, if any.

    Within the block no other write of the pass goes to this object. Each answer is in the cache before the
    write returns (G6), and a write whose fate is unknown is noted for the key's next pass.
    """

    pass_: Pass
    verb: str
    kind: type[R]
    cluster: Cluster
    grant: Grant
    store: Store
    key: Key
    address: Address
    pass_object: Resource | None  # it is no owner in another cluster
    owner: Resource | None  # of which this write may make the object a child
    base: Entry | None = None
    endpoint: Endpoint = _NOT_LOOKED_UP
    _lens: Lens = EXISTENCE
    _result: str = "skipped"

    __repr__ = object.__repr__  # its fields may lead to a Secret

    def __str__(self) -> str:
        return address_text(self.address)

    async def in_turn(self) -> Self:
        pass_ = self.pass_
        if not self.grant.is_certain:
            pass_.check_open()
            await wait_until_writable(pass_, self.grant)
        self.endpoint = await self.cluster.api.endpoint(self.kind)
        while (turn := pass_.take_turn(self.address)) is not None:
            await turn
        self.base = self.store.entries.get(self.key)
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, value: object, traceback: object) -> None:
        if error is not None:
            self._result = "failed"
            if error is DecodeError:
                self.watch(WHOLE)  # the key runs again when the object is mended (G9)
        self.pass_.log_write(self.verb, self.store.group_kind, self.key, self._result)
        self.pass_.end_turn(self.address)

    def require_verb(self, verb: str) -> None:
        if verb not in self.grant.verbs[self.store]:
            cure = ", or use create and update" if (self.verb, verb) == ("apply", "patch") else ""
            raise UsageError(
                f"{self.verb} of {self} needs the verb {verb}; add it to the verbs of its Scope{cure}"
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

    def set_owner(self, data: dict[str, Any], owner: Any) -> bool:
        """As `add_owner`."""
        if isinstance(owner, Resource):
            if self.cluster.cache.is_remote and self.pass_.uid and owner.metadata.uid == self.pass_.uid:
                raise UsageError(f"the pass's object cannot own {self}; leave owner= out, and use prune")
            self.owner = owner
        return add_owner(data, self.pass_object, owner)

    def check_labels(self, labels: Mapping[str, str]) -> None:
        if self.store.terms and not satisfies(labels, self.store.terms):
            raise UsageError(
                f"{self} lacks the labels of its Scope ({self.store.selection.labels}), "
                "so it could not be watched; add them"
            )

    def model(self, entry: Entry) -> R:
        return entry.model(self.kind) if self.store.is_read else entry.decode(self.kind)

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

    def patch(self, patch: Patch, suffix: str = "", guarded: bool = True) -> Awaitable[Entry]:
        if patch.content_type == APPLY:
            return self.write("PATCH", f"{self.path()}&{APPLY_QUERY}", patch, guarded)
        verbs = self.grant.verbs[self.store]
        if "patch" not in verbs and "update" in verbs:
            return self._put(patch, suffix)
        return self.write("PATCH", self.path(suffix), patch, guarded, suffix)

    async def _put(self, patch: Patch, suffix: str) -> Entry:
        assert self.base is not None
        stored = self.base.raw
        if suffix == "/scale":
            stored = await self.cluster.api.send("GET", self.endpoint.item(self.key) + suffix)
        return await self.write("PUT", self.path(suffix), put_body(self.kind, stored, patch), True, suffix)

    async def write(
        self, method: str, path: str, patch: Patch, guarded: bool = True, suffix: str = ""
    ) -> Entry:
        """Sends a request. After a refusal that shows the cache to be behind, `base` is current again."""
        pass_, base, cluster = self.pass_, self.base, self.cluster
        self.require_verb(_VERB_OF[method])
        if self.owner is not None and may_need_a_look(pass_, self.owner, patch.body, base):
            await require_living_owner(pass_, cluster.cache, self.owner, patch.body, base)
        pass_.sent, began = True, cluster.environment.monotonic()
        try:
            answer = await cluster.api.send(method, path, patch.body, patch.content_type, fence=pass_.fence)
            if suffix == "/scale":
                answer, guarded = await self._scaled(answer, guarded)
            entry, gone = self._read_answer(method, answer)
        except (Conflict, AlreadyExists, NotFound):
            await self.refresh()
            raise
        except BaseException as error:
            self._note_failure(error, began)
            raise
        self._result, after = "sent", None if gone else entry
        author = None
        if not guarded:
            pass_.wake(Signal(Reason.CONTENDED_WRITE, str(self)))
        elif base is None or (entry.uid == base.uid and (gone or entry.version != base.version)):
            pass_.claim_change(self.address, base, after)
            author = pass_.state
        if gone:
            cluster.cache.record_deletion(self.kind, entry)
        else:
            cluster.cache.record(self.kind, entry, author, base)
            if (held := self.store.entries.get(self.key)) is None or held.version != entry.version:
                self._wake_if_undone(entry, held)
        if cluster.cache.other_versions:
            await self._refresh_other_versions()
        note_write(pass_, self.address, self._lens, after)
        self.base = after
        return entry

    def _note_failure(self, error: BaseException, began: float) -> None:
        pass_, cache, now = self.pass_, self.cluster.cache, self.cluster.environment.monotonic()
        if now - began > _SLOW_SECONDS and isinstance(error, CancelledError):
            pass_.services.slow_write_abandoned_at = now
        if not isinstance(error, ApiError) or error.code >= 500:
            pass_.mark_unconfirmed(cache, self.kind, self.key)
            if cache.is_remote and getattr(error, "sent", True):
                cache.confirm_later(self.kind, self.key, Unreachable("a write got no answer"))

    def _wake_if_undone(self, written: Entry, held: Entry | None) -> None:
        """A relist may have jumped over our write, and so hidden that it has been undone since."""
        if self.store.selects(written) and self._lens.differs(written, held):
            change = Change(self.store.group_kind, written, held, held.version if held else -1)
            self.pass_.wake(Changed(change))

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


def target_at(
    pass_: Pass, access: Access, verb: str, kind: type[R], key: Key, labels: Mapping[str, str] = EMPTY
) -> Target[R]:
    grant, cluster = access.grant(kind, True), access.cluster
    store = _store_for(grant, key, labels)
    if (held := store.entries.get(key)) is not None:
        key = held.key  # the journal keeps it
    owner = None if cluster.cache.is_remote else pass_.obj
    address = store.group_kind, key
    return Target(pass_, verb, kind, cluster, grant, store, key, address, owner, owner)


def target_of(pass_: Pass, access: Access, verb: str, obj: R, name: str | None = None) -> Target[R]:
    require_object(obj, verb)
    kind, meta = type(obj), obj.metadata
    key = checked_key(kind, name or meta.name, meta.namespace)
    return target_at(pass_, access, verb, kind, key, meta.labels)


def target_at_once(pass_: Pass, access: Access, verb: str, obj: R) -> Target[R] | None:
    """`target_of`, with its turn taken, if there is nothing to wait for and its Scope is a plain one."""
    grant, cluster = access.grants.get((kind := type(obj), True)), access.cluster
    if grant is None or grant.is_limited or not grant.is_certain or pass_.busy or pass_.ended:
        return None
    store, endpoint = grant.only_store, cluster.api.endpoints.get(kind)
    key = checked_key(kind, obj.metadata.name, obj.metadata.namespace)
    if store is None or endpoint is None or not store.covers(key):
        return None
    if (base := store.entries.get(key)) is not None:
        key = base.key
    pass_.take_turn(address := (store.group_kind, key))
    owner = pass_.obj
    return Target(pass_, verb, kind, cluster, grant, store, key, address, owner, owner, base, endpoint)


def _store_for(grant: Grant, key: Key, labels: Mapping[str, str]) -> Store:
    stores = grant.stores_with(key)
    if len(stores) > 1:
        fitting = [store for store in stores if satisfies(labels, store.terms)]
        stores = [store for store in fitting or stores if key in store.entries] or fitting or stores
    return stores[0]
