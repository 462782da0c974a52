"""How many replicas a built-in workload has and what each requests, as Karmada's interpreter finds them."""

from collections.abc import Mapping
from typing import Any

from setpoint import Model, Quantity, from_dict
from setpoint.operators.karmada.api import ReplicaRequirements

Amounts = Mapping[str, Quantity]

_SCALED = {("apps/v1", "Deployment"), ("apps/v1", "StatefulSet"), ("apps/v1", "ReplicaSet")}
_NONE = Quantity(0)


class Resources(Model):
    requests: Amounts = {}
    limits: Amounts = {}


class Container(Model):
    resources: Resources = Resources()
    restart_policy: str = ""

    @property
    def requests(self) -> Amounts:
        return {**self.resources.limits, **self.resources.requests}


class PodSpec(Model):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    overhead: Amounts = {}


class Pod(Model):
    spec: PodSpec


class WorkloadSpec(Model):
    template: Pod
    replicas: int = 1
    parallelism: int = 1
    completions: int | None = None


class Workload(Model):
    spec: WorkloadSpec


def replicas_of(manifest: Mapping[str, Any]) -> tuple[int | None, ReplicaRequirements | None]:
    """Both are None for a kind that has no replicas. Raises `DecodeError`, naming the field."""
    kind = manifest["apiVersion"], manifest["kind"]
    if kind == ("v1", "Pod"):
        return 1, _requirements(from_dict(Pod, manifest).spec)
    if kind not in _SCALED and kind != ("batch/v1", "Job"):
        return None, None
    spec = from_dict(Workload, manifest).spec
    replicas = spec.replicas if kind in _SCALED else spec.parallelism
    if spec.completions is not None:
        replicas = min(replicas, spec.completions)
    return replicas, _requirements(spec.template.spec)


def _requirements(pod: PodSpec) -> ReplicaRequirements | None:
    """The most that the pod holds at once: in an init container, or when all its containers run."""
    sidecars: Amounts = {}
    phases = []
    for container in pod.init_containers:
        phases.append(_sum(sidecars, container.requests))
        if container.restart_policy == "Always":
            sidecars = phases[-1]
    phases.append(_sum(sidecars, *(container.requests for container in pod.containers)))
    peak = {name: max(each.get(name, _NONE) for each in phases) for phase in phases for name in phase}
    requests = _sum(peak, pod.overhead)
    return ReplicaRequirements(resource_request=requests) if requests else None


def _sum(*parts: Amounts) -> Amounts:
    return {name: sum((each.get(name, _NONE) for each in parts), _NONE) for part in parts for name in part}
