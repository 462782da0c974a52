"""All that a rollout sees of pools and nodes. What is not here cannot wake the controller."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from setpoint import LabelSelector, LabelSelectorRequirement, Model
from setpoint.operators.kata.api import (
    CURRENT_CONFIG,
    ELIGIBILITY_LABEL,
    KATA_LABEL,
    KATA_POOL,
    MASTER_LABEL,
    MASTER_POOL,
    REASON,
    STATE,
    WORKER_LABEL,
    KataConfig,
    MachineConfig,
    MachineConfigPool,
    MachineConfigSpec,
    Node,
    PoolStatus,
)


class PoolView(Model):
    """None stands for an absent condition, which the log shows as `<missing>`."""

    machine_count: int = 0
    ready_machine_count: int = 0
    updated_machine_count: int = 0
    degraded_machine_count: int = 0
    updating: str | None = None
    updated: str | None = None
    target: str = ""


def pool_view(pool: MachineConfigPool) -> PoolView:
    status = pool.status or PoolStatus()
    conditions = {each.type: each.status for each in reversed(status.conditions)}
    return PoolView(
        machine_count=status.machine_count,
        ready_machine_count=status.ready_machine_count,
        updated_machine_count=status.updated_machine_count,
        degraded_machine_count=status.degraded_machine_count,
        updating=conditions.get("Updating"),
        updated=conditions.get("Updated"),
        target=(pool.spec.configuration.name or "") if pool.spec.configuration else "",
    )


class NodeView(Model):
    name: str
    labels: Mapping[str, str] = {}
    state: str | None = None
    current_config: str | None = None
    reason: str | None = None

    def has(self, role_label: str) -> bool:
        return self.labels.get(role_label) == ""


def node_view(node: Node, *, label_keys: Collection[str]) -> NodeView:
    meta = node.metadata
    return NodeView(
        name=meta.name,
        labels={key: value for key, value in meta.labels.items() if key in label_keys},
        state=meta.annotations.get(STATE),
        current_config=meta.annotations.get(CURRENT_CONFIG),
        reason=meta.annotations.get(REASON),
    )


def installs_kata(config: MachineConfig, *, extension: str, os_image: str | None) -> bool:
    spec = config.spec or MachineConfigSpec()
    return extension in spec.extensions or (bool(os_image) and spec.os_image_url == os_image)


def wants_peer_pods(kata: KataConfig) -> bool:
    return kata.spec is not None and kata.spec.enable_peer_pods


def has_pool_selector(kata: KataConfig) -> bool:
    given = kata.spec.kata_config_pool_selector if kata.spec else None
    return given is not None and bool(given.match_labels or given.match_expressions)


def checks_eligibility(kata: KataConfig) -> bool:
    return kata.spec is not None and kata.spec.check_node_eligibility


def node_selector(kata: KataConfig, *, converged: bool) -> LabelSelector:
    """Which nodes should have Kata. Raises `ValueError` if the spec's selector is invalid."""
    if converged:
        return LabelSelector(match_labels={MASTER_LABEL: ""})
    given = (kata.spec.kata_config_pool_selector if kata.spec else None) or LabelSelector()
    given.matches({})  # a selector is checked when it is used
    if not checks_eligibility(kata):
        return given
    eligible = LabelSelectorRequirement(key=ELIGIBILITY_LABEL, operator="In", values=("true",))
    return LabelSelector(
        match_labels=given.match_labels, match_expressions=(*given.match_expressions, eligible)
    )


def used_labels(kata: KataConfig, selector: LabelSelector) -> frozenset[str]:
    keys = {
        WORKER_LABEL,
        KATA_LABEL,
        *selector.match_labels,
        *(term.key for term in selector.match_expressions),
    }
    return frozenset(keys | {ELIGIBILITY_LABEL} if checks_eligibility(kata) else keys)


@dataclass(frozen=True, kw_only=True)
class Cluster:
    converged: bool
    selector: LabelSelector
    pools: Mapping[str, PoolView]  # those of kata-oc, worker and master that exist
    nodes: tuple[NodeView, ...]  # sorted by name
    has_install_config: bool  # the MachineConfig of the extension, or that of a layered image
    has_runtime_class: bool
    # Converged only: whether the master pool's target installs Kata. None if there is no such config.
    target_has_kata: bool | None = None

    @property
    def role(self) -> str:
        return MASTER_POOL if self.converged else KATA_POOL

    @property
    def placement_label(self) -> str:
        return MASTER_LABEL if self.converged else KATA_LABEL

    @property
    def workers(self) -> list[NodeView]:
        return [node for node in self.nodes if node.has(WORKER_LABEL)]

    def is_updating(self, *pools_if_normal: str) -> bool:
        followed = (MASTER_POOL,) if self.converged else pools_if_normal
        return any(name in self.pools and self.pools[name].updating == "True" for name in followed)
