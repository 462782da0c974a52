"""Admission: records an IngressController's domain and strategy, and accepts or rejects it."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from setpoint import Condition, replace, with_condition
from setpoint.operators.ingress import api
from setpoint.operators.ingress.api import (
    HostNetworkParameters,
    IngressController,
    IngressControllerSpec,
    IngressControllerStatus,
    LoadBalancerParameters,
    ProtocolParameters,
    PublishingStrategy,
)
from setpoint.operators.ingress.platform import Platform

ADMITTED = "Admitted"


class Router(NamedTuple):
    """An admitted IngressController, with what its admission recorded."""

    name: str
    spec: IngressControllerSpec
    domain: str
    strategy: PublishingStrategy


def admitted_router(ic: IngressController) -> Router | None:
    """None unless the present generation has been admitted."""
    status = ic.status
    if status is None or status.observed_generation != ic.metadata.generation:
        return None
    if not (
        api.is_true(status.conditions, ADMITTED) and status.domain and status.endpoint_publishing_strategy
    ):
        return None
    return Router(ic.metadata.name, ic.spec, status.domain, status.endpoint_publishing_strategy)


def held_domains(ic: IngressController) -> tuple[str, ...]:
    """An IngressController holds its domain from its admission until it is gone."""
    status = ic.status
    return (status.domain,) if status and status.domain and api.is_true(status.conditions, ADMITTED) else ()


def domain_of(ic: IngressController, platform: Platform) -> str | None:
    return (ic.status.domain if ic.status else None) or ic.spec.domain or platform.domain or None


def rival_among(holders: Iterable[str], ic: IngressController) -> str | None:
    return next((name for name in holders if name != ic.metadata.name), None)


def admit(
    ic: IngressController, domain: str | None, rival: str | None, now: datetime
) -> IngressControllerStatus:
    stored = ic.status or IngressControllerStatus()
    if domain and not rival:
        verdict = Condition(type=ADMITTED, status="True", reason="Valid")
    else:
        message = f"conflicts with: {rival}" if domain else "domain is required"
        verdict = Condition(type=ADMITTED, status="False", reason="Invalid", message=message)
    return replace(
        stored,
        domain=domain,
        endpoint_publishing_strategy=effective_strategy(
            ic.spec.endpoint_publishing_strategy, stored.endpoint_publishing_strategy
        ),
        observed_generation=ic.metadata.generation,
        conditions=with_condition(stored.conditions, verdict, now),
    )


def effective_strategy(
    given: PublishingStrategy | None, recorded: PublishingStrategy | None
) -> PublishingStrategy:
    given = given or PublishingStrategy(type=api.HOST_NETWORK)
    result = recorded or given
    # A spec that has moved to another type, which is not allowed, says nothing of the recorded one's
    # parameters. Resetting them would move a live router's ports.
    fallback = given if given.type == result.type else result
    match result.type:
        case api.HOST_NETWORK:
            host = given.host_network or fallback.host_network or HostNetworkParameters()
            host = HostNetworkParameters(
                protocol=host.protocol or "TCP",
                http_port=host.http_port or api.PORTS["http"],
                https_port=host.https_port or api.PORTS["https"],
                stats_port=host.stats_port or api.PORTS["metrics"],
            )
            return replace(result, host_network=host)
        case api.NODE_PORT:
            return replace(result, node_port=_with_protocol(given.node_port or fallback.node_port))
        case api.PRIVATE:
            return replace(result, private=_with_protocol(given.private or fallback.private))
        case api.LOAD_BALANCER:
            balancer = given.load_balancer or fallback.load_balancer or LoadBalancerParameters()
            balancer = replace(
                balancer,
                scope=balancer.scope or "External",
                dns_management_policy=balancer.dns_management_policy or "Managed",
            )
            return replace(result, load_balancer=balancer)
    return result


def _with_protocol(given: ProtocolParameters | None) -> ProtocolParameters:
    return ProtocolParameters(protocol=(given.protocol if given else None) or "TCP")
