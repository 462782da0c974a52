"""Takes faults out of a failing run for as long as it fails in the same way."""

from collections.abc import Iterator

from setpoint.testing._simulator.chance import Plan
from setpoint.testing._simulator.run import Run, Scenario

_MOST_TURNS = 1_000_000  # not seconds, so that the result is the same on every machine


def needed_faults(scenario: Scenario, seed: int, failed: Run) -> Plan:
    assert failed.finding is not None
    plan, turns = failed.chance.fired, 0
    candidates = _smaller(plan)
    while turns < _MOST_TURNS and (candidate := next(candidates, None)) is not None:
        trial = Run(scenario, seed, candidate).play()
        turns += trial.loop.turns
        if trial.finding is not None and trial.finding.check == failed.finding.check:
            plan = trial.chance.fired
            candidates = _smaller(plan)
    return plan


def _smaller(plan: Plan) -> Iterator[Plan]:
    """Without all the faults, then without each half, and so on down to each one."""
    faults = list(plan.items())
    size = len(faults)
    while size:
        for start in range(0, len(faults), size):
            yield dict(faults[:start] + faults[start + size :])
        size //= 2
    # A fault may have been needed only for the retry that a later one struck. So strike the first try.
    for at in range(len(faults)):
        later = faults[at + 1 :]
        for moved in ({faults[at][0][0]}, {site for (site, _), _ in later}):
            earlier = [((site, max(1, count - (site in moved))), fault) for (site, count), fault in later]
            if earlier != later:
                yield dict(faults[:at] + earlier)
