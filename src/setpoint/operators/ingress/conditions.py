"""An admitted IngressController's status, from what its objects report."""

from datetime import datetime, timedelta
from typing import NamedTuple

from setpoint import Condition, replace
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import Service
from setpoint.operators.ingress import dns, load_balancer, names, tls
from setpoint.operators.ingress.api import IngressControllerStatus
from setpoint.operators.ingress.deployment import env_of
from setpoint.operators.ingress.facts import fact, is_true, merged
from setpoint.operators.ingress.operand_api import DNSRecord
from setpoint.operators.ingress.rollout import Rollout
from setpoint.operators.ingress.router import Router, effective_secret

CANARY = "CanaryChecksSucceeding"
GRACE_PERIODS = {
    "DeploymentAvailable": timedelta(seconds=30),
    "DeploymentReplicasMinAvailable": timedelta(seconds=60),
    "LoadBalancerReady": timedelta(seconds=90),
    "DeploymentReplicasAllAvailable": timedelta(minutes=60),
    "DNSReady": timedelta(seconds=30),
    CANARY: timedelta(seconds=60),
}
_NEEDED_TO_SERVE = ("DeploymentAvailable", "LoadBalancerReady", "DNSReady")


class Observed(NamedTuple):
    """What the cluster has of one router."""

    deployment: Deployment
    balancer: Service | None = None
    balancer_failure: str | None = None
    record: DNSRecord | None = None
    unscheduled: tuple[str, ...] = ()
    certificate_lacks_dns_name: bool = False


def router_status(
    stored: IngressControllerStatus, router: Router, seen: Observed, now: datetime
) -> tuple[IngressControllerStatus, float | None]:
    """The status, and the seconds until the first running grace period ends."""
    rollout = Rollout(seen.deployment)
    version = router.haproxy_version
    if version is not None and version not in router.settings.haproxy_images:
        version = stored.effective_haproxy_version
    facts = [
        *rollout.conditions(seen.unscheduled),
        *load_balancer.conditions(router, seen.balancer, seen.balancer_failure),
        *dns.conditions(router, seen.record),
        _upgradeable(router, version, seen),
    ]
    conditions = merged(stored.conditions, facts, now)
    counted = _counted(router, facts)
    failing = [each for each in conditions if each.type in counted and each.status != "True"]
    left = {
        each: ((each.last_transition_time or now) + GRACE_PERIODS[each.type] - now).total_seconds()
        for each in failing
    }
    unavailable = [each for each in failing if each.type in _NEEDED_TO_SERVE]
    moving = [each for each in facts if each.reason == "DeploymentRollingOut"]
    moving += [each for each in facts if (each.type, each.status) == ("LoadBalancerProgressing", "True")]
    overdue = [each for each, seconds in left.items() if seconds <= 0]
    summaries = [
        _summary("Available", "True", "IngressControllerUnavailable", unavailable),
        _summary("Progressing", "False", "IngressControllerProgressing", moving),
        _summary("Degraded", "False", "DegradedConditions", overdue),
    ]
    profile = tls.profile_in(env_of(seen.deployment)) if rollout.is_uniform else None
    status = replace(
        stored,
        available_replicas=rollout.available,
        selector=f"{names.POD_LABEL}={router.name}",
        endpoint_publishing_strategy=load_balancer.observed_strategy(router, seen.balancer),
        tls_profile=profile or stored.tls_profile,
        effective_haproxy_version=version,
        conditions=merged(conditions, summaries, now),
    )
    return status, min((seconds for seconds in left.values() if seconds > 0), default=None)


def _counted(router: Router, facts: list[Condition]) -> set[str]:
    """The conditions that must be True. One that is left over from other times is not among them."""
    counted = {each.type for each in facts} & GRACE_PERIODS.keys()
    if not (is_true(facts, "LoadBalancerReady") and is_true(facts, "DNSManaged")):
        counted.discard("DNSReady")
    return counted | {CANARY} if router.name == names.DEFAULT else counted


def _summary(type: str, good: str, reason: str, causes: list[Condition]) -> Condition:
    if not causes:
        return Condition(type=type, status=good)
    message = ", ".join(f"{each.type}={each.status} ({each.reason}: {each.message})" for each in causes)
    return Condition(type=type, status="False" if good == "True" else "True", reason=reason, message=message)


def _upgradeable(router: Router, haproxy_version: str | None, seen: Observed) -> Condition:
    causes = []
    if haproxy_version in router.settings.deprecated_haproxy_versions:
        causes.append(f"HAProxy {haproxy_version} is deprecated; choose a later spec.haproxyVersion.")
    if seen.certificate_lacks_dns_name:
        causes.append(
            f"A certificate in the Secret {effective_secret(router.name, router.spec)} has the common name "
            f"*.{router.domain} and no such DNS name; replace it with one that has."
        )
    if causes:
        return fact("Upgradeable", False, "OperandsNotUpgradeable", " ".join(causes))
    return fact("Upgradeable", True, "Upgradeable", "Nothing stands in the way of an upgrade")
