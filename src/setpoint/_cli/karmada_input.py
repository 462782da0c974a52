"""The bindings, policies and Clusters in a user's files, checked as a cluster would have checked them."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from functools import cache, partial
from typing import Any, TypeVar

from setpoint._model.base import Model, fields_of
from setpoint._model.errors import DecodeError, UsageError
from setpoint._model.printable import printable
from setpoint._model.replace import replace
from setpoint._model.resource import describe, group_of
from setpoint._model.wire import from_dict
from setpoint._yaml.documents import Document, read_documents
from setpoint.operators.karmada.api import (
    Binding,
    Cluster,
    ClusterResourceBinding,
    ObjectReference,
    Placement,
    ResourceBinding,
)
from setpoint.operators.karmada.policies import (
    ClusterPropagationPolicy,
    Policy,
    PropagationPolicy,
    Template,
    binding_for,
    policy_for,
)
from setpoint.operators.karmada.validation import problems_in
from setpoint.operators.karmada.workloads import replicas_of

T = TypeVar("T")
Kind = type[Binding] | type[Cluster] | type[Policy]

_KINDS: dict[str, Kind] = {
    each.kind: each
    for each in (
        ResourceBinding,
        ClusterResourceBinding,
        Cluster,
        PropagationPolicy,
        ClusterPropagationPolicy,
    )
}
# Any other object that names no namespace is taken to be in `default`, where kubectl would put it.
_CLUSTER_SCOPED = {
    *("APIService", "CSIDriver", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition"),
    *("IngressClass", "MutatingWebhookConfiguration", "Namespace", "PersistentVolume", "PriorityClass"),
    *("RuntimeClass", "StorageClass", "ValidatingWebhookConfiguration"),
}


def read_objects(paths: Sequence[str]) -> tuple[list[Binding], list[Cluster]]:
    """The bindings include those that Karmada would make for the objects that a policy selects.

    Other objects are skipped, with a warning. Raises `UsageError`, naming file, document and field.
    """
    bindings: list[Binding] = []
    policies: list[Policy] = []
    clusters: dict[str, tuple[Cluster, str]] = {}
    others: list[Document] = []
    for document in read_documents(paths):
        kind = _kind_of(document)
        if kind is None:
            others.append(document)
        elif isinstance(obj := _decode(kind, document), Binding):
            bindings.append(obj)
        elif isinstance(obj, Policy):
            policies.append(obj)
        else:
            first, where = clusters.setdefault(obj.metadata.name, (obj, document.where))
            if first != obj:
                raise UsageError(
                    f"{document.where}: Cluster {obj.metadata.name} differs from the one in {where}; keep one"
                )
    _bind(others, policies, bindings)
    if not bindings:
        names = ", ".join("standard input" if path == "-" else path for path in paths)
        raise UsageError(
            f"found no ResourceBinding or ClusterResourceBinding in {names}; "
            "add one, or a PropagationPolicy and a workload that it selects"
        )
    if not clusters:
        warn("found no Cluster; add the output of `kubectl get clusters -o yaml`")
    return bindings, [cluster for cluster, _ in clusters.values()]


def warn(text: str) -> None:
    print(f"setpoint: warning: {printable(text)}", file=sys.stderr)


def _bind(documents: Sequence[Document], policies: Sequence[Policy], bindings: list[Binding]) -> None:
    """Adds a binding for each object that a policy selects, or updates the one that it has."""
    selectable = {each.kind for policy in policies for each in policy.spec.resource_selectors}
    places = {_identity(each.spec.resource): at for at, each in enumerate(bindings)}
    skipped: Counter[str] = Counter()
    used: set[int] = set()
    for document in documents:
        template = _template(document) if document.data["kind"] in selectable else None
        policy = template and policy_for(template, policies)
        if not (template and policy):
            skipped[f"{document.data['kind']} ({document.data.get('apiVersion', 'no apiVersion')})"] += 1
            continue
        used.add(id(policy))
        replicas, requirements = _checked(document, partial(replicas_of, document.data))
        if not 0 <= (replicas or 0) < 2**31:
            raise UsageError(f"{document.where}: spec: the number of replicas must be from 0 to {2**31 - 1}")
        group = group_of(template.api_version)
        if replicas is None and "." in group and not group.endswith(".k8s.io"):
            warn(f"{document.where}: a {template.kind} is taken to have no replicas; else give its binding")
        meta = template.metadata
        at = places.setdefault((template.kind, meta.namespace, meta.name), len(bindings))
        stored = bindings[at] if at < len(bindings) else None
        bindings[at : at + 1] = [binding_for(template, policy, replicas, requirements, stored)]
    if skipped:
        kinds = ", ".join(f"{count} of kind {kind}" for kind, count in skipped.items())
        warn(f"skipped {kinds}, which no policy selects")
    for policy in policies:
        if id(policy) not in used:
            warn(f"{describe(policy)} takes none of these objects; check its namespace and resourceSelectors")


def _identity(resource: ObjectReference) -> tuple[str, str | None, str]:
    return resource.kind, resource.namespace or None, resource.name


def _template(document: Document) -> Template:
    template = _checked(document, partial(from_dict, Template, document.data))
    meta = template.metadata
    if not meta.name:
        raise UsageError(f"{document.where}: metadata.name: is missing")
    namespace = None if template.kind in _CLUSTER_SCOPED else meta.namespace or "default"
    return replace(template, metadata=replace(meta, namespace=namespace))


def _kind_of(document: Document) -> Kind | None:
    name, version = document.data.get("kind"), document.data.get("apiVersion")
    if not name or not isinstance(name, str):
        raise UsageError(f"{document.where}: kind: is missing; give one, such as ResourceBinding or Cluster")
    group = group_of(str(version or ""))
    if version and "karmada" not in group and name not in ("ResourceBinding", "ClusterResourceBinding"):
        return None  # other projects have a Cluster too
    if name in _KINDS:
        if version and version != _KINDS[name].api_version:
            raise UsageError(f"{document.where}: apiVersion: a {name} must be {_KINDS[name].api_version}")
        return _KINDS[name]
    # To skip a mistyped one would change the answer.
    spelt = {each.lower(): each for each in _KINDS}
    close = get_close_matches(name[:100].strip().lower(), spelt, 1, 0.85)
    if close or group == group_of(Cluster.api_version):
        meant = spelt[close[0]] if close else Cluster.kind
        raise UsageError(f"{document.where}: kind: is {name[:100]!r}; did you mean {meant}?")
    return None


def _decode(kind: Kind, document: Document) -> Binding | Cluster | Policy:
    for typo in _typos(document.data, kind, ""):
        warn(f"{document.where}: {typo}")
    obj: Binding | Cluster | Policy = _checked(document, lambda: from_dict(kind, document.data))
    if problem := _checked(document, lambda: next(problems_in(obj), None)):
        raise UsageError(f"{document.where}: {problem}")
    return obj


def _checked(document: Document, decode: Callable[[], T]) -> T:
    try:
        return decode()
    except DecodeError as error:
        problem = re.sub(r".*? does not fit the model \w+: ", "", str(error), count=1)
        if re.search(r"Expected `str.*got `(bool|int|float)`", problem):
            problem += "; put the value in quotes"
        elif re.search(r"Expected `int.*got `str`", problem):
            problem += "; write a whole number, without quotes"
        raise UsageError(f"{document.where}: {problem}") from None


def _typos(data: Any, model: type[Model], path: str) -> Iterator[str]:
    """Fields that would count for nothing: any unknown one in a placement, and near misses elsewhere."""
    if isinstance(data, list):
        for at, item in enumerate(data):
            yield from _typos(item, model, f"{path}[{at}]")
    elif isinstance(data, dict):
        inner = _inner_models(model)
        for key, value in data.items():
            place = f"{path}.{key}".lstrip(".")
            if key not in inner:
                meant = _near_miss(key, model)
                if meant and meant not in data:
                    yield f"{place}: is ignored; did you mean {meant}?"
                elif place.startswith("spec.placement."):
                    yield f"{place}: is ignored, as no placement has such a field"
            elif child := (Placement if place == "spec.placement" else inner[key]):
                yield from _typos(value, child, place)


@cache
def _inner_models(model: type[Model]) -> dict[str, type[Model] | None]:
    shapes = {
        each.wire_name: each.shape.parts[0] if each.shape.form == "tuple" else each.shape
        for each in fields_of(model)
    }
    return {name: shape.type if shape.form == "model" else None for name, shape in shapes.items()}


@cache
def _near_miss(key: str, model: type[Model]) -> str | None:
    return next(iter(get_close_matches(key[:100], _inner_models(model), 1, 0.85)), None)
