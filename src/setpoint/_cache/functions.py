"""Views as values: an inline lambda is a new object in every pass, yet it must count as the same view."""

import copy
import dataclasses
import operator
from collections.abc import Callable, Hashable, Iterator, MappingView
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

from setpoint._model.base import Model
from setpoint._model.errors import UsageError
from setpoint._model.frozen import FrozenDict

Function = Callable[[Any], Any]

_PLAIN = frozenset({str, int, float, bool, bytes, type(None)})
_GETTERS = (operator.attrgetter, operator.itemgetter, operator.methodcaller)
_UNBOUND = object()


class Impure:
    """The base of what a view must not capture."""

    __slots__ = ()


class _Compared:
    """Lets a value that has equality but no hash be part of a key."""

    def __init__(self, value: object) -> None:
        self.value = _copy(value)

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Compared) and (self.value == other.value) is True


def _copy(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except TypeError:
        return value


def _content(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def identity(value: Any, inside: tuple[object, ...] = ()) -> Hashable:
    """Equal for two functions with the same code and equal captures. Valid while `pin(value)` lives."""
    kind: Any = type(value)
    if kind is FunctionType:
        code = id(value.__code__), id(value.__globals__)
        if not (value.__closure__ or value.__defaults__ or value.__kwdefaults__) or value in inside:
            return code
        captures = [_content(cell) for cell in value.__closure__ or ()]
        captures += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return code, *[identity(each, (*inside, value)) for each in captures]
    if kind is str or value is None:
        return value  # type: ignore[no-any-return]
    if kind in _PLAIN or kind is FrozenDict or isinstance(value, Model):
        return kind, value
    if isinstance(value, (tuple, list)):
        return kind, *[identity(each, inside) for each in value]
    if isinstance(value, dict):
        return kind, *[(key, identity(each, inside)) for key, each in value.items()]
    if kind is set:
        return kind, frozenset(value)
    if kind is partial:
        return kind, identity((value.func, value.args, value.keywords), inside)
    if kind is MethodType:
        return kind, identity((value.__func__, value.__self__), inside)
    if kind in _GETTERS:
        return kind, identity(value.__reduce__(), inside)
    if isinstance(value, Impure):
        raise UsageError("a view or keep function cannot use ctx; read what it needs first, and capture that")
    try:
        hash(value)
    except TypeError:
        return _Compared(value)
    return kind, value


def pin(value: Any, done: dict[int, Any] | None = None) -> Any:
    """A copy that keeps the captures as they are now, whatever the pass goes on to do with them."""
    kind = type(value)
    done = {} if done is None else done
    if kind is FunctionType:
        if not (value.__closure__ or value.__defaults__ or value.__kwdefaults__):
            return value
        return done.get(id(value)) or _pin_function(value, done)
    if kind is partial:
        return partial(pin(value.func, done), *pin(value.args, done), **pin(value.keywords, done))
    if kind is MethodType:
        return MethodType(pin(value.__func__, done), pin(value.__self__, done))
    if kind is tuple or kind is list:
        return kind([pin(each, done) for each in value])
    if kind is dict:
        return {key: pin(each, done) for key, each in value.items()}
    return value if _is_immutable(value) else _copy(value)


def _pin_function(function: FunctionType, done: dict[int, Any]) -> FunctionType:
    originals = function.__closure__ or ()
    cells = tuple(CellType() for _ in originals)
    pinned = FunctionType(function.__code__, function.__globals__, function.__name__, None, cells)
    done[id(function)] = pinned  # it may capture itself
    for cell, original in zip(cells, originals, strict=True):
        if (content := _content(original)) is not _UNBOUND:
            cell.cell_contents = pin(content, done)
    pinned.__defaults__ = pin(function.__defaults__, done)
    pinned.__kwdefaults__ = pin(function.__kwdefaults__, done)
    return pinned


def _is_immutable(value: Any) -> bool:
    kind = type(value)
    if kind in _PLAIN or kind is FrozenDict or isinstance(value, (Model, MappingView)):
        return True
    if isinstance(value, tuple):
        return all(map(_is_immutable, value))
    if kind.__hash__ is None:
        return False
    if dataclasses.is_dataclass(kind):
        return all(_is_immutable(getattr(value, field.name)) for field in dataclasses.fields(kind))
    return True


def can_be_shared(result: Any) -> bool:
    """Whether readers may all be handed this very result of a view. If not, each gets a copy (G5)."""
    if isinstance(result, Iterator):
        raise UsageError(
            "a view or source returned an iterator, which cannot be compared; wrap it in tuple(...)"
        )
    return _is_immutable(result)
