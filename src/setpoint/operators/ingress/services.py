"""A router's Services, each laid over the stored one so that it keeps its addresses and node ports."""

from collections.abc import Mapping
from typing import NamedTuple

from setpoint import ObjectMeta, replace
from setpoint.kinds.core_v1 import Service, ServicePort, ServiceSpec
from setpoint.operators.ingress import api, go, load_balancer, names
from setpoint.operators.ingress.api import Misconfigured
from setpoint.operators.ingress.platform import IBM_CLOUD, POWER_VS
from setpoint.operators.ingress.router import Router

_FALLBACK = "traffic-policy.network.alpha.openshift.io/local-with-fallback"


class Exposure(NamedTuple):
    """One Service that a router may have."""

    name: str
    type: str
    is_wanted: bool = True

    @property
    def is_external(self) -> bool:
        return self.type != "ClusterIP"


def exposures(router: Router) -> list[Exposure]:
    return [
        Exposure(names.internal_service(router.name), "ClusterIP"),
        Exposure(names.node_port_service(router.name), "NodePort", router.strategy.type == api.NODE_PORT),
        Exposure(names.router(router.name), "LoadBalancer", router.has_load_balancer),
    ]


def owner_of(service: Service) -> str | None:
    return service.metadata.labels.get(names.OWNER_LABEL)


def if_ours(service: Service | None, ic_name: str) -> Service | None:
    return service if service and owner_of(service) == ic_name else None


def router_service(stored: Service | None, exposure: Exposure, router: Router) -> Service:
    """Raises `Misconfigured`, also if the stored Service is someone else's."""
    if stored is not None:
        _check_ownership(stored, exposure, router)
    base = stored or Service(metadata=ObjectMeta(name=exposure.name, namespace=names.ROUTER_NAMESPACE))
    labels = {names.OWNER_LABEL: router.name}
    spec = base.spec or ServiceSpec()
    if spec.type != exposure.type:  # the server drops the other fields that go with a type, but not these
        spec = replace(spec, external_name=None, load_balancer_source_ranges=())
    spec = replace(
        spec, type=exposure.type, selector={names.POD_LABEL: router.name}, ports=_ports(stored, exposure)
    )
    annotations: dict[str, str | None] = dict(base.metadata.annotations)
    if exposure.is_external:
        labels.update(app="router", router=exposure.name)
        # IBM's load balancers do not know which Nodes have a router.
        is_local = exposure.type == "NodePort" or router.platform.type not in (IBM_CLOUD, POWER_VS)
        spec = replace(spec, external_traffic_policy="Local" if is_local else "Cluster")
        annotations[_FALLBACK] = "" if is_local and _falls_back(router) else None
    else:
        annotations["service.alpha.openshift.io/serving-cert-secret-name"] = names.metrics_secret(router.name)
    if exposure.type == "LoadBalancer":
        annotations |= load_balancer.annotations(router, stored)
        spec = load_balancer.spec_for(spec, router, stored)
    meta = replace(
        base.metadata,
        labels={**base.metadata.labels, **labels},
        annotations={name: value for name, value in annotations.items() if value is not None},
    )
    return replace(base, metadata=meta, spec=spec)


def _falls_back(router: Router) -> bool:
    given = router.overrides().get("localWithFallback") or "true"
    wanted = go.boolean(given)
    if wanted is None:
        raise Misconfigured(
            f'spec.unsupportedConfigOverrides.localWithFallback is {given!r}; write "true" or "false"'
        )
    return wanted


def _check_ownership(stored: Service, exposure: Exposure, router: Router) -> None:
    owner = owner_of(stored)
    # On the internal Service a wrong label is drift, unless it is that owner's load balancer.
    clashes = owner is not None and names.router(owner) == exposure.name
    if owner != router.name and (exposure.is_external or clashes):
        raise Misconfigured(
            f"Service {names.ROUTER_NAMESPACE}/{exposure.name} is someone else's, so it is left alone; "
            f"delete it, or hand it over with the label {names.OWNER_LABEL}={router.name}"
        )


def _ports(stored: Service | None, exposure: Exposure) -> tuple[ServicePort, ...]:
    held = stored.spec.ports if stored and stored.spec else ()
    # Users may take the metrics off the Nodes' ports.
    removed = stored is not None and not any(each.name == "metrics" for each in held)
    without_metrics = exposure.type == "LoadBalancer" or (exposure.type == "NodePort" and removed)
    wanted = {name: port for name, port in names.PORTS.items() if name != "metrics" or not without_metrics}
    allocated = _node_ports(held, wanted) if exposure.is_external else {}
    return tuple(
        ServicePort(name=name, port=port, target_port=name, protocol="TCP", node_port=allocated.get(name))
        for name, port in wanted.items()
    )


def _node_ports(held: tuple[ServicePort, ...], wanted: Mapping[str, int]) -> dict[str | None, int | None]:
    """Clients know the node ports, so each is kept even if its port was renamed or renumbered."""
    by_number = {port: name for name, port in wanted.items()}
    renamed = {by_number.get(each.port): each.node_port for each in held if each.name not in wanted}
    return {**renamed, **{each.name: each.node_port for each in held if each.name in wanted}}
