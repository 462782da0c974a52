"""Which stores a controller may read and write, and what to add when it asks for another."""

from collections.abc import Iterable
from typing import NamedTuple

from setpoint._cache.informer import Informer
from setpoint._cache.store import Store
from setpoint._client.entry import Key
from setpoint._cluster.cluster import Cluster
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource, path_of, require_kind
from setpoint._spec.controller import ControllerSpec
from setpoint._spec.scope import Scope


class _Grant(NamedTuple):
    scope: Scope[Resource]
    store: Store | None
    writable: bool


class Access:
    """One controller's way into one cluster. It allows exactly what the generated RBAC rules do."""

    def __init__(self, spec: ControllerSpec, cluster: Cluster) -> None:
        self.cluster = cluster
        self.informers: list[Informer] = []
        self._name = spec.name
        self._grants: dict[tuple[str, str], list[_Grant]] = {}
        self._stores: dict[tuple[type[Resource], bool], list[Store]] = {}
        own = [spec.own] if spec.own else []
        for writable, scopes in ((True, [*own, *spec.writes]), (False, spec.reads)):
            for scope in scopes:
                kind, store = scope._selection.kind, None
                if scope._cache:
                    self.informers.append(cluster.cache.informer(scope._selection))
                    store = self.informers[-1].store
                self._grants.setdefault((kind.api_version, kind.kind), []).append(
                    _Grant(scope, store, writable)
                )

    def permit(self, kind: type[Resource], writing: bool) -> None:
        """For `ctx.client`: its rights are generated from the same lists."""
        self._granted(kind, writing, f"Scope({getattr(kind, '__name__', kind)}, cache=False)")

    def stores_with(self, kind: type[Resource], key: Key, writing: bool) -> list[Store]:
        """The stores that may hold the object. There are several only if their labels differ."""
        stores = self._cached(kind, writing)
        if len(stores) == 1 and stores[0].covers(key):
            return stores
        covering = [store for store in stores if store.covers(key)]
        if not covering:
            raise self._outside(kind, f"{kind.kind} {path_of(*key)}", writing)
        return [store for store in covering if not store.terms][:1] or covering

    def stores_in(self, kind: type[Resource], namespace: str | None) -> list[Store]:
        stores = self._cached(kind, False)
        if namespace:
            stores = [store for store in stores if store.selection.namespace in (None, namespace)]
            if not stores:
                raise self._outside(kind, f"the namespace {namespace}", False)
        if len(stores) > 1:
            whole = [s for s in stores if s.selection[1:] in ((None, None, None), (namespace, None, None))]
            return whole[:1] or stores
        return stores

    def _cached(self, kind: type[Resource], writing: bool) -> list[Store]:
        try:
            return self._stores[kind, writing]
        except (KeyError, TypeError):
            grants = self._granted(kind, writing, getattr(kind, "__name__", ""))
        stores = list(dict.fromkeys(grant.store for grant in grants if grant.store is not None))
        if not stores:
            raise UsageError(
                f"{self._name} lists {kind.kind} with cache=False; use ctx.client, or leave that out"
            )
        self._stores[kind, writing] = stores
        return stores

    def _granted(self, kind: type[Resource], writing: bool, cure: str) -> list[_Grant]:
        require_kind(kind, "a read or write")
        grants = [g for g in self._grants.get((kind.api_version, kind.kind), ()) if g.writable or not writing]
        if not grants:
            verb = "writes" if writing else "reads"
            raise UsageError(
                f"{self._name} {verb} {kind.kind}, but does not list it; add {cure} to its {verb}=[...]"
            )
        return grants

    def _outside(self, kind: type[Resource], what: str, writing: bool) -> UsageError:
        grants: Iterable[_Grant] = self._granted(kind, writing, "")
        scopes = " and ".join(repr(grant.scope) for grant in grants)
        option = "writes" if writing else "reads"
        return UsageError(
            f"{what} is outside {scopes}; widen that, or add a Scope to {self._name}'s {option}=[...]"
        )
