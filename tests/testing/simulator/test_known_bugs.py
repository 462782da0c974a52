import pytest

from setpoint.testing import simulate
from tests.seeds import seed_count
from tests.testing.simulator import bugs
from tests.testing.simulator.kit import failure_of

# What the failure says, and what the first fault left in its timeline says.
CASES = {
    bugs.wrong_primary_kind: ("one_at_a_time", None),
    bugs.none_taken_for_no_config: ("nothing_in_default", "configmap"),
    bugs.no_view: ("the heartbeats woke it", None),
    bugs.untracked_read: ("a lost wake-up", None),
    bugs.shared_mutable_state: ("uses_every_cluster", None),
    bugs.crash_between_two_writes: ("has_both", "crashes just"),
    bugs.stale_read: ("only_the_claimed_is_left", "configmap"),
    bugs.unobserved_state: ("nothing_is_left", "thing"),
}


@pytest.mark.parametrize("bug", CASES)
def test_the_faulty_controller_is_caught_within_200_seeds(bug):
    operator, options = bug(True)
    problem, fault = CASES[bug]
    failure = failure_of(operator, seeds=200, **options)
    assert problem in failure.problem
    faults = [line for line in failure.timeline.splitlines() if "FAULT" in line]
    assert fault in faults[0].lower() if fault else not faults
    assert "hunter2" not in str(failure)


@pytest.mark.parametrize("bug", CASES)
@pytest.mark.slow
def test_the_corrected_controller_passes(bug):
    operator, options = bug(False)
    simulate(operator, seeds=seed_count(200), **options)
