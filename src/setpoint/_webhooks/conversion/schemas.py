"""What a conversion needs of a version's schema: its defaults, and which fields it declares."""

from typing import Any

from setpoint._model.schema import Schema

OPEN = "x-kubernetes-preserve-unknown-fields"
_OWN = ("apiVersion", "kind", "metadata")
_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int, float),
    "number": (int, float),
    "boolean": (bool,),
}


def schema_of(key: str, schema: Schema) -> Schema | None:
    found = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    return found if isinstance(found, dict) else None


def with_defaults(value: Any, schema: Schema) -> Any:
    if type(value) is list:
        return [with_defaults(each, schema.get("items", {})) for each in value]
    if type(value) is not dict:
        return value
    defaults = {
        key: each["default"] for key, each in schema.get("properties", {}).items() if "default" in each
    }
    return {k: with_defaults(each, schema_of(k, schema) or {}) for k, each in {**defaults, **value}.items()}


def declared(value: Any, schema: Schema, *, root: bool = True) -> Any:
    """Without what the schema has no room for. One such field makes the server erase `managedFields`."""
    if type(value) is list and "items" in schema:
        return [declared(each, schema["items"], root=False) for each in value if _fits(each, schema["items"])]
    if type(value) is not dict:
        return value
    is_object = root or schema.get("x-kubernetes-embedded-resource")
    is_open = schema.get(OPEN) or schema.get("additionalProperties") is True
    result = {}
    for key, each in value.items():
        inner = schema_of(key, schema)
        if (is_object and key in _OWN) or (inner is None and is_open):
            result[key] = each
        elif inner is not None and _fits(each, inner):
            result[key] = declared(each, inner, root=False)
    return result


def _fits(value: Any, schema: Schema) -> bool:
    return value is None or "type" not in schema or type(value) in _TYPES[schema["type"]]
