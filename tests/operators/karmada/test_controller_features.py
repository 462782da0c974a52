"""Refused and lost writes, the gates and the metrics, on a real API server."""

import pytest
from prometheus_client import REGISTRY

from setpoint import ApiError, Client, to_dict
from setpoint._client.api import Api
from setpoint._client.errors import Unreachable
from setpoint.operators.karmada.api import (
    ClusterReport,
    ClusterResourceBinding,
    ResourceBinding,
)
from setpoint.operators.karmada.controller import operator
from setpoint.operators.karmada.request import result_in
from setpoint.testing import eventually, running
from tests.operators.karmada import objects
from tests.operators.karmada.kit import meddled
from tests.operators.karmada.objects import AGGREGATED, DYNAMIC, LATER, spread, term
from tests.runtime.kit import Tap


def counted(name, **labels):
    return REGISTRY.get_sample_value(f"karmada_scheduler_{name}", labels) or 0


@pytest.mark.parametrize(
    ("code", "refusal", "reason"),
    [(403, "QuotaExceeded", "QuotaExceeded"), (500, "InternalError", "SchedulerError")],
)
async def test_a_refused_result_is_reported_and_tried_again(karmada, cluster, code, refusal, reason):
    await karmada.join("a")
    await karmada.bind(3, DYNAMIC, previous={"a": 1}, clusterAffinities=[term("main", "a")])
    refusing, errors = [True], {"result": "error", "schedule_type": "ReconcileSchedule"}
    before = counted("schedule_attempts_total", **errors)

    async def meddle(path, send):
        if refusing and "/status" not in path:
            raise ApiError("the webhook says no", code=code, reason=refusal)
        return await send()

    async def warnings():
        return [each.message for each in await karmada.events() if each.type == "Warning"]

    async with meddled(cluster, meddle, feature_gates={"PriorityBasedScheduling": False}) as run:
        assert "the webhook says no" in (await eventually(warnings))[0]
        assert await karmada.state() == ({"a": 1}, reason, False)
        status = (await karmada.web()).status
        assert status.scheduler_observing_affinity_name is status.last_scheduled_time is None
        refusing.clear()
        await run.settled()
        assert counted("schedule_attempts_total", **errors) - before == run.errors()
    assert await karmada.state() == ({"a": 3}, "Success", True)


async def test_a_refusal_gives_its_events_though_the_status_is_refused_too(karmada, cluster):
    await karmada.join("a")
    await karmada.bind(3, DYNAMIC)

    async def meddle(path, send):
        raise ApiError("the webhook says no", code=403, reason="Forbidden")

    async with meddled(cluster, meddle):
        event, *_ = await eventually(karmada.events)
    assert (event.type, event.reason) == ("Warning", "ScheduleBindingFailed")
    assert "the webhook says no" in event.message


@pytest.mark.parametrize("clusters", ["ab", ""])
async def test_the_next_process_writes_the_status_that_a_killed_one_did_not(
    karmada, cluster, client, clusters
):
    for name, pods in zip(clusters, (4, 5), strict=False):
        await karmada.join(name, pods)
    # With no replicas to place, NoClusterFit too leaves no pass due.
    spec = {"rescheduleTriggeredAt": LATER} if clusters else {"replicaRequirements": {}}
    await karmada.bind(
        6 if clusters else 0, AGGREGATED, spec=spec, clusterAffinities=[term("main", "a", "b")]
    )
    await karmada.edit_status(last_scheduled_time=objects.binding().status.last_scheduled_time)
    reached = []

    async def meddle(path, send):
        if "/status" in path:
            reached.append(path)
            raise Unreachable("the process is gone")
        return await send()

    async with meddled(cluster, meddle):
        await eventually(lambda: reached)
    async with running(operator(), client) as run:
        await run.settled()
    # A second fresh pass would count these replicas as room, and move them all to one cluster.
    assert await karmada.state() == (
        ({"a": 3, "b": 3}, "Success", True) if clusters else ({}, "NoClusterFit", True)
    )
    assert (await karmada.web()).status.scheduler_observing_affinity_name == ("main" if clusters else None)


