"""The elector against a real Lease, with a clock that a test can push forward."""

import asyncio
import re
import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from setpoint import Client, ObjectMeta, Operator, Scope, untyped
from setpoint._client.api import Api
from setpoint._client.environment import Environment
from setpoint._manager import leader
from setpoint._manager.leader import Elector, LeadLost
from setpoint._manager.manager import Hooks, Manager
from setpoint._model.errors import SetpointError
from setpoint._spec.options import Options
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import _binaries, eventually
from tests.production.proxy import WRITE, answer, hang, lose_the_response, status

Lease = untyped("coordination.k8s.io/v1", "Lease")
READ = r"GET .*/leases/lead$"


class Ballot:
    """Candidates for one Lease. Their clock runs a hundred times too slowly, unless it is pushed."""

    def __init__(self, client, proxied, namespace):
        self.client, self.namespace = client, namespace
        self.pushed, self.tasks = 0.0, []
        self.options = Options(leader_elect=True, lease_namespace=namespace, retry_period=0.05)
        self._transport = proxied._api.transport

    def api(self, wall=time.time):
        return Api(self._transport, Environment(wall, lambda: time.monotonic() / 100 + self.pushed))

    def candidate(self, **options):
        return Elector(self.api(**options), "lead", self.namespace, self.options)

    def manager(self, operator):
        return Manager(operator._spec, Client._over(self.api()), self.options, Hooks(watchdog=False))

    def spawn(self, work):
        self.tasks.append(asyncio.create_task(work))
        return self.tasks[-1]

    async def leader(self):
        elector = self.candidate()
        await elector.acquire()
        return elector

    async def lease(self):
        return await self.client.get(Lease, "lead", namespace=self.namespace)

    async def spec(self):
        return (await self.lease()).body["spec"]

    async def set(self, **spec):
        await self.client.apply(
            Lease(metadata=ObjectMeta(name="lead", namespace=self.namespace), body={"spec": spec})
        )


@pytest.fixture
async def ballot(client, proxied, namespace, monkeypatch):
    monkeypatch.setattr(leader, "_RELEASE_SECONDS", 20)
    made = Ballot(client, proxied, namespace)
    yield made
    for task in made.tasks:
        task.cancel()
    await asyncio.gather(*made.tasks, return_exceptions=True)
    await client.delete(Lease(metadata=ObjectMeta(name="lead", namespace=namespace)))


async def tries(proxy, pattern=READ, count=3):
    before = len(proxy.requests(pattern))
    await eventually(lambda: len(proxy.requests(pattern)) >= before + count)


async def test_the_record_is_client_gos(ballot):
    whole_second = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
    first = ballot.candidate(wall=lambda: whole_second)
    await first.acquire()
    moment = "2030-01-01T00:00:00.000000Z"
    assert dict(await ballot.spec()) == {
        "holderIdentity": first.identity,
        "leaseDurationSeconds": 15,
        "acquireTime": moment,
        "renewTime": moment,
        "leaseTransitions": 0,
    }
    await first.release()
    spec = await ballot.spec()
    assert (spec["holderIdentity"], spec["leaseDurationSeconds"]) == ("", 1)
    with pytest.raises(LeadLost, match="released"):
        first.check()

    second = await ballot.leader()  # an empty holder is free at once
    taken = await ballot.spec()
    assert (taken["holderIdentity"], taken["leaseTransitions"]) == (second.identity, 1)
    assert second.identity != first.identity
    await ballot.client.patch(await ballot.lease(), {"metadata": {"labels": {"team": "a"}}})
    ballot.spawn(second.hold())

    async def renewed():
        spec = await ballot.spec()
        return spec["renewTime"] != taken["renewTime"] and spec

    assert {**await eventually(renewed), "renewTime": taken["renewTime"]} == dict(taken)
    assert (await ballot.lease()).metadata.labels == {"team": "a"}


