"""The RBAC rules that an operator's `reads` and `writes` call for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from setpoint._manager.operator import Operator
from setpoint._model.names import is_reserved
from setpoint._model.resource import AnyKind, Resource, group_of
from setpoint._model.schema import has_status
from setpoint._spec.controller import ControllerSpec
from setpoint._spec.options import Options, options_from
from setpoint._spec.scope import VERBS, Scope
from setpoint._webhooks.configurations import Definition, Service, configuration_kinds, configuration_name

_READ = VERBS[:3]
# What each subresource is asked with. Any other is changed as its object is.
_SUBRESOURCE_VERBS = {
    "log": ("get",),
    "finalizers": ("update",),
    **dict.fromkeys(("exec", "attach", "portforward", "proxy"), ("get", "create")),
    **dict.fromkeys(("eviction", "binding", "token"), ("create",)),
}


class Permission(NamedTuple):
    namespace: str  # empty for all
    group: str
    resource: str
    name: str  # empty for all
    verb: str


def is_ours(kind: type[Resource]) -> bool:
    """Whether the operator's author defined this kind, and so ships its CRD."""
    return not (kind.__external__ or is_reserved(group_of(kind.api_version)))


def rules_for(
    operator: Operator, lease_namespace: str, watched: Sequence[str] = (), options: Options | None = None
) -> dict[str, list[dict[str, Any]]]:
    """The rules for each namespace. Those for the whole cluster are under the empty name."""
    permissions = {each for spec in operator._spec.controllers for each in _of_controller(spec, watched)}
    for source in operator._spec.sources:
        permissions.update(each for scope in source._reads for each in _to_read(scope, watched))
    for webhook in operator._spec.webhooks:
        permissions.update(each for scope in webhook.reads for each in _to_read(scope, watched))
    options = options or options_from(operator._spec.defaults, {"leader_elect": True})
    for name in filter(None, (options.lease_name or operator.name, options.former_lease_name)):
        lease = Permission(lease_namespace, "coordination.k8s.io", "leases", name, "get")
        permissions |= {lease._replace(verb=verb) for verb in (*_READ, "update")}
        permissions.add(lease._replace(name="", verb="create"))
        if options.shards:  # each replica has a Lease, whose name is not known before
            permissions |= {lease._replace(name="", verb=verb) for verb in (*_READ, "update", "delete")}
    permissions.update(_for_certificates(operator, lease_namespace))
    if options.metrics_auth:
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
    rules = {namespace: _rules(held) for namespace, held in by_namespace.items()}
    for rule in operator._spec.rules:
        for namespace in [""] if "nonResourceURLs" in rule else watched or [""]:
            rules.setdefault(namespace, []).append(rule)
    return dict(sorted(rules.items()))


def _for_certificates(operator: Operator, namespace: str) -> Iterator[Permission]:
    """Each replica keeps the webhooks' certificate in one Secret, and its CA in each `caBundle`."""
    spec = operator._spec
    if not spec.webhook_titles:
        return
    secret = Permission(namespace, "", "secrets", Service.of(spec.name, namespace).secret, "update")
    yield from (secret._replace(verb=verb) for verb in (*_READ, "update"))
    yield secret._replace(name="", verb="create")
    named = [(kind, configuration_name(spec.name, namespace)) for kind in configuration_kinds(spec)]
    for kind, name in (*named, *((Definition, each.crd_name) for each in spec.conversions.values())):
        for verb in (*_READ, "patch"):
            yield Permission("", group_of(kind.api_version), kind.plural, name, verb)


def _of_controller(spec: ControllerSpec, watched: Sequence[str]) -> Iterator[Permission]:
    for scope in spec.reads:
        yield from _to_read(scope, watched)
    for scope in spec.writes:
        yield from _to_write(scope, watched, ("patch", "create", "delete"))
    if own := spec.own:
        # Running on Namespaces or Nodes is no reason to be able to delete them: that takes `writes`.
        yield from _to_write(
            own, watched, ("patch", "create", "delete") if is_ours(own._kind) else ("patch",)
        )
    for scope in spec.scopes:
        # An Event lives beside the object that it is about.
        for selection in () if scope._remote else scope._selections(watched):
            namespace = (selection.namespace or "") if scope._kind.namespaced else "default"
            yield from (Permission(namespace, "", "events", "", verb) for verb in ("create", "patch"))


def _to_read(scope: Scope[Resource], watched: Sequence[str]) -> Iterator[Permission]:
    yield from _on(scope, watched, _READ if scope._verbs is None else scope._verbs)
    change = (
        "update" if scope._verbs and "update" in scope._verbs and "patch" not in scope._verbs else "patch"
    )
    for name in scope._subresources:
        usual = ("get", change) if name == "scale" else (change,)
        yield from _on(scope, watched, _SUBRESOURCE_VERBS.get(name, usual), f"/{name}")


def _to_write(scope: Scope[Resource], watched: Sequence[str], usual: Iterable[str]) -> Iterator[Permission]:
    """Unless a Scope asks for it, no write is a PUT."""
    verbs = set(usual if scope._verbs is None else scope._verbs)
    yield from _to_read(scope, watched)
    yield from _on(scope, watched, verbs)
    change = [verb for verb in ("patch", "update") if verb in verbs][:1]
    if scope._kind is not AnyKind and has_status(scope._kind):
        yield from _on(scope, watched, change, "/status")
    if scope._verbs is None:
        # Where owner references are checked, as on OpenShift, naming an owner takes this right on it.
        yield from _on(scope, watched, ["update"], "/finalizers")


def _on(
    scope: Scope[Resource], watched: Sequence[str], verbs: Iterable[str], subresource: str = ""
) -> Iterator[Permission]:
    kind = scope._kind
    if kind is AnyKind or scope._remote:  # their rights come from `rules`, and from the kubeconfig's user
        return
    # The one built-in kind whose plural a partial model would get wrong.
    plural = "endpoints" if (kind.api_version, kind.kind) == ("v1", "Endpoints") else kind.plural
    for selection in scope._selections(watched):
        for verb in verbs:
            name = None if verb == "create" and not subresource else selection.name  # a POST has no name
            yield Permission(
                selection.namespace or "", group_of(kind.api_version), plural + subresource, name or "", verb
            )


def _rules(permissions: list[Permission]) -> list[dict[str, Any]]:
    verbs = defaultdict(list)
    for permission in permissions:
        verbs[permission.group, permission.name, permission.resource].append(permission.verb)
    resources = defaultdict(list)
    for (group, name, resource), held in verbs.items():
        resources[group, name, tuple(sorted(held, key=VERBS.index))].append(resource)
    return [
        {
            "apiGroups": [group],
            "resources": alike,
            **({"resourceNames": [name]} if name else {}),
            "verbs": held,
        }
        for (group, name, held), alike in resources.items()
    ]
