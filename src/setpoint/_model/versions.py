"""A kind with several API versions: their order, and which one is stored."""

import re
from collections.abc import Iterable

from setpoint._model.errors import DefinitionError
from setpoint._model.resource import Resource, group_of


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
