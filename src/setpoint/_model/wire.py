"""Models to JSON and back."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

import msgspec

from setpoint._model.annotations import Shape
from setpoint._model.base import Field, Model, fields_of
from setpoint._model.errors import DecodeError
from setpoint._model.frozen import EMPTY
from setpoint._model.quantity import Quantity
from setpoint._model.resource import Resource, Untyped, path_of

M = TypeVar("M", bound=Model)


def _encode_other(value: object) -> object:
    if isinstance(value, Quantity):
        return value._written
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


def _decode_other(kind: type, value: Any) -> Any:
    if kind is Quantity:
        return Quantity(value)
    raise TypeError(f"a model cannot hold a {kind.__name__}")


encode = msgspec.json.Encoder(enc_hook=_encode_other).encode
parse: Callable[[bytes | msgspec.Raw], Any] = msgspec.json.Decoder().decode


def to_json(value: object) -> Any:
    """Any value that a model can hold, as plain dicts and lists."""
    if isinstance(value, Untyped):
        return parse(encode(value.body))
    data = parse(encode(value))
    if isinstance(value, Model):
        kind = type(value)
        if _is_irregular(kind):
            _tidy(value, data)
        if isinstance(value, Resource) and hasattr(kind, "api_version"):
            return {"apiVersion": value.api_version, "kind": value.kind, **data}
    return data


def to_dict(obj: Model) -> dict[str, Any]:
    """The object as it goes on the wire, in plain dicts and lists that you may change."""
    if not isinstance(obj, Model):
        raise TypeError(f"to_dict takes a Model, not a {type(obj).__name__}")
    data: dict[str, Any] = to_json(obj)
    return data


def from_dict(kind: type[M], data: Mapping[str, Any], /) -> M:
    """A model from its wire form. Raises `DecodeError`, naming the field, if it does not fit."""
    if issubclass(kind, Resource) and isinstance(data, Mapping):
        found, expected = data.get("kind"), getattr(kind, "kind", None)
        if found and expected and found != expected:
            raise DecodeError(f"expected a {expected}, but this object's kind is {found}")
    return decoder_for(kind)(encode(data))


_decoders: dict[type[Model], Callable[[bytes], Any]] = {}


def decoder_for(kind: type[M]) -> Callable[[bytes], M]:
    """Turns JSON text into a `kind`. Made once per model."""
    return _decoders.get(kind) or _decoders.setdefault(kind, _make_decoder(kind))


def _make_decoder(kind: type[Model]) -> Callable[[bytes], Any]:
    direct: Callable[[bytes], Any]
    if issubclass(kind, Untyped):
        direct = lambda raw: kind(body=parse(raw))  # noqa: E731
    else:
        direct = msgspec.json.Decoder(kind, dec_hook=_decode_other).decode
    whole = Shape("model", kind, False)
    irregular = _is_irregular(kind)

    def decode(raw: bytes) -> Any:
        if not irregular:
            try:
                return direct(raw)
            except (ValueError, TypeError, AttributeError):
                pass  # Go writes null for a nil list; most objects have none, so look only now
        data = parse(raw)
        try:
            return direct(encode(data if issubclass(kind, Untyped) else _without_nulls(data, whole)))
        except (ValueError, TypeError, AttributeError) as error:
            raise DecodeError(_explain(kind, data, str(error))) from None

    return decode


def _explain(kind: type[Model], data: Any, problem: str) -> str:
    problem, _, path = problem.partition(" - at `$")
    path = path.rstrip("`").lstrip(".")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        path, problem = f"{path}.{missing[1]}".lstrip("."), "is missing, and the model requires it"
    subject = "the data"
    if isinstance(data, dict) and isinstance(meta := data.get("metadata"), dict) and meta.get("name"):
        subject = f"{getattr(kind, 'kind', 'object')} {path_of(meta.get('namespace'), meta['name'])}"
    return f"{subject} does not fit the model {kind.__name__}: {path + ': ' if path else ''}{problem}"


def _without_nulls(data: Any, shape: Shape) -> Any:
    """Drops each null that stands for a default. Those inside `Json` are values, and stay."""
    if shape.form == "model" and isinstance(data, dict):
        return {
            field.wire_name: _without_nulls(data[field.wire_name], field.shape)
            for field in fields_of(shape.type)
            if data.get(field.wire_name) is not None
        }
    if shape.form not in ("map", "tuple") or len(shape.parts) > 1:
        return data
    item = shape.parts[0]
    if data is None and not shape.optional:
        return {} if shape.form == "map" else []
    keeps_null = item.optional or item.form in ("map", "tuple")
    if isinstance(data, dict):
        return {k: _without_nulls(v, item) for k, v in data.items() if keeps_null or v is not None}
    return [_without_nulls(each, item) for each in data] if isinstance(data, list) else data


def _needs_tidying(field: Field) -> bool:
    shape = field.shape
    if shape.form in ("tuple", "map") and (shape.optional or field.default not in ((), EMPTY)):
        return True
    return shape.form == "microtime" or (shape.optional and field.default is not None)


@cache
def _is_irregular(kind: type[Model]) -> bool:
    """Whether msgspec alone would get this model, or one inside it, wrong. Few are."""
    seen, waiting = set(), [Shape("model", kind, False)]
    while waiting:
        shape = waiting.pop()
        waiting.extend(shape.parts)
        if shape.form == "model" and shape.type not in seen:
            seen.add(shape.type)
            if any(map(_needs_tidying, fields_of(shape.type))):
                return True
            waiting.extend(field.shape for field in fields_of(shape.type))
    return False


def _tidy(value: Any, data: Any) -> None:
    if isinstance(value, Model):
        for field in fields_of(type(value)):
            held = getattr(value, field.name)
            if held is None or (field.shape.form in ("tuple", "map") and not held):
                data.pop(field.wire_name, None)
            elif field.shape.form == "microtime":
                data[field.wire_name] = held.isoformat(timespec="microseconds").replace("+00:00", "Z")
            elif field.shape.form != "json":
                _tidy(held, data.get(field.wire_name))
    elif isinstance(value, tuple):
        for held, item in zip(value, data, strict=True):
            _tidy(held, item)
    elif isinstance(value, dict):
        for held, item in zip(value.values(), data.values(), strict=True):
            _tidy(held, item)
