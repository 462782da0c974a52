"""The kinds that the Kata operator uses, with only the fields that it needs."""

from setpoint import Condition, Json, LabelSelector, Model, Resource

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
RUNTIME_CLASS = "kata"
FINALIZER = "kataconfiguration.openshift.io/finalizer"

_MACHINE_CONFIG_API = "machineconfiguration.openshift.io/v1"


class KataConfigSpec(Model):
    kata_config_pool_selector: LabelSelector | None = None
    check_node_eligibility: bool = False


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


class KataConfig(Resource, api_version="kataconfiguration.openshift.io/v1", namespaced=False, external=True):
    spec: KataConfigSpec | None = None
    status: KataConfigStatus | None = None


class MachineConfigSpec(Model):
    extensions: tuple[str, ...] = ()
    config: Json = None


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


class PodSpec(Model):
    runtime_class_name: str | None = None


class Pod(Resource, api_version="v1", external=True):
    spec: PodSpec
