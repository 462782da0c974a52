"""The subresources that are not the object itself: a Scale, and a Pod's eviction and log."""

from typing import Any

from setpoint._model.diff import patched
from setpoint._model.selectors import LabelSelector
from setpoint._model.wire import from_dict
from setpoint.testing._simulator.server.errors import Refusal, bad_request, invalid
from setpoint.testing._simulator.server.kinds import Kind
from setpoint.testing._simulator.server.ownership import Data
from setpoint.testing._simulator.server.storage import Stored
from setpoint.testing._simulator.server.verbs import Server

_SCALABLE = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")
_USUAL_SCALE = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}


def subresources_of(kind: Kind) -> list[str]:
    has = {
        "status": kind.has_status,
        "approval": kind.is_a("CertificateSigningRequest"),
        "scale": kind.is_a(*_SCALABLE) or kind.scale is not None,
        **dict.fromkeys(("log", "eviction"), kind.is_a("Pod")),
    }
    return [name for name, is_there in has.items() if is_there]


def scale_of(stored: Stored) -> Data:
    paths, data = stored.kind.scale or _USUAL_SCALE, stored.data
    wanted, present = _at(data, paths["specReplicasPath"]), _at(data, paths["statusReplicasPath"])
    selector = _at(data, paths.get("labelSelectorPath", ""))
    if stored.kind.builtin:
        given = _at(data, ".spec.selector") or {}
        is_map = stored.kind.name == "ReplicationController"
        selector = str(from_dict(LabelSelector, {"matchLabels": given} if is_map else given))
    kept = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")
    return {
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": {key: value for key, value in stored.meta.items() if key in kept},
        "spec": {"replicas": wanted} if wanted else {},
        "status": {"replicas": present or 0, **({"selector": selector} if selector else {})},
    }


def write_scale(server: Server, old: Stored, scale: Data, manager: str) -> Data:
    change = _at(scale, ".spec.replicas") or 0
    if type(change) is not int or change < 0:
        raise invalid("Scale", old.key[1], "spec.replicas: Invalid value: must be greater than or equal to 0")
    nested: Any = change
    for step in reversed((old.kind.scale or _USUAL_SCALE)["specReplicasPath"].split(".")[1:]):
        nested = {step: nested}
    guards = {key: value for key, value in scale["metadata"].items() if key in ("uid", "resourceVersion")}
    return scale_of(server.patch(old, patched(old.data, {**nested, "metadata": guards}), manager, "scale"))


def evict(server: Server, pod: Stored, eviction: Data) -> None:
    """Only a script or a second operator gives a budget a status: there is no disruption controller."""
    has_started = pod.data["status"].get("phase") not in ("Pending", "Succeeded", "Failed")
    budgets = _budgets_of(server, pod) if has_started and "deletionTimestamp" not in pod.meta else []
    if len(budgets) > 1:
        why = (
            "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support."
        )
        raise Refusal(500, "", why)
    for budget in budgets:
        if not _may_go_unhealthy(pod, budget):
            _spend(server, budget, pod)
    server.delete(pod, _at(eviction, ".deleteOptions.preconditions") or {})


def _budgets_of(server: Server, pod: Stored) -> list[Stored]:
    kind = server.kinds.named("policy/v1", "PodDisruptionBudget")
    return [
        each
        for each in (server.storage.all(kind) if kind else ())
        if each.key[0] == pod.key[0]
        and (selector := _at(each.data, ".spec.selector")) is not None
        and from_dict(LabelSelector, selector).matches(pod.meta.get("labels", {}))
    ]


def _may_go_unhealthy(pod: Stored, budget: Stored) -> bool:
    conditions, status = pod.data["status"].get("conditions", ()), budget.data["status"]
    if any((each["type"], each["status"]) == ("Ready", "True") for each in conditions):
        return False
    is_always = _at(budget.data, ".spec.unhealthyPodEvictionPolicy") == "AlwaysAllow"
    return bool(is_always or status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0)


def _spend(server: Server, budget: Stored, pod: Stored) -> None:
    status = budget.data["status"]
    if status.get("observedGeneration", 0) < budget.meta["generation"] or not status.get(
        "disruptionsAllowed"
    ):
        why = "Cannot evict pod as it would violate the pod's disruption budget."
        raise Refusal(429, "TooManyRequests", why, "DisruptionBudget")
    spent = {
        "disruptionsAllowed": status["disruptionsAllowed"] - 1,
        "disruptedPods": {pod.key[1]: server.timestamp()},
    }
    server.patch(budget, patched(budget.data, {"status": spent}), "kube-apiserver", "status")


def log_of(server: Server, pod: Stored, query: dict[str, str]) -> bytes:
    container, previous = container_of(pod, query.get("container")), "previous" in query
    lines = server.logs.get((pod.meta["uid"], container, previous), "").encode().splitlines(keepends=True)
    return b"".join(lines[max(len(lines) - int(query.get("tailLines", len(lines))), 0) :])


def container_of(pod: Stored, name: str | None) -> str:
    main, init = (
        [c["name"] for c in _at(pod.data, f".spec.{key}") or ()] for key in ("containers", "initContainers")
    )
    if name is None and len(main) != 1:
        raise bad_request(f"a container name must be specified for pod {pod.key[1]}, choose one of: {main}")
    if name is not None and name not in main + init:
        raise bad_request(f"container {name} is not valid for pod {pod.key[1]}")
    return name or str(main[0])


def _at(data: Any, path: str) -> Any:
    for key in path.removeprefix(".").split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data
