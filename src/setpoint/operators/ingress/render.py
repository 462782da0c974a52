"""The objects that the operator would settle on for one IngressController, worked out with no cluster."""

from datetime import datetime

from setpoint import Resource, replace
from setpoint.kinds.core_v1 import Service
from setpoint.operators.ingress import admission, companions, dns, load_balancer, names, services, shared
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.conditions import Observed, router_status
from setpoint.operators.ingress.deployment import router_deployment
from setpoint.operators.ingress.overlay import owned
from setpoint.operators.ingress.platform import Platform
from setpoint.operators.ingress.router import router_of
from setpoint.operators.ingress.settings import Settings


def admitted(
    ic: IngressController, platform: Platform, settings: Settings, now: datetime
) -> IngressController:
    """After admission, whatever its verdict. Without a generation, the spec may be newer than the status."""
    if ic.metadata.generation is not None and admission.is_admitted(ic):
        return ic
    return replace(ic, status=admission.admit(ic, platform, None, now, fips=settings.fips))


def settled(
    ic: IngressController, platform: Platform, settings: Settings, existing: Service | None, now: datetime
) -> list[Resource]:
    """The IngressController first. `existing` is the Service `router-NAME`. Raises `Misconfigured`."""
    ic = admitted(ic, platform, settings, now)
    if ic.status is None or not admission.is_admitted(ic):
        return [ic]
    router = router_of(ic, platform, settings)
    if load_balancer.is_to_be_replaced(router, services.if_ours(existing, router.name)):
        existing = None
    deployment = router_deployment(None, router, existing)
    made: dict[str, Service] = {}
    for exposure in services.exposures(router):
        if exposure.is_wanted:
            stored = existing if exposure.type == "LoadBalancer" else None
            service = services.router_service(stored, exposure, router)
            made[exposure.type] = service if stored else owned(service, deployment)
    balancer = made.get("LoadBalancer")
    record = dns.wildcard_record(router, ic.metadata.namespace, balancer)
    if record is not None:
        record = owned(replace(record, status=dns.record_status(record, (), platform, now)), ic)
    status, _ = router_status(ic.status, router, Observed(deployment, balancer, record=record), now)
    others = (
        companions.network_policy(router),
        companions.disruption_budget(router),
        companions.service_monitor(router),
        companions.rsyslog_config(router),
    )
    return [
        replace(ic, status=status),
        shared.namespace(names.ROUTER_NAMESPACE, is_new=True),
        *shared.filled_by_others(),
        *shared.rights(),
        deployment,
        *made.values(),
        *(owned(each, deployment) for each in others if each is not None),
        shared.deny_all(names.ROUTER_NAMESPACE),
        *([record] if record else []),
    ]
