"""Changed copies, checked at run time because no type checker can see through `**changes`."""

from datetime import datetime
from functools import cache
from typing import Any, TypeVar

import msgspec

from setpoint._model.annotations import Shape
from setpoint._model.base import Field, Model, fields_of
from setpoint._model.meta import ObjectMeta
from setpoint._model.resource import FROM_BODY, Untyped

M = TypeVar("M", bound=Model)


@cache
def _by_name(kind: type[Model]) -> dict[str, Field]:
    return {field.name: field for field in fields_of(kind)}


def replace(obj: M, /, **changes: Any) -> M:
    """A copy of `obj` with some fields changed. An unknown field or a wrong type raises `TypeError`."""
    if not isinstance(obj, Model):
        raise TypeError(f"replace takes a Model, not {type(obj).__name__}")
    kind = type(obj)
    fields = _by_name(kind)
    for name in changes:
        if name not in fields:
            raise TypeError(f"{kind.__name__} has no field {name!r}; it has {', '.join(fields)}")
    copy = msgspec.structs.replace(obj, **(_in_step(obj, changes) if isinstance(obj, Untyped) else changes))
    for name in changes:
        if problem := _misfit(getattr(copy, name), fields[name].shape):
            raise TypeError(f"{kind.__name__}.{name} {problem}")
    return copy


def _in_step(obj: Untyped, changes: dict[str, Any]) -> dict[str, Any]:
    """An untyped object holds its metadata twice; the copy that was changed wins."""
    body = changes.get("body", obj.body) or {}
    if "metadata" not in changes:
        return {**changes, "metadata": FROM_BODY} if "metadata" in body else changes
    declared = ObjectMeta.__struct_encode_fields__
    rest = {key: value for key, value in body.get("metadata", {}).items() if key not in declared}
    return {**changes, "body": {**body, "metadata": rest}}


def _misfit(value: Any, shape: Shape) -> str | None:
    if shape.form == "json" or (value is None and shape.optional):
        return None
    if shape.form in ("tuple", "map"):
        items = () if len(shape.parts) > 1 else value.values() if shape.form == "map" else value
        return next(filter(None, (_misfit(item, shape.parts[0]) for item in items)), None)
    if shape.form == "union":
        problems = [_misfit(value, part) for part in shape.parts if part.form not in ("tuple", "map")]
        fits = None in problems or len(problems) < len(shape.parts)
        return None if fits else f"takes {shape.type}, not {type(value).__name__}"
    expected = datetime if shape.form in ("time", "microtime") else shape.type
    if not isinstance(expected, type):
        return None
    allowed = (int, float) if expected is float else expected
    if isinstance(value, allowed) and (expected is bool or not isinstance(value, bool)):
        return None
    return f"takes {expected.__name__}, not {type(value).__name__}"
