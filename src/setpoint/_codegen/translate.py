"""OpenAPI schemas to classes: what built-in kinds and CRDs have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from setpoint._codegen.names import field_names, pascal_case, singular
from setpoint._codegen.source import Attribute, Class
from setpoint._model.annotations import SENT_WHEN_EMPTY

Schema = Mapping[str, Any]
Path = tuple[str, ...]
"""The names of the fields that lead to a schema, as they would stand in the name of a class."""

ENVELOPE = ("apiVersion", "kind", "metadata")

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_FORMATS = {"date-time": "datetime", "byte": "bytes"}
_CLASS_KEYWORDS = ("api_version", "kind", "metadata", "namespaced", "plural")


class Translator(ABC):
    """Collects the classes of one module, each after those that it uses.

    An enum is a `str`, so that a value added later still decodes. A default of the server's is not the
    model's, so that an apply sends, and comes to own, only what was set.
    """

    def __init__(self) -> None:
        self.classes: list[Class] = []

    @abstractmethod
    def special(self, schema: Schema, path: Path) -> str | None:
        """The annotation of what is no scalar, list or map. This is where classes are added."""

    @abstractmethod
    def may_be_absent(self, schema: Schema, annotation: str) -> bool:
        """Whether a field that its schema requires is optional all the same."""

    def describe(self, schema: Schema) -> str:
        return ""

    def annotation(self, schema: Schema, path: Path) -> str:
        if (found := self.special(schema, path)) is not None:
            return found
        kind = schema.get("type", "")
        if kind == "array":
            return f"tuple[{self._item(schema.get('items'), path)}, ...]"
        if kind == "object" and isinstance(schema.get("additionalProperties"), Mapping):
            return f"Mapping[str, {self._item(schema['additionalProperties'], path)}]"
        if kind == "string":
            return _FORMATS.get(schema.get("format", ""), "str")
        return _SCALARS.get(kind, "Json")

    def _item(self, schema: Schema | None, path: Path) -> str:
        annotation = self.annotation(schema or {}, (*path[:-1], singular(path[-1])))
        nullable = schema and schema.get("nullable") and annotation != "Json"
        return f"{annotation} | None" if nullable else annotation

    def attributes(self, schema: Schema, path: Path, *, resource: bool = False) -> tuple[Attribute, ...]:
        properties = {
            name: each for name, each in schema["properties"].items() if not (resource and name in ENVELOPE)
        }
        names = field_names(properties, _CLASS_KEYWORDS if resource else ())
        made = []
        for wire_name, each in properties.items():
            annotation = self.annotation(each, (*path, pascal_case(wire_name)))
            is_collection = annotation.startswith(("tuple[", "Mapping["))
            optional = annotation if annotation == "Json" else f"{annotation} | None"
            default: str | None
            if wire_name in (schema.get("required") or ()) and not self.may_be_absent(each, annotation):
                annotation, default = optional if each.get("nullable") else annotation, None
            elif is_collection and each.get("default"):
                annotation, default = f'Annotated[{optional}, "{SENT_WHEN_EMPTY}"]', "None"
            elif is_collection:
                default = "()" if annotation.startswith("tuple[") else "{}"
            else:
                annotation, default = optional, "None"
            made.append(Attribute(names[wire_name], wire_name, annotation, default, self.describe(each)))
        return tuple(made)


def kind_keywords(
    name: str, api_version: str, kind: str, plural: str, namespaced: bool
) -> tuple[tuple[str, str | bool], ...]:
    keywords: dict[str, str | bool] = {"api_version": api_version}
    if kind != name:
        keywords["kind"] = kind
    keywords["plural"] = plural
    if not namespaced:
        keywords["namespaced"] = False
    return (*keywords.items(), ("external", True))
