"""The RBAC rules that an operator's `reads` and `writes` call for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from setpoint._manager.operator import Operator
from setpoint._model.resource import Resource, group_of
from setpoint._model.schema import has_status, is_reserved
from setpoint._spec.controller import ControllerSpec
from setpoint._spec.scope import Scope

# No write of an object is a PUT, so `update` is only for the Lease and for owner references.
_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete")
_READ = _VERBS[:3]


class Permission(NamedTuple):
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
    permissions = {permission for each in operator._spec.controllers for permission in _of_controller(each)}
    defaults = operator._spec.defaults
    for name in filter(
        None, (defaults.get("lease_name") or operator.name, defaults.get("former_lease_name"))
    ):
        lease = Permission(lease_namespace, "coordination.k8s.io", "leases", name, "get")
        permissions |= {lease._replace(verb=verb) for verb in (*_READ, "update")}
        permissions.add(lease._replace(name="", verb="create"))
    if defaults.get("metrics_auth"):
        permissions.add(Permission("", "authentication.k8s.io", "tokenreviews", "", "create"))
        permissions.add(Permission("", "authorization.k8s.io", "subjectaccessreviews", "", "create"))
    by_namespace = defaultdict(list)
    for permission in sorted(permissions):
        wider = {
            permission._replace(namespace=a, name=b)
            for a in ("", permission.namespace)
            for b in ("", permission.name)
        }
        if not (wider - {permission}) & permissions:
            by_namespace[permission.namespace].append(permission)
    return {namespace: _rules(held) for namespace, held in by_namespace.items()}


def _of_controller(spec: ControllerSpec) -> Iterator[Permission]:
    for scope in spec.reads:
        yield from _on(scope, _READ)
    for scope in spec.writes:
        yield from _to_change(scope)
        yield from _to_make_and_delete(scope)
    if own := spec.own:
        yield from _to_change(own)
        # Running on Namespaces or Nodes is no reason to be able to delete them: that takes `writes`.
        if is_ours(own._selection.kind):
            yield from _to_make_and_delete(own)
    for scope in spec.scopes:
        # An Event lives beside the object that it is about.
        namespace = (scope._selection.namespace or "") if scope._selection.kind.namespaced else "default"
        yield from (Permission(namespace, "", "events", "", verb) for verb in ("create", "patch"))


def _to_change(scope: Scope[Resource]) -> Iterator[Permission]:
    yield from _on(scope, (*_READ, "patch"))
    if has_status(scope._selection.kind):
        yield from _on(scope, ["patch"], "/status")
    # Where owner references are checked, as on OpenShift, naming an owner takes this permission on it.
    yield from _on(scope, ["update"], "/finalizers")


def _to_make_and_delete(scope: Scope[Resource]) -> Iterator[Permission]:
    yield from _on(scope, ["delete"])
    yield from (
        permission._replace(name="") for permission in _on(scope, ["create"])
    )  # RBAC sees no name in a POST


def _on(scope: Scope[Resource], verbs: Iterable[str], subresource: str = "") -> Iterator[Permission]:
    kind, namespace, name, _ = scope._selection
    # The one built-in kind whose plural a partial model would get wrong.
    plural = "endpoints" if (kind.api_version, kind.kind) == ("v1", "Endpoints") else kind.plural
    for verb in verbs:
        yield Permission(namespace or "", group_of(kind.api_version), plural + subresource, name or "", verb)


def _rules(permissions: list[Permission]) -> list[dict[str, Any]]:
    verbs = defaultdict(list)
    for permission in permissions:
        verbs[permission.group, permission.name, permission.resource].append(permission.verb)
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
