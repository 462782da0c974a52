"""Stage 1: the clusters that could take the binding at all."""

from collections.abc import Iterable

from setpoint.operators.karmada.affinity import matches, mismatch
from setpoint.operators.karmada.api import Taint, Term, Toleration
from setpoint.operators.karmada.members import Member, Profile, api_name
from setpoint.operators.karmada.peers import Peers
from setpoint.operators.karmada.request import Request

LAST_TIER = 1000
"""Of a cluster that matches neither a term nor its overflow, which only a disabled plug-in lets through."""


def filter_members(
    request: Request, term: Term | None, members: Iterable[Member], peers: Peers
) -> tuple[list[tuple[Member, int]], dict[str, str]]:
    """The feasible clusters, each with its overflow tier; and for the others, by name, why not."""
    spec, placement, current, plugins = (
        request.spec,
        request.placement,
        request.previous,
        request.features.plugins,
    )
    api = api_name(spec.resource.api_version, spec.resource.kind) if "APIEnablement" in plugins else None
    evicted = {task.from_cluster for task in spec.graceful_eviction_tasks if "ClusterEviction" in plugins}
    by_affinity, by_taints = "ClusterAffinity" in plugins, "TaintToleration" in plugins
    affinity = term or (placement.cluster_affinity if by_affinity else None)
    overflow = term.overflow_affinities if term and (request.is_workload or not by_affinity) else ()
    fields = ("provider", "region", "zone") if "SpreadConstraint" in plugins else ()
    needed = [field for field in fields if placement.spread(field)]

    def obstacle(cluster: Profile) -> str | None:
        if cluster.deleting:
            return "being deleted"
        if cluster.name in evicted:
            return "named by a graceful eviction task"
        for field in needed:
            if field not in cluster.fields:
                return f"has no {field} to spread by"
        return None if cluster.name in current else obstacle_to_entering(cluster)

    def obstacle_to_entering(cluster: Profile) -> str | None:
        if api and api not in cluster.apis:
            return f"does not serve {api}"
        for taint in cluster.taints if by_taints else ():
            if not any(_tolerates(each, taint) for each in placement.cluster_tolerations):
                return f"taint {taint.key}{taint.value and '='}{taint.value}:{taint.effect} is not tolerated"
        if peers.required is not None and cluster.name not in peers.required:
            return "lacks a workload of its affinity group"
        return "has a workload of its anti-affinity group" if cluster.name in peers.avoided else None

    feasible, rejected = [], {}
    for member in members:
        cluster, tier = member.profile, 0
        why = None if affinity is None else mismatch(affinity, cluster)
        if why and (overflow or not by_affinity):
            tier = next((at for at, each in enumerate(overflow, 1) if matches(each, cluster)), LAST_TIER)
            why = f"{why}, and no overflow affinity matches" if by_affinity and tier == LAST_TIER else None
        if why := why or obstacle(cluster):
            rejected[cluster.name] = why
        else:
            feasible.append((member, tier))
    return feasible, rejected


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("", "Equal"):
        return toleration.value == taint.value
    return toleration.operator == "Exists"
