"""What the cluster's six config objects mean for routers."""

from collections.abc import Mapping
from typing import NamedTuple

from setpoint.operators.ingress import api
from setpoint.operators.ingress.config_api import (
    DNS,
    APIServer,
    APIServerSpec,
    CloudStatus,
    DNSSpec,
    Infrastructure,
    InfrastructureStatus,
    IngressConfig,
    Network,
    PlatformStatus,
    Proxy,
    ProxyStatus,
    Zone,
)

AWS, AZURE, GCP, IBM_CLOUD, POWER_VS, OPENSTACK = "AWS", "Azure", "GCP", "IBMCloud", "PowerVS", "OpenStack"


class Platform(NamedTuple):
    type: str = "None"
    cloud: CloudStatus = CloudStatus()
    domain: str | None = None
    annotations: Mapping[str, str] = {}  # of the ingress config
    default_aws_type: str | None = None  # None unless the ingress config's load balancers are of type AWS
    on_control_plane: bool = False
    single_replica: bool = False
    external_control_plane: bool = False
    api_server: APIServerSpec = APIServerSpec()
    dns: DNSSpec | None = None
    cidrs: tuple[str, ...] = ()
    proxy: ProxyStatus = ProxyStatus()

    @property
    def default_replicas(self) -> int:
        return 1 if self.single_replica else 2

    @property
    def zones(self) -> tuple[Zone, ...]:
        both = (self.dns.private_zone, self.dns.public_zone) if self.dns else ()
        return tuple(zone for zone in both if zone is not None)

    @property
    def hosts_its_own_dns(self) -> bool:
        config = self.cloud.cloud_load_balancer_config
        return config is not None and config.dns_type == "ClusterHosted"

    @property
    def has_dns_provider(self) -> bool:
        """Whether it takes a call to a cloud to publish a record."""
        if self.type == POWER_VS or (self.type == IBM_CLOUD and not self.external_control_plane):
            return bool(self.cloud.cis_instance_crn or self.cloud.dns_instance_crn)
        return self.type in (AWS, AZURE, GCP)

    def is_foreign(self, domain: str) -> bool:
        """Whether the domain lies outside the cluster's DNS zones."""
        if self.dns is None:
            return False
        if not self.dns.base_domain:
            return True
        return self.type in (AWS, GCP) and not domain.rstrip(".").endswith(
            "." + self.dns.base_domain.rstrip(".")
        )


def platform_of(
    config: IngressConfig,
    infrastructure: Infrastructure,
    api_server: APIServer | None = None,
    dns: DNS | None = None,
    network: Network | None = None,
    proxy: Proxy | None = None,
) -> Platform:
    status = infrastructure.status or InfrastructureStatus()
    platform = status.platform_status or PlatformStatus()
    on_control_plane = config.status is not None and config.status.default_placement == "ControlPlane"
    topology = status.control_plane_topology if on_control_plane else status.infrastructure_topology
    networks = network.status.cluster_network if network and network.status else ()
    return Platform(
        type=platform.type or "None",
        cloud=platform.cloud,
        domain=config.spec.domain,
        annotations=config.metadata.annotations,
        default_aws_type=_default_aws_type(config),
        on_control_plane=on_control_plane,
        single_replica=topology == "SingleReplica",
        external_control_plane=status.control_plane_topology == "External",
        api_server=api_server.spec if api_server else APIServerSpec(),
        dns=dns.spec if dns else None,
        cidrs=tuple(each.cidr for each in networks if each.cidr),
        proxy=(proxy and proxy.status) or ProxyStatus(),
    )


def _default_aws_type(config: IngressConfig) -> str | None:
    defaults = config.spec.load_balancer.platform if config.spec.load_balancer else None
    if defaults is None or defaults.type != AWS:
        return None
    return api.NLB if defaults.aws and defaults.aws.type == api.NLB else api.CLASSIC
