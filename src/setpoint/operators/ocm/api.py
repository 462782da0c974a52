"""The parts of Open Cluster Management's kinds that add-ons use.

Go takes absent, empty and zero for the same. Where we compare such a field it defaults to the zero
value, so that `==` agrees.
"""

from collections.abc import Mapping

from setpoint import Condition, Json, Model, Resource, field

ADDON_GROUP = "addon.open-cluster-management.io"
ADDON_API = f"{ADDON_GROUP}/v1beta1"
PLACEMENT_API = "cluster.open-cluster-management.io/v1beta1"

ADDON_NAME = "open-cluster-management.io/addon-name"
ADDON_NAMESPACE = "open-cluster-management.io/addon-namespace"
CLUSTER_NAME = "open-cluster-management.io/cluster-name"
HOSTING_CLUSTER = f"{ADDON_GROUP}/hosting-cluster-name"
INSTALL_NAMESPACE = f"{ADDON_GROUP}/v1alpha1-install-namespace"
CONFIG_SPEC_HASH = "open-cluster-management.io/config-spec-hash"
PLACEMENT = "cluster.open-cluster-management.io/placement"
GROUP_INDEX = "cluster.open-cluster-management.io/decision-group-index"
GROUP_NAME = "cluster.open-cluster-management.io/decision-group-name"

PRE_DELETE = f"{ADDON_GROUP}/addon-pre-delete"  # marks a hook, and is the finalizer that waits for it
HOSTING_PRE_DELETE = f"{ADDON_GROUP}/hosting-addon-pre-delete"
HOSTING_CLEANUP = f"{ADDON_GROUP}/hosting-manifests-cleanup"


# Configs, and references to them


class ConfigKind(Model):
    group: str = ""
    resource: str


class Config(ConfigKind):
    """Names a config, in a spec."""

    namespace: str = ""
    name: str


class ConfigHash(Model):
    """One version of a config."""

    namespace: str = ""
    name: str = ""
    spec_hash: str = ""


class Reference(ConfigKind):
    """Names a config, in a status."""

    desired_config: ConfigHash = ConfigHash()


class PlacementReference(Reference):
    last_applied_config: ConfigHash | None = None
    last_known_good_config: ConfigHash | None = None


class AddOnReference(Reference):
    last_applied_config: ConfigHash | None = None
    last_observed_generation: int | None = None


# ClusterManagementAddOn


class MandatoryGroup(Model):
    group_name: str = ""
    group_index: int = 0


class RolloutSettings(Model):
    """The settings of all three strategies; each has only some of them."""

    min_success_time: str | None = None
    progress_deadline: str | None = None
    max_failures: int | str | None = None
    max_concurrency: int | str | None = None
    mandatory_decision_groups: tuple[MandatoryGroup, ...] = ()


class RolloutStrategy(Model):
    type: str = "All"
    all: RolloutSettings | None = None
    progressive: RolloutSettings | None = None
    progressive_per_group: RolloutSettings | None = None


class PlacementStrategy(Model):
    namespace: str
    name: str
    configs: tuple[Config, ...] = ()
    rollout_strategy: RolloutStrategy = RolloutStrategy()


class InstallStrategy(Model):
    type: str = "Manual"
    placements: tuple[PlacementStrategy, ...] = ()


class ManagementSpec(Model):
    default_configs: tuple[Config, ...] = ()
    install_strategy: InstallStrategy = InstallStrategy()


class InstallProgression(Model):
    namespace: str
    name: str
    config_references: tuple[PlacementReference, ...] = ()
    conditions: tuple[Condition, ...] = ()


class ManagementStatus(Model):
    default_config_references: tuple[Reference, ...] = ()
    install_progressions: tuple[InstallProgression, ...] = ()


class ClusterManagementAddOn(Resource, api_version=ADDON_API, namespaced=False, external=True):
    """One add-on, for the whole hub."""

    spec: ManagementSpec = ManagementSpec()
    status: ManagementStatus = ManagementStatus()


# ManagedClusterAddOn


class Subject(Model):
    user: str | None = None
    groups: tuple[str, ...] = ()


class SignerSubject(Subject):
    organization_units: tuple[str, ...] = ()


class KubeClientConfig(Model):
    subject: Subject = Subject()
    driver: str | None = None


class CustomSignerConfig(Model):
    signer_name: str
    subject: SignerSubject = SignerSubject()


class Registration(Model):
    type: str
    kube_client: KubeClientConfig | None = None
    custom_signer: CustomSignerConfig | None = None


