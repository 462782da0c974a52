"""The names by which OpenShift, its router and the Go operator know this operator's objects."""

ROUTER_NAMESPACE = "openshift-ingress"
CANARY_NAMESPACE = "openshift-ingress-canary"
CONFIG_NAMESPACE = "openshift-config"
MANAGED_NAMESPACE = "openshift-config-managed"
OPERATOR_NAMESPACE = "openshift-ingress-operator"

DEFAULT = "default"
CLUSTER_OPERATOR = "ingress"
CONFIG = "cluster"

OWNER_LABEL = "ingresscontroller.operator.openshift.io/owning-ingresscontroller"
POD_LABEL = "ingresscontroller.operator.openshift.io/deployment-ingresscontroller"
HASH_LABEL = "ingresscontroller.operator.openshift.io/hash"
FINALIZER = "ingresscontroller.operator.openshift.io/finalizer-ingresscontroller"
CLIENT_CA_FINALIZER = "ingresscontroller.operator.openshift.io/finalizer-clientca-configmap"
DNS_FINALIZER = "operator.openshift.io/ingress-dns"

PORTS = {"http": 80, "https": 443, "metrics": 1936}

METRICS_ADDRESS = "127.0.0.1:60000"

ROUTER_ACCOUNT = "router"
SERVICE_CA = "service-ca-bundle"
CA_SECRET = "router-ca"
PUBLISHED_BUNDLE = "default-ingress-cert"
PUBLISHED_SECRET = "router-certs"


# Each function takes the name of an IngressController.


def router(ic: str) -> str:
    """The Deployment, the LoadBalancer Service, the NetworkPolicy, the budget and the ServiceMonitor."""
    return f"router-{ic}"


def internal_service(ic: str) -> str:
    return f"router-internal-{ic}"


def node_port_service(ic: str) -> str:
    return f"router-nodeport-{ic}"


def stats_secret(ic: str) -> str:
    return f"router-stats-{ic}"


def metrics_secret(ic: str) -> str:
    return f"router-metrics-certs-{ic}"


def generated_certificate(ic: str) -> str:
    return f"router-certs-{ic}"


def client_ca(ic: str) -> str:
    return f"router-client-ca-{ic}"


def error_pages(ic: str) -> str:
    return f"{ic}-errorpages"


def rsyslog_config(ic: str) -> str:
    return f"rsyslog-conf-{ic}"


def wildcard_record(ic: str) -> str:
    return f"{ic}-wildcard"


def ingress_class(ic: str) -> str:
    return f"openshift-{ic}"
