"""The kinds of config.openshift.io, with only the fields that this operator needs."""

from collections.abc import Mapping

from setpoint import Condition, Model, Resource, field
from setpoint.operators.ingress.api import Reference, TLSSecurityProfile

_API = "config.openshift.io/v1"


class RelatedObject(Model):
    group: str
    resource: str
    name: str
    namespace: str | None = None


class ComponentRoute(Model):
    namespace: str
    name: str
    serving_cert_key_pair_secret: Reference | None = None


class ComponentRouteStatus(Model):
    namespace: str
    name: str
    consuming_users: tuple[str, ...] = ()
    related_objects: tuple[RelatedObject, ...] = ()


class AWSDefaults(Model):
    type: str | None = None


class PlatformDefaults(Model):
    type: str | None = None
    aws: AWSDefaults | None = None


class LoadBalancerDefaults(Model):
    platform: PlatformDefaults | None = None


class IngressConfigSpec(Model):
    domain: str | None = None
    load_balancer: LoadBalancerDefaults | None = None
    component_routes: tuple[ComponentRoute, ...] = ()


class IngressConfigStatus(Model):
    default_placement: str | None = None
    component_routes: tuple[ComponentRouteStatus, ...] = ()


class IngressConfig(Resource, api_version=_API, kind="Ingress", namespaced=False, external=True):
    spec: IngressConfigSpec = IngressConfigSpec()
    status: IngressConfigStatus | None = None


class ClusterHosted(Model):
    ingress_load_balancer_ips: tuple[str, ...] = field(name="ingressLoadBalancerIPs", default=())


class CloudLoadBalancerConfig(Model):
    dns_type: str | None = None
    cluster_hosted: ClusterHosted | None = None


class ResourceTag(Model):
    key: str
    value: str = ""


class CloudStatus(Model):
    """The block of one platform. Each has only some of these fields."""

    cloud_load_balancer_config: CloudLoadBalancerConfig | None = None
    ip_family: str | None = None
    resource_tags: tuple[ResourceTag, ...] = ()
    cis_instance_crn: str | None = field(name="cisInstanceCRN", default=None)
    dns_instance_crn: str | None = field(name="dnsInstanceCRN", default=None)


class PlatformStatus(Model):
    type: str | None = None
    aws: CloudStatus | None = None
    azure: CloudStatus | None = None
    gcp: CloudStatus | None = None
    ibmcloud: CloudStatus | None = None
    powervs: CloudStatus | None = None

    @property
    def cloud(self) -> CloudStatus:
        """The block that `type` names."""
        return getattr(self, (self.type or "").lower(), None) or CloudStatus()


class InfrastructureStatus(Model):
    control_plane_topology: str | None = None
    infrastructure_topology: str | None = None
    platform_status: PlatformStatus | None = None


class Infrastructure(Resource, api_version=_API, namespaced=False, external=True):
    spec: Model = Model()
    status: InfrastructureStatus | None = None


class APIServerSpec(Model):
    tls_security_profile: TLSSecurityProfile | None = None
    tls_adherence: str | None = None


class APIServer(Resource, api_version=_API, namespaced=False, external=True):
    spec: APIServerSpec = APIServerSpec()


class Zone(Model):
    id: str | None = None
    tags: Mapping[str, str] = {}


class DNSSpec(Model):
    base_domain: str | None = None
    private_zone: Zone | None = None
    public_zone: Zone | None = None


class DNS(Resource, api_version=_API, plural="dnses", namespaced=False, external=True):
    spec: DNSSpec = DNSSpec()


class ClusterNetwork(Model):
    cidr: str | None = None


class NetworkStatus(Model):
    cluster_network: tuple[ClusterNetwork, ...] = ()


class Network(Resource, api_version=_API, namespaced=False, external=True):
    spec: Model = Model()
    status: NetworkStatus | None = None


class ProxyStatus(Model):
    http_proxy: str | None = None
    https_proxy: str | None = None
    no_proxy: str | None = None


class Proxy(Resource, api_version=_API, plural="proxies", namespaced=False, external=True):
    spec: Model = Model()
    status: ProxyStatus | None = None


class OperandVersion(Model):
    name: str
    version: str


class ClusterOperatorStatus(Model):
    conditions: tuple[Condition, ...] = ()
    versions: tuple[OperandVersion, ...] = ()
    related_objects: tuple[RelatedObject, ...] = ()


class ClusterOperator(Resource, api_version=_API, namespaced=False, external=True):
    spec: Model = Model()
    status: ClusterOperatorStatus | None = None
