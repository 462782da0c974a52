"""What a seed varies, and that it always varies it in the same way."""

import asyncio
import os
import random
import re
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest

from setpoint import Pending
from setpoint._model.wire import to_json
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import simulate
from setpoint.testing._simulator.run import Run, Scenario
from setpoint.testing._simulator.server.kinds import Kinds
from setpoint.testing._simulator.shrinking import needed_faults
from tests.testing.simulator import bugs, test_runtime
from tests.testing.simulator.kit import NAMESPACE, Thing, config, failure_of, idle, operator_of, thing


def scenario_of(*operators, objects=(), script=None, at_rest=()):
    return Scenario(operators, [(type(o), to_json(o)) for o in objects], script, (), at_rest, (), Kinds())


def transcripts(seeds):
    """Whole timelines, and every version that was stored."""
    scenario = scenario_of(
        lambda: test_runtime.operator_with(test_runtime.applies_concurrently),
        objects=[thing("a", value="1"), thing("b", value="2")],
        script=test_runtime.meddle,
    )
    for seed in seeds:
        network = Run(scenario, seed, None).play().network
        versions = [change.subject.raw.decode() for change in network.server.storage.history]
        yield "\n".join([network.timeline.text(most=10_000), *versions])


def digest():
    operator, options = bugs.stale_read(True)
    failure = failure_of(operator, seeds=200, **options)
    return sha256("".join([*transcripts(range(10)), str(failure)]).encode()).hexdigest()


@pytest.mark.slow
def test_a_seed_replays_across_processes_and_hash_seeds():
    code = "from tests.testing.simulator.test_seeds import digest; print(digest())"
    root = Path(__file__).parents[3]
    for hash_seed in ("1", "2"):
        environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
        other = subprocess.run([sys.executable, "-c", code], cwd=root, env=environment, capture_output=True)
        assert other.stdout.decode().strip() == digest(), other.stderr.decode()


def test_a_seed_does_not_depend_on_those_before_it():
    operator, options = bugs.crash_between_two_writes(True)
    failure = failure_of(operator, seeds=200, **options)
    assert failure.seed > 0
    assert str(failure_of(operator, seeds=[failure.seed], **options)) == str(failure)
    assert f"seeds=[{failure.seed}]" in str(failure)


def test_a_task_group_cancels_its_tasks_in_the_same_order_each_time():
    cancelled, ballast = [], []

    async def waits(number):
        try:
            await asyncio.sleep(100)
        finally:
            cancelled.append(number)
            ballast.append(asyncio.current_task())  # so that the next run's tasks have other addresses

    async def gives_up(ctx, obj):
        async with asyncio.TaskGroup() as group:
            for number in range(20):
                group.create_task(waits(number))
            await asyncio.sleep(1)
            raise Pending("no more")

    simulate(operator_of(gives_up), objects=[thing()], seeds=[0, 0], faults=False)
    assert len(cancelled) == 80 and cancelled[:40] == cancelled[40:]


def test_every_kind_of_fault_happens():
    text = "\n".join(transcripts(range(40)))
    for fault in (
        *("its watch brings this change of .* late", "then breaks", "then must list again"),
        *("PATCH .* takes", "the answer to .* takes", "gets a 429", "not carried out, and gets a 500"),
        *("gets no answer", "its answer is lost", "carried out, but gets a 500"),
        *("crashes just before", "crashes just after", "comes to .* late"),
    ):
        assert re.search(f"FAULT: .*{fault}", text), fault


def test_concurrent_requests_arrive_in_either_order_even_with_no_faults():
    orders = set()

    async def both(ctx, obj):
        await asyncio.gather(ctx.apply(config("x")), ctx.apply(config("y")))

    def note(world):
        x, y = (int(each.metadata.resource_version) for each in world.list(ConfigMap))
        orders.add(x < y)
        assert world.errors() == 0

    simulate(operator_of(both), objects=[thing()], at_rest=[note], seeds=20, faults=False)
    assert orders == {True, False}


def test_each_operator_has_a_cache_of_its_own():
    ahead, seen = set(), {}

    def reader(name):
        async def read(ctx, obj):
            if ctx.get(ConfigMap, "news", namespace=NAMESPACE):
                seen.setdefault(name, ctx.now())

        return operator_of(read, named=name)

    async def script(world):
        await world.settled()
        seen.clear()
        await world.client.create(config("news"))
        await world.settled()
        if abs(seen["left"] - seen["right"]).total_seconds() > 0.1:
            ahead.add(min(seen, key=seen.get))

    simulate(reader("left"), reader("right"), objects=[thing()], script=script, seeds=100)
    assert ahead == {"left", "right"}


def test_no_fault_that_is_left_can_be_taken_out():
    operator, options = bugs.crash_between_two_writes(True)
    scenario = scenario_of(operator, objects=[thing("a"), thing("b"), thing("c")], at_rest=options["at_rest"])
    failed = [(seed, run) for seed in range(80) if (run := Run(scenario, seed, None).play()).finding]
    assert max(len(run.chance.fired) for _, run in failed) >= 4
    for seed, run in failed:
        plan = needed_faults(scenario, seed, run)
        assert Run(scenario, seed, plan).play().finding.check == run.finding.check
        assert "crash" in [fault.kind for fault in plan.values()]
        for name in plan:
            assert not Run(scenario, seed, {k: v for k, v in plan.items() if k != name}).play().finding


def test_state_that_outlives_a_run_is_pointed_out():
    runs = []

    def not_the_third(world):
        runs.append(world.list(Thing))
        return len(runs) != 3

    assert "did not fail again" in failure_of(operator_of(idle), at_rest=[not_the_third], seeds=5).problem


def test_the_random_module_is_seeded_and_put_back():
    drawn, before = [], random.getstate()

    async def draw(ctx, obj):
        drawn.append(random.random())

    simulate(operator_of(draw), objects=[thing()], seeds=[1, 2, 1], faults=False)
    assert drawn[:2] == drawn[4:] != drawn[2:4]
    assert random.getstate() == before
