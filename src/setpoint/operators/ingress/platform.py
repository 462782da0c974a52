"""What the cluster's two config objects mean for routers."""

from typing import NamedTuple

from setpoint.operators.ingress.api import Infrastructure, InfrastructureStatus, IngressConfig


class Platform(NamedTuple):
    domain: str | None = None
    on_control_plane: bool = False
    single_replica: bool = False
    external_control_plane: bool = False

    @property
    def default_replicas(self) -> int:
        return 1 if self.single_replica else 2


def platform_of(config: IngressConfig, infrastructure: Infrastructure) -> Platform:
    status = infrastructure.status or InfrastructureStatus()
    on_control_plane = config.status is not None and config.status.default_placement == "ControlPlane"
    topology = status.control_plane_topology if on_control_plane else status.infrastructure_topology
    return Platform(
        domain=config.spec.domain,
        on_control_plane=on_control_plane,
        single_replica=topology == "SingleReplica",
        external_control_plane=status.control_plane_topology == "External",
    )
