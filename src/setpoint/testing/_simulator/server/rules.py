"""What the server does to an object on its way in: tidying, a few defaults, validation, the generation."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

import msgspec

from setpoint._model.diff import same
from setpoint._model.meta import ObjectMeta
from setpoint._model.names import DNS_LABEL, DNS_SUBDOMAIN
from setpoint._model.selectors import _KEY, _VALUE
from setpoint.testing._simulator.server import fields, schemas
from setpoint.testing._simulator.server.errors import Unsupported, bad_request, invalid
from setpoint.testing._simulator.server.kinds import Kind
from setpoint.testing._simulator.server.shapes import FREE, Shape

Data = dict[str, Any]

_IS_SUBDOMAIN = re.compile(rf"(?=.{{1,253}}$){DNS_SUBDOMAIN}").fullmatch
_IS_LABEL = re.compile(rf"(?=.{{1,63}}$){DNS_LABEL}").fullmatch
_ANY_NAME = ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding", "Event", "CertificateSigningRequest")
_WORKLOADS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")
_WITH_GENERATION = (
    *(*_WORKLOADS, "ReplicationController", "Job", "CronJob", "Pod", "PodTemplate", "PodDisruptionBudget"),
    *("Ingress", "IngressClass", "NetworkPolicy", "EndpointSlice", "PriorityClass", "ResourceSlice"),
    *("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "FlowSchema", "DeviceClass"),
    *("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "PriorityLevelConfiguration"),
)
_IMMUTABLE = {
    **dict.fromkeys(_WORKLOADS, "spec.selector"),
    **dict.fromkeys(("RoleBinding", "ClusterRoleBinding"), "roleRef"),
    "Job": "spec.template",
    "Secret": "type",
    "RuntimeClass": "handler",
}
_FIRST_STATUS: dict[str, Data] = {
    "Namespace": {"phase": "Active"},
    "Pod": {"phase": "Pending"},
    "CustomResourceDefinition": {"conditions": [{"type": "Established", "status": "True"}]},
    "PersistentVolumeClaim": {"phase": "Pending"},
    "Service": {"loadBalancer": {}},
    "Ingress": {"loadBalancer": {}},
    # The counts that a status always has, and that its model therefore requires.
    **{name: {"replicas": 0} for name in ("ReplicaSet", "ReplicationController", "StatefulSet")},
    "DaemonSet": dict.fromkeys(
        ("currentNumberScheduled", "desiredNumberScheduled", "numberMisscheduled", "numberReady"), 0
    ),
    "PodDisruptionBudget": dict.fromkeys(
        ("currentHealthy", "desiredHealthy", "disruptionsAllowed", "expectedPods"), 0
    ),
    "HorizontalPodAutoscaler": {"currentReplicas": 0, "desiredReplicas": 0},
}
_METADATA = frozenset(ObjectMeta.__struct_encode_fields__)


def tidied(kind: Kind, data: Data, *, applied: bool = False) -> Data:
    """A copy as the server would decode it. Its metadata is a new dict, which the caller may change."""
    meta = data.get("metadata") or {}
    if "managedFields" in meta:
        raise Unsupported("a create or apply that has metadata.managedFields")
    meta = {key: value for key, value in meta.items() if key in _METADATA and value not in (None, "", [], {})}
    try:
        msgspec.convert(meta, ObjectMeta)
    except msgspec.ValidationError as error:
        raise bad_request(f"the metadata cannot be decoded: {error}") from None
    if kind.builtin:
        data = _as_in_go({**data, "metadata": {}}, kind.shape)
        _add_defaults(kind, data, meta)
    elif kind.schema is not None:
        data = schemas.conformed(data, kind.schema, keep_nulls=applied)
    return {**data, "apiVersion": kind.api_version, "kind": kind.name, "metadata": meta}


def _as_in_go(value: Any, shape: Shape) -> Any:
    """A struct has no null, empty list or empty map. The keys of list items get their defaults."""
    if type(value) is list:
        items = [_as_in_go(item, shape.inner or FREE) for item in value]
        defaults = {key: default for key, default in (shape.keys or {}).items() if default}
        return [{**defaults, **item} for item in items] if defaults else items
    if type(value) is not dict or not shape.closed:
        return value
    return {
        key: _as_in_go(each, shape.of(key))
        for key, each in value.items()
        if each not in (None, []) and (each != {} or key not in shape.fields or shape.fields[key].closed)
    }


def _add_defaults(kind: Kind, data: Data, meta: Data) -> None:
    if kind.name == "Secret":
        data.setdefault("type", "Opaque")
        if texts := data.pop("stringData", None):
            encoded = {key: b64encode(text.encode()).decode() for key, text in texts.items()}
            data["data"] = {**data.get("data", {}), **encoded}
    elif kind.name == "Namespace":
        meta["labels"] = {**meta.get("labels", {}), "kubernetes.io/metadata.name": meta.get("name", "")}
    elif kind.name in ("Deployment", "ReplicaSet", "StatefulSet"):
        data["spec"] = {"replicas": 1, **data.get("spec", {})}
    elif kind.name == "Service":
        data["spec"] = {"type": "ClusterIP", **data.get("spec", {})}


def with_status(kind: Kind, data: Data, source: Data) -> Data:
    """`data` with the status of `source`, if the status is a subresource."""
    if not kind.has_status:
        return data
    rest = {key: value for key, value in data.items() if key != "status"}
    return {**rest, "status": source["status"]} if "status" in source else rest


def start(kind: Kind, data: Data) -> None:
    """Sets what a new object begins with."""
    if not kind.builtin or kind.name in _WITH_GENERATION:
        data["metadata"].setdefault("generation", 1)
    if kind.builtin and kind.has_status:
        data.setdefault("status", _FIRST_STATUS.get(kind.name, {}))
    if kind.is_a("Namespace"):
        data["spec"] = {"finalizers": ["kubernetes"]}


def begins_generation(kind: Kind, old: Data, new: Data) -> bool:
    if "generation" not in old["metadata"]:
        return False
    if kind.is_a("Deployment") and old["metadata"].get("annotations") != new["metadata"].get("annotations"):
        return True
    apart = ("metadata", "status") if kind.has_status else ("metadata",)
    return not same(*({key: value for key, value in data.items() if key not in apart} for data in (old, new)))


def validate(kind: Kind, new: Data, old: Data | None) -> None:
    if problem := next(_problems(kind, new, old), None):
        raise invalid(kind.name, new["metadata"].get("name", ""), problem)


def _problems(kind: Kind, new: Data, old: Data | None) -> Iterator[str]:
    meta = new["metadata"]
    is_name = _IS_LABEL if kind.is_a("Namespace", "Service") else _IS_SUBDOMAIN
    if old is None and not kind.is_a(*_ANY_NAME) and not is_name(meta.get("name", "")):
        yield "metadata.name: Invalid value: must be a lowercase RFC 1123 name"
    for key, value in meta.get("labels", {}).items():
        if not (_KEY.fullmatch(key) and _VALUE.fullmatch(value)):
            yield f"metadata.labels: Invalid value: {key!r}: {value!r}"
    for key in meta.get("annotations", ()):
        if not _KEY.fullmatch(key.lower()):
            yield f"metadata.annotations: Invalid value: {key!r}"
    if sum(bool(owner.get("controller")) for owner in meta.get("ownerReferences", ())) > 1:
        yield "metadata.ownerReferences: Invalid value: Only one reference can have Controller set to true"
    for name in meta.get("finalizers", ()):
        is_standard = name in ("kubernetes", "orphan", "foregroundDeletion")
        if not _KEY.fullmatch(name) or (kind.api_version == "v1" and "/" not in name and not is_standard):
            yield f"metadata.finalizers: Invalid value: {name!r}: must be a qualified name"
    if kind.is_a(*_WORKLOADS):
        for at, container in enumerate(_at(new, "spec.template.spec.containers") or ()):
            if not container.get("image"):
                yield f"spec.template.spec.containers[{at}].image: Required value"
    if kind.schema is not None:
        yield from schemas.problems(new, kind.schema)
        if twice := fields.repeated({**new, "metadata": {}}, kind.shape):
            yield f"{twice}: Duplicate value"
    if old is not None:
        yield from _forbidden_changes(kind, old, new)


def _forbidden_changes(kind: Kind, old: Data, new: Data) -> Iterator[str]:
    before, after = old["metadata"], new["metadata"]
    if "deletionTimestamp" in before and set(after.get("finalizers", ())) - set(before.get("finalizers", ())):
        yield "metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted"
    paths = ["metadata.uid", "metadata.deletionTimestamp", "metadata.deletionGracePeriodSeconds"]
    if kind.builtin and kind.name in _IMMUTABLE:
        paths.append(_IMMUTABLE[kind.name])
    if kind.is_a("ConfigMap", "Secret") and old.get("immutable"):
        paths += ["immutable", "data", "binaryData"]
    for path in paths:
        if _at(old, path) != _at(new, path):
            yield f"{path}: Invalid value: field is immutable"


def _at(data: Any, path: str) -> Any:
    for key in path.split("."):
        data = (data or {}).get(key)
    return data
