"""Converts the parts of an object that the server makes while it works out what an apply removes.

Such a fragment may lack any field. The server only looks at which fields the answer has, and takes those that
it lacks out of the object. So the gaps are filled in two ways, and what differs between the two results stems
from a gap. If the function takes neither, the answer has every field, and nothing is taken out.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from setpoint._model.diff import same
from setpoint._model.schema import Schema
from setpoint._webhooks.conversion.schemas import declared, schema_of

Body = dict[str, Any]

_FORMATS = {
    "date-time": ("2001-01-01T00:00:00Z", "2002-02-02T00:00:00Z"),
    "date": ("2001-01-01", "2002-02-02"),
    "byte": ("YQ==", "Yg=="),
    "uuid": ("1" * 32, "2" * 32),
}
_TEXTS = (("1", "2"), ("a", "b"), ("1h", "2h"), ("1Gi", "2Gi"), ("01:00:00", "02:00:00"))


def may_be_fragment(body: Body, api_version: str, records: list[Any]) -> bool:
    """The server makes fragments only across versions, and leaves the whole object's `managedFields` on."""
    return any(
        each.get("apiVersion") != api_version or _lacks_any(body, {**each["fieldsV1"], "f:metadata": {}})
        for each in records
    )


def _lacks_any(value: Any, fields: dict[str, Any]) -> bool:
    held = value if type(value) is dict else {}
    named = ((name[2:], inner) for name, inner in fields.items() if name.startswith("f:"))
    return any(key not in held or _lacks_any(held[key], inner) for key, inner in named)


def has_gaps(body: Body, schema: Schema, *, required_only: bool = False) -> bool:
    return not same(body, _filled(body, schema, 0, required_only))


def converted_fragment(
    body: Body, source: Schema, target: Schema, convert: Callable[[Body], Body | None]
) -> Body:
    one, other = (convert(_filled(body, source, variant)) for variant in (0, 1))
    if one is None and other is None:
        return {**_everything(declared(body, target), target, sorted(set(_keys(body)))), **_meta(body)}
    found: Body = _common(one or other, other or one)
    return {**_meta(body), **found}


def _meta(body: Body) -> Body:
    return {"metadata": body["metadata"]}


def _filled(value: Any, schema: Schema, variant: int, required_only: bool = False) -> Any:
    if type(value) is list:
        return [_filled(each, schema.get("items", {}), variant, required_only) for each in value]
    if type(value) is not dict:
        return value
    result = {
        k: _filled(each, schema_of(k, schema) or {}, variant, required_only) for k, each in value.items()
    }
    for key, inner in schema.get("properties", {}).items():
        is_needed = key in schema.get("required", ()) or ("default" in inner and not required_only)
        if is_needed and result.get(key) is None and not (key in result and inner.get("nullable")):
            result[key] = _sample(inner, variant, inner.get("default"))
    return result


def _sample(schema: Schema, variant: int, default: Any = None) -> Any:
    """The two variants differ wherever the schema allows. The first is the default, if there is one."""
    if default is not None and not variant:
        return default
    if schema.get("type") == "object":
        held = default or {}
        inner = {key: _sample(schema_of(key, schema) or {}, variant, each) for key, each in held.items()}
        return _filled(inner, schema, variant)
    if schema.get("type") == "array":
        item = _sample(schema.get("items", {}), variant)
        return [*(default or ()), item] if default else [item] * schema.get("minItems", 0)
    choices = list(_choices(schema, default))
    return (
        next((each for each in choices if not same(each, default)), default)
        if default is not None
        else (choices[variant % len(choices)])
    )


def _choices(schema: Schema, default: Any) -> Iterator[Any]:
    if "enum" in schema:
        yield from schema["enum"]
    elif schema.get("type") == "boolean":
        yield from (False, True)
    elif schema.get("type") in ("integer", "number"):
        step = schema.get("multipleOf", 1)
        low = schema.get("minimum", min(1, schema.get("maximum", 2) - 1)) + bool(
            schema.get("exclusiveMinimum")
        )
        start = -(-low // step) * step
        yield from (start, min(start + step, schema.get("maximum", start + step)))
    elif schema.get("format") in _FORMATS:
        yield from _FORMATS[schema["format"]]
    else:
        texts = [tuple(each * schema.get("minLength", 1) or each for each in pair) for pair in _TEXTS]
        with suppress(re.error):  # the pattern is in Go's syntax
            texts = [each for each in texts if re.search(schema.get("pattern", ""), each[0])] or texts
        yield from texts[0]


def _common(one: Any, other: Any) -> Any:
    if type(one) is dict and type(other) is dict:
        found = {key: _common(each, other[key]) for key, each in one.items() if key in other}
        return {k: each for k, each in found.items() if each is not ... and (each != {} or one[k] == {})}
    if type(one) is list and type(other) is list and len(one) == len(other):
        items = list(map(_common, one, other))
        return ... if any(each is ... for each in items) else items
    return one if same(one, other) else ...


def _keys(value: Any) -> Iterator[str]:
    if type(value) is dict:
        for key, each in value.items():
            yield key
            yield from _keys(each)


def _everything(value: Any, schema: Schema, keys: list[str]) -> Any:
    """`value` with each field that the schema declares, and in each map, each of `keys`."""
    if schema.get("type") != "object":
        return _sample(schema, 0) if value is None else value
    held, entry = value if type(value) is dict else {}, schema.get("additionalProperties")
    entries = dict.fromkeys(keys, _everything(None, entry, [])) if isinstance(entry, dict) else {}
    fields = {
        key: _everything(held.get(key), each, keys) for key, each in schema.get("properties", {}).items()
    }
    return {**entries, **held, **fields}
