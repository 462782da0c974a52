"""The CustomResourceDefinition of a model."""

from collections.abc import Sequence
from typing import Any

from msgspec import NODEFAULT

from setpoint._model.annotations import Shape
from setpoint._model.base import fields_of
from setpoint._model.errors import DefinitionError
from setpoint._model.resource import Resource, Untyped, group_of

Schema = dict[str, Any]

_ANYTHING: Schema = {"x-kubernetes-preserve-unknown-fields": True}
_INT_OR_STRING: Schema = {
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "x-kubernetes-int-or-string": True,
}
_SCALARS: dict[type, Schema] = {
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    bytes: {"type": "string", "format": "byte"},
}


def crd_for(kind: type[Resource]) -> Schema:
    group, version = group_of(kind.api_version), kind.api_version.rpartition("/")[2]
    if "." not in group:
        raise DefinitionError(
            f"{kind.__name__} cannot have a CRD: its API group needs a dot, as in example.com/v1"
        )
    if issubclass(kind, Untyped):
        schema, has_status = {"type": "object", **_ANYTHING}, True
    else:
        schema = _schema(Shape("model", kind, False), ())
        schema["properties"]["metadata"] = {"type": "object"}
        schema["required"].remove("metadata")
        has_status = "status" in schema["properties"]
    served: Schema = {"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    if has_status:
        served["subresources"] = {"status": {}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{group}"},
        "spec": {
            "group": group,
            "names": {"kind": kind.kind, "plural": kind.plural, "singular": kind.kind.lower()},
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [served],
        },
    }


def _schema(shape: Shape, inside: Sequence[type]) -> Schema:
    if shape.form == "model":
        if shape.type in inside:  # a CRD's schema cannot refer to itself
            return {"type": "object", **_ANYTHING}
        fields = fields_of(shape.type)
        properties = {field.wire_name: _schema(field.shape, (*inside, shape.type)) for field in fields}
        required = [field.wire_name for field in fields if field.default is NODEFAULT]
        return {"type": "object", "properties": properties, **({"required": required} if required else {})}
    if shape.form == "tuple":
        return {"type": "array", "items": _schema(shape.parts[0], inside)}
    if shape.form == "map":
        return {"type": "object", "additionalProperties": _schema(shape.parts[0], inside)}
    if shape.form in ("time", "microtime"):
        return {"type": "string", "format": "date-time"}
    if shape.form == "quantity" or {part.type for part in shape.parts} == {int, str}:
        return dict(_INT_OR_STRING)
    return dict(_SCALARS.get(shape.type, _ANYTHING))
