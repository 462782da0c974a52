"""Which stores a controller, source or webhook may use, and what to add when it asks for another."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from setpoint._cache.informer import Informer
from setpoint._cache.store import Store
from setpoint._client.entry import Key
from setpoint._cluster.cluster import Cluster
from setpoint._model.errors import UsageError
from setpoint._model.resource import AnyKind, Resource, is_metadata_only, path_of, require_kind
from setpoint._spec.scope import READ_VERBS, VERBS, Scope

_ANY = ("", "")


class _Listed(NamedTuple):
    scope: Scope[Resource]
    writable: bool


class Grant:
    """The stores through which one kind is read, or written."""

    def __init__(
        self, who: str, option: str, kind: type[Resource], cluster: Cluster, scopes: list[Scope[Resource]]
    ) -> None:
        self._who, self._option, self._kind, self._scopes = who, option, kind, scopes
        self._watched = cluster.namespaces
        self.is_unlisted = scopes[0]._kind is AnyKind
        self.is_optional = all(scope._optional for scope in scopes)
        self.is_remote = cluster.cache.is_remote
        self.is_certain = not (
            self.is_unlisted or self.is_optional or self.is_remote
        )  # synced before any pass
        self.informers: list[Informer] = []
        self.verbs: dict[Store, frozenset[str]] = {}
        for scope in scopes:
            for informer in _informers(cluster, scope, kind):
                if informer.store not in self.verbs:
                    self.informers.append(informer)
                allowed = frozenset(VERBS) if scope._verbs is None else scope._verbs
                self.verbs[informer.store] = allowed | self.verbs.get(informer.store, frozenset())
        self.stores = list(self.verbs)
        self.is_limited = any(  # by a Scope's verbs or labels
            store.terms or verbs != frozenset(VERBS) for store, verbs in self.verbs.items()
        )
        is_alone = len(self.stores) == 1 and "patch" in self.verbs[self.stores[0]]
        self.only_store = self.stores[0] if is_alone else None  # which every apply goes to
        writes_by_put = any("update" in verbs and "patch" not in verbs for verbs in self.verbs.values())
        if writes_by_put or not is_metadata_only(kind):
            self.need_whole_objects()

    def need_whole_objects(self) -> None:
        for informer in self.informers:
            informer.need_whole_objects()
            self.is_certain &= not informer.is_completing

    def stores_with(self, key: Key) -> list[Store]:
        """The stores that may hold the object. There are several only if their selectors differ."""
        stores = self.stores
        if len(stores) == 1 and stores[0].covers(key):
            return stores
        covering = [store for store in stores if store.covers(key)]
        if not covering:
            raise self._outside(f"{self._kind.kind} {path_of(*key)}")
        return [store for store in covering if not store.is_filtered][:1] or covering

    def stores_in(self, namespace: str | None) -> list[Store]:
        stores = self.stores
        if namespace:
            stores = [store for store in stores if store.selection.namespace in (None, namespace)]
            if not stores:
                raise self._outside(f"the namespace {namespace}")
        if len(stores) > 1:
            whole = [
                store
                for store in stores
                if store.selection.namespace in (None, namespace)
                and not (store.is_filtered or store.selection.name)
            ]
            return whole[:1] or stores
        return stores

    def _outside(self, what: str) -> UsageError:
        if self._watched and not any(scope._namespaces or scope._name for scope in self._scopes):
            return UsageError(
                f"{what} is outside --watch-namespace ({', '.join(self._watched)}); watch that namespace "
                f"too, or name it in a Scope in {self._who}'s {self._option}=[...]"
            )
        scopes = " and ".join(map(repr, self._scopes))
        return UsageError(
            f"{what} is outside {scopes}; widen that, or add a Scope to {self._who}'s {self._option}=[...]"
        )


class Access:
    """One controller's way into one cluster. It allows exactly what the generated RBAC rules do."""

    def __init__(
        self,
        who: str,
        cluster: Cluster,
        reads: Iterable[Scope[Resource]],
        writes: Iterable[Scope[Resource]] | None = None,
    ) -> None:
        self.cluster, self._who, self._only_reads = cluster, who, writes is None
        self._listed: dict[tuple[str, str], list[_Listed]] = {}
        self.grants: dict[tuple[type[Resource], bool], Grant] = {}
        self._informers: dict[Informer, bool] = {}  # True if it must be synced before the first pass
        for writable, scopes in ((True, writes or ()), (False, reads)):
            for scope in (each for each in scopes if each._remote == cluster.cache.is_remote):
                kind = scope._kind
                name = _ANY if kind is AnyKind else (kind.api_version, kind.kind)
                self._listed.setdefault(name, []).append(_Listed(scope, writable))
                for informer in self.informers_of(scope) if scope._cache and name != _ANY else ():
                    informer.required |= not (scope._optional or scope._remote)
                    self._informers[informer] = self._informers.get(informer) or not scope._optional

    def informers_of(self, scope: Scope[Resource]) -> list[Informer]:
        return _informers(self.cluster, scope, scope._kind)

    async def wait_for_sync(self) -> None:
        """An empty cache would pass for an empty cluster (G2). Of an optional kind, any answer will do."""
        for informer, required in self._informers.items():
            await (informer.synced if required else informer.availability.answered).wait()
            await informer.current.wait()

    def grant(self, kind: type[Resource], writing: bool) -> Grant:
        """For a kind that only AnyKind allows, this starts its informers."""
        try:
            return self.grants[kind, writing]
        except (KeyError, TypeError):
            scopes = self._scopes(kind, writing, getattr(kind, "__name__", ""))
        if not (cached := [scope for scope in scopes if scope._cache]):
            raise UsageError(
                f"{self._who} lists {kind.kind} with cache=False; use ctx.client, or leave that out"
            )
        grant = Grant(self._who, "writes" if writing else "reads", kind, self.cluster, cached)
        if not grant.is_unlisted:
            self.grants[kind, writing] = grant
        return grant

    def discoverers(self, kind: type[Resource]) -> Sequence[Informer]:
        """The informers that know whether the kind is served."""
        scopes = self._scopes(kind, False, f"Scope({getattr(kind, '__name__', kind)}, optional=True)")
        if any(scope._cache for scope in scopes):
            return self.grant(kind, False).informers
        return [self.cluster.cache.informer(Scope(kind)._selections(())[0], ())]

    def permit(self, kind: type[Resource], writing: bool) -> frozenset[str] | None:
        """For `ctx.client`: its rights are generated from the same lists. Gives the verbs, if limited."""
        scopes = self._scopes(kind, writing, f"Scope({getattr(kind, '__name__', kind)}, cache=False)")
        if any(scope._verbs is None for scope in scopes):
            return None
        return frozenset(verb for scope in scopes for verb in scope._verbs or ())

    def allows(self, kind: type[Resource]) -> bool:
        """Whether the kind may be written."""
        try:
            return any(scope._cache for scope in self._scopes(kind, True, ""))
        except UsageError:
            return False

    def _scopes(self, kind: type[Resource], writing: bool, cure: str) -> list[Scope[Resource]]:
        require_kind(kind, "a read or write")
        for name in ((kind.api_version, kind.kind), _ANY):
            scopes = [each.scope for each in self._listed.get(name, ()) if each.writable or not writing]
            if name == _ANY and not kind.namespaced:
                scopes = [scope for scope in scopes if not scope._namespaces]
            if scopes:
                return scopes
        if writing and self._only_reads:
            raise UsageError(f"{self._who} can only read; write the {kind.kind} from a controller")
        verb = "writes" if writing else "reads"
        if self.cluster.cache.is_remote:
            cure = f"Scope({kind.__name__}, remote=True)"
        raise UsageError(
            f"{self._who} {verb} {kind.kind}, but does not list it; add {cure} to its {verb}=[...]"
        )


def _informers(cluster: Cluster, scope: Scope[Resource], kind: type[Resource]) -> list[Informer]:
    verbs = READ_VERBS if scope._verbs is None else READ_VERBS & scope._verbs
    selections = scope._selections(cluster.namespaces, kind if scope._kind is AnyKind else None)
    return [
        cluster.cache.informer(selection, verbs, lasting=scope._kind is not AnyKind)
        for selection in selections
    ]
