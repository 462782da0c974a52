"""Where a cluster's estimator listens."""

from typing import NamedTuple

from setpoint import Model, Resource


class ServicePort(Model):
    port: int
    target_port: int | str | None = None


class ServiceSpec(Model):
    type: str = "ClusterIP"
    external_name: str = ""
    ports: tuple[ServicePort, ...] = ()


class Service(Resource, api_version="v1", external=True):
    spec: ServiceSpec = ServiceSpec()


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def addresses_of(service: Service | None, namespace: str, name: str, port: int) -> list[Address]:
    """In the order in which to try them. Raises `ConnectionError` if the Service leads to none.

    Karmada's API server usually has no such Service: it lives in the host cluster, whose DNS knows it.
    """
    if service is None:
        return [Address(f"{name}.{namespace}.{suffix}", port) for suffix in ("svc.cluster.local", "svc")]
    spec, where = service.spec, f"the Service {namespace}/{name}"
    if spec.type != "ExternalName":
        raise ConnectionError(f"{where} is of type {spec.type}; make it ExternalName, or delete it")
    target = next((each.target_port for each in spec.ports if each.port == port), None)
    if not isinstance(target, int):
        raise ConnectionError(f"{where} needs a port {port} whose targetPort is a number")
    return [Address(spec.external_name, target)]
