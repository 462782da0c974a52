"""Reads a field's annotation: what shape it has, whether it is allowed, and how its value is frozen."""

import collections.abc as abc
import types
import typing
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import msgspec

from setpoint._model.errors import DefinitionError
from setpoint._model.frozen import EMPTY, FrozenDict, freeze
from setpoint._model.quantity import Quantity

_MICROSECONDS = "microseconds"
MicroTime = Annotated[datetime, _MICROSECONDS]
"""A time that keeps its microseconds. A plain `datetime` field holds whole seconds."""

SENT_WHEN_EMPTY = "sent when empty"
"""Annotates an optional collection that the server would fill in: `()` is then sent, and None is not."""

Freezer = Callable[[Any], Any]

_MUTABLE: dict[object, str] = {
    **dict.fromkeys((list, set, abc.Sequence, abc.MutableSequence, abc.Set, abc.MutableSet), "tuple[X, ...]"),
    **dict.fromkeys((abc.Collection, abc.Iterable), "tuple[X, ...]"),
    **dict.fromkeys((dict, abc.MutableMapping), "Mapping[str, X] (or Json, for free-form data)"),
    bytearray: "bytes",
}


class Shape(NamedTuple):
    """An annotation with `| None`, `Annotated` and aliases peeled off."""

    form: str  # json, tuple, map, time, microtime, duration, quantity, model, union or scalar
    type: Any
    optional: bool
    parts: tuple["Shape", ...] = ()
    extras: tuple[Any, ...] = ()


def shape_of(annotation: Any, where: str = "a field") -> Shape:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if type(annotation).__name__ == "TypeAliasType":
        return shape_of(annotation.__value__, where)
    if isinstance(annotation, typing.NewType):
        return shape_of(annotation.__supertype__, where)
    if origin is Annotated:
        inner = shape_of(arguments[0], where)
        form = "microtime" if _MICROSECONDS in arguments[1:] else inner.form
        return inner._replace(form=form, extras=inner.extras + arguments[1:])
    if origin in (Union, types.UnionType):
        members = [shape_of(member, where) for member in arguments if member is not type(None)]
        optional = len(members) < len(arguments) or any(member.optional for member in members)
        if len(members) == 1:
            return members[0]._replace(optional=optional)
        return Shape("union", annotation, optional, tuple(members))
    if annotation is Any or annotation is object:
        return Shape("json", Any, True)
    base = origin or annotation
    if base is tuple:
        items = [item for item in arguments if item is not ...] or [Any]
        return Shape("tuple", annotation, False, tuple(shape_of(item, where) for item in items))
    if base is abc.Mapping:
        return Shape("map", annotation, False, (shape_of(arguments[1] if arguments else Any, where),))
    if isinstance(base, type):
        _refuse_mutable(base, where)
    if base in (datetime, timedelta, Quantity):
        return Shape({datetime: "time", timedelta: "duration", Quantity: "quantity"}[base], base, False)
    return Shape("model" if isinstance(base, msgspec.StructMeta) else "scalar", base, False)


def _refuse_mutable(kind: type, where: str) -> None:
    cure = _MUTABLE.get(kind)
    is_struct = isinstance(kind, msgspec.StructMeta) and not hasattr(kind, "__freezers__")
    if is_struct or hasattr(kind, "__dataclass_fields__") or typing.is_typeddict(kind):
        cure = "a subclass of setpoint.Model"
    if cure:
        raise DefinitionError(f"{where} is annotated with {kind.__name__}, which can be changed; use {cure}")


def freezer_for(shape: Shape) -> Freezer | None:
    """What makes a given value immutable and canonical, or None if it always is."""
    inner = _FREEZERS[shape.form](shape) if shape.form in _FREEZERS else None
    if inner is None or not shape.optional:
        return inner
    return lambda value: None if value is None else inner(value)


def settled_type(freezer: Freezer) -> type | None:
    """The type whose values it returns as they are, so that they need no call."""
    return tuple if freezer is _as_tuple else Quantity if freezer is _quantity else None


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if type(value) is not tuple and isinstance(value, (str, bytes, abc.Mapping)):
        raise TypeError(f"expected a tuple or list, got {type(value).__name__}")
    return () if value is None else tuple(value)


def _tuple_freezer(shape: Shape) -> Freezer:
    item = freezer_for(shape.parts[0]) if len(shape.parts) == 1 else _freeze_collection
    return _as_tuple if item is None else lambda value: tuple([item(each) for each in _as_tuple(value)])


def _map_freezer(shape: Shape) -> Freezer:
    item = freezer_for(shape.parts[0])

    def freeze_map(value: Any) -> FrozenDict:
        if not value:
            return EMPTY
        if item is not None:
            return FrozenDict({key: item(each) for key, each in value.items()})
        return value if type(value) is FrozenDict else FrozenDict(value)

    return freeze_map


def _freeze_collection(value: Any) -> Any:
    """For a member of a union, whose exact type is not known. Models stay models."""
    if isinstance(value, (list, tuple)):
        return tuple([_freeze_collection(item) for item in value])
    if isinstance(value, abc.Mapping):
        return FrozenDict({key: _freeze_collection(item) for key, item in value.items()})
    return value


def _utc(value: datetime) -> datetime:
    if not isinstance(value, datetime):
        raise TypeError(f"expected a datetime, got {type(value).__name__}")
    if value.tzinfo is UTC:
        return value
    if value.tzinfo is None:
        raise ValueError("a time needs a time zone: use ctx.now() or datetime.now(UTC)")
    return value.astimezone(UTC)


def _whole_seconds(value: datetime) -> datetime:
    if type(value) is datetime and value.tzinfo is UTC and not value.microsecond:
        return value
    # The server drops the fraction; keeping it would make every comparison with the stored time fail.
    value = _utc(value)
    return value.replace(microsecond=0) if value.microsecond else value


def _quantity(value: Any) -> Quantity:
    return value if type(value) is Quantity else Quantity(value)


_FREEZERS: dict[str, Callable[[Shape], Freezer | None]] = {
    "json": lambda shape: freeze,
    "tuple": _tuple_freezer,
    "map": _map_freezer,
    "time": lambda shape: _whole_seconds,
    "microtime": lambda shape: _utc,
    "quantity": lambda shape: _quantity,
    "union": lambda shape: _freeze_collection if any(map(freezer_for, shape.parts)) else None,
}