@pytest.mark.parametrize("year", [2001, 2090])
async def test_a_holder_is_timed_by_our_clock_from_its_last_change(ballot, proxy, year):
    await ballot.set(
        holderIdentity="other", leaseDurationSeconds=40, renewTime=f"{year}-01-01T00:00:00.000000Z"
    )
    acquiring = ballot.spawn(ballot.candidate().acquire())
    await tries(proxy)
    ballot.pushed += 35
    await ballot.set(
        holderIdentity="other", leaseDurationSeconds=40, renewTime=f"{year}-01-01T00:00:01.000000Z"
    )
    await tries(proxy)
    ballot.pushed += 35
    await tries(proxy)
    assert not acquiring.done()
    ballot.pushed += 5
    await acquiring


async def test_one_of_many_candidates_wins(ballot, proxy):
    for _ in range(2):  # by creating the Lease, then by taking it over
        tasks = [ballot.spawn(ballot.candidate().acquire()) for _ in range(6)]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await tries(proxy, count=20)
        assert sum(task.done() for task in tasks) == 1
        for task in tasks:
            task.cancel()
        await ballot.set(holderIdentity="")


async def test_a_standby_does_not_wait_for_its_next_try_after_a_release(ballot, proxy):
    ballot.options = Options(retry_period=1000, renew_deadline=2000, lease_duration=3000)
    first = await ballot.leader()
    before = len(proxy.requests(READ))
    acquiring = ballot.spawn(ballot.candidate().acquire())
    await eventually(lambda: [each for each in proxy.requests(READ)[before:] if each.status])
    await first.release()
    await asyncio.wait_for(acquiring, 30)


async def test_a_standby_needs_no_right_to_watch(ballot, proxy):
    refusal = proxy.on(r"GET .*/leases\?", answer(403, status(403, "Forbidden")), times=1000)
    await ballot.set(holderIdentity="other", leaseDurationSeconds=15)
    acquiring = ballot.spawn(ballot.candidate().acquire())
    await eventually(lambda: refusal.hits)
    await tries(proxy)
    await ballot.set(holderIdentity="")
    await acquiring
    assert refusal.hits == 1


async def test_a_deleted_lease_is_left_to_its_holder(ballot, proxy):
    first = await ballot.leader()
    standby = ballot.spawn(ballot.candidate().acquire())
    await tries(proxy)
    await ballot.client.delete(await ballot.lease())
    await tries(proxy)
    assert not standby.done()
    ballot.spawn(first.hold())
    assert (await eventually(ballot.spec))["holderIdentity"] == first.identity


async def test_lost_responses_cost_neither_the_lead_nor_the_release(ballot, proxy):
    proxy.on("POST", lose_the_response)
    elector = await ballot.leader()
    proxy.on("PUT", lose_the_response, times=2)
    holding = ballot.spawn(elector.hold())
    await tries(proxy, "PUT", 6)
    assert not holding.done()
    holding.cancel()
    await ballot.client.patch(await ballot.lease(), {"metadata": {"labels": {"moved": "on"}}})
    await elector.release()
    assert (await ballot.spec())["holderIdentity"] == ""


async def test_a_usurped_leader_stops_at_its_next_renewal_and_releases_nothing(ballot):
    elector = await ballot.leader()
    await ballot.set(holderIdentity="")
    unaware = await ballot.leader()
    await ballot.set(holderIdentity="other", leaseDurationSeconds=15)
    with pytest.raises(LeadLost, match="other holds it now"):
        await elector.hold()
    await elector.release()
    await unaware.release()
    assert (await ballot.spec())["holderIdentity"] == "other"


async def test_a_renewal_that_is_answered_after_the_deadline_revives_nothing(ballot, proxy):
    async def late(proxy, request):
        ballot.pushed += 3
        return await proxy.forward(request)

    elector = await ballot.leader()
    ballot.pushed += 8
    proxy.on("PUT", late)
    with pytest.raises(LeadLost, match="not renewed within 10 s"):
        await asyncio.wait_for(elector.hold(), 30)


async def test_a_renewal_that_hangs_is_given_up_at_the_deadline(ballot, proxy):
    elector = Elector(Api(ballot._transport), "lead", ballot.namespace, ballot.options)
    await elector.acquire()
    elector.renew_deadline = 1000  # so that the request's own limit is no help
    elector._deadline = time.monotonic() + 0.3
    proxy.on("PUT", hang)
    with pytest.raises(LeadLost, match="not renewed"):
        await asyncio.wait_for(elector.hold(), 30)


