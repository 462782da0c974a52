"""The IngressController.

Its spec is declared whole, because a field that is not declared here is reported as one that has no effect.
Durations stay text, so that a bad one is reported by its field and leaves the object readable.
"""

from setpoint import Condition, Json, LabelSelector, Model, Resource, field
from setpoint.kinds.core_v1 import Toleration

HOST_NETWORK = "HostNetwork"
NODE_PORT = "NodePortService"
PRIVATE = "Private"
LOAD_BALANCER = "LoadBalancerService"
NLB, CLASSIC = "NLB", "Classic"


class Misconfigured(Exception):
    """Something that a person must put right; trying again will not. The message names the field."""


class Reference(Model):
    name: str = ""


class ProtocolParameters(Model):
    protocol: str | None = None


class HostNetworkParameters(ProtocolParameters):
    http_port: int | None = None
    https_port: int | None = None
    stats_port: int | None = None


class Subnets(Model):
    ids: tuple[str, ...] = ()
    names: tuple[str, ...] = ()


class ClassicParameters(Model):
    connection_idle_timeout: str | None = None
    subnets: Subnets | None = None


class NLBParameters(Model):
    eip_allocations: tuple[str, ...] = ()
    protocol: str | None = None
    subnets: Subnets | None = None


class AWSParameters(Model):
    type: str | None = None
    classic_load_balancer: ClassicParameters | None = None
    network_load_balancer: NLBParameters | None = None


class GCPParameters(Model):
    client_access: str | None = None


class OpenStackParameters(Model):
    floating_ip: str | None = field(name="floatingIP", default=None)


class ProviderParameters(Model):
    type: str | None = None
    aws: AWSParameters | None = None
    gcp: GCPParameters | None = None
    ibm: ProtocolParameters | None = None
    openstack: OpenStackParameters | None = None


class LoadBalancerParameters(Model):
    scope: str | None = None
    dns_management_policy: str | None = None
    allowed_source_ranges: tuple[str, ...] = ()
    provider_parameters: ProviderParameters | None = None

    @property
    def provider(self) -> ProviderParameters:
        return self.provider_parameters or ProviderParameters()

    @property
    def aws(self) -> AWSParameters:
        return self.provider.aws or AWSParameters()

    @property
    def classic(self) -> ClassicParameters:
        return self.aws.classic_load_balancer or ClassicParameters()

    @property
    def nlb(self) -> NLBParameters:
        return self.aws.network_load_balancer or NLBParameters()


class PublishingStrategy(Model):
    type: str
    host_network: HostNetworkParameters | None = None
    node_port: ProtocolParameters | None = None
    private: ProtocolParameters | None = None
    load_balancer: LoadBalancerParameters | None = None


class NodePlacement(Model):
    node_selector: LabelSelector | None = None
    tolerations: tuple[Toleration, ...] = ()


class TLSProfile(Model):
    ciphers: tuple[str, ...] = ()
    min_tls_version: str | None = field(name="minTLSVersion", default=None)
    groups: tuple[str, ...] = ()


class TLSSecurityProfile(Model):
    type: str | None = None
    custom: TLSProfile | None = None
    old: Model | None = None
    intermediate: Model | None = None
    modern: Model | None = None


class ClientTLS(Model):
    client_certificate_policy: str | None = None
    client_ca: Reference | None = field(name="clientCA", default=None)
    allowed_subject_patterns: tuple[str, ...] = ()


class RouteAdmission(Model):
    namespace_ownership: str | None = None
    wildcard_policy: str | None = None


class HeaderValue(Model):
    value: str


class HeaderAction(Model):
    type: str
    set: HeaderValue | None = None


class Header(Model):
    name: str
    action: HeaderAction


class HeaderActions(Model):
    request: tuple[Header, ...] = ()
    response: tuple[Header, ...] = ()


class UniqueId(Model):
    name: str | None = None
    format: str | None = None


class HTTPHeaders(Model):
    forwarded_header_policy: str | None = None
    unique_id: UniqueId | None = None
    header_name_case_adjustments: tuple[str, ...] = ()
    actions: HeaderActions | None = None


class Compression(Model):
    mime_types: tuple[str, ...] = ()


class ContainerDestination(Model):
    max_length: int = 1024


