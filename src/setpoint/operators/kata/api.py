"""The kinds that the Kata operator uses, with only the fields that it needs."""

from collections.abc import Mapping

from setpoint import Condition, Json, LabelSelector, Model, Quantity, Resource, field

NAMESPACE = "openshift-sandboxed-containers-operator"

WORKER_LABEL = "node-role.kubernetes.io/worker"
MASTER_LABEL = "node-role.kubernetes.io/master"
KATA_LABEL = "node-role.kubernetes.io/kata-oc"
ELIGIBILITY_LABEL = "feature.node.kubernetes.io/runtime.kata"

ROLE_LABEL = "machineconfiguration.openshift.io/role"
STATE = "machineconfiguration.openshift.io/state"
CURRENT_CONFIG = "machineconfiguration.openshift.io/currentConfig"
REASON = "machineconfiguration.openshift.io/reason"

KATA_POOL, WORKER_POOL, MASTER_POOL = "kata-oc", "worker", "master"
EXTENSION_CONFIG = "50-enable-sandboxed-containers-extension"
IMAGE_CONFIG = "50-enable-sandboxed-containers-image"
INSTALL_CONFIGS = (EXTENSION_CONFIG, IMAGE_CONFIG)
LOG_CONFIG = "kata-crio-config"
RUNTIME_CLASS, REMOTE_CLASS = "kata", "kata-remote"
FINALIZER = "kataconfiguration.openshift.io/finalizer"

_KATA_API = "kataconfiguration.openshift.io/v1"
_CONFIG_API = "config.openshift.io/v1"
_MACHINE_CONFIG_API = "machineconfiguration.openshift.io/v1"


class KataConfigSpec(Model):
    kata_config_pool_selector: LabelSelector | None = None
    check_node_eligibility: bool = False
    enable_peer_pods: bool = False
    log_level: str = ""


class KataNodes(Model):
    node_count: int | None = None
    ready_node_count: int | None = None
    installed: tuple[str, ...] = ()
    installing: tuple[str, ...] = ()
    waiting_to_install: tuple[str, ...] = ()
    failed_to_install: tuple[str, ...] = ()
    uninstalling: tuple[str, ...] = ()
    waiting_to_uninstall: tuple[str, ...] = ()
    failed_to_uninstall: tuple[str, ...] = ()


class KataConfigStatus(Model):
    conditions: tuple[Condition, ...] = ()
    kata_nodes: KataNodes | None = None
    runtime_classes: tuple[str, ...] = ()
    waiting_for_mco_to_start: bool = False


class KataConfig(Resource, api_version=_KATA_API, namespaced=False, external=True):
    spec: KataConfigSpec | None = None
    status: KataConfigStatus | None = None


class AnyKataConfig(Resource, api_version=_KATA_API, kind="KataConfig", namespaced=False, external=True):
    """Metadata only, so that one counts whatever it holds."""


class MachineConfigSpec(Model):
    extensions: tuple[str, ...] = ()
    config: Json = None
    os_image_url: str | None = field(name="osImageURL", default=None)
    kernel_arguments: tuple[str, ...] = ()


class MachineConfig(Resource, api_version=_MACHINE_CONFIG_API, namespaced=False, external=True):
    spec: MachineConfigSpec | None = None


class ConfigReference(Model):
    name: str | None = None


class PoolSpec(Model):
    configuration: ConfigReference | None = None
    machine_config_selector: LabelSelector | None = None
    node_selector: LabelSelector | None = None


class PoolCondition(Model):
    """Unlike a `Condition`, it has no required field."""

    type: str = ""
    status: str = ""


class PoolStatus(Model):
    machine_count: int = 0
    ready_machine_count: int = 0
    updated_machine_count: int = 0
    degraded_machine_count: int = 0
    conditions: tuple[PoolCondition, ...] = ()


class MachineConfigPool(Resource, api_version=_MACHINE_CONFIG_API, namespaced=False, external=True):
    spec: PoolSpec
    status: PoolStatus | None = None


class Node(Resource, api_version="v1", namespaced=False, external=True):
    """Metadata only, so that a heartbeat costs little to look at."""


class NodeStatus(Model):
    capacity: Mapping[str, Quantity] = {}


class NodeWithCapacity(Resource, api_version="v1", kind="Node", namespaced=False, external=True):
    status: NodeStatus = NodeStatus()


class PodSpec(Model):
    runtime_class_name: str | None = None


class Pod(Resource, api_version="v1", external=True):
    spec: PodSpec


class RuntimeSettings(Model):
    log_level: str = ""


class ContainerRuntimeConfigSpec(Model):
    machine_config_pool_selector: LabelSelector | None = None
    container_runtime_config: RuntimeSettings = RuntimeSettings()


class ContainerRuntimeConfig(Resource, api_version=_MACHINE_CONFIG_API, namespaced=False, external=True):
    spec: ContainerRuntimeConfigSpec = ContainerRuntimeConfigSpec()


class Strategy(Model):
    type: str = ""


class SecurityContextConstraints(
    Resource,
    api_version="security.openshift.io/v1",
    plural="securitycontextconstraints",
    namespaced=False,
    external=True,
):
    """The CRD requires the fields that have no default here, even where they are null."""

    priority: int | None
    default_add_capabilities: tuple[str, ...] | None
    allow_host_dir_volume_plugin: bool = False
    allow_host_ipc: bool = field(name="allowHostIPC", default=False)
    allow_host_network: bool = False
    allow_host_pid: bool = field(name="allowHostPID", default=False)
    allow_host_ports: bool = False
    allow_privilege_escalation: bool | None = None
    allow_privileged_container: bool = False
    read_only_root_filesystem: bool = False
    allowed_capabilities: tuple[str, ...] = ()
    required_drop_capabilities: tuple[str, ...] = ()
    run_as_user: Strategy = Strategy()
    se_linux_context: Strategy = Strategy()
    users: tuple[str, ...] = ()
    volumes: tuple[str, ...] = ()


class PlatformStatus(Model):
    type: str = ""


class InfrastructureStatus(Model):
    platform_status: PlatformStatus = PlatformStatus()


class Infrastructure(Resource, api_version=_CONFIG_API, namespaced=False, external=True):
    status: InfrastructureStatus = InfrastructureStatus()


class ClusterVersionSpec(Model):
    cluster_id: str = field(name="clusterID", default="")


class ClusterVersion(Resource, api_version=_CONFIG_API, namespaced=False, external=True):
    spec: ClusterVersionSpec = ClusterVersionSpec()


class CredentialsRequest(Resource, api_version="cloudcredential.openshift.io/v1", external=True):
    spec: Json = None


class PeerPodConfigSpec(Model):
    cloud_secret_name: str = "peer-pods-secret"
    config_map_name: str = "peer-pods-cm"
    limit: str = ""
    node_selector: Mapping[str, str] | None = None
    instance_type: str | None = None


class PeerPodConfig(Resource, api_version="confidentialcontainers.org/v1alpha1", external=True):
    spec: PeerPodConfigSpec = PeerPodConfigSpec()
