"""Scope: a kind, narrowed. It decides what is cached, what a pass may touch, and the generated rights."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar

from setpoint._client.endpoint import check_namespace
from setpoint._client.listing import Selection
from setpoint._model.errors import DefinitionError
from setpoint._model.field_selectors import as_text
from setpoint._model.resource import AnyKind, Resource, require_kind
from setpoint._model.selectors import Labels, as_selector

R_co = TypeVar("R_co", bound=Resource, covariant=True)
Kinds = Iterable["type[Resource] | Scope[Resource]"]

VERBS = ("get", "list", "watch", "create", "update", "patch", "delete")
READ_VERBS = frozenset(VERBS[:3])


class Scope(Generic[R_co]):
    """Stands in for a kind, to narrow its cache and its generated rights.

    Reading another namespace or name is an error; an object without the `labels` or `fields` reads as None.
    `cache=False` is for a kind reached through `ctx.client` only. An `optional` kind need not be served.
    `verbs` are exactly the rights to generate and use, and `subresources` adds the rights for those. A
    `remote` kind is for the Contexts that `ctx.cluster` gives.
    """

    def __init__(
        self,
        kind: type[R_co],
        *,
        namespace: str | Iterable[str] | None = None,
        name: str | None = None,
        labels: Labels | None = None,
        fields: Mapping[str, str | int | bool] | None = None,
        cache: bool = True,
        optional: bool = False,
        remote: bool = False,
        verbs: Iterable[str] | None = None,
        subresources: Iterable[str] = (),
    ) -> None:
        if kind is not AnyKind:
            require_kind(kind, "Scope")
        self._kind: type[Resource] = kind
        self._namespaces = () if namespace is None else self._words("namespace", namespace, one_will_do=True)
        if namespace is not None and not self._namespaces:
            self._refuse("got no namespace in namespace=; name one, or leave it out for all")
        check_namespace(kind, next(iter(self._namespaces), None))
        if name is not None and not (name and isinstance(name, str)):
            self._refuse(f"got name={name!r}; pass one name")
        if fields is not None and not (isinstance(fields, Mapping) and None not in fields.values()):
            self._refuse(f'got fields={fields!r}; pass a mapping such as {{"spec.nodeName": "a"}}')
        self._name, self._labels, self._cache, self._optional = name, as_selector(labels), cache, optional
        self._fields = tuple(sorted((path.lstrip("."), as_text(v)) for path, v in (fields or {}).items()))
        self._remote = remote
        self._subresources = self._words("subresources", subresources)
        self._verbs = None if verbs is None else frozenset(self._words("verbs", verbs))
        if kind is AnyKind and self._subresources:
            self._refuse("can have no subresources; give those rights in Operator(rules=[...])")
        if self._verbs is not None:
            self._check_verbs(self._verbs)

    def __repr__(self) -> str:
        given = {
            "namespace": self._namespaces[0] if len(self._namespaces) == 1 else self._namespaces,
            "name": self._name,
            "labels": self._labels and str(self._labels),
            "fields": dict(self._fields),
            "optional": self._optional,
            "remote": self._remote,
            "verbs": tuple(verb for verb in VERBS if verb in (self._verbs or ())),
        }
        parts = [f"{keyword}={value!r}" for keyword, value in given.items() if value]
        return f"Scope({', '.join([self._kind.__name__, *parts, *([] if self._cache else ['cache=False'])])})"

    def _selections(self, watched: Iterable[str], kind: type[Resource] | None = None) -> list[Selection]:
        """One for each namespace. `watched` are those of --watch-namespace, and `kind` stands for AnyKind."""
        kind = kind or self._kind
        namespaces: Iterable[str | None] = (self._namespaces or tuple(watched)) if kind.namespaced else ()
        return [
            Selection(kind, each, self._name, self._labels, self._fields) for each in namespaces or [None]
        ]

    def _narrowed(self, labels: str) -> "Scope[R_co]":
        """For --watch-label-selector."""
        other = copy.copy(self)
        other._labels = as_selector(",".join(filter(None, (str(self._labels or ""), labels.strip()))))
        return other

    def _words(self, keyword: str, given: Any, *, one_will_do: bool = False) -> tuple[str, ...]:
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        words = tuple(given) if is_list else (given,)
        if not (is_list or one_will_do) or not all(each and isinstance(each, str) for each in words):
            cure = f"one {keyword}, or a tuple of them" if one_will_do else "a tuple of names"
            self._refuse(f"got {keyword}={given!r}; pass {cure}")
        return tuple(dict.fromkeys(words))

    def _check_verbs(self, verbs: frozenset[str]) -> None:
        if unknown := verbs.difference(VERBS):
            self._refuse(f"has the verb {min(unknown)!r}; choose among {', '.join(VERBS)}")
        has_one_object = self._name and (self._namespaces or not self._kind.namespaced)
        if self._cache and "list" not in verbs and not ("get" in verbs and has_one_object):
            self._refuse(
                "cannot be cached without the verb list; add it, name one object, or pass cache=False"
            )
        if self._cache and "watch" in verbs and "list" not in verbs:
            self._refuse("cannot watch without the verb list; add it")
        if self._cache and verbs - READ_VERBS and "get" not in verbs:
            self._refuse("cannot write without the verb get, which settles a conflict; add it")

    def _refuse(self, problem: str) -> None:
        raise DefinitionError(f"Scope({self._kind.__name__}) {problem}")


def as_scope(kind: Any, where: str) -> Scope[Resource]:
    if isinstance(kind, Scope):
        return kind
    if kind is not AnyKind:
        require_kind(kind, where)
    return Scope(kind)


def as_scopes(kinds: Kinds, option: str) -> tuple[Scope[Resource], ...]:
    if isinstance(kinds, (type, Scope, str)) or not isinstance(kinds, Iterable):
        raise DefinitionError(f"{option}= takes a list of kinds, as in {option}=[ConfigMap]")
    return tuple(as_scope(kind, f"{option}=") for kind in kinds)
