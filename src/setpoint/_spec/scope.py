"""Scope: a kind, narrowed."""

from typing import Any, Generic, TypeVar

from setpoint._client.endpoint import check_namespace
from setpoint._client.listing import Selection
from setpoint._model.errors import DefinitionError
from setpoint._model.resource import Resource, require_kind
from setpoint._model.selectors import Labels, as_selector

R_co = TypeVar("R_co", bound=Resource, covariant=True)


class Scope(Generic[R_co]):
    """Stands in for a kind, to narrow its cache and its generated rights.

    Reading another namespace or name is an error; an object without the labels reads as None.
    `cache=False` is for a kind reached through `ctx.client` only.
    """

    def __init__(
        self,
        kind: type[R_co],
        *,
        namespace: str | None = None,
        name: str | None = None,
        labels: Labels | None = None,
        cache: bool = True,
    ) -> None:
        require_kind(kind, "Scope")
        check_namespace(kind, namespace)
        for keyword, value in (("namespace", namespace), ("name", name)):
            if value is not None and not (value and isinstance(value, str)):
                raise DefinitionError(f"Scope({kind.__name__}) got {keyword}={value!r}; pass one {keyword}")
        self._selection = Selection(kind, namespace, name, as_selector(labels))
        self._cache = cache

    def __repr__(self) -> str:
        kind, *limits = self._selection
        given = zip(("namespace", "name", "labels"), limits, strict=True)
        parts = [f"{keyword}={str(value)!r}" for keyword, value in given if value is not None]
        return f"Scope({', '.join([kind.__name__, *parts, *([] if self._cache else ['cache=False'])])})"


def as_scope(kind: Any, where: str) -> Scope[Resource]:
    if isinstance(kind, Scope):
        return kind
    require_kind(kind, where)
    return Scope(kind)