async def test_priority_holds_across_both_kinds_of_binding(karmada, client):
    await karmada.join("a", 5)
    await karmada.bind(5, DYNAMIC)
    urgent = objects.binding(
        5, DYNAMIC, kind=ClusterResourceBinding, spec={"schedulePriority": {"priority": 1}}
    )
    await client.create(urgent)
    async with running(operator(feature_gates={"SchedulingOvercommitProtection": True}), client) as run:
        await run.settled()
    # In the other order, the ResourceBinding's claim would have left no room.
    assert result_in((await client.get(ClusterResourceBinding, "web")).spec) == {"a": 5}


async def test_a_claim_ends_when_health_turns_though_no_pass_sees_it(karmada, client):
    await karmada.join("a", 5)
    await karmada.bind(4, DYNAMIC)
    healthy, unhealthy = ([ClusterReport(cluster_name="a", health=each)] for each in ("Healthy", "Unhealthy"))
    await karmada.edit_status(aggregated_status=healthy)

    async def fits(name):
        await karmada.bind(4, DYNAMIC, name=name)
        await run.settled()
        return bool((await client.get(ResourceBinding, name, namespace=karmada.namespace)).spec.clusters)

    async with running(operator(feature_gates={"SchedulingOvercommitProtection": True}), client) as run:
        await run.settled()
        assert not await fits("second")
        for reports in (unhealthy, healthy):
            await karmada.edit_status(aggregated_status=reports)
        await run.settled()
        assert run.passes() == 2
        assert await fits("third") and not await fits("fourth")
        await client.delete(await client.get(ResourceBinding, "third", namespace=karmada.namespace))
        assert await fits("fifth")


async def test_karmadas_metrics_count_the_reasons_to_examine(karmada, client):
    def counts():
        events = ("BindingAdd", "BindingUpdate", "ClusterChanged", "ScheduleAttemptFailure")
        return [counted("queue_incoming_bindings_total", event=each) for each in events]

    await karmada.join("a", 2)
    await karmada.join("b")
    await karmada.bind(1, DYNAMIC, clusterAffinity={"clusterNames": ["a"]})
    await karmada.bind(1, name="foreign", spec={"schedulerName": "other"})
    before = counts()
    async with running(operator(), client) as run:
        await run.settled()
        for step in (karmada.label("a", x="y"), karmada.label("b", x="y"), karmada.beat("a", 3)):
            await step
        await run.settled()
        await karmada.edit(replicas=9)
        await run.settled()
    # Its own write of the result is a new generation too.
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [1, 2, 1, 1]


async def test_components_are_written_with_their_zeros_and_removed_with_the_gate(karmada, client):
    await karmada.join("a")
    parts = [{"name": "head", "replicas": 0}, {"name": "worker", "replicas": 2}]
    await karmada.bind(0, spec={"components": parts}, spreadConstraints=spread(cluster=(1, 1)))
    for gate, listed in ((True, {"components": parts}), (False, {})):
        async with running(operator(feature_gates={"MultiplePodTemplatesScheduling": gate}), client) as run:
            await run.settled()
        assert to_dict((await karmada.web()).spec)["clusters"] == [{"name": "a", **listed}]


async def test_a_rival_waits_for_a_result_that_was_stored_but_not_answered(karmada, client):
    await karmada.join("a")
    await karmada.join("b")
    rival = {"workloadAffinityGroups": {"antiAffinityGroup": "app=db"}}
    for name in ("web", "rival"):
        await karmada.bind(1, AGGREGATED, name=name, spec=rival)

    async def lose():
        raise Unreachable("no answer came", sent=True)

    async def lose_this_and_the_status():
        tap.before.append(lose)
        await lose()

    async def results():
        found = [
            result_in(each.spec) for each in await client.list(ResourceBinding, namespace=karmada.namespace)
        ]
        return all(found) and found

    tap = Tap(client._api.transport)
    tap.events.clear()
    tap.after.append(lose_this_and_the_status)
    async with running(operator(feature_gates={"WorkloadAffinity": True}), Client._over(Api(tap))):
        assert await eventually(results) == [{"b": 1}, {"a": 1}]
        tap.events.set()
