"""What makes the value of a field immutable and canonical (G5), and the `__post_init__` that sees to it."""

import collections.abc as abc
import keyword
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from types import FunctionType
from typing import Any

from msgspec.structs import force_setattr

from setpoint._model.annotations import Shape
from setpoint._model.frozen import EMPTY, FrozenDict, freeze
from setpoint._model.quantity import Quantity

Freezer = Callable[[Any], Any]
Freezers = Mapping[str, tuple[object, Freezer]]
"""By field: the usual value, which needs no freezing, and the freezer for any other."""


def freezer_for(shape: Shape) -> Freezer | None:
    """What makes a given value immutable and canonical, or None if it always is."""
    inner = _FREEZERS[shape.form](shape) if shape.form in _FREEZERS else None
    if inner is None or not shape.optional:
        return inner
    return lambda value: None if value is None else inner(value)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if type(value) is not tuple and isinstance(value, (str, bytes, abc.Mapping)):
        raise TypeError(f"expected a tuple or list, got {type(value).__name__}")
    return () if value is None else tuple(value)


def _tuple_freezer(shape: Shape) -> Freezer:
    item = freezer_for(shape.parts[0]) if len(shape.parts) == 1 else _freeze_collection
    return _as_tuple if item is None else lambda value: tuple([item(each) for each in _as_tuple(value)])


def _as_map(value: Any) -> FrozenDict:
    if not value:
        return EMPTY
    return value if type(value) is FrozenDict else FrozenDict(value)


def _map_freezer(shape: Shape) -> Freezer:
    if (item := freezer_for(shape.parts[0])) is None:
        return _as_map
    return lambda value: FrozenDict({key: item(each) for key, each in value.items()}) if value else EMPTY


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

# Tests for a value that its freezer would return as it is, which spare the call.
_IS_SETTLED: dict[Freezer, str] = {
    _as_tuple: "type(value) is tuple",
    _as_map: "type(value) is FrozenDict and value",
    _quantity: "type(value) is Quantity",
    _whole_seconds: "type(value) is datetime and value.tzinfo is UTC and not value.microsecond",
}
_STEP = """
    if {read} is not {usual}:
        value = {read}
        if not ({is_settled}):
            try:
                force_setattr(self, {name!r}, {frozen})
            except (TypeError, ValueError, AttributeError, OverflowError) as error:
                raise TypeError(type(self).__name__ + {label!r} + str(error)) from None"""
_UNWRITTEN = compile("lambda self: first_call(self)", "<string>", "eval")
_NAMES = {each.__name__: each for each in (FrozenDict, Quantity, datetime, force_setattr)} | {"UTC": UTC}


def post_init_for(freezers: Freezers, own: Callable[[Any], None] | None) -> Callable[[Any], None]:
    """Freezes each field, and then calls the model's `own` hook.

    It runs for each part of each object that is decoded or made, so it is written out field by field, as a
    dataclass's methods are. That waits for the first call, since a program uses few of the models it imports.
    """

    def first_call(model: object) -> None:
        names.update(_NAMES, own=own)
        for at, (usual, freezer) in enumerate(freezers.values()):
            names.update({f"usual_{at}": usual, f"freezer_{at}": freezer})
        exec(_source(freezers, own is not None), names)
        hook.__code__ = names["__post_init__"].__code__  # msgspec has taken `hook` itself already
        hook(model)

    names: dict[str, Any] = {"first_call": first_call}
    hook: FunctionType = eval(_UNWRITTEN, names)
    return hook


def _source(freezers: Freezers, has_own: bool) -> str:
    source = "def __post_init__(self):"
    for at, (name, (usual, freezer)) in enumerate(freezers.items()):
        frozen = f"freezer_{at}(value)"
        if freezer is _as_map:
            frozen = f"FrozenDict(value) if type(value) is dict and value else {frozen}"
        read = (
            f"self.{name}" if name.isascii() and not keyword.iskeyword(name) else f"getattr(self, {name!r})"
        )
        is_settled = _IS_SETTLED.get(freezer, False)
        source += _STEP.format(
            usual=None if usual is None else f"usual_{at}",
            name=name,
            read=read,
            is_settled=is_settled,
            frozen=frozen,
            label=f".{name}: ",
        )
    return source + "\n    own(self)" * has_own
