"""A kind with several API versions: their order, which one is stored, and the CRD that serves them all."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from setpoint._model.errors import DefinitionError
from setpoint._model.resource import Resource, group_of
from setpoint._model.schema import Schema, crd_for


def version_of(api_version: str) -> str:
    return api_version.rpartition("/")[2]


def rank(version: str) -> tuple[int, int, int, str]:
    """Sorts as Kubernetes does, the highest first: v2, v1, v1beta2, v1beta1, v2alpha1, then any other."""
    if not (found := re.fullmatch(r"v(\d+)(?:(alpha|beta)(\d+))?", version)):
        return 3, 0, 0, version
    return (None, "beta", "alpha").index(found[2]), -int(found[1]), -int(found[3] or 0), ""


def versions_of(model: type[Resource]) -> list[str]:
    return list(dict.fromkeys((version_of(model.api_version), *model.__also_served__)))


def storage_version(models: Iterable[type[Resource]]) -> str:
    models = list(models)
    chosen = {version_of(each.api_version): each for each in models if each.__storage__}
    if len(chosen) > 1:
        names = " and ".join(f"{each.__name__} ({version})" for version, each in chosen.items())
        raise DefinitionError(f"{names} have storage=True; only one version can be stored")
    return min(chosen or [version for each in models for version in versions_of(each)], key=rank)


def crd_name(model: type[Resource]) -> str:
    return f"{model.plural}.{group_of(model.api_version)}"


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
