"""Takes faults out of a failing run for as long as it fails in the same way."""

from setpoint.testing._simulator.chance import FaultId
from setpoint.testing._simulator.run import Run, Scenario

_MOST_TURNS = 1_000_000  # not seconds, so that the result is the same on every machine


def needed_faults(scenario: Scenario, seed: int, failed: Run) -> list[FaultId]:
    """Tries to drop them all, then halves, and so on down to each one."""
    assert failed.finding is not None
    faults, turns = failed.chance.fired, 0
    size = len(faults)
    while faults and turns < _MOST_TURNS:
        for start in range(0, len(faults), size):
            trial = Run(scenario, seed, {*faults[:start], *faults[start + size :]}).play()
            turns += trial.loop.turns
            if trial.finding is not None and trial.finding.check == failed.finding.check:
                faults = trial.chance.fired
                size = max(1, min(size, len(faults)))
                break
            if turns >= _MOST_TURNS:
                break
        else:
            if size == 1:
                break
            size //= 2
    return faults