class SyslogDestination(Model):
    address: str
    port: int
    facility: str | None = None
    max_length: int = 1024


class LogDestination(Model):
    type: str
    container: ContainerDestination | None = None
    syslog: SyslogDestination | None = None


class CapturedHeader(Model):
    name: str
    max_length: int


class CapturedHeaders(Model):
    request: tuple[CapturedHeader, ...] = ()
    response: tuple[CapturedHeader, ...] = ()


class CapturedCookie(Model):
    match_type: str
    max_length: int
    name: str | None = None
    name_prefix: str | None = None


class AccessLogging(Model):
    destination: LogDestination
    http_log_format: str | None = None
    http_capture_headers: CapturedHeaders | None = None
    http_capture_cookies: tuple[CapturedCookie, ...] = ()
    log_empty_requests: str | None = None


class Logging(Model):
    access: AccessLogging | None = None


class TuningOptions(Model):
    client_fin_timeout: str | None = None
    client_timeout: str | None = None
    configuration_management: str | None = None
    connect_timeout: str | None = None
    header_buffer_bytes: int | None = None
    header_buffer_max_rewrite_bytes: int | None = None
    health_check_interval: str | None = None
    http_keep_alive_timeout: str | None = None
    max_connections: int | None = None
    reload_interval: str | None = None
    server_fin_timeout: str | None = None
    server_timeout: str | None = None
    thread_count: int | None = None
    tls_inspect_delay: str | None = None
    tunnel_timeout: str | None = None


class IngressControllerSpec(Model):
    client_tls: ClientTLS | None = field(name="clientTLS", default=None)
    closed_client_connection_policy: str | None = None
    default_certificate: Reference | None = None
    domain: str | None = None
    endpoint_publishing_strategy: PublishingStrategy | None = None
    haproxy_version: str | None = None
    http_compression: Compression | None = None
    http_empty_requests_policy: str | None = None
    http_error_code_pages: Reference | None = None
    http_headers: HTTPHeaders | None = None
    idle_connection_termination_policy: str | None = None
    logging: Logging | None = None
    namespace_selector: LabelSelector | None = None
    node_placement: NodePlacement | None = None
    replicas: int | None = None
    route_admission: RouteAdmission | None = None
    route_selector: LabelSelector | None = None
    tls_security_profile: TLSSecurityProfile | None = None
    tuning_options: TuningOptions | None = None
    unsupported_config_overrides: Json = None

    @property
    def load_balancer(self) -> LoadBalancerParameters:
        strategy = self.endpoint_publishing_strategy
        return (strategy and strategy.load_balancer) or LoadBalancerParameters()

    @property
    def tuning(self) -> TuningOptions:
        return self.tuning_options or TuningOptions()

    @property
    def client_ca_name(self) -> str:
        return self.client_tls.client_ca.name if self.client_tls and self.client_tls.client_ca else ""

    @property
    def checks_clients(self) -> bool:
        return bool(self.client_tls and self.client_tls.client_certificate_policy and self.client_ca_name)

    @property
    def error_pages_name(self) -> str:
        return self.http_error_code_pages.name if self.http_error_code_pages else ""

    @property
    def access_logging(self) -> AccessLogging | None:
        return self.logging.access if self.logging else None

    @property
    def logs_to_container(self) -> bool:
        return self.access_logging is not None and self.access_logging.destination.type == "Container"


class IngressControllerStatus(Model):
    domain: str | None = None
    endpoint_publishing_strategy: PublishingStrategy | None = None
    observed_generation: int | None = None
    available_replicas: int | None = None
    selector: str | None = None
    conditions: tuple[Condition, ...] = ()
    tls_profile: TLSProfile | None = None
    effective_haproxy_version: str | None = field(name="effectiveHAProxyVersion", default=None)
    route_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None


class IngressController(Resource, api_version="operator.openshift.io/v1", external=True):
    spec: IngressControllerSpec = IngressControllerSpec()
    status: IngressControllerStatus | None = None

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return self.status.conditions if self.status else ()


class RawIngressController(
    Resource, api_version="operator.openshift.io/v1", kind="IngressController", external=True
):
    """The same object with its spec as stored, which shows the fields of a later CRD."""

    spec: Json = None
