"""The parts of Karmada's kinds that the scheduler reads or writes."""

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache

from setpoint import (
    Condition,
    DecodeError,
    Json,
    LabelSelector,
    LabelSelectorRequirement,
    Model,
    Quantity,
    Resource,
    from_dict,
)

APPLIED_PLACEMENT = "policy.karmada.io/applied-placement"
DEFAULT_SCHEDULER = "default-scheduler"


class Taint(Model):
    key: str = ""
    value: str = ""
    effect: str = ""


class ModelRange(Model):
    name: str = ""
    min: Quantity | None = None


class ResourceModel(Model):
    grade: int = 0
    ranges: tuple[ModelRange, ...] = ()


class ClusterSpec(Model):
    provider: str | None = None
    region: str | None = None
    zone: str | None = None  # deprecated; Karmada's API server moves it into `zones`, but a file has it still
    zones: tuple[str, ...] = ()
    sync_mode: str = ""
    taints: tuple[Taint, ...] = ()
    resource_models: tuple[ResourceModel, ...] = ()


class ApiResource(Model):
    kind: str = ""


class ApiEnablement(Model):
    group_version: str = ""
    resources: tuple[ApiResource, ...] = ()


class Modeling(Model):
    grade: int = 0
    count: int = 0


class ResourceSummary(Model):
    allocatable: Mapping[str, Quantity] = {}
    allocated: Mapping[str, Quantity] = {}
    allocating: Mapping[str, Quantity] = {}
    allocatable_modelings: tuple[Modeling, ...] = ()


class ClusterStatus(Model):
    api_enablements: tuple[ApiEnablement, ...] = ()
    resource_summary: ResourceSummary | None = None


class Cluster(Resource, api_version="cluster.karmada.io/v1alpha1", namespaced=False, external=True):
    spec: ClusterSpec = ClusterSpec()
    status: ClusterStatus | None = None


# A placement is only ever read. Its defaults are Go's zero values (and the CRD's "Divided"), so that an
# annotation in which Karmada's own scheduler left those out equals the placement that it was made from.
# Fields that no stage uses are declared because a change of them is a change of the placement.


class FieldSelector(Model):
    match_expressions: tuple[LabelSelectorRequirement, ...] = ()


class Affinity(Model):
    cluster_names: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    label_selector: LabelSelector | None = None
    field_selector: FieldSelector | None = None


class NamedAffinity(Affinity):
    affinity_name: str = ""


class Term(NamedAffinity):
    overflow_affinities: tuple[NamedAffinity, ...] = ()


class Toleration(Model):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class SpreadConstraint(Model):
    spread_by_field: str = ""
    spread_by_label: str = ""
    min_groups: int = 0
    max_groups: int = 0


class StaticWeight(Model):
    target_cluster: Affinity = Affinity()
    weight: int = 0


class WeightPreference(Model):
    static_weight_list: tuple[StaticWeight, ...] = ()
    dynamic_weight: str = ""


class ReplicaScheduling(Model):
    replica_scheduling_type: str = "Divided"
    replica_division_preference: str = ""
    weight_preference: WeightPreference | None = None


class GroupRule(Model):
    group_by_label_key: str = ""


class WorkloadAffinity(Model):
    affinity: GroupRule | None = None
    anti_affinity: GroupRule | None = None


class Placement(Model):
    cluster_affinity: Affinity | None = None
    cluster_affinities: tuple[Term, ...] = ()
    cluster_tolerations: tuple[Toleration, ...] = ()
    spread_constraints: tuple[SpreadConstraint, ...] = ()
    replica_scheduling: ReplicaScheduling | None = None
    workload_affinity: WorkloadAffinity | None = None

    @property
    def is_duplicated(self) -> bool:
        scheduling = self.replica_scheduling
        return scheduling is None or scheduling.replica_scheduling_type == "Duplicated"

    def term(self, name: str | None) -> Term | None:
        return next((term for term in self.cluster_affinities if term.affinity_name == name), None)

    def spread(self, field: str) -> SpreadConstraint | None:
        return next((each for each in self.spread_constraints if each.spread_by_field == field), None)


@lru_cache(maxsize=256)  # the bindings of one policy all have the same placement
def read_placement(stored: Json) -> Placement:
    """Raises `DecodeError`, naming the field."""
    try:
        return from_dict(Placement, stored)
    except DecodeError as error:
        problem = str(error).partition(": ")[2]
        raise DecodeError(f"spec.placement{'.' if isinstance(stored, Mapping) else ': '}{problem}") from None


class ObjectReference(Model):
    api_version: str
    kind: str
    name: str
    namespace: str | None = None
    uid: str | None = None


class TargetComponent(Model):
    name: str
    replicas: int


class TargetCluster(Model):
    name: str
    replicas: int | None = None
    components: tuple[TargetComponent, ...] = ()


class NodeExpression(Model):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class NodeTerm(Model):
    match_expressions: tuple[NodeExpression, ...] = ()
    match_fields: tuple[NodeExpression, ...] = ()


class NodeSelector(Model):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class NodeClaim(Model):
    node_selector: Mapping[str, str] = {}
    hard_node_affinity: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()


class ReplicaRequirements(Model):
    resource_request: Mapping[str, Quantity] = {}
    # Only an estimator reads the rest.
    node_claim: NodeClaim | None = None
    namespace: str | None = None
    priority_class_name: str | None = None


class Component(Model):
    name: str = ""
    replicas: int = 0
    replica_requirements: ReplicaRequirements | None = None


class AffinityGroups(Model):
    affinity_group: str | None = None
    anti_affinity_group: str | None = None


class EvictionTask(Model):
    from_cluster: str


class Suspension(Model):
    scheduling: bool | None = None


class SchedulePriority(Model):
    priority: int | None = None


class BindingSpec(Model):
    resource: ObjectReference
    replicas: int | None = None
    replica_requirements: ReplicaRequirements | None = None
    components: tuple[Component, ...] = ()
    workload_affinity_groups: AffinityGroups | None = None
    placement: Json = None  # untyped, because the annotation must repeat it exactly; see `read_placement`
    clusters: tuple[TargetCluster, ...] = ()
    graceful_eviction_tasks: tuple[EvictionTask, ...] = ()
    scheduler_name: str | None = None
    suspension: Suspension | None = None
    schedule_priority: SchedulePriority | None = None
    reschedule_triggered_at: datetime | None = None


class ClusterReport(Model):
    cluster_name: str = ""
    health: str | None = None


class BindingStatus(Model):
    aggregated_status: tuple[ClusterReport, ...] = ()
    conditions: tuple[Condition, ...] = ()
    last_scheduled_time: datetime | None = None
    scheduler_observed_generation: int | None = None
    scheduler_observing_affinity_name: str | None = None


class Binding(Resource):
    """What the two kinds of binding share, which is everything but their scope."""

    spec: BindingSpec
    status: BindingStatus | None = None


class ResourceBinding(Binding, api_version="work.karmada.io/v1alpha2", external=True):
    pass


class ClusterResourceBinding(
    Binding, api_version="work.karmada.io/v1alpha2", namespaced=False, external=True
):
    pass
