"""A module of models for custom resources, meant to be read and cut down by hand."""

import builtins
import json
import keyword
import re
from collections.abc import Sequence

from setpoint._codegen.definitions import Definition
from setpoint._codegen.names import first_free, pascal_case, snake_case
from setpoint._codegen.source import HOMES, Class, render
from setpoint._codegen.translate import Path, Schema, Translator, kind_keywords
from setpoint._model.conditions import Condition

_DESCRIPTION_LENGTH = 240
_OPEN = "x-kubernetes-preserve-unknown-fields"
_KEEPS_MORE = "The server keeps further fields here. Declare those that you need."
_UNSPEAKABLE = re.compile(r'["\\\x00-\x1f]')  # msgspec refuses these in the name of a field

_CONDITION = {
    **dict.fromkeys(("type", "status", "reason", "message"), "string"),
    "lastTransitionTime": "date-time",
    "observedGeneration": "integer",
}


def module_for(definitions: Sequence[Definition]) -> str:
    module = _Module()
    # Kinds choose their names before any part does.
    kinds = [
        (module.name_kind(each, version), each, version) for each in definitions for version in each.versions
    ]
    for name, _, _ in kinds:
        module.reserve_parts_of(name)
    for name, definition, version in kinds:
        module.add_kind(name, definition, version)
    groups = ", ".join(dict.fromkeys(each.group for each in definitions))
    return render(f"Models of {groups}, written by `setpoint models`.", module.classes)


class _Module(Translator):
    def __init__(self) -> None:
        super().__init__()
        self._taken = {*HOMES, *dir(builtins), *keyword.kwlist, "I", "O"}
        self._parts: dict[object, str] = {}
        self._reserved: dict[Path, str] = {}
        self._kind: tuple[str, str] = ("", "")  # the group and kind that is being added

    def _claim(self, candidates: list[str]) -> str:
        name = first_free(candidates, self._taken)
        self._taken.add(name)
        return name

    def name_kind(self, definition: Definition, version: str) -> str:
        name = pascal_case(definition.kind)
        if version != next(iter(definition.versions)):
            name += version.capitalize().replace("-", "")
        return self._claim([name, pascal_case(definition.group.partition(".")[0]) + name])

    def reserve_parts_of(self, kind: str) -> None:
        """So that `SignerSpec` is the spec of Signer, whatever fields other kinds have."""
        self._reserved.update({(kind, part): self._claim([kind + part]) for part in ("Spec", "Status")})

    def add_kind(self, name: str, definition: Definition, version: str) -> None:
        self._kind = definition.group, definition.kind
        schema = definition.versions[version]
        properties = dict(schema.get("properties", {}))
        if schema.get(_OPEN) or schema.get("additionalProperties"):
            properties = {"spec": {}, "status": {}, **properties}
        doc = _summary(schema)
        if left_out := list(filter(_UNSPEAKABLE.search, properties)):
            doc += f" Left out, since no field can have such a name: {json.dumps(left_out)}."
        properties = {key: each for key, each in properties.items() if key not in left_out}
        attributes = self.attributes({**schema, "properties": properties}, (name,), resource=True)
        group, kind, plural, namespaced, _ = definition
        keywords = kind_keywords(name, f"{group}/{version}", kind, plural, namespaced)
        self.classes.append(Class(name, "Resource", attributes, keywords, doc.strip()))

    def special(self, schema: Schema, path: Path) -> str | None:
        if schema.get("x-kubernetes-int-or-string"):
            return "Quantity" if "[KMGTPE]i" in schema.get("pattern", "") else "int | str"
        properties = schema.get("properties")
        if not properties or schema.get("type", "object") != "object":
            return None
        if schema.get("additionalProperties") or any(map(_UNSPEAKABLE.search, properties)):
            return "Json"  # a class could not hold all that the schema names
        if schema.get("x-kubernetes-embedded-resource"):
            envelope = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}}
            return self._part(
                "Model", {**schema, "properties": {**envelope, **properties, "metadata": {}}}, path
            )
        if schema.get(_OPEN):
            return self._part("Model", schema, path)
        if _is_selector(properties):
            return "LabelSelector"
        if not _is_condition(schema):
            return self._part("Model", schema, path)
        more = {name: each for name, each in properties.items() if name not in _CONDITION}
        return self._part("Condition", {**schema, "properties": more}, path) if more else "Condition"

    def _part(self, base: str, schema: Schema, path: Path) -> str:
        """Parts that are alike in name and content share a class, unless it bears another kind's name."""
        attributes = self.attributes(schema, path)
        kind, own = path[0], path[-1]
        for_all = own, base, attributes
        for_this_kind = self._kind, for_all
        if name := self._parts.get(for_this_kind) or (len(path) > 2 and self._parts.get(for_all)):
            return name
        neutral = [each for each in (own, path[-2] + own) if len(path) > 2 and len(each) <= 40]
        name = self._reserved.pop(path, None) or self._claim([*neutral, kind + own])
        self._parts[for_all if name in neutral else for_this_kind] = name
        self.classes.append(Class(name, base, attributes, doc=_KEEPS_MORE if schema.get(_OPEN) else ""))
        return name

    def may_be_absent(self, schema: Schema, annotation: str) -> bool:
        return "default" in schema

    def describe(self, schema: Schema) -> str:
        parts = [_summary(schema)]
        if values := schema.get("enum") or schema.get("items", {}).get("enum"):
            parts.append(
                f"Known values: {', '.join(json.dumps(each, ensure_ascii=False) for each in values)}."
            )
        if (
            len(default := json.dumps(schema.get("default"), ensure_ascii=False)) <= 60
            and "default" in schema
        ):
            parts.append(f"The server's default is {default}.")
        return " ".join(parts).strip()


def _summary(schema: Schema) -> str:
    """The first sentences of the description. `kubectl explain` has the rest."""
    paragraph = " ".join(re.split(r"\n\s*\n", str(schema.get("description", "")).strip())[0].split())
    text, *sentences = re.split(r"(?<=[a-z)]{2}\.) (?=[A-Z])", paragraph)
    for sentence in sentences:
        if len(text) + len(sentence) > _DESCRIPTION_LENGTH:
            break
        text += f" {sentence}"
    return f"{text}." if text[-1:].isalnum() else text


def _forms(properties: Schema) -> dict[str, str | None]:
    return {
        name: "date-time" if each.get("format") == "date-time" else each.get("type")
        for name, each in properties.items()
    }


def _is_selector(properties: Schema) -> bool:
    if _forms(properties) != {"matchLabels": "object", "matchExpressions": "array"}:
        return False
    label = properties["matchLabels"].get("additionalProperties")
    term = properties["matchExpressions"].get("items", {})
    return (
        isinstance(label, dict)
        and label.get("type") == "string"
        and _forms(term.get("properties", {})) == {"key": "string", "operator": "string", "values": "array"}
        and {"key", "operator"} <= set(term.get("required", ()))
    )


def _is_condition(schema: Schema) -> bool:
    """Whether `Condition` fits, so that `with_condition` can be used."""
    forms = {"observedGeneration": "integer", **_forms(schema["properties"])}
    others = {snake_case(name) for name in forms if name not in _CONDITION}
    return (
        _CONDITION.items() <= forms.items()
        and {"type", "status"} <= set(schema.get("required", ()))
        and others.isdisjoint(Condition.__struct_fields__)
    )
