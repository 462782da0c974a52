"""How far a router's Deployment has come, as conditions of its IngressController."""

from collections.abc import Iterable

from setpoint import Condition
from setpoint.kinds.apps_v1 import Deployment, DeploymentStatus, RollingUpdateDeployment
from setpoint.kinds.core_v1 import Pod
from setpoint.operators.ingress.facts import fact


def why_unscheduled(pod: Pod) -> str | None:
    for each in pod.status.conditions if pod.status else ():
        if each.type == "PodScheduled" and each.status != "True":
            why = each.message or each.reason or "no reason is given"
            return f"Pod {pod.metadata.name} is not scheduled: {why}"
    return None


class Rollout:
    """*want* is the Deployment's `spec.replicas`; *have*, *updated* and *available* are its counts."""

    def __init__(self, deployment: Deployment) -> None:
        spec, self.status = deployment.spec, deployment.status or DeploymentStatus()
        self.generation = deployment.metadata.generation
        self.pace = (spec and spec.strategy and spec.strategy.rolling_update) or RollingUpdateDeployment()
        self.want = 1 if spec is None or spec.replicas is None else spec.replicas
        self.have = self.status.replicas or 0
        self.updated = self.status.updated_replicas or 0
        self.available = self.status.available_replicas or 0

    @property
    def is_uniform(self) -> bool:
        """Whether all Pods are of one template."""
        return self.have == self.updated

    @property
    def is_observed(self) -> bool:
        return self.status.observed_generation == self.generation

    def conditions(self, unscheduled: Iterable[str]) -> list[Condition]:
        return [
            self._available(),
            self._min_available(unscheduled),
            self._all_available(),
            self._rolling_out(),
        ]

    def _available(self) -> Condition:
        name = "DeploymentAvailable"
        theirs = next((each for each in self.status.conditions if each.type == "Available"), None)
        if theirs and theirs.status == "True":
            return fact(name, True, "DeploymentAvailable", "The Deployment is available")
        if theirs and theirs.status == "False":
            why = theirs.message or theirs.reason or "it gives no reason"
            return fact(name, False, "DeploymentUnavailable", f"The Deployment is not available: {why}")
        message = "The Deployment does not say whether it is available"
        return fact(name, None, "DeploymentAvailabilityUnknown", message)

    def _min_available(self, unscheduled: Iterable[str]) -> Condition:
        name = "DeploymentReplicasMinAvailable"
        unavailable = _scaled(self.pace.max_unavailable, self.want, round_up=False)
        if not unavailable and not _scaled(self.pace.max_surge, self.want, round_up=True):
            unavailable = 1
        needed = self.want - unavailable
        if self.available >= needed:
            return fact(name, True, "DeploymentMinimumReplicasMet", "Enough replicas are available")
        message = f"{self.available}/{self.want} of replicas are available, and at least {needed} must be"
        return fact(name, False, "DeploymentMinimumReplicasNotMet", "; ".join([message, *unscheduled]))

    def _all_available(self) -> Condition:
        name = "DeploymentReplicasAllAvailable"
        if self.available >= self.want:
            return fact(name, True, "DeploymentReplicasAvailable", "All replicas are available")
        message = f"{self.available}/{self.want} of replicas are available"
        return fact(name, False, "DeploymentReplicasNotAvailable", message)

    def _rolling_out(self) -> Condition:
        name = "DeploymentRollingOut"
        if self.updated < self.want:
            message = f"{self.updated} of {self.want} replicas are updated"
        elif self.have > self.updated:
            message = f"{self.have - self.updated} old replicas are still there"
        elif self.available < self.updated:
            message = f"{self.available} of {self.updated} updated replicas are available"
        else:
            return fact(name, False, "DeploymentNotRollingOut", "No rollout is under way")
        if not self._is_over():
            return fact(name, True, "DeploymentRollingOut", message)
        return fact(name, True, "PodsStarting" if self.have == self.want else "ReplicasStabilizing", message)

    def _is_over(self) -> bool:
        finished = ("Progressing", "True", "NewReplicaSetAvailable")
        return (
            any((each.type, each.status, each.reason) == finished for each in self.status.conditions)
            and self.is_observed
            and self.updated == self.want
        )


def _scaled(amount: int | str | None, total: int, *, round_up: bool) -> int:
    if isinstance(amount, int):
        return amount
    hundredths = int((amount or "25%").removesuffix("%")) * total  # Kubernetes' default
    return (hundredths + (99 if round_up else 0)) // 100
