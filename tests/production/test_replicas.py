"""Whole processes with --leader-elect."""

import signal

import pytest

from setpoint import ObjectMeta
from setpoint.kinds.coordination_v1 import Lease
from setpoint.testing import eventually
from tests.production.proxy import WRITE


@pytest.fixture
async def replica(start, desk):
    flags = "--leader-elect", "--lease-namespace", desk.namespace, "--http", "127.0.0.1:0"

    def one(*, brief=False, **options):
        target, *own = desk.arguments
        return start(f"{target.partition(':')[0]}:brief" if brief else target, *own, *flags, **options)

    yield one
    await desk.client.delete(Lease(metadata=ObjectMeta(name="subject", namespace=desk.namespace)))


async def is_done_by(desk, process, name="job"):
    return await desk.done_by(name) == process.child.pid


async def test_only_the_leader_works_and_hands_over_after_its_last_pass(replica, desk):
    first = replica()
    await first.says("is running")
    second = replica()
    await second.says("standing by")
    await desk.ask("nothing")
    await eventually(lambda: is_done_by(desk, first))

    async def is_warm():
        assert await second.get("/readyz") == await second.get("/healthz") == (200, "ok")
        assert (
            f'kind="ConfigMap",scope="namespace={desk.namespace}"}} 1.0' in (await second.get("/metrics"))[1]
        )

    await eventually(is_warm)
    assert 'leader_election_master_status{name="subject"} 1.0' in (await first.get("/metrics"))[1]
    assert 'leader_election_master_status{name="subject"} 0.0' in (await second.get("/metrics"))[1]
    assert '"leading": false' in (await second.get("/journal"))[1]
    assert "doing" not in second.log

    await desk.ask("await", name="last", seconds=0.5)
    await first.says("doing: await")
    first.child.terminate()
    await second.says("leading")
    assert await desk.done_by("last")
    assert await first.ends() == 0
    assert "released the Lease" in first.log
    await eventually(lambda: is_done_by(desk, second))


@pytest.mark.parametrize("mishap", ["frozen", "cut off", "blocked"])
async def test_a_deposed_leader_writes_no_more_and_exits(replica, desk, proxy, tmp_path, mishap):
    first = replica(kubeconfig=proxy.kubeconfig(tmp_path / "config"), brief=True)
    await first.says("is running")
    second = replica(brief=True)
    await desk.ask("block" if mishap == "blocked" else "await", seconds=1000 if mishap == "blocked" else 3.5)
    await first.says("doing")
    if mishap == "frozen":
        first.child.send_signal(signal.SIGSTOP)
    elif mishap == "cut off":
        proxy.cut(".*/leases")  # its other writes would still get through
    await desk.ask("nothing")
    await eventually(lambda: is_done_by(desk, second), timeout=60)
    first.child.send_signal(signal.SIGCONT)
    assert await first.ends() == 1
    assert f"lost the Lease {desk.namespace}/subject" in first.log
    assert "Traceback" not in first.log
    assert not proxy.requests(WRITE + ".*/configmaps")
    assert ("by the controller obey" in first.log) == (mishap == "blocked")
