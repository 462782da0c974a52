"""Fields that are sent only because a schema requires them, and say nothing: `[]`, `{}`, `null` and `""`."""

from collections.abc import Callable
from copy import deepcopy
from functools import cache
from typing import Any

import msgspec

from setpoint._model.annotations import Shape
from setpoint._model.base import Field, Model, fields_of
from setpoint._model.conditions import Condition
from setpoint._model.frozen import EMPTY
from setpoint._model.resource import Resource
from setpoint._model.wire import encode, has_field, holds_duration, needs_tidying, parse, to_json

_Visitor = Callable[[Model, dict[str, Any]], None]


def _visit(value: Any, data: Any, visitor: _Visitor, test: Callable[[Field], bool]) -> None:
    """Calls `visitor` with the models inside `value`, and the part of `data` that was made from each.

    It does not go into a model in which no field passes `test`.
    """
    if isinstance(value, Model) and isinstance(data, dict):
        for field in _nesting_fields(type(value), test):
            if field.wire_name in data:
                _visit(getattr(value, field.name), data[field.wire_name], visitor, test)
        visitor(value, data)
    elif isinstance(value, tuple) and isinstance(data, list):
        for held, item in zip(value, data, strict=False):
            _visit(held, item, visitor, test)
    elif isinstance(value, dict) and isinstance(data, dict):
        for key, held in value.items():
            _visit(held, data.get(key), visitor, test)


@cache
def _nesting_fields(model: type[Model], test: Callable[[Field], bool]) -> tuple[Field, ...]:
    def may_hold(shape: Shape) -> bool:
        return (shape.form == "model" and has_field(shape.type, test)) or any(map(may_hold, shape.parts))

    return tuple(field for field in fields_of(model) if may_hold(field.shape))


def _is_transition_time(field: Field) -> bool:
    return field.name == "last_transition_time"


def json_for(kind: type[Resource], value: object) -> Any:
    """`value`, an object of that kind or a part of one, as it is written.

    Someone else's CRD is likely to hold Go's metav1.Condition, which requires a message, even an empty one.
    """
    data = to_json(value)
    if kind.__external__ and has_field(kind, _is_transition_time):
        _visit(value, data, _add_message, _is_transition_time)
    return data


def needs_corrections(kind: type[Resource]) -> bool:
    """Whether `json_for` may give more than msgspec's encoding and the name of the kind."""
    return has_field(kind, needs_tidying) or (kind.__external__ and has_field(kind, _is_transition_time))


def _add_message(model: Model, data: dict[str, Any]) -> None:
    if isinstance(model, Condition) and model.reason and model.last_transition_time:
        data.setdefault("message", "")


def _may_be_blank(field: Field) -> bool:
    can_be_empty = field.required and field.default is not msgspec.NODEFAULT
    return can_be_empty or _is_transition_time(field) or holds_duration(field.shape)


def digested_form(obj: Resource, data: dict[str, Any]) -> dict[str, Any]:
    """`data`, the body made from `obj`, as an apply's digest covers it.

    Digests are stored in clusters, so this form cannot change: it has no blanks, and the durations of the
    operator's own kinds are ISO 8601. Each blank map of `data` becomes `EMPTY`, which tells it from an
    object with no fields.
    """
    if not has_field(type(obj), _may_be_blank):
        return data
    blanks: list[tuple[dict[str, Any], str]] = []
    durations: list[tuple[dict[str, Any], str, Any]] = []

    def note(model: Model, part: dict[str, Any]) -> None:
        for field in fields_of(type(model)):
            if (key := field.wire_name) in part:
                held = getattr(model, field.name)
                if held is None or (field.required and field.shape.form in ("tuple", "map") and not held):
                    blanks.append((part, key))
                elif not obj.__external__ and holds_duration(field.shape):
                    durations.append((part, key, held))

    _visit(obj, data, note, _may_be_blank)
    if not (blanks or durations):
        return data
    copies: dict[int, Any] = {}
    copy: dict[str, Any] = deepcopy(data, copies)
    for part, key in blanks:
        del copies[id(part)][key]
        if part[key] == {}:
            part[key] = EMPTY
    for part, key, held in durations:
        copies[id(part)][key] = parse(encode(held))
    return copy
