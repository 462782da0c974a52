"""Immutable JSON: what lets every reader share one object without copying it (G5)."""

from collections.abc import Mapping
from datetime import timedelta
from functools import singledispatch
from typing import Any, NoReturn

import msgspec

from setpoint._model.durations import duration_text


class FrozenDict(dict[str, Any]):
    """A dict that refuses changes. It is a real dict so that look-ups and encoding run in C."""

    __slots__ = ()

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            "objects are immutable: make a changed copy, as in replace(meta, labels={**meta.labels, k: v})"
        )

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type["FrozenDict"], tuple[dict[str, Any]]]:
        return FrozenDict, (dict(self),)

    def __deepcopy__(self, memo: object) -> "FrozenDict":
        return self


EMPTY = FrozenDict()
_SCALARS = frozenset({str, int, float, bool, type(None)})


@singledispatch
def wire_form(value: object) -> Any:
    """A struct as JSON. Models are built on this module, so the package registers their form from above."""
    return msgspec.to_builtins(value)


def freeze(value: Any) -> Any:
    """Free-form JSON with its dicts frozen and its lists turned to tuples, all the way down."""
    kind = type(value)
    if kind in _SCALARS or kind is FrozenDict:
        return value
    if kind is dict or isinstance(value, Mapping):
        return FrozenDict({k: v if type(v) in _SCALARS else freeze(v) for k, v in value.items()})
    if isinstance(value, (list, tuple)):
        return tuple([freeze(item) for item in value])
    if isinstance(value, (set, frozenset)):
        return tuple(sorted(freeze(item) for item in value))
    if isinstance(value, msgspec.Struct):
        return freeze(wire_form(value))
    return duration_text(value) if isinstance(value, timedelta) else value
