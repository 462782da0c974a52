"""The CustomResourceDefinition of a model."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import msgspec.inspect as types
from msgspec import NODEFAULT

from setpoint._model import durations
from setpoint._model.conditions import Condition
from setpoint._model.errors import DefinitionError
from setpoint._model.meta import ObjectMeta
from setpoint._model.names import is_reserved
from setpoint._model.patterns import go_pattern
from setpoint._model.quantity import Quantity
from setpoint._model.resource import Resource, Untyped, declares
from setpoint._model.wire import to_json

Schema = dict[str, Any]

_OPEN = "x-kubernetes-preserve-unknown-fields"
_QUANTITY = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$"
_DECIMAL = r"^[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,9})?|NaN|Infinity)$"
_CLOCK = r"^([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])?$"
_UUID = r"^(.{32}|.{36})$"  # the format also takes some hyphens without the others
_PLAIN: dict[type, Schema] = {
    types.AnyType: {_OPEN: True},
    types.BoolType: {"type": "boolean"},
    types.IntType: {"type": "integer", "format": "int64"},
    types.FloatType: {"type": "number"},
    types.StrType: {"type": "string"},
    types.BytesType: {"type": "string", "format": "byte"},
    types.DateTimeType: {"type": "string", "format": "date-time"},
    types.DateType: {"type": "string", "format": "date"},
    types.UUIDType: {"type": "string", "format": "uuid", "pattern": _UUID},
    types.TimeType: {"type": "string", "pattern": _CLOCK},
    types.TimeDeltaType: {"type": "string", "pattern": durations.PATTERN},
    types.DecimalType: {"type": "string", "pattern": _DECIMAL},
}
_LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}
_METADATA_COLUMNS = {"creationTimestamp": "date", "deletionTimestamp": "date", "generation": "integer"}


def has_status(kind: type[Resource]) -> bool:
    return issubclass(kind, Untyped) or "status" in kind.__struct_encode_fields__


def crd_for(kind: type[Resource]) -> Schema:
    """The CRD of an external kind is a stand-in for tests: it keeps what the model leaves out."""
    group, _, version = kind.api_version.rpartition("/")
    if "." not in group:
        raise DefinitionError(
            f"{kind.__name__} cannot have a CRD: its API group needs a dot, as in example.com/v1"
        )
    schema = {"type": "object", _OPEN: True} if issubclass(kind, Untyped) else _root(kind)
    served: Schema = {"name": version, "served": True, "storage": True}
    if kind.__columns__:
        served["additionalPrinterColumns"] = _columns(kind, schema)
    if has_status(kind):
        served["subresources"] = {"status": {}}
    if kind.__scale__:
        served["subresources"] = {**served.get("subresources", {}), "scale": _scale(kind)}
    metadata: Schema = {"name": f"{kind.plural}.{group}"}
    if is_reserved(group):
        metadata["annotations"] = {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": {
            "group": group,
            "names": _names(kind),
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [{**served, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def fields_schema(kind: type[Resource]) -> Schema:
    """What the model declares beside its metadata, with its defaults, even if it is external."""
    if issubclass(kind, Untyped):
        return {"type": "object", _OPEN: True}
    schema = _Schemas(False).of(types.type_info(kind), kind.__name__)
    own = ("apiVersion", "kind", "metadata")
    properties = {name: each for name, each in schema["properties"].items() if name not in own}
    required = [name for name in schema.get("required", ()) if name not in own]
    return {"type": "object", "properties": properties, "required": required}


def _scale(kind: type[Resource]) -> Schema:
    paths, names = kind.__scale__, ("specReplicasPath", "statusReplicasPath", "labelSelectorPath")
    if isinstance(paths, str) or len(paths) not in (2, 3):
        raise DefinitionError(
            f'{kind.__name__} needs two or three paths, as in scale=(".spec.replicas", ".status.replicas")'
        )
    for path, roots in zip(paths, ((".spec.",), (".status.",), (".spec.", ".status.")), strict=False):
        if not (isinstance(path, str) and path.startswith(roots) and declares(kind, *path.split(".")[1:])):
            raise DefinitionError(
                f"{kind.__name__} has {path!r} in scale=; name one of its fields under {' or '.join(roots)}"
            )
    return dict(zip(names, paths, strict=False))


def _names(kind: type[Resource]) -> Schema:
    short = kind.__short_names__
    if isinstance(short, str):
        raise DefinitionError(f"{kind.__name__} needs a list of short names, as in short_names=[{short!r}]")
    for name in (kind.kind.lower(), kind.plural, *short):
        if not re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name):
            raise DefinitionError(
                f"{name!r} cannot be a name of {kind.__name__}; give kind= only letters and digits, "
                "and plural= and short_names= only lower-case ones"
            )
    names = {"kind": kind.kind, "plural": kind.plural, "singular": kind.kind.lower()}
    return {**names, "shortNames": list(short)} if short else names


def _root(kind: type[Resource]) -> Schema:
    try:
        info = types.type_info(kind)
    except (TypeError, NameError) as error:
        raise DefinitionError(f"{kind.__name__} has an annotation that cannot be used: {error}") from None
    schema = _Schemas(kind.__external__).of(info, kind.__name__)
    schema["properties"]["metadata"] = {"type": "object"}  # the server allows no more here
    required = schema.pop("required", [])
    if "status" in required and not kind.__external__:
        raise DefinitionError(
            f"{kind.__name__}.status is required, but a new object has none; give it a default"
        )
    required = [name for name in required if name not in ("metadata", "status")]
    return {**schema, "required": required} if required else schema


class _Schemas:
    def __init__(self, external: bool) -> None:
        self._external = external
        self._inside: list[type] = []

    def of(self, info: types.Type, where: str) -> Schema:
        match info:
            case types.Metadata():
                extra = dict(info.extra_json_schema or {})
                if examples := extra.pop("examples", None):
                    extra["example"] = to_json(examples[0])
                return {**self.of(info.type, where), **extra}
            case types.UnionType():
                return self._union(info, where)
            case types.StructType():
                return self._object(info)
            case types.LiteralType():
                return _enum(list(info.values))
            case types.EnumType():
                return _enum([member.value for member in info.cls])
            case types.CustomType() if info.cls is Quantity:
                return {**_int_or_string(), "pattern": _QUANTITY}
            case types.CustomType() if info.cls is object:
                return {_OPEN: True}
        schema = self._collection(info, where) or dict(_PLAIN.get(type(info), {}))
        if not schema:
            name = info.cls.__name__ if hasattr(info, "cls") else type(info).__name__
            raise DefinitionError(f"{where} is a {name}, which a CRD cannot hold; use a Model, or Json")
        return {**schema, **_limits(info, schema, where)}

    def _collection(self, info: types.Type, where: str) -> Schema | None:
        match info:
            case types.DictType():
                return {"type": "object", "additionalProperties": self._item(info.value_type, where)}
            case types.TupleType():
                first, *rest = [self._item(each, where) for each in info.item_types] or [{_OPEN: True}]
                items = first if all(each == first for each in rest) else {_OPEN: True, "nullable": True}
                size = len(info.item_types)
                return {"type": "array", "items": items, "minItems": size, "maxItems": size}
            case types.CollectionType():
                schema = {"type": "array", "items": self._item(info.item_type, where)}
                item = _bare(info.item_type)
                if isinstance(item, types.StructType) and issubclass(item.cls, Condition):
                    # So that each controller can apply its own conditions.
                    schema.update({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]})
                return schema
        return None

    def _item(self, info: types.Type, where: str) -> Schema:
        """In a list or map a null is a value. For a field it means "absent", and the server prunes it."""
        schema = self.of(info, where)
        if _admits_none(info):
            schema["nullable"] = True
        return schema

    def _union(self, info: types.UnionType, where: str) -> Schema:
        members = [self.of(each, where) for each in info.types if not isinstance(each, types.NoneType)]
        found = {member.get("type") for member in members}
        if len(members) == 1:
            return members[0]
        if found == {"integer", "string"}:
            schema = _int_or_string()
            if all("enum" in member for member in members):
                schema["enum"] = [value for member in members for value in member["enum"]]
            for member in members:  # each limit binds only values of its own type
                schema.update({k: v for k, v in member.items() if k not in ("type", "format", "enum")})
            return schema
        if found == {"integer", "number"}:
            return next(member for member in members if member["type"] == "number")
        # A structural schema has one type for a field, and one set of properties.
        return {"type": "object", _OPEN: True} if found == {"object"} else {_OPEN: True}

    def _object(self, info: types.StructType) -> Schema:
        model = info.cls
        if model in self._inside:  # a CRD's schema cannot refer to itself
            return {"type": "object", _OPEN: True}
        self._inside.append(model)
        properties: Schema = {}
        required = []
        if issubclass(model, Resource):
            properties.update(apiVersion={"type": "string"}, kind={"type": "string"})
        if info.tag_field is not None:
            properties[info.tag_field] = _enum([info.tag])
        for field in info.fields:
            schema = properties[field.encode_name] = self.of(field.type, f"{model.__name__}.{field.name}")
            # Where it is absent, a field with no default reads as None or empty if it can.
            has_default = field.name not in getattr(model, "__required__", ())
            default = _default(field) if has_default else None
            filled = (schema.get("minItems") or schema.get("minProperties")) and not _admits_none(field.type)
            if not has_default and _admits_none(field.type):
                schema["nullable"] = True
            if field.required or (filled and (not has_default or field.default_factory is NODEFAULT)):
                required.append(field.encode_name)
            elif default is not None and not self._external and model is not ObjectMeta:
                schema["default"] = default
        self._inside.pop()
        if issubclass(model, Condition) and not self._external:
            properties["status"].setdefault("enum", ["True", "False", "Unknown"])
        ours = model.__module__.startswith("setpoint._model.")  # whose docstrings speak of Python
        made = {
            "description": None if ours else inspect.cleandoc(model.__doc__ or ""),
            "type": "object",
            "required": required,
            "properties": properties,
            _OPEN: self._external,
        }
        return {key: value for key, value in made.items() if value}


def _bare(info: types.Type) -> types.Type:
    return _bare(info.type) if isinstance(info, types.Metadata) else info


def _admits_none(info: types.Type) -> bool:
    info = _bare(info)
    if isinstance(info, types.UnionType):
        return any(map(_admits_none, info.types))
    return isinstance(info, (types.AnyType, types.NoneType))


def _int_or_string() -> Schema:
    return {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}


def _enum(values: list[Any]) -> Schema:
    found = set(map(type, values))
    if found == {int, str}:
        return {**_int_or_string(), "enum": values}
    name = {str: "string", int: "integer", bool: "boolean"}.get(found.pop())
    return {"type": name, "enum": values} if name and not found else {_OPEN: True, "enum": values}


def _default(field: types.Field) -> Any:
    """The default as JSON, or None. A factory that makes a new value each time gives the server none."""
    if field.default_factory is NODEFAULT:
        return None  # the model keeps only None and the empty collections as plain defaults
    make = field.default_factory
    return to_json(make()) if isinstance(make, type) or make() is make() else None


def _limits(info: types.Type, schema: Schema, where: str) -> Schema:
    """What `msgspec.Meta` asks for."""
    limits: Schema = {}
    for name, key in (("ge", "minimum"), ("gt", "minimum"), ("le", "maximum"), ("lt", "maximum")):
        if (bound := getattr(info, name, None)) is not None:
            limits[key] = bound
            if name.endswith("t"):
                limits[f"exclusive{key.title()}"] = True
    if (step := getattr(info, "multiple_of", None)) is not None:
        limits["multipleOf"] = step
    for end in ("min", "max"):
        if (length := getattr(info, f"{end}_length", None)) is not None:
            in_base64 = isinstance(info, types.BytesType)
            limits[end + _LENGTHS[schema["type"]]] = -(-length // 3) * 4 if in_base64 else length
    if (pattern := getattr(info, "pattern", None)) is not None:
        limits["pattern"] = go_pattern(pattern, where)
    return limits


def _columns(kind: type[Resource], schema: Schema) -> list[Schema]:
    if not isinstance(kind.__columns__, Mapping):
        raise DefinitionError(f'{kind.__name__} needs a mapping, as in columns={{"Size": ".spec.size"}}')
    paths = {heading: "." + path.removeprefix(".") for heading, path in kind.__columns__.items()}
    if not any(heading.lower() == "age" for heading in paths):  # kubectl shows it only if there are no others
        paths["Age"] = ".metadata.creationTimestamp"
    return [
        {"name": heading, "type": _column_type(kind, heading, path, schema), "jsonPath": path}
        for heading, path in paths.items()
    ]


def _column_type(kind: type[Resource], heading: str, path: str, schema: Schema) -> str:
    if path.startswith(".metadata."):
        return _METADATA_COLUMNS.get(path.removeprefix(".metadata."), "string")
    for step in re.findall(r"\[[^\]]*\]|(?:\\.|[^.\[])+", path):
        if step.startswith("[") and "items" in schema:
            schema = schema["items"]
        elif (name := step.strip("[]'\"")) in schema.get("properties", ()):
            schema = schema["properties"][name]
        elif "additionalProperties" in schema:
            schema = schema["additionalProperties"]
        elif schema.get(_OPEN) or name == "*":
            return "string"
        else:
            known = ", ".join(schema.get("properties", ())) or "none"
            raise DefinitionError(
                f"the column {heading} of {kind.__name__} shows {path}, but there is no field {name}; "
                f"use the names on the wire (there: {known})"
            )
    if schema.get("format") == "date-time":
        return "date"
    return str(schema["type"]) if schema.get("type") in ("integer", "number", "boolean") else "string"
