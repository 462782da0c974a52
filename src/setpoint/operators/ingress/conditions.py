"""An admitted IngressController's status, from its Deployment and load balancer."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from setpoint import Condition, replace, with_condition
from setpoint.kinds.apps_v1 import Deployment, DeploymentStatus, RollingUpdateDeployment
from setpoint.kinds.core_v1 import Service
from setpoint.operators.ingress import api
from setpoint.operators.ingress.admission import Router
from setpoint.operators.ingress.api import IngressControllerStatus
from setpoint.operators.ingress.services import owner_of

GRACE_PERIODS = {
    "DeploymentAvailable": timedelta(seconds=30),
    "DeploymentReplicasMinAvailable": timedelta(seconds=60),
    "LoadBalancerReady": timedelta(seconds=90),
    "DeploymentReplicasAllAvailable": timedelta(minutes=60),
}


def router_status(
    stored: IngressControllerStatus,
    router: Router,
    deployment: Deployment,
    load_balancer: Service | None,
    now: datetime,
) -> tuple[IngressControllerStatus, float | None]:
    """The status, and the seconds until the first running grace period ends."""
    rollout = _Rollout(deployment)
    facts = [*rollout.conditions(), *_load_balancer_conditions(router, load_balancer)]
    conditions = merged(stored.conditions, facts, now)
    types = {fact.type for fact in facts}
    failing = [each for each in conditions if each.type in types and each.status != "True"]
    left = {
        each: ((each.last_transition_time or now) + GRACE_PERIODS[each.type] - now).total_seconds()
        for each in failing
        if each.type in GRACE_PERIODS
    }
    unavailable = [each for each in failing if each.type in ("DeploymentAvailable", "LoadBalancerReady")]
    rolling = [each for each in facts if each.reason == "DeploymentRollingOut"]
    overdue = [each for each, seconds in left.items() if seconds <= 0]
    summaries = [
        _summary("Available", "True", "IngressControllerUnavailable", unavailable),
        _summary("Progressing", "False", "IngressControllerProgressing", rolling),
        _summary("Degraded", "False", "DegradedConditions", overdue),
    ]
    status = replace(
        stored,
        available_replicas=rollout.available,
        selector=f"{api.POD_LABEL}={router.name}",
        conditions=merged(conditions, summaries, now),
    )
    return status, min((seconds for seconds in left.values() if seconds > 0), default=None)


def merged(stored: tuple[Condition, ...], new: Iterable[Condition], now: datetime) -> tuple[Condition, ...]:
    for condition in new:
        stored = with_condition(stored, condition, now)
    return stored


def _summary(type: str, good: str, reason: str, causes: list[Condition]) -> Condition:
    if not causes:
        return Condition(type=type, status=good)
    message = ", ".join(f"{each.type}={each.status} ({each.reason}: {each.message})" for each in causes)
    return Condition(type=type, status="False" if good == "True" else "True", reason=reason, message=message)


def _fact(type: str, holds: bool | None, reason: str, message: str) -> Condition:
    return Condition(
        type=type, status="Unknown" if holds is None else str(holds), reason=reason, message=message
    )


class _Rollout:
    def __init__(self, deployment: Deployment) -> None:
        spec, self.status = deployment.spec, deployment.status or DeploymentStatus()
        self.generation = deployment.metadata.generation
        self.pace = (spec and spec.strategy and spec.strategy.rolling_update) or RollingUpdateDeployment()
        self.want = 1 if spec is None or spec.replicas is None else spec.replicas
        self.have = self.status.replicas or 0
        self.updated = self.status.updated_replicas or 0
        self.available = self.status.available_replicas or 0

    def conditions(self) -> list[Condition]:
        return [self._available(), self._min_available(), self._all_available(), self._rolling_out()]

    def _available(self) -> Condition:
        name = "DeploymentAvailable"
        theirs = next((each for each in self.status.conditions if each.type == "Available"), None)
        if theirs and theirs.status == "True":
            return _fact(name, True, "DeploymentAvailable", "The Deployment is available")
        if theirs and theirs.status == "False":
            why = theirs.message or theirs.reason or "it gives no reason"
            return _fact(name, False, "DeploymentUnavailable", f"The Deployment is not available: {why}")
        message = "The Deployment does not say whether it is available"
        return _fact(name, None, "DeploymentAvailabilityUnknown", message)

    def _min_available(self) -> Condition:
        name = "DeploymentReplicasMinAvailable"
        unavailable = _scaled(self.pace.max_unavailable, self.want, round_up=False)
        if not unavailable and not _scaled(self.pace.max_surge, self.want, round_up=True):
            unavailable = 1
        needed = self.want - unavailable
        if self.available >= needed:
            return _fact(name, True, "DeploymentMinimumReplicasMet", "Enough replicas are available")
        message = f"{self.available}/{self.want} of replicas are available, and at least {needed} must be"
        return _fact(name, False, "DeploymentMinimumReplicasNotMet", message)

    def _all_available(self) -> Condition:
        name = "DeploymentReplicasAllAvailable"
        if self.available >= self.want:
            return _fact(name, True, "DeploymentReplicasAvailable", "All replicas are available")
        message = f"{self.available}/{self.want} of replicas are available"
        return _fact(name, False, "DeploymentReplicasNotAvailable", message)

    def _rolling_out(self) -> Condition:
        name = "DeploymentRollingOut"
        if self.updated < self.want:
            message = f"{self.updated} of {self.want} replicas are updated"
        elif self.have > self.updated:
            message = f"{self.have - self.updated} old replicas are still there"
        elif self.available < self.updated:
            message = f"{self.available} of {self.updated} updated replicas are available"
        else:
            return _fact(name, False, "DeploymentNotRollingOut", "No rollout is under way")
        if not self._is_over():
            return _fact(name, True, "DeploymentRollingOut", message)
        return _fact(name, True, "PodsStarting" if self.have == self.want else "ReplicasStabilizing", message)

    def _is_over(self) -> bool:
        finished = ("Progressing", "True", "NewReplicaSetAvailable")
        return (
            any((each.type, each.status, each.reason) == finished for each in self.status.conditions)
            and self.status.observed_generation == self.generation
            and self.updated == self.want
        )


def _scaled(amount: int | str | None, total: int, *, round_up: bool) -> int:
    if isinstance(amount, int):
        return amount
    hundredths = int((amount or "25%").removesuffix("%")) * total  # Kubernetes' default
    return (hundredths + (99 if round_up else 0)) // 100


def _load_balancer_conditions(router: Router, service: Service | None) -> list[Condition]:
    managed, ready = "LoadBalancerManaged", "LoadBalancerReady"
    if router.strategy.type != api.LOAD_BALANCER:
        reason = "EndpointPublishingStrategyExcludesManagedLoadBalancer"
        return [_fact(managed, False, reason, "The publishing strategy has no load balancer")]
    wanted = _fact(managed, True, "WantedByEndpointPublishingStrategy", "The publishing strategy has one")
    if service is None or owner_of(service) != router.name:
        return [wanted, _fact(ready, False, "ServiceNotFound", "This router has no LoadBalancer Service")]
    addresses = (
        service.status.load_balancer.ingress if service.status and service.status.load_balancer else ()
    )
    if any(each.ip or each.hostname for each in addresses):
        return [wanted, _fact(ready, True, "LoadBalancerProvisioned", "The load balancer has an address")]
    return [wanted, _fact(ready, False, "LoadBalancerPending", "The load balancer has no address yet")]
