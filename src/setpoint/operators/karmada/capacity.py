"""Stage 2: how many replicas each feasible cluster has room for, and the order of preference."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from setpoint import Model
from setpoint.operators.karmada.members import Member, Nodes, Profile, amount
from setpoint.operators.karmada.request import Request

UNLIMITED = 2**31 - 1
_PODS_PER_NODE = 110

Needs = Sequence[tuple[str, int]]
"""What one replica takes of each resource."""


class Candidate(Model):
    name: str
    profile: Profile
    tier: int  # 0, or the place of the overflow affinity that let it in
    score: int
    free: int  # further replicas that fit
    room: int  # those, and the ones that it has


def rank(request: Request, feasible: Iterable[tuple[Member, int]]) -> list[Candidate]:
    needs, previous = _needs(request), request.previous
    candidates = []
    for member, tier in feasible:
        profile = member.profile
        name = profile.name
        free = _free(member, needs) if request.replicas else UNLIMITED
        score, room = (100, free + previous[name]) if name in previous else (0, free)
        candidates.append(Candidate(name=name, profile=profile, tier=tier, score=score, free=free, room=room))
    return in_rank_order(candidates)


def in_rank_order(candidates: Iterable[Candidate]) -> list[Candidate]:
    # Stable sorts, the least significant first: each on a plain key, which is quicker than one on tuples.
    ordered = sorted(candidates, key=attrgetter("name"))
    ordered.sort(key=attrgetter("room"), reverse=True)
    ordered.sort(key=attrgetter("score"), reverse=True)
    ordered.sort(key=attrgetter("tier"))
    return ordered


def total_room(candidates: Iterable[Candidate]) -> int:
    return sum([each.room for each in candidates])


def _needs(request: Request) -> Needs | None:
    requirements = request.spec.replica_requirements
    if requirements is None:
        return None
    needs = [(name, amount(name, quantity)) for name, quantity in requirements.resource_request.items()]
    return [(name, need) for name, need in needs if need > 0]


def _free(member: Member, needs: Needs | None) -> int:
    left = member.left
    free = left.get("pods", 0)
    if needs is not None:
        if member.nodes:
            free = min(free, sum([nodes.count * _per_node(nodes, needs) for nodes in member.nodes]))
        else:
            for name, need in needs:
                if (fit := left.get(name, 0) // need) < free:
                    free = fit
    return free if free > 0 else 0


def _per_node(nodes: Nodes, needs: Needs) -> int:
    return min([_PODS_PER_NODE, *[nodes.amounts.get(name, 0) // need for name, need in needs]])
