"""One pass: a pure function of a binding, the clusters, the other bindings and the estimators' answers.

Which estimators to ask is known only in the middle of an attempt. So `steps` is a generator that stops
before each step, for its caller to time that step and to bring the answers.
"""

from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from typing import NamedTuple

from setpoint.operators.karmada.api import Term
from setpoint.operators.karmada.assignment import assign, components_of
from setpoint.operators.karmada.claims import Claims
from setpoint.operators.karmada.filtering import filter_members
from setpoint.operators.karmada.members import Member
from setpoint.operators.karmada.outcome import SUCCEEDED, Attempt, Decision, Failure
from setpoint.operators.karmada.peers import Peers
from setpoint.operators.karmada.ranking import Candidate, rank, scores_of
from setpoint.operators.karmada.request import Request
from setpoint.operators.karmada.selection import has_fixed_weights, select

_MOST_REASONS = 20

Estimates = Mapping[str, int]
"""The estimators' answers, by cluster. A cluster whose estimator gave none is absent."""


class Fleet(NamedTuple):
    """What a pass knows besides its binding."""

    members: Sequence[Member]
    peers: Peers
    claims: Claims


class Step(NamedTuple):
    name: str  # as in Karmada's metrics
    ask: tuple[str, ...] = ()  # the clusters whose estimators can change the outcome


def decide(request: Request, fleet: Fleet, estimates: Estimates) -> Decision:
    """With answers that are known beforehand."""
    deciding = steps(request, fleet)
    try:
        next(deciding)
        while True:
            deciding.send(estimates)
    except StopIteration as end:
        decision: Decision = end.value
        return decision


def steps(request: Request, fleet: Fleet) -> Generator[Step, Estimates, Decision]:
    """Tries the terms in order, from the one that last worked, until one does."""
    terms = request.placement.cluster_affinities
    observed = None if request.is_fresh else request.placement.term(request.observed_term)
    attempts = []
    for term in terms[terms.index(observed) if observed else 0 :] or (None,):
        attempts.append((yield from _attempt(request, term, fleet)))
        if attempts[-1].succeeded:
            break
    return Decision(attempts=tuple(attempts))


def _attempt(request: Request, term: Term | None, fleet: Fleet) -> Generator[Step, Estimates, Attempt]:
    name = term.affinity_name if term else None
    yield Step("Filter")
    feasible, rejected = filter_members(request, term, fleet.members, fleet.peers)
    if not feasible:
        return Attempt(term=name, reason="NoClusterFit", message=_no_fit(name, rejected), rejected=rejected)

    yield Step("Score")
    scores = scores_of(request)

    names = tuple([member.profile.name for member, _ in feasible])
    estimates = yield Step("Select", names if _depends_on_room(request, term) else ())
    # Clusters are compared with each other, so one missing answer makes the others useless.
    usable = request.takes_room and all(each in estimates for each in names)
    ranked = rank(request, feasible, scores, fleet.claims, estimates if usable else {})
    selected: list[Candidate] = []
    reason, message, clusters = "Success", SUCCEEDED, {}
    try:
        selected = select(request, ranked)
        yield Step("AssignReplicas")
        clusters = assign(request, term, selected)
    except Failure as failure:
        reason = type(failure).__name__
        message = f"affinity {name}: {failure}" if term else str(failure)
    return Attempt(
        term=name,
        reason=reason,
        message=message,
        rejected=rejected,
        feasible=tuple(ranked),
        selected=tuple(selected),
        clusters=dict(sorted(clusters.items())),
        components=components_of(request) if clusters else (),
    )


def _depends_on_room(request: Request, term: Term | None) -> bool:
    placement = request.placement
    by_capacity = not (placement.is_duplicated or has_fixed_weights(placement))
    return request.takes_room and bool(
        by_capacity or placement.spread_constraints or (term and term.overflow_affinities)
    )


def _no_fit(term: str | None, rejected: Mapping[str, str]) -> str:
    tally = Counter(sorted(rejected.values())).most_common()
    reasons = [f"{count} ({why})" for why, count in tally[:_MOST_REASONS]]
    if others := sum(count for _, count in tally[_MOST_REASONS:]):
        reasons.append(f"{others} (other reasons)")
    head = f"0/{len(rejected)} clusters are available" + (f" for affinity {term}" if term else "")
    return f"{head}; kept out: {', '.join(reasons)}" if reasons else f"{head}; none has joined"
