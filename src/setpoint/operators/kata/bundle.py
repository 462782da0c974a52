"""What upstream's bundle installs beside the operator, for `setpoint manifests` to print."""

import json
from collections.abc import Iterator
from typing import Any

from setpoint import AnyKind, ObjectMeta, Resource, from_dict
from setpoint.kinds.core_v1 import (
    ConfigMap,
    ConfigMapEnvSource,
    EnvFromSource,
    EnvVar,
    SecretEnvSource,
    Service,
    ServiceAccount,
    ServicePort,
    ServiceSpec,
)
from setpoint.kinds.rbac_v1 import (
    ClusterRole,
    ClusterRoleBinding,
    PolicyRule,
    Role,
    RoleBinding,
    RoleRef,
    Subject,
)
from setpoint.operators.kata import monitor
from setpoint.operators.kata.api import NAMESPACE
from setpoint.operators.kata.environment import Environment
from setpoint.operators.kata.peer_pods.names import CREDENTIALS, SETTINGS

_RBAC = "rbac.authorization.k8s.io"
_PEER_PODS_ROLE = "setpoint:kata:peer-pods"
_GRAPHS = {
    "Running VMs": ('count(kata_guest_load{item="load1"})', "short"),
    "CPU": (
        'sum by (sandbox_id) (irate(kata_guest_cpu_time{cpu="total",item=~"irq|softirq|system|user"}[5m]))',
        "short",
    ),
    "Memory": (
        'sum by (sandbox_id) (kata_guest_meminfo{item="mem_total"})'
        ' - sum by (sandbox_id) (kata_guest_meminfo{item="mem_free"})',
        "bytes",
    ),
}


def variables(env: Environment) -> list[EnvVar | EnvFromSource]:
    """As in upstream's Deployment, PROVIDER_OVERRIDE may also come with the settings or the credentials."""
    return [
        *(EnvVar(name=name, value=value) for name, value in env.variables.items()),
        EnvFromSource(secret_ref=SecretEnvSource(name=CREDENTIALS, optional=True)),
        EnvFromSource(config_map_ref=ConfigMapEnvSource(name=SETTINGS, optional=True)),
    ]


def objects(env: Environment) -> list[Resource]:
    return [
        ServiceAccount(metadata=_meta(monitor.ACCOUNT)),
        *_rights_of_adaptor_and_jobs(env.peer_pods_namespace),
        *_for_prometheus(),
        ConfigMap(metadata=_meta(monitor.DASHBOARD), data={"kata-resources.json": _dashboard()}),
    ]


def _rights_of_adaptor_and_jobs(peer_pods_namespace: str) -> Iterator[Resource]:
    accounts = tuple(_account(each, "default") for each in dict.fromkeys((NAMESPACE, peer_pods_namespace)))
    rules = (
        _rule("security.openshift.io", "securitycontextconstraints", "use", names=("anyuid", "privileged")),
        _rule("", "pods pods/finalizers", "get create update patch"),
        _rule("confidentialcontainers.org", "peerpods", "create update patch"),
    )
    meta = ObjectMeta(name=_PEER_PODS_ROLE)
    yield ClusterRole(metadata=meta, rules=rules)
    role = RoleRef(api_group=_RBAC, kind="ClusterRole", name=_PEER_PODS_ROLE)
    yield ClusterRoleBinding(metadata=meta, role_ref=role, subjects=accounts)
    yield from _role(
        _PEER_PODS_ROLE, _PEER_PODS_ROLE, _rule("", "configmaps", "get create patch"), accounts[0]
    )


def _for_prometheus() -> Iterator[Resource]:
    labels = {"name": monitor.NAME}
    yield Service(
        metadata=ObjectMeta(name="metrics", namespace=NAMESPACE, labels=labels),
        spec=ServiceSpec(selector=labels, ports=(ServicePort(name="metrics", port=monitor.PORT),)),
    )
    scraping = {"selector": {"matchLabels": labels}, "endpoints": [{"port": "metrics"}]}
    yield _monitoring("ServiceMonitor", monitor.NAME, scraping)
    shims = {
        "record": "cluster:kata_monitor_running_shim_count:sum",
        "expr": "sum(kata_monitor_running_shim_count)",
    }
    recording = {"groups": [{"name": "kata_monitor_rules", "rules": [shims]}]}
    yield _monitoring("PrometheusRule", "prometheus-sandboxed-containers-rules", recording)
    discovery = _rule("", "services endpoints pods", "get list watch")
    prometheus = _account("openshift-monitoring", "prometheus-k8s")
    yield from _role("monitor-role", "monitor-rolebinding", discovery, prometheus)


def _dashboard() -> str:
    panels = [
        {
            "id": number,
            "type": "graph",
            "title": title,
            "span": 4,
            "datasource": "prometheus",
            "targets": [
                {"expr": query, "legendFormat": "{{sandbox_id}}" if "sandbox_id" in query else "VMs"}
            ],
            "yaxes": [{"format": unit, "min": 0}, {"format": "short", "show": False}],
        }
        for number, (title, (query, unit)) in enumerate(_GRAPHS.items(), 1)
    ]
    row = {"title": "Sandboxes", "showTitle": False, "panels": panels}
    board = {"title": "Sandboxed Containers", "schemaVersion": 14, "templating": {"list": []}, "rows": [row]}
    return json.dumps(board, indent=2)


def _meta(name: str) -> ObjectMeta:
    return ObjectMeta(name=name, namespace=NAMESPACE)


def _account(namespace: str, name: str) -> Subject:
    return Subject(kind="ServiceAccount", name=name, namespace=namespace)


def _rule(group: str, resources: str, verbs: str, names: tuple[str, ...] = ()) -> PolicyRule:
    return PolicyRule(
        api_groups=(group,),
        resources=tuple(resources.split()),
        verbs=tuple(verbs.split()),
        resource_names=names,
    )


def _role(name: str, binding: str, rule: PolicyRule, subject: Subject) -> Iterator[Resource]:
    yield Role(metadata=_meta(name), rules=(rule,))
    role = RoleRef(api_group=_RBAC, kind="Role", name=name)
    yield RoleBinding(metadata=_meta(binding), role_ref=role, subjects=(subject,))


def _monitoring(kind: str, name: str, spec: dict[str, Any]) -> Resource:
    metadata = {"name": name, "namespace": NAMESPACE}
    manifest = {"apiVersion": "monitoring.coreos.com/v1", "kind": kind, "metadata": metadata, "spec": spec}
    return from_dict(AnyKind, manifest)
