"""Which writes a webhook is asked about: those in its Scope, but none that the operator needs to start.

A webhook that is down and guards Pods, Secrets or Leases would otherwise keep its own operator down.
"""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from setpoint._client.client import Client
from setpoint._model.field_selectors import has_fields
from setpoint._model.names import is_reserved
from setpoint._model.resource import group_of, is_secret
from setpoint._model.wire import to_dict
from setpoint._spec.webhook import WebhookSpec

_NAME_LABEL = "kubernetes.io/metadata.name"
_SYSTEM = ("kube-node-lease", "kube-system")


class Home(NamedTuple):
    """Where an operator lives. Outside a pod it has no namespace, and without leader election no Lease."""

    namespace: str = ""
    lease_namespace: str = ""
    watched: Sequence[str] = ()
    secret: str = ""  # with its certificate


def pod_namespace(client: Client) -> str:
    """That of this process's pod. A pod of another cluster than the client's, as in CI, counts as none."""
    server = urlsplit(client._api.transport.where.split()[0])
    own = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if (server.hostname, str(server.port or 443)) != own:
        return ""
    return os.environ.get("POD_NAMESPACE") or client._namespace


class Reach:
    """A write in a namespace of `spared` goes unasked. One in `lenient` is asked about, but need not wait."""

    def __init__(self, spec: WebhookSpec, home: Home) -> None:
        kind, scope = spec.kind, spec.scope
        self._spec, self._is_namespace = spec, (kind.api_version, kind.kind) == ("v1", "Namespace")
        self._only = (scope._namespaces or tuple(home.watched)) if kind.namespaced else ()
        self._own = (home.namespace, home.secret) if home.secret and is_secret(kind) else None
        self.spared: set[str] = set()
        self.lenient: set[str] = set()
        if home.namespace and (kind.namespaced or self._is_namespace):
            is_builtin = is_reserved(group_of(kind.api_version))
            for each in (home.namespace, *(_SYSTEM if is_builtin else ())):
                is_wanted = not is_builtin or each in scope._namespaces
                (self.lenient if is_wanted else self.spared).add(each)
        if home.lease_namespace and (group_of(kind.api_version), kind.kind) == (
            "coordination.k8s.io",
            "Lease",
        ):
            self.spared.add(home.lease_namespace)
        self.lenient = {each for each in self.lenient - self.spared if not self._only or each in self._only}

    def covers(self, namespace: str, name: str) -> bool:
        if (name if self._is_namespace else namespace) in self.spared or (namespace, name) == self._own:
            return False
        return (not self._only or namespace in self._only) and self._spec.scope._name in (None, name)

    @property
    def is_filtered(self) -> bool:
        return bool(self._spec.scope._labels or self._spec.scope._fields)

    def selects(self, data: Any) -> bool:
        scope = self._spec.scope
        labels = (data.get("metadata") or {}).get("labels") or {}
        has_labels = scope._labels is None or scope._labels.matches(labels)
        return has_labels and has_fields(self._spec.kind.kind, data, scope._fields)

    def selectors(self, *, lenient: bool) -> dict[str, Any]:
        """As much of the same as a configuration can say, so that the server calls no more than it must."""
        scope, found = self._spec.scope, dict[str, Any]()
        wanted = {"In": self.lenient} if lenient else {"In": self._only, "NotIn": self.spared | self.lenient}
        if terms := [
            {"key": _NAME_LABEL, "operator": op, "values": sorted(v)} for op, v in wanted.items() if v
        ]:
            found["namespaceSelector"] = {"matchExpressions": terms}
        if scope._labels is not None:
            found["objectSelector"] = to_dict(scope._labels)
        if scope._name is not None:  # a request has no name with generateName, or to delete a collection
            expression = f"!has(request.name) || request.name in ['', {scope._name!r}]"
            found["matchConditions"] = [{"name": "named", "expression": expression}]
        return found
