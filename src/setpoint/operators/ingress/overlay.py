"""Lays what is wanted over what is stored, so that an object that is already right comes out equal.

The operator writes with `update`, not `apply`. Its lists and data must be exactly its own, where an apply
would keep other people's entries; and an object that the Go operator made must be taken over unwritten.
"""

import json
from typing import Any, TypeVar

from setpoint import ObjectMeta, OwnerReference, Resource, replace, to_dict
from setpoint.kinds.apps_v1 import DaemonSet, Deployment
from setpoint.kinds.core_v1 import PodTemplateSpec, Secret
from setpoint.kinds.networking_v1 import IngressClass
from setpoint.kinds.rbac_v1 import ClusterRoleBinding, RoleBinding
from setpoint.operators.ingress.operand_api import Route

R = TypeVar("R", bound=Resource)

# What the API server fills into a Pod template, by the name of the field.
_DEFAULTS = {
    "apiVersion": "v1",
    "defaultMode": 0o644,
    "dnsPolicy": "ClusterFirst",
    "expirationSeconds": 3600,
    "failureThreshold": 3,
    "hostNetwork": False,
    "optional": False,
    "periodSeconds": 10,
    "protocol": "TCP",
    "readOnly": False,
    "scheme": "HTTP",
    "successThreshold": 1,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "timeoutSeconds": 1,
}
_ORDERED = {"args", "command", "containers", "initContainers"}


def metadata_over(stored: ObjectMeta, wanted: ObjectMeta) -> ObjectMeta:
    """Other people's labels, annotations and finalizers stay."""
    finalizers = () if stored.deletion_timestamp else wanted.finalizers
    return replace(
        stored,
        labels={**stored.labels, **wanted.labels},
        annotations={**stored.annotations, **wanted.annotations},
        finalizers=tuple(dict.fromkeys((*stored.finalizers, *finalizers))),
    )


def whole_over(stored: R, wanted: R) -> R:
    """All but the metadata and the status is exactly as wanted."""
    content = {name: getattr(wanted, name) for name in wanted.__struct_fields__ if name != "status"}
    return replace(stored, **content | {"metadata": metadata_over(stored.metadata, wanted.metadata)})


def only_metadata_over(stored: R, wanted: R) -> R:
    """For an object whose content is someone else's, or is made only once."""
    return replace(stored, metadata=metadata_over(stored.metadata, wanted.metadata))


def template_over(
    stored: PodTemplateSpec, wanted: PodTemplateSpec, fields: tuple[str, ...]
) -> PodTemplateSpec:
    """These `fields` of the Pod are ours whole.

    Any change of a template restarts its Pods, so one that differs only in order or in defaults is kept.
    """
    if stored.spec is None:
        return wanted
    held = stored.spec
    pod = replace(held, **{name: getattr(wanted.spec, name) for name in fields})
    return PodTemplateSpec(
        metadata=metadata_over(stored.metadata or ObjectMeta(), wanted.metadata or ObjectMeta()),
        spec=held if pod == held or _meaning(to_dict(pod)) == _meaning(to_dict(held)) else pod,
    )


def _meaning(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        items = [_meaning(each) for each in value]
        return items if key in _ORDERED else sorted(items, key=lambda each: json.dumps(each, sort_keys=True))
    if not isinstance(value, dict) or key == "nodeSelector":
        return value
    fields = {name: _meaning(each, name) for name, each in value.items()}
    return {name: each for name, each in fields.items() if each not in ("", [], {}, _DEFAULTS.get(name))}


def owned(obj: R, owner: Resource) -> R:
    """With `owner` as its controller, unless it has another."""
    obj, meta = renewed(obj, owner), owner.metadata
    references = obj.metadata.owner_references
    if meta.deletion_timestamp or any(each.controller or _names(each, owner) for each in references):
        return obj
    ours = OwnerReference(
        api_version=owner.api_version,
        kind=owner.kind,
        name=meta.name,
        uid=meta.uid or "",
        controller=True,
        block_owner_deletion=True,
    )
    return replace(obj, metadata=replace(obj.metadata, owner_references=(*references, ours)))


def renewed(obj: R, owner: Resource) -> R:
    """Pointing at an owner's successor saves an object, be it an address or a key, from the collector."""
    uid = owner.metadata.uid
    references = tuple(
        replace(each, uid=uid) if uid and _names(each, owner) else each
        for each in obj.metadata.owner_references
    )
    return replace(obj, metadata=replace(obj.metadata, owner_references=references))


def _names(reference: OwnerReference, owner: Resource) -> bool:
    # The Go operator writes `daemonset`.
    return (reference.kind.lower(), reference.name) == (owner.kind.lower(), owner.metadata.name)


def immutable_part(obj: Resource) -> object:
    """What an update cannot change, so that the object must be made anew."""
    match obj:
        case Secret():
            return obj.type or "Opaque"
        case RoleBinding() | ClusterRoleBinding():
            return obj.role_ref
        case IngressClass():
            return obj.spec and obj.spec.controller
        case Deployment() | DaemonSet():
            return obj.spec and obj.spec.selector
        case Route():  # OpenShift takes the removal of a host for no change
            return obj.spec.host or None, obj.spec.wildcard_policy or "None"
    return None
