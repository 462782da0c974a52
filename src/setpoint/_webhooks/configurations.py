"""The objects that tell the API server to call the webhooks. Both `manifests` and the runtime make them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from setpoint._model.resource import Resource, group_of, untyped
from setpoint._spec.operator import OperatorSpec
from setpoint._spec.webhook import CONVERT_PATH, DOMAIN, WebhookSpec
from setpoint._webhooks.reach import Home, Reach

Object = dict[str, Any]
ClientConfig = Callable[[str], Object]
"""Where the API server finds the webhook with that path."""

NAME_LABEL = "app.kubernetes.io/name"
_ADMISSION = "admissionregistration.k8s.io/v1"
Mutating = untyped(_ADMISSION, "MutatingWebhookConfiguration", namespaced=False)
Validating = untyped(_ADMISSION, "ValidatingWebhookConfiguration", namespaced=False)
Definition = untyped("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)


class Service(NamedTuple):
    """The Service in front of an operator's replicas."""

    namespace: str
    name: str

    @classmethod
    def of(cls, operator: str, namespace: str) -> "Service":
        name = operator.replace(".", "-")
        return cls(namespace, f"{name if name[0].isalpha() else f'x{name}'}"[:54] + "-webhooks")

    @property
    def host(self) -> str:
        return f"{self.name}.{self.namespace}.svc"

    @property
    def secret(self) -> str:
        return f"{self.name}-tls"

    def client_config(self, path: str) -> Object:
        return {"service": {"namespace": self.namespace, "name": self.name, "path": path, "port": 443}}

    def is_named_by(self, client_config: Object) -> bool:
        service = client_config.get("service") or {}
        return (service.get("namespace"), service.get("name")) == self


def configuration_name(operator: str, namespace: str) -> str:
    """Two installations, and a process outside any pod, each have their own."""
    return ".".join(filter(None, (operator, namespace, DOMAIN)))


def configuration_kinds(operator: OperatorSpec) -> list[type[Resource]]:
    wanted = {each.mutating for each in operator.webhooks}
    return [kind for kind, mutating in ((Mutating, True), (Validating, False)) if mutating in wanted]


def configuration(operator: OperatorSpec, kind: type[Resource], home: Home, where: ClientConfig) -> Object:
    specs = [each for each in operator.webhooks if each.mutating == (kind is Mutating)]
    name = configuration_name(operator.name, home.namespace)
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "metadata": {"name": name, "labels": {NAME_LABEL: operator.name}},
        "webhooks": [entry for spec in specs for entry in _entries(spec, home, where)],
    }


def conversion(where: ClientConfig) -> Object:
    """A CRD's `spec.conversion`."""
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": where(CONVERT_PATH)}
    return {"strategy": "Webhook", "webhook": webhook}


def rule(kind: type[Resource], operations: tuple[str, ...]) -> Object:
    # Endpoints is the one built-in kind whose plural a partial model would get wrong.
    plural = "endpoints" if (kind.api_version, kind.kind) == ("v1", "Endpoints") else kind.plural
    return {
        "apiGroups": [group_of(kind.api_version)],
        "apiVersions": [kind.api_version.rpartition("/")[2]],
        "resources": [plural],
        "operations": list(operations),
    }


def _entries(spec: WebhookSpec, home: Home, where: ClientConfig) -> Iterator[Object]:
    reach = Reach(spec, home)
    entry = {
        "name": spec.name,
        "clientConfig": where(spec.path),
        "rules": [rule(spec.kind, spec.operations)],
        "failurePolicy": spec.failure_policy,
        "timeoutSeconds": spec.timeout,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    yield {**entry, **reach.selectors(lenient=False)}
    if reach.lenient:
        lenient = {"name": f"own-namespace.{spec.name}", "failurePolicy": "Ignore"}
        yield {**entry, **lenient, **reach.selectors(lenient=True)}
