"""The three objects that the operator creates. It never updates one."""

from setpoint import LabelSelector, LabelSelectorRequirement, ObjectMeta, Quantity
from setpoint.kinds.node_v1 import Overhead, RuntimeClass, Scheduling
from setpoint.operators.kata.api import (
    EXTENSION_CONFIG,
    KATA_LABEL,
    KATA_POOL,
    ROLE_LABEL,
    RUNTIME_CLASS,
    WORKER_POOL,
    MachineConfig,
    MachineConfigPool,
    MachineConfigSpec,
    PoolSpec,
)


def extension_config(*, app: str, role: str, extension: str) -> MachineConfig:
    return MachineConfig(
        metadata=ObjectMeta(name=EXTENSION_CONFIG, labels={ROLE_LABEL: role, "app": app}),
        spec=MachineConfigSpec(extensions=(extension,), config={"ignition": {"version": "3.2.0"}}),
    )


def kata_pool() -> MachineConfigPool:
    roles = LabelSelectorRequirement(key=ROLE_LABEL, operator="In", values=(KATA_POOL, WORKER_POOL))
    return MachineConfigPool(
        metadata=ObjectMeta(
            name=KATA_POOL, labels={f"pools.operator.machineconfiguration.openshift.io/{KATA_POOL}": ""}
        ),
        spec=PoolSpec(
            node_selector=LabelSelector(match_labels={KATA_LABEL: ""}),
            machine_config_selector=LabelSelector(match_expressions=(roles,)),
        ),
    )


def runtime_class(placement_label: str) -> RuntimeClass:
    return RuntimeClass(
        metadata=ObjectMeta(name=RUNTIME_CLASS),
        handler="kata",
        overhead=Overhead(pod_fixed={"cpu": Quantity("250m"), "memory": Quantity("350Mi")}),
        scheduling=Scheduling(node_selector={placement_label: ""}),
    )
