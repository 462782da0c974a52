import json

import pytest

from setpoint import Condition, Operator
from setpoint._client.errors import Unreachable
from setpoint.operators.karmada import scheduling
from setpoint.operators.karmada.api import (
    APPLIED_PLACEMENT,
    ClusterResourceBinding,
    ResourceBinding,
    read_placement,
)
from setpoint.operators.karmada.controller import operator
from setpoint.testing import eventually, running
from tests.operators.karmada import objects
from tests.operators.karmada.kit import meddled
from tests.operators.karmada.objects import AGGREGATED, DYNAMIC, EVEN, LATER, spread, term


async def test_writing_default_weights_into_a_cached_binding_raises(karmada, client):
    await karmada.bind(4, EVEN)
    careless, checked = Operator("careless"), []

    @careless.controller(ResourceBinding)
    async def default_weights(ctx, binding):
        with pytest.raises(TypeError, match="immutable"):
            binding.spec.placement["replicaScheduling"]["weightPreference"] = {"staticWeightList": []}
        with pytest.raises(AttributeError, match="immutable"):
            read_placement(binding.spec.placement).replica_scheduling.weight_preference = None
        checked.append(binding.spec.placement)

    async with running(careless, client) as run:
        await run.settled()
    assert checked == [{"replicaScheduling": EVEN}]


async def test_weighted_with_no_preference_is_scheduled_once_and_left_untouched(karmada, client):
    await karmada.join("a")
    await karmada.join("b")
    await karmada.bind(4, EVEN)
    async with running(operator(), client) as run:
        await run.settled()
        assert (run.passes(), run.writes()) == (1, 2)
        await karmada.join("c")
        await run.settled()
        assert run.writes() == 2
    stored = await karmada.web()
    assert (
        stored.spec.placement
        == json.loads(stored.metadata.annotations[APPLIED_PLACEMENT])
        == {"replicaScheduling": EVEN}
    )
    async with running(operator(), client) as run:
        await run.settled()
        assert run.writes() == 0
        await karmada.edit(replicas=9)
        await run.settled()
    assert await karmada.state() == ({"a": 3, "b": 3, "c": 3}, "Success", True)


async def test_heartbeats_and_other_writers_wake_no_binding(karmada, client):
    await karmada.join("a", labels={"env": "prod"})
    await karmada.join("b")
    await karmada.bind(2, clusterAffinity={"labelSelector": {"matchLabels": {"env": "prod"}}})
    await karmada.bind(2, DYNAMIC, name="divided", clusterAffinity={"clusterNames": ["a"]})
    async with running(operator(), client) as run:
        await run.settled()
        await karmada.beat("a", 7)
        await karmada.label("b", team="other")
        await client.patch(
            await karmada.web(), {"metadata": {"annotations": {"theirs": "1"}, "labels": {"x": "y"}}}
        )
        applied = Condition(type="FullyApplied", status="True")
        await karmada.edit_status(conditions=(*(await karmada.web()).status.conditions, applied))
        await run.settled()
        assert run.passes() == 2

        await karmada.label("b", env="prod")
        await run.settled()
        assert run.passes() == 3
    stored = await karmada.web()
    assert await karmada.state() == ({"a": 2, "b": 2}, "Success", True)
    assert applied in stored.status.conditions and stored.metadata.annotations["theirs"] == "1"


async def test_it_takes_only_its_own_bindings_and_signs_its_events(karmada, client, namespace):
    await karmada.join("a")
    ignored = await karmada.bind(1, name="ignored")
    resource = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "name": "web",
        "namespace": namespace,
        "uid": "u1",
    }
    await karmada.bind(
        2,
        clusterAffinities=[term("first", "gone"), term("second", "a")],
        spec={"schedulerName": "My Own", "resource": resource},
    )
    async with running(operator(scheduler_name="My Own"), client) as run:
        await run.settled()
    assert await client.get(ResourceBinding, "ignored", namespace=namespace) == ignored
    stored, events = await karmada.web(), await karmada.events()
    assert stored.status.scheduler_observing_affinity_name == "second"
    assert sorted(
        (each.involved_object.uid, each.type, each.reason, each.source.component) for each in events
    ) == [
        (uid, *what, "My Own")
        for uid in sorted([stored.metadata.uid, "u1"])
        for what in [("Normal", "ScheduleBindingSucceed"), ("Warning", "ScheduleBindingFailed")]
    ]
    assert all("a:2" in each.message for each in events if each.type == "Normal")


