"""OpenShift's kinds that the ingress operator uses, with only the fields that it needs."""

from collections.abc import Iterable

from setpoint import Condition, Json, LabelSelector, Model, Resource
from setpoint.kinds.core_v1 import Toleration

ROUTER_NAMESPACE = "openshift-ingress"
DEFAULT = "default"
CLUSTER_OPERATOR = "ingress"
CONFIG = "cluster"

OWNER_LABEL = "ingresscontroller.operator.openshift.io/owning-ingresscontroller"
POD_LABEL = "ingresscontroller.operator.openshift.io/deployment-ingresscontroller"
FINALIZER = "ingresscontroller.operator.openshift.io/finalizer-ingresscontroller"

HOST_NETWORK, NODE_PORT, PRIVATE, LOAD_BALANCER = (
    "HostNetwork",
    "NodePortService",
    "Private",
    "LoadBalancerService",
)
PORTS = {"http": 80, "https": 443, "metrics": 1936}

_CONFIG_API = "config.openshift.io/v1"


class Misconfigured(Exception):
    """Something that a person must put right; trying again will not."""


def find(conditions: Iterable[Condition], type: str) -> Condition | None:
    return next((each for each in conditions if each.type == type), None)


def is_true(conditions: Iterable[Condition], type: str) -> bool:
    return any(each.type == type and each.status == "True" for each in conditions)


class ProtocolParameters(Model):
    protocol: str | None = None


class HostNetworkParameters(ProtocolParameters):
    http_port: int | None = None
    https_port: int | None = None
    stats_port: int | None = None


class LoadBalancerParameters(Model):
    scope: str | None = None
    dns_management_policy: str | None = None
    # Only copied to the status.
    allowed_source_ranges: tuple[str, ...] = ()
    provider_parameters: Json = None


class PublishingStrategy(Model):
    type: str
    host_network: HostNetworkParameters | None = None
    node_port: ProtocolParameters | None = None
    private: ProtocolParameters | None = None
    load_balancer: LoadBalancerParameters | None = None


class NodePlacement(Model):
    node_selector: LabelSelector | None = None
    tolerations: tuple[Toleration, ...] = ()


class TuningOptions(Model):
    thread_count: int | None = None


class IngressControllerSpec(Model):
    domain: str | None = None
    replicas: int | None = None
    endpoint_publishing_strategy: PublishingStrategy | None = None
    node_placement: NodePlacement | None = None
    route_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None
    tuning_options: TuningOptions | None = None


class IngressControllerStatus(Model):
    domain: str | None = None
    endpoint_publishing_strategy: PublishingStrategy | None = None
    observed_generation: int | None = None
    available_replicas: int | None = None
    selector: str | None = None
    conditions: tuple[Condition, ...] = ()


class IngressController(Resource, api_version="operator.openshift.io/v1", external=True):
    spec: IngressControllerSpec = IngressControllerSpec()
    status: IngressControllerStatus | None = None


class IngressConfigSpec(Model):
    domain: str | None = None


class IngressConfigStatus(Model):
    default_placement: str | None = None


class IngressConfig(Resource, api_version=_CONFIG_API, kind="Ingress", namespaced=False, external=True):
    spec: IngressConfigSpec
    status: IngressConfigStatus | None = None


class InfrastructureStatus(Model):
    control_plane_topology: str | None = None
    infrastructure_topology: str | None = None


class Infrastructure(Resource, api_version=_CONFIG_API, namespaced=False, external=True):
    spec: Model = Model()
    status: InfrastructureStatus | None = None


class OperandVersion(Model):
    name: str
    version: str


class RelatedObject(Model):
    group: str
    resource: str
    name: str
    namespace: str | None = None


class ClusterOperatorStatus(Model):
    conditions: tuple[Condition, ...] = ()
    versions: tuple[OperandVersion, ...] = ()
    related_objects: tuple[RelatedObject, ...] = ()


class ClusterOperator(Resource, api_version=_CONFIG_API, namespaced=False, external=True):
    spec: Model = Model()
    status: ClusterOperatorStatus | None = None