class HealthCheck(Model):
    mode: str | None = None


class AddOnSpec(Model):
    configs: tuple[Config, ...] = ()


class AddOnStatus(Model):
    conditions: tuple[Condition, ...] = ()
    config_references: tuple[AddOnReference, ...] = ()
    supported_configs: tuple[ConfigKind, ...] = ()
    namespace: str | None = None
    registrations: tuple[Registration, ...] = ()
    health_check: HealthCheck | None = None


class ManagedClusterAddOn(Resource, api_version=ADDON_API, external=True):
    """One add-on on one cluster. It is named like the add-on, in the namespace named like the cluster."""

    spec: AddOnSpec = AddOnSpec()
    status: AddOnStatus = AddOnStatus()


# AddOnDeploymentConfig


class Variable(Model):
    name: str
    value: str = ""


class NodePlacement(Model):
    node_selector: Mapping[str, str] = {}
    tolerations: tuple[Json, ...] = ()


class ProxyConfig(Model):
    http_proxy: str | None = None
    https_proxy: str | None = None
    no_proxy: str | None = None
    ca_bundle: bytes | None = None


class Registry(Model):
    source: str = ""
    mirror: str = ""


class ResourceRequirement(Model):
    container_id: str = field(name="containerID")
    resources: Mapping[str, Json] = {}


class DeploymentConfigSpec(Model):
    agent_install_namespace: str | None = None
    customized_variables: tuple[Variable, ...] = ()
    node_placement: NodePlacement | None = None
    proxy_config: ProxyConfig | None = None
    registries: tuple[Registry, ...] = ()
    resource_requirements: tuple[ResourceRequirement, ...] = ()


class AddOnDeploymentConfig(Resource, api_version=ADDON_API, external=True):
    """Where and how an add-on's agent runs."""

    spec: DeploymentConfigSpec = DeploymentConfigSpec()


# Clusters and placements


class ClusterVersion(Model):
    kubernetes: str = ""


class ClusterClaim(Model):
    name: str = ""
    value: str = ""


class ClusterStatus(Model):
    conditions: tuple[Condition, ...] = ()
    version: ClusterVersion = ClusterVersion()
    cluster_claims: tuple[ClusterClaim, ...] = ()


class ManagedCluster(
    Resource, api_version="cluster.open-cluster-management.io/v1", namespaced=False, external=True
):
    """A cluster that has joined the hub."""

    status: ClusterStatus = ClusterStatus()


class GroupStrategy(Model):
    clusters_per_decision_group: int | str | None = None


class DecisionStrategy(Model):
    group_strategy: GroupStrategy = GroupStrategy()


class PlacementSpec(Model):
    decision_strategy: DecisionStrategy = DecisionStrategy()


class Placement(Resource, api_version=PLACEMENT_API, external=True):
    spec: PlacementSpec = PlacementSpec()


class ClusterDecision(Model):
    cluster_name: str
    reason: str = ""


class DecisionStatus(Model):
    decisions: tuple[ClusterDecision, ...] = ()


class PlacementDecision(Resource, api_version=PLACEMENT_API, external=True):
    status: DecisionStatus = DecisionStatus()


# ManifestWork


class Workload(Model):
    manifests: tuple[Json, ...] = ()


class WorkSpec(Model):
    workload: Workload = Workload()
    manifest_configs: tuple[Json, ...] = ()
    delete_option: Json = None


class ResourceMeta(Model):
    ordinal: int = 0
    group: str = ""
    resource: str = ""
    namespace: str = ""
    name: str = ""


class FieldValue(Model):
    type: str = "Integer"
    integer: int | None = None
    string: str | None = None
    boolean: bool | None = None
    json_raw: str | None = None


class FeedbackValue(Model):
    name: str
    field_value: FieldValue


class StatusFeedback(Model):
    values: tuple[FeedbackValue, ...] = ()


class ManifestStatus(Model):
    resource_meta: ResourceMeta
    status_feedback: StatusFeedback = StatusFeedback()


class ResourceStatus(Model):
    manifests: tuple[ManifestStatus, ...] = ()


class WorkStatus(Model):
    conditions: tuple[Condition, ...] = ()
    resource_status: ResourceStatus = ResourceStatus()


class ManifestWork(Resource, api_version="work.open-cluster-management.io/v1", external=True):
    spec: WorkSpec = WorkSpec()
    status: WorkStatus = WorkStatus()
