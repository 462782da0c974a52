"""How the parts of a kind merge: which maps are atomic, and which lists are sets or have keys.

`builtin.json` holds this for the built-in kinds. In it a shape is "map", "atomic map", "set", the name of a
struct, "atomic" for an atomic struct, or `[{key: default}, item]` for a list with keys.
`python -m tests.testing.simulator.builtin_table` writes it.
"""

import json
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

Schema = dict[str, Any]


@dataclass(eq=False, slots=True)
class Shape:
    fields: dict[str, "Shape"] = field(default_factory=dict)
    inner: "Shape | None" = None  # of a list's items, or of a map's other values
    closed: bool = False  # every key is a declared field, whether in `fields` or not
    atomic: bool = False
    is_set: bool = False
    keys: dict[str, Any] | None = None  # each with its default

    def of(self, key: str) -> "Shape":
        return self.fields.get(key) or self.inner or FREE

    def declares(self, key: str) -> bool:
        return self.closed or key in self.fields


FREE = Shape()
"""With no schema, maps merge by key and lists are replaced."""

_SIMPLE = {
    "map": FREE,
    "atomic map": Shape(atomic=True),
    "atomic": Shape(atomic=True, closed=True),
    "set": Shape(is_set=True),
}
_named: dict[str, Shape] = {}


@cache
def builtin_table() -> dict[str, Any]:
    table: dict[str, Any] = json.loads(files(__package__).joinpath("builtin.json").read_bytes())
    return table


def builtin_shape(notation: Any) -> Shape:
    if isinstance(notation, list):
        return Shape(keys=notation[0], inner=builtin_shape(notation[1]))
    if notation in _SIMPLE:
        return _SIMPLE[notation]
    if notation not in _named:
        shape = _named[notation] = Shape(closed=True)  # first, since a type may hold itself
        shape.fields = {key: builtin_shape(each) for key, each in builtin_table()["types"][notation].items()}
    return _named[notation]


def custom_shape(schemas: list[Schema]) -> Shape:
    """Of a custom kind. There are several schemas if it has several partial models."""
    shape = _shape(schemas)
    shape.fields["metadata"] = builtin_shape("meta.v1.ObjectMeta")
    return shape


def _shape(schemas: list[Schema]) -> Shape:
    shape = Shape()
    fields: dict[str, list[Schema]] = {}
    inner = []
    for schema in schemas:
        for name, each in schema.get("properties", {}).items():
            fields.setdefault(name, []).append(each)
        if isinstance(held := schema.get("items") or schema.get("additionalProperties"), dict):
            inner.append(held)
        shape.atomic |= schema.get("x-kubernetes-map-type") == "atomic"
        shape.is_set |= schema.get("x-kubernetes-list-type") == "set"
        if keys := schema.get("x-kubernetes-list-map-keys"):
            shape.keys = {key: schema["items"]["properties"][key].get("default") for key in keys}
    shape.fields = {name: _shape(each) for name, each in fields.items()}
    shape.inner = _shape(inner) if inner else None
    return shape
