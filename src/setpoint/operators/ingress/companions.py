"""The small objects that go with each router. A function gives None for one that is not wanted."""

import secrets
from http import HTTPStatus

from setpoint import LabelSelector, ObjectMeta
from setpoint.kinds import networking_v1 as networking
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.kinds.networking_v1 import IngressClass, NetworkPolicy
from setpoint.kinds.policy_v1 import PodDisruptionBudget, PodDisruptionBudgetSpec
from setpoint.operators.ingress import names
from setpoint.operators.ingress.environment import RSYSLOG_DIR
from setpoint.operators.ingress.names import ROUTER_NAMESPACE
from setpoint.operators.ingress.operand_api import ServiceMonitor
from setpoint.operators.ingress.router import Router

_RSYSLOG = f"""\
$ModLoad imuxsock
$SystemLogSocketName {RSYSLOG_DIR}/rsyslog.sock
$ModLoad omstdout.so
$MaxMessageSize 10k
*.* :omstdout:
"""


def _meta(name: str) -> ObjectMeta:
    return ObjectMeta(name=name, namespace=ROUTER_NAMESPACE)


def _pods(router: Router) -> LabelSelector:
    return LabelSelector(match_labels={names.POD_LABEL: router.name})


def stats_secret(router: Router) -> Secret:
    """New credentials for HAProxy's statistics."""
    data = {"statsUsername": f"user{secrets.token_hex(8)}", "statsPassword": secrets.token_hex(24)}
    return Secret(
        metadata=_meta(names.stats_secret(router.name)),
        type="Opaque",
        data={key: text.encode() for key, text in data.items()},
    )


def network_policy(router: Router) -> NetworkPolicy:
    ports = tuple(networking.NetworkPolicyPort(port=name, protocol="TCP") for name in names.PORTS)
    return NetworkPolicy(
        metadata=ObjectMeta(
            name=names.router(router.name),
            namespace=ROUTER_NAMESPACE,
            labels={names.OWNER_LABEL: router.name},
        ),
        spec=networking.NetworkPolicySpec(
            pod_selector=_pods(router),
            policy_types=("Ingress", "Egress"),
            ingress=(networking.NetworkPolicyIngressRule(ports=ports),),
            egress=(networking.NetworkPolicyEgressRule(),),
        ),
    )


def disruption_budget(router: Router) -> PodDisruptionBudget | None:
    replicas = router.spec.replicas
    if replicas is not None and replicas < 2:
        return None
    allowances: dict[int | None, int | str] = {None: "50%", 2: 1}
    spec = PodDisruptionBudgetSpec(
        selector=_pods(router),
        max_unavailable=allowances.get(replicas, "25%"),
        unhealthy_pod_eviction_policy="AlwaysAllow",
    )
    return PodDisruptionBudget(metadata=_meta(names.router(router.name)), spec=spec)


def service_monitor(router: Router) -> ServiceMonitor:
    endpoint = {
        "port": "metrics",
        "scheme": "https",
        "path": "/metrics",
        "interval": "30s",
        "bearerTokenFile": "/var/run/secrets/kubernetes.io/serviceaccount/token",
        "tlsConfig": {
            "caFile": "/etc/prometheus/configmaps/serving-certs-ca-bundle/service-ca.crt",
            "serverName": f"{names.internal_service(router.name)}.{ROUTER_NAMESPACE}.svc",
        },
    }
    spec = {
        "selector": {"matchLabels": {names.OWNER_LABEL: router.name}},
        "namespaceSelector": {"matchNames": [ROUTER_NAMESPACE]},
        "endpoints": [endpoint],
    }
    return ServiceMonitor(metadata=_meta(names.router(router.name)), spec=spec)


def rsyslog_config(router: Router) -> ConfigMap | None:
    if not router.spec.logs_to_container:
        return None
    return ConfigMap(metadata=_meta(names.rsyslog_config(router.name)), data={"rsyslog.conf": _RSYSLOG})


def client_ca(router: Router, source: ConfigMap | None) -> ConfigMap | None:
    if source is None:
        return None
    meta = _meta(names.client_ca(router.name))
    return ConfigMap(metadata=meta, data=source.data, binary_data=source.binary_data)


def error_pages(router: Router, source: ConfigMap | None) -> ConfigMap | None:
    if source is None:
        return None
    ours = {
        "error-page-503.http": _page(
            HTTPStatus.SERVICE_UNAVAILABLE, "No application is serving this address."
        ),
        "error-page-404.http": _page(HTTPStatus.NOT_FOUND, "There is nothing at this address."),
    }
    data = {key: source.data.get(key, page) for key, page in ours.items()}
    return ConfigMap(metadata=_meta(names.error_pages(router.name)), data=data)


def _page(status: HTTPStatus, text: str) -> str:
    """HAProxy sends an error file as it is, so this is a whole response."""
    lines = (
        f"HTTP/1.0 {status.value} {status.phrase}",
        "Pragma: no-cache",
        "Cache-Control: private, max-age=0, no-cache, no-store",
        "Connection: close",
        "Content-Type: text/html",
        "",
        "<!doctype html>",
        f'<html lang="en"><title>{status.phrase}</title><h1>{status.phrase}</h1><p>{text}</p></html>',
    )
    return "".join(f"{line}\r\n" for line in lines)


def ingress_class(ic_name: str) -> IngressClass:
    parameters = networking.IngressClassParametersReference(
        api_group="operator.openshift.io", kind="IngressController", name=ic_name, scope="Cluster"
    )
    return IngressClass(
        metadata=ObjectMeta(name=names.ingress_class(ic_name)),
        spec=networking.IngressClassSpec(controller="openshift.io/ingress-to-route", parameters=parameters),
    )


def ic_of(stored: IngressClass) -> str | None:
    """The IngressController that a class of our name and shape stands for."""
    name = stored.spec.parameters.name if stored.spec and stored.spec.parameters else ""
    ours = ingress_class(name)
    return name if (stored.metadata.name, stored.spec) == (ours.metadata.name, ours.spec) else None
