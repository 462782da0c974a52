"""A crash falls at any await, and the dead process does nothing more."""

import asyncio

import pytest

from setpoint.testing import outside, simulate
from tests.seeds import seed_count
from tests.testing.simulator.kit import config, failure_of, operator_of, thing


def provisioning(pause, careful):
    """Makes a user and then grants it access, in a service that outlives the operator."""
    service = set()

    async def provision(ctx, obj):
        if "user" not in service:
            service.add("user")
            try:
                await pause()
            finally:
                service.add("grant")
        elif careful:
            service.add("grant")

    async def forget(world):
        await world.settled()
        service.clear()
        await world.client.create(thing())

    return operator_of(provision), {
        "objects": [config("any")],
        "script": forget,
        "at_rest": [lambda world: "grant" in service],
    }


PAUSES = {
    "crashes at the grant": lambda: outside("the grant"),
    "crashes while provision awaits on line": lambda: asyncio.sleep(0),
}


@pytest.mark.parametrize("fault", PAUSES)
def test_a_crash_between_two_outside_calls_is_found_despite_a_finally(fault):
    operator, options = provisioning(PAUSES[fault], careful=False)
    failure = failure_of(operator, **options)
    assert [fault in line for line in failure.timeline.splitlines() if "FAULT" in line] == [True]
    assert "did not fail again" not in failure.problem
    operator, options = provisioning(PAUSES[fault], careful=True)
    simulate(operator, seeds=seed_count(50), **options)


def test_a_killed_process_runs_no_handler_no_task_and_no_timer():
    ran = []

    async def later():
        await asyncio.sleep(10)
        ran.append("task")

    async def hangs(ctx, obj):
        asyncio.get_running_loop().call_later(10, ran.append, "timer")
        try:
            await asyncio.gather(later(), asyncio.sleep(20))
        finally:
            ran.append("finally")

    async def script(world):
        await asyncio.sleep(5)
        async with world.stopped():
            await asyncio.sleep(100)
            assert ran == []
        await world.settled()
        assert sorted(ran) == ["finally", "task", "timer"]

    simulate(operator_of(hangs), objects=[thing()], script=script, seeds=1, faults=False)


def test_the_seed_may_delay_an_outside_call():
    took = []

    async def calls(ctx, obj):
        began = ctx.now()
        await outside("a query")
        took.append((ctx.now() - began).total_seconds())

    simulate(operator_of(calls), objects=[thing()], seeds=50)
    assert min(took) < 0.01 < max(took)


def test_anywhere_else_it_does_not_even_wait():
    with pytest.raises(StopIteration):
        outside("a query").send(None)
