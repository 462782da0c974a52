"""The RBAC rules that an operator's `reads` and `writes` call for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from setpoint._model.resource import Resource, group_of
from setpoint._model.schema import has_status, is_reserved
from setpoint._runtime.declaration import Declaration
from setpoint._runtime.operator import Operator
from setpoint._runtime.scope import Scope

# No write of an object is a PUT, so `update` is only for the Lease and for owner references.
_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete")
_READ = _VERBS[:3]


class Right(NamedTuple):
    namespace: str  # empty for all
    group: str
    resource: str
    name: str  # empty for all
    verb: str


def is_ours(kind: type[Resource]) -> bool:
    """Whether the operator's author defined this kind, and so ships its CRD."""
    return not (kind.__external__ or is_reserved(group_of(kind.api_version)))


def rules_for(operator: Operator, lease_namespace: str) -> dict[str, list[dict[str, Any]]]:
    """The rules for each namespace. Those for the whole cluster are under the empty name."""
    rights = {right for each in operator._declarations for right in _of_controller(each)}
    lease = Right(lease_namespace, "coordination.k8s.io", "leases", operator.name, "get")
    rights |= {lease._replace(verb=verb) for verb in (*_READ, "update")}
    rights.add(lease._replace(name="", verb="create"))
    by_namespace = defaultdict(list)
    for right in sorted(rights):
        wider = {right._replace(namespace=a, name=b) for a in ("", right.namespace) for b in ("", right.name)}
        if not (wider - {right}) & rights:
            by_namespace[right.namespace].append(right)
    return {namespace: _rules(held) for namespace, held in by_namespace.items()}


def _of_controller(declaration: Declaration) -> Iterator[Right]:
    for scope in declaration.reads:
        yield from _on(scope, _READ)
    for scope in declaration.writes:
        yield from _to_change(scope)
        yield from _to_make_and_delete(scope)
    if own := declaration.own:
        yield from _to_change(own)
        # Running on Namespaces or Nodes is no reason to be able to delete them: that takes `writes`.
        if is_ours(own._selection.kind):
            yield from _to_make_and_delete(own)
    for scope in (*declaration.reads, *declaration.writes, *([own] if own else [])):
        # An Event lives beside the object that it is about.
        namespace = (scope._selection.namespace or "") if scope._selection.kind.namespaced else "default"
        yield from (Right(namespace, "", "events", "", verb) for verb in ("create", "patch"))


def _to_change(scope: Scope[Resource]) -> Iterator[Right]:
    yield from _on(scope, (*_READ, "patch"))
    if has_status(scope._selection.kind):
        yield from _on(scope, ["patch"], "/status")
    # Where owner references are checked, as on OpenShift, naming an owner takes this right on it.
    yield from _on(scope, ["update"], "/finalizers")


def _to_make_and_delete(scope: Scope[Resource]) -> Iterator[Right]:
    yield from _on(scope, ["delete"])
    yield from (right._replace(name="") for right in _on(scope, ["create"]))  # RBAC sees no name in a POST


def _on(scope: Scope[Resource], verbs: Iterable[str], subresource: str = "") -> Iterator[Right]:
    kind, namespace, name, _ = scope._selection
    # The one built-in kind whose plural a partial model would get wrong.
    plural = "endpoints" if (kind.api_version, kind.kind) == ("v1", "Endpoints") else kind.plural
    for verb in verbs:
        yield Right(namespace or "", group_of(kind.api_version), plural + subresource, name or "", verb)


def _rules(rights: list[Right]) -> list[dict[str, Any]]:
    verbs = defaultdict(list)
    for right in rights:
        verbs[right.group, right.name, right.resource].append(right.verb)
    resources = defaultdict(list)
    for (group, name, resource), held in verbs.items():
        resources[group, name, tuple(sorted(held, key=_VERBS.index))].append(resource)
    return [
        {
            "apiGroups": [group],
            "resources": alike,
            **({"resourceNames": [name]} if name else {}),
            "verbs": held,
        }
        for (group, name, held), alike in resources.items()
    ]
