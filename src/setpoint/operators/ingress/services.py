"""A router's Services. As with its Deployment, our fields are laid over the stored object."""

from collections.abc import Mapping
from typing import NamedTuple

from setpoint import ObjectMeta, OwnerReference, replace
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import Service, ServicePort, ServiceSpec
from setpoint.operators.ingress import api
from setpoint.operators.ingress.admission import Router
from setpoint.operators.ingress.api import Misconfigured


class Exposure(NamedTuple):
    """One Service that a router needs."""

    name: str
    type: str

    @property
    def is_external(self) -> bool:
        return self.type != "ClusterIP"


def load_balancer_name(ic_name: str) -> str:
    return f"router-{ic_name}"


def exposures(router: Router) -> list[Exposure]:
    needed = [Exposure(f"router-internal-{router.name}", "ClusterIP")]
    if router.strategy.type == api.NODE_PORT:
        needed.append(Exposure(f"router-nodeport-{router.name}", "NodePort"))
    if router.strategy.type == api.LOAD_BALANCER:
        needed.append(Exposure(load_balancer_name(router.name), "LoadBalancer"))
    return needed


def owner_of(service: Service) -> str | None:
    return service.metadata.labels.get(api.OWNER_LABEL)


def router_service(
    stored: Service | None, exposure: Exposure, router: Router, deployment: Deployment
) -> Service:
    if stored is None:
        stored = Service(metadata=ObjectMeta(name=exposure.name, namespace=api.ROUTER_NAMESPACE))
    else:
        _check_ownership(stored, exposure, router)
    labels = {api.OWNER_LABEL: router.name}
    spec = stored.spec or ServiceSpec()
    if spec.type != exposure.type:  # the server drops the other fields that go with a type, but not these
        spec = replace(spec, external_name=None, load_balancer_source_ranges=())
    spec = replace(
        spec, type=exposure.type, selector={api.POD_LABEL: router.name}, ports=_ports(spec, exposure)
    )
    if exposure.is_external:
        labels.update(app="router", router=exposure.name)
        annotations = {"traffic-policy.network.alpha.openshift.io/local-with-fallback": ""}
        spec = replace(spec, external_traffic_policy="Local")
    else:
        secret = f"router-metrics-certs-{router.name}"
        annotations = {"service.alpha.openshift.io/serving-cert-secret-name": secret}
    meta = stored.metadata
    meta = replace(
        meta,
        labels={**meta.labels, **labels},
        annotations={**meta.annotations, **annotations},
        owner_references=tuple(_renewed(each, deployment) for each in meta.owner_references),
    )
    return replace(stored, metadata=meta, spec=spec)


def _check_ownership(stored: Service, exposure: Exposure, router: Router) -> None:
    owner = owner_of(stored)
    # On the internal Service a wrong label is drift, unless it is that owner's load balancer.
    clashes = owner is not None and load_balancer_name(owner) == exposure.name
    if owner != router.name and (exposure.is_external or clashes):
        raise Misconfigured(
            f"Service {api.ROUTER_NAMESPACE}/{exposure.name} is someone else's, so it is left alone; "
            f"delete it, or hand it over with the label {api.OWNER_LABEL}={router.name}"
        )


def _renewed(reference: OwnerReference, deployment: Deployment) -> OwnerReference:
    """Pointing at a Deployment's successor saves the Service, and its address, from the garbage collector."""
    meta = deployment.metadata
    if (reference.kind, reference.name) == (Deployment.kind, meta.name) and meta.uid:
        return replace(reference, uid=meta.uid)
    return reference


def _ports(stored: ServiceSpec, exposure: Exposure) -> tuple[ServicePort, ...]:
    wanted = {n: p for n, p in api.PORTS.items() if n != "metrics" or exposure.type != "LoadBalancer"}
    allocated = _node_ports(stored, wanted) if exposure.is_external else {}
    return tuple(
        ServicePort(name=name, port=port, target_port=name, protocol="TCP", node_port=allocated.get(name))
        for name, port in wanted.items()
    )


def _node_ports(stored: ServiceSpec, wanted: Mapping[str, int]) -> dict[str | None, int | None]:
    """Clients know the node ports, so each is kept even if its port was renamed or renumbered."""
    names = {port: name for name, port in wanted.items()}
    renamed = {names.get(each.port): each.node_port for each in stored.ports if each.name not in wanted}
    return {**renamed, **{each.name: each.node_port for each in stored.ports if each.name in wanted}}
