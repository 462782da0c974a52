"""Models to JSON and back. msgspec does the work; this adds the conventions of Kubernetes that it lacks."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

import msgspec

from setpoint._model.annotations import SENT_WHEN_EMPTY, Shape
from setpoint._model.base import Field, Model, fields_of
from setpoint._model.durations import as_iso, duration_text
from setpoint._model.errors import DecodeError, UsageError
from setpoint._model.quantity import Quantity
from setpoint._model.resource import AnyKind, Resource, Untyped, is_secret, kind_of_manifest, path_of
from setpoint._model.rough_json import MAX_DEPTH, is_too_deep, masked
from setpoint._model.unconverted import refusing_stand_ins

M = TypeVar("M", bound=Model)

_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
_MISFITS = (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)
_QUOTES_NO_VALUE = r"Expected `[^`]*`(, got `[^`]*`)?|is missing.*|Invalid base64 encoded string"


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
        return _quantity(value) if type(value) is str else Quantity(value)
    raise TypeError(f"a model cannot hold a {kind.__name__}")


_quantity = lru_cache(maxsize=1024)(Quantity)  # a cluster has few different ones
_encode = msgspec.json.Encoder(enc_hook=_encode_other).encode
_parse = msgspec.json.Decoder().decode


def encode(value: object) -> bytes:
    try:
        return _encode(value)
    except RecursionError:
        raise UsageError(f"the value {_TOO_DEEP}, or holds itself") from None
    except UnicodeEncodeError:
        raise UsageError("a text holds half of a surrogate pair, which JSON cannot carry") from None


def parse(raw: bytes) -> Any:
    """JSON as plain dicts and lists that recursive code can walk. Raises nothing but `DecodeError`."""
    if is_too_deep(raw):
        raise DecodeError(f"the object {_TOO_DEEP}")
    try:
        return _parse(raw)
    except UnicodeDecodeError:
        raise DecodeError("the object holds text that is not UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise DecodeError(f"the object cannot be read: {error}") from None


def to_json(value: object) -> Any:
    """Any value that a model can hold, as plain dicts and lists."""
    if isinstance(value, Untyped):
        return parse(encode(value.body))
    data = parse(encode(value))
    if not isinstance(value, Model):
        return _tidy(value, data)
    kind = type(value)
    if has_field(kind, needs_tidying):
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
    if kind is AnyKind:
        if not isinstance(data, Mapping):
            raise DecodeError(f"a manifest is a mapping, not a {type(data).__name__}")
        kind = cast(type[M], kind_of_manifest(data))
    if issubclass(kind, Resource) and isinstance(data, Mapping):
        found, expected = data.get("kind"), getattr(kind, "kind", None)
        if found and expected and found != expected:
            raise DecodeError(f"expected a {expected}, but this object's kind is {found}")
    try:
        raw = encode(data)
    except UsageError as error:
        raise DecodeError(f"the data does not fit the model {kind.__name__}: {error}") from None
    return decoder_for(kind)(raw)


_decoders: dict[type[Model], Callable[[bytes], Any]] = {}


def decoder_for(kind: type[M]) -> Callable[[bytes], M]:
    """Turns JSON text into a `kind`. Made once per model."""
    return _decoders.get(kind) or _decoders.setdefault(kind, refusing_stand_ins(kind, _make_decoder(kind)))


def _make_decoder(kind: type[Model]) -> Callable[[bytes], Any]:
    direct: Callable[[bytes], Any]
    if issubclass(kind, Untyped):
        direct = lambda raw: kind(body=parse(raw))  # noqa: E731
    else:
        direct = msgspec.json.Decoder(kind, dec_hook=_decode_other).decode
    whole = Shape("model", kind, False)
    irregular = has_field(kind, _needs_preparing)

    def from_data(data: Any) -> Any:
        try:
            return direct(encode(data if issubclass(kind, Untyped) else _prepared(data, whole)))
        except _MISFITS as error:
            raise DecodeError(_explain(kind, data, str(error))) from None

    def decode(raw: bytes) -> Any:
        if not irregular:
            try:
                return direct(raw)
            except _MISFITS:
                pass  # Go writes null for a nil list; most objects have none, so look only now
        try:
            data = parse(raw)
        except DecodeError as error:
            return around_the_rough_parts(raw, str(error))
        return from_data(data)

    def around_the_rough_parts(raw: bytes, problem: str) -> Any:
        """A model that comes out the same under two masks declares nothing that was masked."""
        data = None
        with suppress(DecodeError):
            data = parse(masked(raw))
            if (model := from_data(data)) == from_data(parse(masked(raw, b"1"))):
                return model
        raise DecodeError(
            f"{_subject(kind, data)} does not fit the model {kind.__name__}: {problem}"
        ) from None

    return decode


def _subject(kind: type[Model], data: Any) -> str:
    if isinstance(data, dict) and isinstance(meta := data.get("metadata"), dict) and meta.get("name"):
        return f"{getattr(kind, 'kind', 'object')} {path_of(meta.get('namespace'), meta['name'])}"
    return "the data"


def _explain(kind: type[Model], data: Any, problem: str) -> str:
    if " - at `$" in problem:
        problem, _, path = problem.rpartition(" - at `$")
    else:
        path = ""
    path = path.rstrip("`").lstrip(".")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        path, problem = f"{path}.{missing[1]}".lstrip("."), "is missing, and the model requires it"
    if is_secret(kind) and not re.fullmatch(_QUOTES_NO_VALUE, problem):
        problem = "the model refuses the value, which is not shown"
    where = f"{path}: " if path else ""
    return f"{_subject(kind, data)} does not fit the model {kind.__name__}: {where}{problem}"


def _prepared(data: Any, shape: Shape) -> Any:
    """`data` as msgspec can read it: without each null that stands for a default, and with ISO durations.

    A null inside `Json` is a value, and stays.
    """
    if shape.form == "duration":
        return as_iso(data) if isinstance(data, str) else data
    if shape.form == "union":
        return next((_prepared(data, part) for part in shape.parts if _is_member_for(data, part)), data)
    if shape.form == "model" and isinstance(data, dict):
        tag = shape.type.__struct_config__.tag_field
        return ({tag: data[tag]} if tag in data else {}) | {
            field.wire_name: _prepared(data[field.wire_name], field.shape)
            for field in fields_of(shape.type)
            if data.get(field.wire_name) is not None
        }
    if shape.form not in ("map", "tuple"):
        return data
    if len(shape.parts) > 1:
        fits = isinstance(data, list) and len(data) == len(shape.parts)
        return list(map(_prepared, data, shape.parts)) if fits else data
    item = shape.parts[0]
    if data is None and not shape.optional:
        return {} if shape.form == "map" else []
    keeps_null = item.optional or item.form in ("map", "tuple")
    if isinstance(data, dict):
        return {k: _prepared(v, item) for k, v in data.items() if keeps_null or v is not None}
    return [_prepared(each, item) for each in data] if isinstance(data, list) else data


def _is_member_for(data: Any, shape: Shape) -> bool:
    """msgspec allows a union one member for each JSON type, or several models with tags."""
    if not isinstance(data, dict):
        return shape.form == ("duration" if isinstance(data, str) else "tuple")
    if shape.form != "model":
        return shape.form == "map"
    config = shape.type.__struct_config__
    return config.tag is None or bool(data.get(config.tag_field, config.tag) == config.tag)


@cache
def has_field(kind: type[Model], test: Callable[[Field], bool]) -> bool:
    """Whether the model, or one inside it, has a field that passes `test`. Most need no walk."""
    seen, waiting = set(), [Shape("model", kind, False)]
    while waiting:
        shape = waiting.pop()
        waiting.extend(shape.parts)
        if shape.form == "model" and shape.type not in seen:
            seen.add(shape.type)
            if any(map(test, fields_of(shape.type))):
                return True
            waiting.extend(field.shape for field in fields_of(shape.type))
    return False


def holds_duration(shape: Shape) -> bool:
    return shape.form == "duration" or any(map(holds_duration, shape.parts))


def _needs_preparing(field: Field) -> bool:
    return holds_duration(field.shape) or (field.shape.optional and field.default is not None)


def needs_tidying(field: Field) -> bool:
    shape = field.shape
    return _needs_preparing(field) or shape.form == "microtime" or (shape.optional and _is_collection(field))


def _is_collection(field: Field) -> bool:
    return field.shape.form in ("tuple", "map")


def _is_left_out(field: Field, held: object) -> bool:
    """None and an empty collection stay off the wire, unless their absence would mean something else."""
    if field.required:
        return False
    if held is None:
        return True
    return _is_collection(field) and not (held or field.default or SENT_WHEN_EMPTY in field.shape.extras)


def _tidy(value: Any, data: Any) -> Any:
    """Corrects `data`, which is what msgspec made of `value`, in place where it can."""
    if isinstance(value, Model):
        for field in fields_of(type(value)):
            held, key = getattr(value, field.name), field.wire_name
            if _is_left_out(field, held):
                data.pop(key, None)
            elif held is not None and field.shape.form == "microtime":
                data[key] = held.isoformat(timespec="microseconds").replace("+00:00", "Z")
            elif field.shape.form != "json" and key in data:
                data[key] = _tidy(held, data[key])
    elif isinstance(value, timedelta):
        return duration_text(value)
    elif isinstance(value, (tuple, list)):
        return list(map(_tidy, value, data))
    elif isinstance(value, dict):
        return dict(zip(data, map(_tidy, value.values(), data.values()), strict=False))
    return data
