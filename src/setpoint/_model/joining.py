"""The one CRD that serves all of a kind's API versions."""

from collections.abc import Sequence
from typing import Any

from setpoint._model.errors import DefinitionError
from setpoint._model.resource import Resource
from setpoint._model.schema import Schema, crd_for
from setpoint._model.versions import rank, storage_version, versions_of


def joined_crd(models: Sequence[type[Resource]]) -> Schema:
    """One CRD for a kind's models. Of two models of one version, the later counts."""
    stored, crds = storage_version(models), [crd_for(each) for each in models]
    versions, first = dict[str, Schema](), models[0]
    for model, crd in zip(models, crds, strict=True):
        if (model.kind, model.plural, model.namespaced) != (first.kind, first.plural, first.namespaced):
            raise DefinitionError(
                f"{first.__name__} and {model.__name__} are versions of one kind; "
                "give them the same kind=, plural= and namespaced="
            )
        for name in versions_of(model):
            versions[name] = {**crd["spec"]["versions"][0], "name": name, "storage": name == stored}
    spec = {**crds[0]["spec"], "versions": [versions[name] for name in sorted(versions, key=rank)]}
    if short := list(dict.fromkeys(name for each in models for name in each.__short_names__)):
        spec["names"] = {**spec["names"], "shortNames": short}
    return {**crds[0], "spec": spec}


def needs_converting(crd: Schema) -> bool:
    """Whether the server would drop fields if it only changed `apiVersion`."""
    first, *others = (_fields(each["schema"]["openAPIV3Schema"]) for each in crd["spec"]["versions"])
    return any(each != first for each in others)


def _fields(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    below = {name: _fields(each) for name, each in schema.get("properties", {}).items()}
    inner = [_fields(schema.get(word)) for word in ("items", "additionalProperties")]
    return None if schema.get("x-kubernetes-preserve-unknown-fields") else (schema.get("type"), below, inner)
