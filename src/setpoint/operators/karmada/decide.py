"""One pass: a pure function of a binding and the clusters."""

from collections.abc import Sequence

from setpoint.operators.karmada.api import Term
from setpoint.operators.karmada.assignment import assign
from setpoint.operators.karmada.capacity import Candidate, rank
from setpoint.operators.karmada.filtering import filter_members
from setpoint.operators.karmada.members import Member
from setpoint.operators.karmada.outcome import Attempt, Decision, Failure, NoClusterFit
from setpoint.operators.karmada.request import Request
from setpoint.operators.karmada.selection import select


def decide(request: Request, members: Sequence[Member]) -> Decision:
    """Tries the terms in order, from the one that last worked, until one does."""
    terms = request.placement.cluster_affinities
    observed = None if request.is_fresh else request.placement.term(request.observed_term)
    attempts = []
    for term in terms[terms.index(observed) if observed else 0 :] or (None,):
        attempts.append(_attempt(request, term, members))
        if attempts[-1].succeeded:
            break
    return Decision(attempts=tuple(attempts))


def _attempt(request: Request, term: Term | None, members: Sequence[Member]) -> Attempt:
    feasible, rejected = filter_members(request, term, members)
    ranked = rank(request, feasible)
    selected: list[Candidate] = []
    reason, message, clusters = "Success", "Binding has been scheduled successfully.", {}
    try:
        if not ranked:
            raise NoClusterFit("no cluster is feasible")
        selected = select(request, ranked)
        clusters = assign(request, term, selected)
    except Failure as failure:
        reason = type(failure).__name__
        message = f"affinity {term.affinity_name}: {failure}" if term else str(failure)
    return Attempt(
        term=term.affinity_name if term else None,
        reason=reason,
        message=message,
        rejected=rejected,
        feasible=tuple(ranked),
        selected=tuple(selected),
        clusters=dict(sorted(clusters.items())),
    )
