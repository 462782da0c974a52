"""What a CRD's schema does to an object: pruning, defaults, and the plain kinds of validation."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from setpoint.testing._simulator.server.shapes import Schema

_OWN = ("apiVersion", "kind", "metadata")
_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}
_LIMITS: dict[str, Callable[[Any, Any], bool]] = {
    "minimum": operator.ge,
    "maximum": operator.le,
    **dict.fromkeys(("minLength", "minItems", "minProperties"), lambda value, limit: len(value) >= limit),
    **dict.fromkeys(("maxLength", "maxItems", "maxProperties"), lambda value, limit: len(value) <= limit),
}


def _schema_of(key: str, schema: Schema) -> Schema | None:
    found = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    return found if isinstance(found, dict) else None


def _is_free(key: str, schema: Schema, root: bool) -> bool:
    """Whether the schema leaves this field's value alone."""
    if key in _OWN and (root or schema.get("x-kubernetes-embedded-resource")):
        return True
    is_open = schema.get("x-kubernetes-preserve-unknown-fields") or schema.get("additionalProperties") is True
    return bool(is_open) and _schema_of(key, schema) is None


def conformed(value: Any, schema: Schema, *, root: bool = True, keep_nulls: bool = False) -> Any:
    """Without unknown fields and needless nulls, and with defaults."""
    if type(value) is list and "items" in schema:
        return [conformed(item, schema["items"], root=False, keep_nulls=keep_nulls) for item in value]
    if type(value) is not dict:
        return value
    result = {}
    for key, each in value.items():
        inner = _schema_of(key, schema)
        if _is_free(key, schema, root):
            result[key] = each
        elif inner is None:
            continue
        elif each is not None or inner.get("nullable") or (keep_nulls and "default" not in inner):
            result[key] = conformed(each, inner, root=False, keep_nulls=keep_nulls)
    for key, inner in schema.get("properties", {}).items():
        if key not in result and "default" in inner:
            result[key] = conformed(inner["default"], inner, root=False)
    return result


def misfits(value: Any, schema: Schema, path: str = "") -> Iterator[str]:
    """The fields that are not declared, or of the wrong type. An apply that has one is refused."""
    if value is not None and "type" in schema and type(value) not in _TYPES[schema["type"]]:
        yield path
    elif type(value) is list and "items" in schema:
        for item in value:
            yield from misfits(item, schema["items"], f"{path}[]")
    elif type(value) is dict:
        for key, each in value.items():
            if not _is_free(key, schema, not path):
                inner = _schema_of(key, schema)
                yield from [f"{path}.{key}"] if inner is None else misfits(each, inner, f"{path}.{key}")


def problems(value: Any, schema: Schema, path: str = "") -> Iterator[str]:
    """Types, required fields, enums and bounds. Nothing else is checked."""
    if value is None and schema.get("nullable"):
        return
    where = path.lstrip(".")
    if "type" in schema and type(value) not in _TYPES[schema["type"]]:
        yield f"{where}: Invalid value: must be of type {schema['type']}"
        return
    if "enum" in schema and value not in schema["enum"]:
        yield f"{where}: Unsupported value: {value!r}: supported values: {schema['enum']}"
    for word in sorted(_LIMITS.keys() & schema.keys()) if "type" in schema else ():
        exclusive = schema.get(f"exclusive{word.title()}")
        if not _LIMITS[word](value, schema[word]) or (exclusive and value == schema[word]):
            yield f"{where}: Invalid value: its {'exclusive ' if exclusive else ''}{word} is {schema[word]}"
    if type(value) is list and "items" in schema:
        for at, item in enumerate(value):
            yield from problems(item, schema["items"], f"{path}[{at}]")
    elif type(value) is dict:
        for key in schema.get("required", ()):
            if key not in value:
                yield f"{path}.{key}: Required value".lstrip(".")
        for key, each in value.items():
            if inner := _schema_of(key, schema):
                yield from problems(each, inner, f"{path}.{key}")
