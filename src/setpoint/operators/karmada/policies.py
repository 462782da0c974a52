"""The bindings that Karmada would make of propagation policies and the objects that they select.

A running scheduler is given bindings. A person has a policy and a Deployment, so for `setpoint karmada
schedule` this stands in for Karmada's webhook, which fills in a policy's defaults, and for its detector.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from setpoint import Json, LabelSelector, Model, ObjectMeta, Resource, from_dict, replace, to_dict
from setpoint.operators.karmada.api import (
    AffinityGroups,
    Binding,
    BindingSpec,
    ClusterResourceBinding,
    ObjectReference,
    Placement,
    ReplicaRequirements,
    ResourceBinding,
    WorkloadAffinity,
)


class ResourceSelector(Model):
    api_version: str
    kind: str
    namespace: str = ""
    name: str = ""
    label_selector: LabelSelector | None = None


class PolicySpec(Model):
    resource_selectors: tuple[ResourceSelector, ...] = ()
    placement: Json = None
    priority: int = 0
    scheduler_name: str | None = None


class Policy(Resource):
    spec: PolicySpec


class PropagationPolicy(Policy, api_version="policy.karmada.io/v1alpha1", external=True):
    pass


class ClusterPropagationPolicy(
    Policy, api_version="policy.karmada.io/v1alpha1", namespaced=False, external=True
):
    pass


class Template(Model):
    """Any object that a policy may select, which Karmada calls a resource template."""

    api_version: str
    kind: str
    metadata: ObjectMeta


def policy_for(template: Template, policies: Iterable[Policy]) -> Policy | None:
    """A namespace's policies go before the cluster's; then priority, the closer selector and name decide."""
    ranked = [
        ((not policy.namespaced, -policy.spec.priority, -closeness, policy.metadata.name), policy)
        for policy in policies
        if not policy.namespaced or (policy.metadata.namespace or "default") == template.metadata.namespace
        if (closeness := max([0, *[_closeness(each, template) for each in policy.spec.resource_selectors]]))
    ]
    return min(ranked, key=lambda each: each[0])[1] if ranked else None


def _closeness(selector: ResourceSelector, template: Template) -> int:
    """3 if it selects the object by name, 2 by labels, 1 by kind alone, and 0 if it does not."""
    meta = template.metadata
    same_kind = (selector.api_version, selector.kind) == (template.api_version, template.kind)
    if not same_kind or selector.namespace not in ("", meta.namespace):
        return 0
    if selector.name:
        return 3 if selector.name == meta.name else 0
    if selector.label_selector is not None:
        return 2 if selector.label_selector.matches(meta.labels) else 0
    return 1


def binding_for(
    template: Template,
    policy: Policy,
    replicas: int | None,
    requirements: ReplicaRequirements | None,
    stored: Binding | None,
) -> Binding:
    """`stored` is the binding that the object has already, whose result and status carry over."""
    meta, placement = template.metadata, _with_defaults(policy.spec.placement or {})
    rules = from_dict(Placement, placement).workload_affinity or WorkloadAffinity()
    together, apart = (
        f"{key}={meta.labels[key]}" if rule and (key := rule.group_by_label_key) in meta.labels else None
        for rule in (rules.affinity, rules.anti_affinity)
    )
    resource = ObjectReference(
        api_version=template.api_version,
        kind=template.kind,
        name=meta.name,
        namespace=meta.namespace,
        uid=meta.uid or (stored.spec.resource.uid if stored else None),
    )
    spec = replace(
        stored.spec if stored else BindingSpec(resource=resource),
        resource=resource,
        replicas=replicas,
        replica_requirements=requirements,
        placement=placement,
        scheduler_name=policy.spec.scheduler_name,
        workload_affinity_groups=AffinityGroups(affinity_group=together, anti_affinity_group=apart),
    )
    if stored:
        return replace(stored, spec=spec)
    labels = {f"{policy.kind.lower()}.karmada.io/permanent-id": policy.metadata.name}
    name = f"{meta.name}-{template.kind}".lower().replace(":", ".")
    kind = ResourceBinding if meta.namespace else ClusterResourceBinding
    return kind(metadata=ObjectMeta(name=name, namespace=meta.namespace, labels=labels), spec=spec)


def _with_defaults(written: Mapping[str, Any]) -> dict[str, Any]:
    placement, filled = from_dict(Placement, written), dict(written)
    if placement.spread_constraints:
        filled["spreadConstraints"] = [
            to_dict(each)
            | {"minGroups": each.min_groups or 1}
            | ({} if each.spread_by_field or each.spread_by_label else {"spreadByField": "cluster"})
            for each in placement.spread_constraints
        ]
    scheduling = placement.replica_scheduling
    if scheduling and not placement.is_duplicated and not scheduling.replica_division_preference:
        filled["replicaScheduling"] = {
            **written["replicaScheduling"],
            "replicaDivisionPreference": "Weighted",
        }
    return filled