async def test_a_cluster_binding_for_a_kind_that_no_event_can_name(karmada, client):
    await karmada.join("a", apis=[{"groupVersion": "Not/A/Version", "resources": [{"kind": "X"}]}])
    resource = {"apiVersion": "Not/A/Version", "kind": "X", "name": "x"}
    await client.create(objects.binding(0, kind=ClusterResourceBinding, spec={"resource": resource}))
    async with running(operator(), client) as run:
        await run.settled()
        assert run.errors() == 0
    [target] = (await client.get(ClusterResourceBinding, "web")).spec.clusters
    assert (target.name, target.replicas) == ("a", None)


async def test_after_a_failure_a_cluster_of_any_term_wakes_it(karmada, client):
    await karmada.join("a", labels={"site": "main"})
    terms = [
        {"affinityName": site, "labelSelector": {"matchLabels": {"site": site}}} for site in ("main", "spare")
    ]
    await karmada.bind(2, clusterAffinities=terms)
    async with running(operator(), client) as run:
        await run.settled()
        await karmada.label("a", site="closed")
        await run.settled()
        assert await karmada.state() == ({}, "NoClusterFit", False)
        await karmada.label("a", site="spare")
        await run.settled()
    assert await karmada.state() == ({"a": 2}, "Success", True)


@pytest.mark.parametrize(
    ("placement", "reason"),
    [({}, "Unschedulable"), ({"spreadConstraints": spread(cluster=(1, 1))}, "SchedulerError")],
)
async def test_a_timer_finds_capacity_that_a_heartbeat_brought(
    karmada, client, monkeypatch, placement, reason
):
    monkeypatch.setattr(scheduling, "UNSCHEDULABLE_SECONDS", 0.05)
    await karmada.join("a", 1)
    await karmada.bind(5, DYNAMIC, previous={"a": 1}, **placement)

    async def is_in(*state):
        return (await karmada.web()).status and await karmada.state() == state

    async with running(operator(), client) as run:
        await eventually(lambda: is_in({"a": 1}, reason, False))
        assert APPLIED_PLACEMENT not in (await karmada.web()).metadata.annotations
        await karmada.beat("a", 9)
        await eventually(lambda: is_in({"a": 5}, "Success", True))
        await run.settled()
        assert run.writes() == 3


async def test_a_write_between_result_and_status_loses_neither_and_reschedules_once(karmada, cluster):
    await karmada.join("a", 4)
    await karmada.join("b", 5)
    await karmada.bind(6, AGGREGATED, spec={"rescheduleTriggeredAt": LATER})
    await karmada.edit_status(last_scheduled_time=objects.binding().status.last_scheduled_time)
    interfered = []

    async def meddle(path, send):
        if "/status" in path and not interfered:
            interfered.append(
                await karmada.edit_status(conditions=[Condition(type="FullyApplied", status="False")])
            )
        return await send()

    async with meddled(cluster, meddle) as run:
        await run.settled()
        assert (run.passes(), run.writes()) == (2, 2)
    # A second fresh pass would count these replicas as room, and move them all to one cluster.
    assert await karmada.state() == ({"a": 3, "b": 3}, "Success", True)
    assert [each.type for each in (await karmada.web()).status.conditions] == ["FullyApplied", "Scheduled"]


async def test_the_status_follows_a_result_whose_answer_was_lost(karmada, cluster):
    await karmada.join("a")
    await karmada.bind(3, DYNAMIC)

    async def meddle(path, send):
        answer = await send()
        if "/status" not in path:
            raise Unreachable("the answer was lost")
        return answer

    async with meddled(cluster, meddle) as run:
        await run.settled()
        assert run.writes() <= 2
    assert await karmada.state() == ({"a": 3}, "Success", True)


async def test_a_cluster_that_changes_during_the_first_write_is_not_missed(karmada, cluster):
    await karmada.join("a", labels={"env": "prod"})
    await karmada.join("b")
    await karmada.bind(2, clusterAffinity={"labelSelector": {"matchLabels": {"env": "prod"}}})

    async def meddle(path, send):
        await karmada.label("b", env="prod")
        await eventually(run._is_current)
        return await send()

    async with meddled(cluster, meddle) as run:
        await run.settled()
    assert await karmada.state() == ({"a": 2, "b": 2}, "Success", True)


def test_any_text_can_name_a_scheduler():
    names = [operator(scheduler_name=each).name for each in ("a" * 46, "a" * 47, "My Scheduler")]
    assert names == ["a" * 46, "karmada-scheduler", "karmada-scheduler"]


async def test_a_result_for_an_older_spec_is_dropped(karmada, cluster):
    await karmada.join("a")
    await karmada.bind(3, DYNAMIC)
    interfered = []

    async def meddle(path, send):
        if not interfered:
            interfered.append(await karmada.edit(replicas=4))
        return await send()

    async with meddled(cluster, meddle) as run:
        await run.settled()
        assert run.writes() == 2
    assert await karmada.state() == ({"a": 4}, "Success", True)
    assert not any("a:3" in each.message for each in await karmada.events())
