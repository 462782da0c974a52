"""Where a router's Pods run: their Nodes, and how those of one template spread out."""

from setpoint import LabelSelector, LabelSelectorRequirement, replace
from setpoint.kinds import core_v1 as core
from setpoint.kinds.core_v1 import PodSpec, Toleration
from setpoint.operators.ingress import api, names
from setpoint.operators.ingress.api import Misconfigured, NodePlacement
from setpoint.operators.ingress.router import Router

_DEFAULT_TOLERATION = Toleration(
    key="kubernetes.io/e2e-evict-taint-key", operator="Equal", value="evictTaintVal", effect="NoExecute"
)
_NOT_REMOTE = core.NodeSelectorRequirement(
    key="node.openshift.io/remote-worker", operator="NotIn", values=("",)
)


def placed(pod: PodSpec, router: Router, template_hash: str) -> PodSpec:
    given = router.spec.node_placement or NodePlacement()
    spread = core.TopologySpreadConstraint(
        max_skew=1,
        topology_key="topology.kubernetes.io/zone",
        when_unsatisfiable="ScheduleAnyway",
        label_selector=LabelSelector(match_expressions=(_term(names.HASH_LABEL, "In", template_hash),)),
    )
    return replace(
        pod,
        node_selector=_node_labels(given.node_selector, router),
        tolerations=given.tolerations or (_DEFAULT_TOLERATION,),
        topology_spread_constraints=(spread,),
        affinity=_affinity(router, template_hash),
    )


def _node_labels(given: LabelSelector | None, router: Router) -> dict[str, str]:
    if given is None:
        role = "master" if router.platform.on_control_plane else "worker"
        return {"kubernetes.io/os": "linux", f"node-role.kubernetes.io/{role}": ""}
    labels = dict(given.match_labels)
    for term in given.match_expressions:
        if term.operator != "In" or len(term.values) != 1:
            raise Misconfigured(
                f"spec.nodePlacement.nodeSelector has an expression on {term.key!r} that a Pod's "
                "nodeSelector cannot say; use matchLabels, or In with one value"
            )
        labels[term.key] = term.values[0]
    return labels


def _affinity(router: Router, template_hash: str) -> core.Affinity | None:
    affinity = core.Affinity()
    if not router.platform.on_control_plane:
        nodes = core.NodeSelector(
            node_selector_terms=(core.NodeSelectorTerm(match_expressions=(_NOT_REMOTE,)),)
        )
        affinity = core.Affinity(
            node_affinity=core.NodeAffinity(required_during_scheduling_ignored_during_execution=nodes)
        )
    if router.strategy.type != api.HOST_NETWORK and not router.platform.single_replica:
        # A new Pod joins an old one, so that the Node keeps a local endpoint throughout a rollout.
        beside_old = core.WeightedPodAffinityTerm(
            weight=100, pod_affinity_term=_on_one_node(router, "NotIn", template_hash)
        )
        affinity = replace(
            affinity,
            pod_affinity=core.PodAffinity(preferred_during_scheduling_ignored_during_execution=(beside_old,)),
            pod_anti_affinity=core.PodAntiAffinity(
                required_during_scheduling_ignored_during_execution=(
                    _on_one_node(router, "In", template_hash),
                )
            ),
        )
    return None if affinity == core.Affinity() else affinity


def _on_one_node(router: Router, operator: str, template_hash: str) -> core.PodAffinityTerm:
    terms = (_term(names.POD_LABEL, "In", router.name), _term(names.HASH_LABEL, operator, template_hash))
    return core.PodAffinityTerm(
        topology_key="kubernetes.io/hostname", label_selector=LabelSelector(match_expressions=terms)
    )


def _term(key: str, operator: str, value: str) -> LabelSelectorRequirement:
    return LabelSelectorRequirement(key=key, operator=operator, values=(value,))
