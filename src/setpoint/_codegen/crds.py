"""The CRDs that an operator ships: one for each of its own kinds, with all of that kind's versions."""

from collections import defaultdict

from setpoint._codegen.rbac import is_ours
from setpoint._manager.operator import Operator
from setpoint._model.errors import DefinitionError
from setpoint._model.joining import joined_crd, needs_converting
from setpoint._model.resource import AnyKind, Resource, group_of
from setpoint._model.schema import crd_for
from setpoint._model.versions import crd_name, version_of, versions_of
from setpoint._spec.scope import Scope
from setpoint._webhooks.configurations import Object, Service, conversion


def home_of(operator: Operator) -> str:
    """The namespace that it is installed in, unless another is asked for."""
    return operator.name.replace(".", "-")[:56].rstrip("-") + "-system"


def own_models(operator: Operator) -> dict[str, list[type[Resource]]]:
    """By the name of their CRD. A webhook's model may be partial, so it counts only if there is no other."""
    spec, found = operator._spec, defaultdict[str, list[type[Resource]]](list)
    for conversions in spec.conversions.values():
        conversions.check()
    converted = [model for each in spec.conversions.values() for model in each.models.values()]
    for model in filter(
        is_ours, dict.fromkeys([*(c.own._kind for c in spec.controllers if c.own), *converted])
    ):
        found[crd_name(model)].append(model)
    for model in filter(is_ours, (each.kind for each in spec.webhooks)):
        found.setdefault(crd_name(model), [model])
    return dict(found)


def crds_for(operator: Operator, namespace: str | None = None) -> list[Object]:
    service, crds = Service.of(operator.name, namespace or home_of(operator)), []
    for name, models in own_models(operator).items():
        crd, first = joined_crd(models), models[0]
        conversions = operator._spec.conversions.get((group_of(first.api_version), first.kind))
        by_version = dict(conversions.models) if conversions else {}
        for model in models:
            if conversions is not None and version_of(model.api_version) not in conversions.models:
                raise DefinitionError(
                    f"{model.__name__} has no conversion to the other versions of {name}; add one"
                )
            for version in versions_of(model):
                other = by_version.setdefault(version, model)
                if other.api_version == model.api_version and crd_for(other) != crd_for(model):
                    raise DefinitionError(
                        f"{other.__name__} and {model.__name__} both define {name}; "
                        "give external=True to the one that is partial or old"
                    )
        if conversions is not None:
            if partial := next((each for each in conversions.models.values() if not is_ours(each)), None):
                raise DefinitionError(
                    f"{partial.__name__} is a version of {name}; leave its external=True out"
                )
            # The null takes out the URL that a run outside a pod has left, which the server would refuse.
            crd["spec"]["conversion"] = conversion(lambda path: {**service.client_config(path), "url": None})
        elif needs_converting(crd):
            raise DefinitionError(
                f"{first.__name__} and {models[-1].__name__} both define {name}; add @operator.conversion "
                "in both directions, or give external=True to the one that is partial or old"
            )
        for scope in (each for each in operator._spec.scopes() if each._fields and each._kind is not AnyKind):
            if (group_of(scope._kind.api_version), scope._kind.kind) == (
                group_of(first.api_version),
                first.kind,
            ):
                _make_selectable(crd, scope)
        crds.append(crd)
    return crds


def _make_selectable(crd: Object, scope: Scope[Resource]) -> None:
    """The server refuses a selector on a field that the CRD does not list."""
    paths = {f".{path}" for path, _ in scope._fields if not path.startswith("metadata.")}
    for version in crd["spec"]["versions"]:
        if paths and scope._kind.api_version.endswith(f"/{version['name']}"):
            listed = {each["jsonPath"] for each in version.get("selectableFields", ())}
            version["selectableFields"] = [{"jsonPath": path} for path in sorted(paths | listed)]
