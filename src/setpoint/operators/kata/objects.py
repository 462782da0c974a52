"""The objects that put Kata on the nodes. Once one exists, only the log level is ever changed."""

from collections.abc import Mapping

from setpoint import LabelSelector, LabelSelectorRequirement, ObjectMeta, Quantity
from setpoint.kinds.node_v1 import Overhead, RuntimeClass, Scheduling
from setpoint.operators.kata.api import (
    EXTENSION_CONFIG,
    IMAGE_CONFIG,
    KATA_LABEL,
    KATA_POOL,
    LOG_CONFIG,
    ROLE_LABEL,
    WORKER_POOL,
    ContainerRuntimeConfig,
    ContainerRuntimeConfigSpec,
    MachineConfig,
    MachineConfigPool,
    MachineConfigSpec,
    PoolSpec,
    RuntimeSettings,
)

IGNITION = {"ignition": {"version": "3.2.0"}}


def extension_config(*, app: str, role: str, extension: str) -> MachineConfig:
    return MachineConfig(
        metadata=ObjectMeta(name=EXTENSION_CONFIG, labels={ROLE_LABEL: role, "app": app}),
        spec=MachineConfigSpec(extensions=(extension,), config=IGNITION),
    )


def image_config(*, app: str, role: str, layered: Mapping[str, str]) -> MachineConfig | None:
    """From the data of the ConfigMap `layered-image-deploy-cm`. None while that names no image."""
    if not layered.get("osImageURL"):
        return None
    return MachineConfig(
        metadata=ObjectMeta(name=IMAGE_CONFIG, labels={ROLE_LABEL: role, "app": app}),
        spec=MachineConfigSpec(
            os_image_url=layered["osImageURL"],
            kernel_arguments=tuple(layered.get("kernelArguments", "").split()),
            config=IGNITION,
        ),
    )


def log_config(*, role: str, level: str) -> ContainerRuntimeConfig:
    return ContainerRuntimeConfig(
        metadata=ObjectMeta(name=LOG_CONFIG),
        spec=ContainerRuntimeConfigSpec(
            machine_config_pool_selector=LabelSelector(match_labels=_pool_label(role)),
            container_runtime_config=RuntimeSettings(log_level=level),
        ),
    )


def _pool_label(pool: str) -> dict[str, str]:
    return {f"pools.operator.machineconfiguration.openshift.io/{pool}": ""}


def kata_pool() -> MachineConfigPool:
    roles = LabelSelectorRequirement(key=ROLE_LABEL, operator="In", values=(KATA_POOL, WORKER_POOL))
    return MachineConfigPool(
        metadata=ObjectMeta(name=KATA_POOL, labels=_pool_label(KATA_POOL)),
        spec=PoolSpec(
            node_selector=LabelSelector(match_labels={KATA_LABEL: ""}),
            machine_config_selector=LabelSelector(match_expressions=(roles,)),
        ),
    )


def runtime_class(name: str, placement_label: str) -> RuntimeClass:
    return RuntimeClass(
        metadata=ObjectMeta(name=name),
        handler=name,
        overhead=Overhead(pod_fixed={"cpu": Quantity("250m"), "memory": Quantity("350Mi")}),
        scheduling=Scheduling(node_selector={placement_label: ""}),
    )
