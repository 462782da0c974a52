"""Reads a field's annotation: what shape it has, and whether it is allowed."""

import collections.abc as abc
import types
import typing
from datetime import datetime, timedelta
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import msgspec

from setpoint._model.errors import DefinitionError
from setpoint._model.quantity import Quantity

_MICROSECONDS = "microseconds"
MicroTime = Annotated[datetime, _MICROSECONDS]
"""A time that keeps its microseconds. A plain `datetime` field holds whole seconds."""

SENT_WHEN_EMPTY = "sent when empty"
"""Annotates an optional collection that the server would fill in: `()` is then sent, and None is not."""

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
    if hasattr(annotation, "__freezers__") and isinstance(annotation, type):
        return Shape("model", annotation, False)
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
