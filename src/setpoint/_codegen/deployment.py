"""All the objects that put an operator in a cluster, in the order in which they can be applied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from setpoint._client.bodies import new_object
from setpoint._codegen.crds import crds_for
from setpoint._codegen.rbac import rules_for
from setpoint._codegen.webhooks import serving_webhooks, webhook_objects
from setpoint._manager.operator import Operator
from setpoint._model.resource import Resource
from setpoint._spec.options import Options

Object = dict[str, Any]

_RBAC = "rbac.authorization.k8s.io"
_PORT = 8080
_ALWAYS_THERE = {"", "default", "kube-system", "kube-public", "kube-node-lease"}


@dataclass(frozen=True)
class Installation:
    image: str
    namespace: str
    target: Sequence[str]  # what follows `setpoint run` in the container
    watched: Sequence[str] = ()
    env: Sequence[tuple[str, str]] = ()
    env_secrets: Sequence[str] = ()
    options: Options | None = None  # that it will be run with


def manifests_for(operator: Operator, installation: Installation) -> list[Object]:
    namespace = installation.namespace
    rules = rules_for(operator, namespace, installation.watched, installation.options)
    further = [_with_home(each, namespace) for each in operator._spec.objects]
    homes = (each["metadata"].get("namespace", "") for each in further)
    namespaces = sorted({namespace, *rules, *homes} - _ALWAYS_THERE)
    return [
        *({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": each}} for each in namespaces),
        *crds_for(operator, namespace),
        _object(operator, "v1", "ServiceAccount", operator.name, namespace),
        *(each for where, held in rules.items() for each in _role(operator, namespace, where, held)),
        *further,
        *webhook_objects(operator._spec, namespace, installation.watched),
        _deployment(operator, installation),
    ]


def _with_home(obj: Resource, home: str) -> Object:
    data = new_object(obj)
    if obj.namespaced:
        data["metadata"].setdefault("namespace", home)
    return data


def _labels(operator: Operator) -> Object:
    return {"app.kubernetes.io/name": operator.name}


def _object(
    operator: Operator, api_version: str, kind: str, name: str, namespace: str, **rest: Any
) -> Object:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), "labels": _labels(operator)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}


def _role(operator: Operator, home: str, where: str, rules: list[Object]) -> Iterator[Object]:
    # Not the bare name: an operator called `admin`, or a second install, would overwrite another's role.
    kind, name = "Role" if where else "ClusterRole", f"setpoint:{home}:{operator.name}"
    yield _object(operator, f"{_RBAC}/v1", kind, name, where, rules=rules)
    yield {
        **_object(operator, f"{_RBAC}/v1", f"{kind}Binding", name, where),
        "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": operator.name, "namespace": home}],
    }


def _literal(text: str) -> str:
    return text.replace("$", "$$")  # the kubelet expands $(NAME) and $$


def _environment(operator: Operator, installation: Installation) -> Object:
    """What the command line gives wins over the operator's own."""
    own = operator._spec.env
    variables = [each for each in own if "name" in each]
    variables += [{"name": name, "value": value} for name, value in installation.env]
    by_name = {
        each["name"]: {**each, "value": _literal(each["value"])} if "value" in each else each
        for each in variables
    }
    secrets = [{"secretRef": {"name": name}} for name in installation.env_secrets]
    return {
        "env": list(by_name.values()),
        "envFrom": [*(each for each in own if "name" not in each), *secrets],
    }


def _deployment(operator: Operator, installation: Installation) -> Object:
    namespace = installation.namespace
    arguments = [*installation.target, *(f"--watch-namespace={each}" for each in installation.watched)]
    arguments += ["--leader-elect", f"--lease-namespace={namespace}", f"--http=:{_PORT}"]
    environment = _environment(operator, installation)
    alive = {"httpGet": {"path": "/livez", "port": "http"}, "timeoutSeconds": 5}
    container = {
        "name": "operator",
        "image": installation.image,
        "command": ["setpoint", "run"],
        "args": [_literal(each) for each in arguments],
        **{key: value for key, value in environment.items() if value},
        "ports": [{"name": "http", "containerPort": _PORT}],
        "startupProbe": {**alive, "periodSeconds": 2, "failureThreshold": 60},
        "livenessProbe": alive,
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}, "timeoutSeconds": 5},
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    selector = {"matchLabels": _labels(operator)}
    apart = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
    pod = {
        "serviceAccountName": operator.name,
        # No runAsUser: OpenShift picks one, and refuses any other.
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [serving_webhooks(operator._spec, namespace, container)],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
        "topologySpreadConstraints": [{**apart, "labelSelector": selector}],
    }
    template = {"metadata": {"labels": _labels(operator)}, "spec": pod}
    spec = {"replicas": 2, "selector": selector, "template": template}
    return _object(operator, "apps/v1", "Deployment", operator.name, namespace, spec=spec)
