"""The custom kinds that the operator writes, and that a cluster may not have."""

from setpoint import Condition, Json, Model, Resource, field
from setpoint.operators.ingress.config_api import Zone


class DNSRecordSpec(Model):
    dns_name: str
    record_type: str
    targets: tuple[str, ...] = ()
    record_ttl: int = field(name="recordTTL", default=0)
    dns_management_policy: str = "Managed"


class ZoneStatus(Model):
    dns_zone: Zone = Zone()
    conditions: tuple[Condition, ...] = ()


class DNSRecordStatus(Model):
    observed_generation: int | None = None
    zones: tuple[ZoneStatus, ...] = ()


class DNSRecord(Resource, api_version="ingress.operator.openshift.io/v1", external=True):
    spec: DNSRecordSpec
    status: DNSRecordStatus | None = None


class RoutePort(Model):
    target_port: int | str


class RouteSpec(Model):
    host: str | None = None
    subdomain: str | None = None
    path: str | None = None
    to: Json = None
    alternate_backends: Json = None
    port: RoutePort | None = None
    tls: Json = None
    wildcard_policy: str | None = None


class RouteIngress(Model):
    router_name: str | None = None
    host: str | None = None
    conditions: tuple[Condition, ...] = ()


class RouteStatus(Model):
    ingress: tuple[RouteIngress, ...] = ()


class Route(Resource, api_version="route.openshift.io/v1", external=True):
    spec: RouteSpec = RouteSpec()
    status: RouteStatus | None = None


class ServiceMonitor(Resource, api_version="monitoring.coreos.com/v1", external=True):
    spec: Json = None
