"""Stage 1: the clusters that could take the binding at all."""

from collections.abc import Iterable

from setpoint.operators.karmada.affinity import matches, mismatch
from setpoint.operators.karmada.api import Taint, Term, Toleration
from setpoint.operators.karmada.members import Member, Profile, api_name
from setpoint.operators.karmada.request import Request


def filter_members(
    request: Request, term: Term | None, members: Iterable[Member]
) -> tuple[list[tuple[Member, int]], dict[str, str]]:
    """The feasible clusters, each with its overflow tier; and for the others, by name, why not."""
    spec, placement, current = request.spec, request.placement, request.previous
    api = api_name(spec.resource.api_version, spec.resource.kind)
    evicted = {task.from_cluster for task in spec.graceful_eviction_tasks}
    affinity = term or placement.cluster_affinity
    overflow = term.overflow_affinities if term and request.is_workload else ()
    needed = [field for field in ("provider", "region", "zone") if placement.spread(field)]

    def obstacle(cluster: Profile) -> str | None:
        if cluster.deleting:
            return "being deleted"
        if cluster.name in evicted:
            return "named by a graceful eviction task"
        if cluster.name not in current:
            if api not in cluster.apis:
                return f"does not serve {api}"
            for taint in cluster.taints:
                if not any(_tolerates(each, taint) for each in placement.cluster_tolerations):
                    return (
                        f"taint {taint.key}{taint.value and '='}{taint.value}:{taint.effect} is not tolerated"
                    )
        for field in needed:
            if field not in cluster.fields:
                return f"has no {field} to spread by"
        return None

    feasible, rejected = [], {}
    for member in members:
        cluster, tier = member.profile, 0
        why = None if affinity is None else mismatch(affinity, cluster)
        if why and overflow:
            tier = next((at for at, each in enumerate(overflow, 1) if matches(each, cluster)), 0)
            why = None if tier else f"{why}, and no overflow affinity matches"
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
