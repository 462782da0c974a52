"""Stage 2: the room on each feasible cluster, and the order of preference."""

from collections.abc import Iterable, Mapping
from operator import attrgetter

from setpoint import Model
from setpoint.operators.karmada.capacity import capacity_for
from setpoint.operators.karmada.claims import Claims
from setpoint.operators.karmada.members import Member, Profile
from setpoint.operators.karmada.request import Request

NO_OPINION = -1


class Candidate(Model):
    name: str
    profile: Profile
    tier: int  # 0, or the place of the overflow affinity that let it in
    score: int
    free: int  # further replicas that fit
    room: int  # those, and the ones that it has


def scores_of(request: Request) -> dict[str, int]:
    """By cluster; any other has 0."""
    return dict.fromkeys(request.previous, 100) if "ClusterLocality" in request.features.plugins else {}


def rank(
    request: Request,
    feasible: Iterable[tuple[Member, int]],
    scores: Mapping[str, int],
    claims: Claims,
    estimates: Mapping[str, int],
) -> list[Candidate]:
    """An estimator's answer can lower a cluster's capacity, and never raises it."""
    capacity, previous = capacity_for(request, claims), request.previous
    candidates = []
    for member, tier in feasible:
        profile, free = member.profile, capacity(member)
        name = profile.name
        if (answer := estimates.get(name, NO_OPINION)) != NO_OPINION:
            free = max(min(free, answer), 0)
        score, room = scores.get(name, 0), free + previous.get(name, 0)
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
