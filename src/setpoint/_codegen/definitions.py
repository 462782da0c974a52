"""What a CustomResourceDefinition says of its kind, checked as far as generating models needs."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from setpoint._codegen.translate import Schema
from setpoint._model.errors import UsageError
from setpoint._yaml.documents import Document

_LABEL = r"[a-z]([-a-z0-9]*[a-z0-9])?"
_NOUNS = {str: "text", bool: "true or false", list: "a list", dict: "a mapping"}
_KEYWORDS = {"type": str, "format": str, "pattern": str, "required": list, "enum": list, "properties": dict}
_TYPES = ("", "object", "array", "string", "integer", "number", "boolean")


class Definition(NamedTuple):
    group: str
    kind: str
    plural: str
    namespaced: bool
    versions: dict[str, Schema]  # those that are served, the stored one first


class _Misfit(Exception):
    pass


def definitions_in(documents: Iterable[Document]) -> list[Definition]:
    """Other kinds of object are passed over, so that a whole install bundle can be read."""
    found: dict[tuple[str, str], tuple[Definition, str]] = {}
    for data, where in documents:
        if not isinstance(data.get("kind"), str):
            raise UsageError(f"{where}: this has no kind; expected a CustomResourceDefinition")
        if data["kind"] != "CustomResourceDefinition":
            continue
        try:
            definition = _definition(data)
        except _Misfit as error:
            raise UsageError(f"{where}: {error}") from None
        first, place = found.setdefault((definition.group, definition.kind), (definition, where))
        if first != definition:
            raise UsageError(
                f"{where}: {first.plural}.{first.group} is defined differently in {place}; give only one"
            )
    return [found[key][0] for key in sorted(found)]


def _take(holder: Mapping[str, Any], path: str, wanted: type, pattern: str = "(?s).*") -> Any:
    value = holder.get(path.rpartition(".")[2])
    if value is None:
        raise _Misfit(f"{path} is missing")
    if not isinstance(value, wanted):
        raise _Misfit(f"{path}: expected {_NOUNS[wanted]}, found {value!r:.60}")
    if isinstance(value, str) and not re.fullmatch(pattern, value):
        raise _Misfit(f"{path}: {value!r:.80} is not valid here; it must match {pattern}")
    return value


def _definition(data: Mapping[str, Any]) -> Definition:
    if data.get("apiVersion") != "apiextensions.k8s.io/v1":
        raise _Misfit(f"apiVersion is {data.get('apiVersion')!r:.60}; only apiextensions.k8s.io/v1 is read")
    spec = _take(data, "spec", dict)
    names = _take(spec, "spec.names", dict)
    served = []
    for number, version in enumerate(_take(spec, "spec.versions", list)):
        path = f"spec.versions[{number}]"
        if not isinstance(version, dict):
            raise _Misfit(f"{path}: expected a mapping, found {version!r:.60}")
        if _take(version, f"{path}.served", bool):
            schema = _take(_take(version, f"{path}.schema", dict), f"{path}.schema.openAPIV3Schema", dict)
            checked = _checked(schema, f"{path}.schema.openAPIV3Schema")
            served.append((not version.get("storage"), _take(version, f"{path}.name", str, _LABEL), checked))
    return Definition(
        _take(spec, "spec.group", str, r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?"),
        _take(names, "spec.names.kind", str, r"[A-Za-z][-A-Za-z0-9]*"),
        _take(names, "spec.names.plural", str, _LABEL),
        _take(spec, "spec.scope", str, "Namespaced|Cluster") == "Namespaced",
        {name: schema for _, name, schema in sorted(served, key=lambda each: each[0])},
    )


def _checked(given: Any, path: str) -> Schema:
    """The schema without its null keywords, which the server takes for absent."""
    if not isinstance(given, dict | None):
        raise _Misfit(f"{path}: expected a schema, found {given!r:.60}")
    schema = {key: value for key, value in (given or {}).items() if value is not None}
    for key in _KEYWORDS.keys() & schema.keys():
        _take(schema, f"{path}.{key}", _KEYWORDS[key])
    if schema.get("type", "") not in _TYPES:
        raise _Misfit(f"{path}.type: {schema['type']!r:.60} is not one of {', '.join(_TYPES[1:])}")
    if not all(isinstance(name, str) for name in schema.get("required", ())):
        raise _Misfit(f"{path}.required: expected names; quote those such as `y`, `on` and `1`")
    if "properties" in schema:
        schema["properties"] = {
            name: _checked(each, f"{path}.properties.{name}") for name, each in schema["properties"].items()
        }
    for key in ("items", "additionalProperties"):
        if key in schema and not (key != "items" and isinstance(schema[key], bool)):
            schema[key] = _checked(schema[key], f"{path}.{key}")
    return schema
