"""The bindings and Clusters in a user's files, checked as a cluster would have checked them."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any

from setpoint._model.base import Model, fields_of
from setpoint._model.errors import DecodeError, UsageError
from setpoint._model.resource import group_of
from setpoint._model.wire import from_dict
from setpoint._yaml.documents import Document, read_documents
from setpoint.operators.karmada.api import (
    Binding,
    Cluster,
    ClusterResourceBinding,
    Placement,
    ResourceBinding,
)
from setpoint.operators.karmada.validation import problems_in

Kind = type[Binding] | type[Cluster]

_KINDS: dict[str, Kind] = {
    "ResourceBinding": ResourceBinding,
    "ClusterResourceBinding": ClusterResourceBinding,
    "Cluster": Cluster,
}


def read_objects(paths: Sequence[str]) -> tuple[list[Binding], list[Cluster]]:
    """Other kinds are skipped, with a warning. Raises `UsageError`, naming file, document and field."""
    bindings: list[Binding] = []
    clusters: dict[str, tuple[Cluster, str]] = {}
    skipped: Counter[str] = Counter()
    for document in read_documents(paths):
        kind = _kind_of(document)
        if kind is None:
            skipped[f"{document.data['kind']} ({document.data.get('apiVersion', 'no apiVersion')})"] += 1
        elif isinstance(obj := _decode(kind, document), Binding):
            bindings.append(obj)
        else:
            first, where = clusters.setdefault(obj.metadata.name, (obj, document.where))
            if first != obj:
                raise UsageError(
                    f"{document.where}: Cluster {obj.metadata.name} differs from the one in {where}; keep one"
                )
    if skipped:
        _warn("skipped " + ", ".join(f"{count} of kind {kind}" for kind, count in skipped.items()))
    if not bindings:
        names = ", ".join("standard input" if path == "-" else path for path in paths)
        raise UsageError(f"found no ResourceBinding or ClusterResourceBinding in {names}; add one")
    if not clusters:
        _warn("found no Cluster; add the output of `kubectl get clusters -o yaml`")
    return bindings, [cluster for cluster, _ in clusters.values()]


def _warn(text: str) -> None:
    print(f"setpoint: warning: {text}", file=sys.stderr)


def _kind_of(document: Document) -> Kind | None:
    name, version = document.data.get("kind"), document.data.get("apiVersion")
    if not name or not isinstance(name, str):
        raise UsageError(
            f"{document.where}: kind: is missing; give ResourceBinding, ClusterResourceBinding or Cluster"
        )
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


def _decode(kind: Kind, document: Document) -> Binding | Cluster:
    typos = list(_typos(document.data, kind, ""))
    try:
        obj = from_dict(kind, document.data)
        problem = next(problems_in(obj), None)
    except DecodeError as error:
        problem = re.sub(r".*? does not fit the model \w+: ", "", str(error), count=1)
        if re.search(r"Expected `str.*got `(bool|int|float)`", problem):
            problem += "; put the value in quotes"
        elif re.search(r"Expected `int.*got `str`", problem):
            problem += "; write a whole number, without quotes"
    for typo in typos:
        _warn(f"{document.where}: {typo}")
    if problem:
        raise UsageError(f"{document.where}: {problem}")
    return obj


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
