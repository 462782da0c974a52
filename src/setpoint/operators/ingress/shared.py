"""The objects that all routers share: their namespace, their rights, and those of their monitoring."""

from setpoint import LabelSelector, ObjectMeta, Resource
from setpoint.kinds.core_v1 import ConfigMap, Namespace, ServiceAccount
from setpoint.kinds.networking_v1 import NetworkPolicy, NetworkPolicySpec
from setpoint.kinds.rbac_v1 import (
    ClusterRole,
    ClusterRoleBinding,
    PolicyRule,
    Role,
    RoleBinding,
    RoleRef,
    Subject,
)
from setpoint.operators.ingress import names
from setpoint.operators.ingress.names import ROUTER_NAMESPACE

ROUTER_ROLE, MONITORING_ROLE, PROMETHEUS = "openshift-ingress-router", "router-monitoring", "prometheus-k8s"
NAMESPACE_LABELS = {
    "name": ROUTER_NAMESPACE,
    "network.openshift.io/policy-group": "ingress",
    "policy-group.network.openshift.io/ingress": "",
    "openshift.io/cluster-monitoring": "true",
    **{f"pod-security.kubernetes.io/{mode}": "privileged" for mode in ("enforce", "audit", "warn")},
}


def rule(group: str, resources: str, verbs: str, *, resource_names: tuple[str, ...] = ()) -> PolicyRule:
    """`resources` and `verbs` are lists of words."""
    return PolicyRule(
        api_groups=(group,),
        resources=tuple(resources.split()),
        verbs=tuple(verbs.split()),
        resource_names=resource_names,
    )


ROUTER_RULES = (
    rule("", "endpoints namespaces services", "list watch"),
    rule("authentication.k8s.io", "tokenreviews", "create"),
    rule("authorization.k8s.io", "subjectaccessreviews", "create"),
    rule("route.openshift.io", "routes", "list watch"),
    rule("route.openshift.io", "routes/status", "update"),
    rule(
        "security.openshift.io",
        "securitycontextconstraints",
        "use",
        resource_names=("hostnetwork", "restricted"),
    ),
    rule("discovery.k8s.io", "endpointslices", "list watch"),
)
MONITORING_RULES = (rule("route.openshift.io", "routers/metrics", "get"),)


def role_ref(role: Role | ClusterRole) -> RoleRef:
    return RoleRef(api_group="rbac.authorization.k8s.io", kind=role.kind, name=role.metadata.name)


def account(namespace: str, name: str) -> Subject:
    return Subject(kind="ServiceAccount", namespace=namespace, name=name)


def namespace(name: str, *, is_new: bool) -> Namespace:
    """The routers' or the canary's. Once it exists, its node selector is the administrator's."""
    annotations = {"workload.openshift.io/allowed": "management"}
    if is_new:
        annotations["openshift.io/node-selector"] = ""
    labels = NAMESPACE_LABELS if name == ROUTER_NAMESPACE else {}
    return Namespace(metadata=ObjectMeta(name=name, labels=labels, annotations=annotations))


def filled_by_others() -> list[Resource]:
    """Only their metadata is ours."""
    annotations = {
        "service.beta.openshift.io/inject-cabundle": "true",
        "description": "ConfigMap providing service CA bundle.",
    }
    return [
        ServiceAccount(metadata=ObjectMeta(name=names.ROUTER_ACCOUNT, namespace=ROUTER_NAMESPACE)),
        ConfigMap(
            metadata=ObjectMeta(name=names.SERVICE_CA, namespace=ROUTER_NAMESPACE, annotations=annotations)
        ),
    ]


def rights() -> list[Resource]:
    router = ClusterRole(metadata=ObjectMeta(name=ROUTER_ROLE), rules=ROUTER_RULES)
    monitoring = ClusterRole(metadata=ObjectMeta(name=MONITORING_ROLE), rules=MONITORING_RULES)
    discovery = Role(
        metadata=ObjectMeta(name=PROMETHEUS, namespace=ROUTER_NAMESPACE),
        rules=(rule("", "services endpoints pods", "get list watch"),),
    )
    routers = (account(ROUTER_NAMESPACE, names.ROUTER_ACCOUNT),)
    prometheus = (account("openshift-monitoring", PROMETHEUS),)
    return [
        router,
        ClusterRoleBinding(metadata=router.metadata, role_ref=role_ref(router), subjects=routers),
        monitoring,
        ClusterRoleBinding(metadata=monitoring.metadata, role_ref=role_ref(monitoring), subjects=prometheus),
        discovery,
        RoleBinding(metadata=discovery.metadata, role_ref=role_ref(discovery), subjects=prometheus),
    ]


def deny_all(namespace: str) -> NetworkPolicy:
    return NetworkPolicy(
        metadata=ObjectMeta(name=f"{namespace}-deny-all", namespace=namespace),
        spec=NetworkPolicySpec(pod_selector=LabelSelector(), policy_types=("Ingress", "Egress")),
    )
