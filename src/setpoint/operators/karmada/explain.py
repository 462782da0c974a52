"""Why a cluster got nothing in an attempt."""

from setpoint.operators.karmada.outcome import Attempt
from setpoint.operators.karmada.ranking import Candidate


def left_out(attempt: Attempt) -> dict[str, str]:
    """By name. A cluster that a failed attempt would have used is not here: the failure is the reason."""
    reasons = dict(attempt.rejected)
    selected = {each.name for each in attempt.selected}
    used_tier = max((each.tier for each in attempt.selected if each.name in attempt.clusters), default=0)
    for each in attempt.feasible:
        if selected and each.name not in selected:
            reasons[each.name] = "not picked under the spread constraints"
        elif attempt.succeeded and each.name not in attempt.clusters:
            reasons[each.name] = _why_no_share(each, used_tier)
    return dict(sorted(reasons.items()))


def _why_no_share(candidate: Candidate, used_tier: int) -> str:
    if candidate.tier > used_tier:
        return f"overflow tier {candidate.tier} was not needed"
    return "its share came to 0" if candidate.room else "its share came to 0, and it has no room"