async def test_a_missing_namespace_is_reported(ballot, proxy):
    acquiring = ballot.spawn(Elector(ballot.api(), "lead", "no-such-place", ballot.options).acquire())
    await tries(proxy, "POST", 1)
    ballot.pushed += 5
    with pytest.raises(
        SetpointError, match=r'Lease no-such-place/lead: .*"no-such-place" not found.*--lease-namespace'
    ):
        await acquiring


@pytest.mark.parametrize("way", ["apply", "client", "event", "retry"])
async def test_no_write_leaves_after_the_deadline(ballot, proxy, way, monkeypatch):
    async def busy(proxy, request):
        ballot.pushed += 10
        return await answer(429, status(429, "TooManyRequests"), Retry_After=0)(proxy, request)

    monkeypatch.setattr(Elector, "hold", lambda self: asyncio.Event().wait())  # as if it never got a turn
    operator, ended = Operator("lead"), asyncio.Event()
    config = ConfigMap(metadata=ObjectMeta(name="late", namespace=ballot.namespace))

    @operator.singleton(writes=[Scope(ConfigMap, namespace=ballot.namespace)], backoff=(100, 100))
    async def write(ctx):
        if way == "retry":
            proxy.on(WRITE, busy)
        else:
            ballot.pushed += 10
        with suppress(LeadLost):
            if way == "event":
                ctx.event("Late", "too late", on=config)
            else:
                await (ctx.client.create(config) if way == "client" else ctx.apply(config))
        await manager.cluster.events.idle.wait()
        ended.set()

    manager = ballot.manager(operator)
    ballot.spawn(manager.run())
    await ended.wait()
    assert [each.line for each in proxy.requests(WRITE) if each.status and "leases" not in each.line] == []


async def test_renewals_do_not_queue_behind_passes(ballot, proxy):
    operator = Operator("lead")

    @operator.singleton(writes=[Scope(ConfigMap, cache=False)])
    async def flood(ctx):
        await asyncio.gather(*(ctx.client.get(ConfigMap, "x", namespace="x") for _ in range(200)))

    rule = proxy.on("GET .*/configmaps/x", hang, times=1000)
    ballot.spawn(ballot.manager(operator).run())
    await eventually(lambda: rule.hits >= 64)
    await tries(proxy, "PUT")
    assert rule.hits == 64  # the passes' whole share
    proxy.cut("GET .*/configmaps/x")
    rule.left = 0


async def test_a_lease_is_shared_with_client_go(ballot, cluster, client, tmp_path):
    """kube-controller-manager is the other candidate."""
    ballot.options = Options(retry_period=0.2)
    ours = Elector(client._api, "lead", ballot.namespace, ballot.options)
    await ours.acquire()
    holding, log = ballot.spawn(ours.hold()), tmp_path / "log"
    flags = {"resource-name": "lead", "resource-namespace": ballot.namespace, "retry-period": "200ms"}
    command = [
        _binaries.find("kube-controller-manager"),
        f"--kubeconfig={cluster.kubeconfig}",
        "--secure-port=0",
    ]
    command += [
        "--controllers=ttl",
        "-v=4",
        *(f"--leader-elect-{name}={value}" for name, value in flags.items()),
    ]
    with log.open("wb") as output, subprocess.Popen(command, stderr=output) as theirs:
        try:
            deferred = re.compile(f"(?i)lock is held by.*{re.escape(ours.identity)}")
            await eventually(lambda: len(deferred.findall(log.read_text())) >= 2, timeout=90)
            holding.cancel()
            await ours.release()

            async def taken():
                spec = await ballot.spec()
                return spec["holderIdentity"] and spec

            spec = await eventually(taken)
            assert spec["leaseTransitions"] == 1
            successor = ballot.candidate()
            acquiring = ballot.spawn(successor.acquire())
            await eventually(
                lambda: successor._seen and successor._seen["spec"]["renewTime"] > spec["renewTime"]
            )
            assert not acquiring.done()
        finally:
            theirs.kill()
    await eventually(lambda: setattr(ballot, "pushed", ballot.pushed + 2) or acquiring.done())
    spec = await ballot.spec()
    assert (spec["holderIdentity"], spec["leaseTransitions"]) == (successor.identity, 2)
