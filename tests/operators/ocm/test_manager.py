"""The manager against a real API server."""

import asyncio
from collections import Counter

import pytest

from setpoint import Context, Forbidden, ObjectMeta, OwnerReference, replace
from setpoint._demo.ocm_hub import Hub, progressive
from setpoint.kinds.core_v1 import Event
from setpoint.operators.ocm.api import (
    ADDON_NAME,
    CONFIG_SPEC_HASH,
    GROUP_INDEX,
    ClusterManagementAddOn,
    ManagedCluster,
    ManagedClusterAddOn,
    ManifestWork,
    Placement,
    PlacementDecision,
)
from setpoint.operators.ocm.common import controller_reference, status_of, with_hash
from setpoint.operators.ocm.manager import controller, installing
from setpoint.operators.ocm.manager.annotations import RECORD
from setpoint.operators.ocm.manager.controller import operator
from setpoint.testing import eventually, running
from tests.operators.ocm import kit

THREE = ["c1", "c2", "c3"]


async def configured(hub):
    addons = await hub.addons()
    return [
        name for name, each in addons.items() if status_of(each.status.conditions, "Configured") == "True"
    ]


async def warnings_on(client, obj):
    events = await client.list(Event)
    return " ".join(
        e.message for e in events if e.involved_object.uid == obj.metadata.uid and e.type == "Warning"
    )


async def set_conditions(hub, cluster, *conditions):
    addon = await hub.addon(cluster)
    added = kit.addon(conditions=conditions).status.conditions
    await hub.client.set_status(addon, replace(addon.status, conditions=(*addon.status.conditions, *added)))


async def test_a_burst_from_50_clusters_is_few_passes_that_never_overlap(hub, client, monkeypatch):
    """ocm#654. The pass is held open, with seven workers idle, while every add-on changes."""
    clusters = [f"c{n:02}" for n in range(50)]
    await hub.join(clusters)
    await hub.place(clusters)
    await hub.roll_out("fleet")
    inside, most, gate, install = Counter(), Counter(), asyncio.Event(), installing.install

    async def held(ctx, cma, *more):
        inside[cma.metadata.name] += 1
        most.update(inside - most)
        await gate.wait()
        await install(ctx, cma, *more)
        inside[cma.metadata.name] -= 1

    async def give_own_config(cluster):
        await client.patch(await hub.addon(cluster), {"spec": {"configs": [kit.config(f"own-{cluster}")]}})

    async def all_were_seen():
        reasons = {kit.words(each.status, "Progressing")[1] for each in (await hub.addons()).values()}
        return reasons == {"ConfigurationUnsupported"}

    monkeypatch.setattr(installing, "install", held)
    gate.set()
    async with running(operator, client) as run:
        await run.settled()
        before = run.passes(controller="manage")
        gate.clear()
        await give_own_config(clusters[0])
        await eventually(lambda: inside[hub.name])
        await asyncio.gather(*map(give_own_config, clusters[1:]))
        await eventually(all_were_seen)
        await Hub(client, "other").define()
        await eventually(lambda: inside["other"])  # so there were workers to spare
        assert most == {hub.name: 1, "other": 1}
        gate.set()
        await run.settled()
        assert most == {hub.name: 1, "other": 1}
        assert run.passes(controller="manage") - before <= 8  # for both add-ons
    for cluster, addon in (await hub.addons()).items():
        assert kit.named(addon.status.config_references) == [(f"own-{cluster}", "")]


async def test_addons_follow_the_decisions_and_a_missing_cluster_holds_up_no_other(hub, client):
    await hub.join(THREE)
    await client.delete(ManagedCluster(metadata=ObjectMeta(name="c1")))
    await client.create(ManagedClusterAddOn(metadata=ObjectMeta(name=hub.name, namespace="c3")))
    await hub.place(["c1", "c2"])
    await hub.roll_out("fleet")
    async with running(operator, client) as run:
        await run.settled()
        assert list(await hub.addons()) == await configured(hub) == ["c2"]
        annotations = {"addon.open-cluster-management.io/tier": "gold", "other": "x"}
        await client.create(ManagedCluster(metadata=ObjectMeta(name="c1", annotations=annotations)))
        await run.settled()
        meta = (await hub.addon("c1")).metadata
        assert [value for key, value in meta.annotations.items() if key != RECORD] == ["gold"]
        assert meta.owner_references == (controller_reference(await hub.management()),)
        await client.delete(Placement(metadata=ObjectMeta(name="fleet", namespace="hub")))
        await run.settled()
        assert (await hub.addons(), run.errors()) == ({}, 0)


async def test_a_write_that_keeps_failing_stops_no_other(hub, client):
    await hub.join(THREE)
    await client.create(ManagedCluster(metadata=ObjectMeta(name="a-without-namespace")))
    await hub.place(["a-without-namespace", *THREE])
    await hub.roll_out("fleet")
    async with running(operator, client) as run:
        await eventually(lambda: run.errors() > 1)

        async def is_served():
            return await configured(hub) == THREE and "3/4 progressing" in await hub.progress()

        await eventually(is_served)


async def test_configuring_waits_for_its_status_to_list_the_configs(hub, client, monkeypatch):
    await hub.join(THREE)
    await hub.place(THREE)
    await hub.roll_out(None)
    async with running(operator, client) as run:
        await run.settled()
    await client.delete(await hub.addon("c1"))
    await hub.roll_out("fleet")
    set_status = Context.set_status

    async def refusing(ctx, obj, status):
        if isinstance(obj, ClusterManagementAddOn):
            raise Forbidden("not now")
        return await set_status(ctx, obj, status)

    monkeypatch.setattr(Context, "set_status", refusing)
    async with running(operator, client) as run:
        await eventually(lambda: run.errors() > 3)
        assert (list(await hub.addons()), await configured(hub)) == (THREE, THREE[1:])
        monkeypatch.undo()
        await run.settled()
        assert kit.named((await hub.addon("c1")).status.config_references) == [("fleet", "")]


async def test_a_new_management_addon_takes_over_and_one_being_deleted_lets_go(hub, client):
    await hub.join(THREE)
    await hub.place(THREE[:2])
    other = OwnerReference(api_version="v1", kind="ConfigMap", name="keeper", uid="1")
    gone = replace(controller_reference(await hub.define()), uid="2")
    meta = ObjectMeta(name=hub.name, namespace="c1", owner_references=(gone, other))
    await client.create(ManagedClusterAddOn(metadata=meta))
    await hub.roll_out(None)
    async with running(operator, client) as run:
        await run.settled()
        cma = await client.patch(await hub.management(), {"metadata": {"finalizers": ["test.example/hold"]}})
        assert (await hub.addon("c1")).metadata.owner_references == (controller_reference(cma), other)
        await client.delete(cma)
        await run.settled()
        await client.delete(await hub.addon("c2"))
        await run.settled()
        assert list(await hub.addons()) == ["c1"]


async def test_addons_with_nothing_to_apply_move_the_window_by_themselves(hub, client):
    """No other writer wakes the pass here: each add-on is done as soon as its reference is taken away."""
    await hub.join(THREE)
    await hub.place(THREE)
    await hub.roll_out("fleet")
    async with running(operator, client) as run:
        await run.settled()
        await hub.roll_out(None, progressive(1))
        await run.settled()
        assert "3/3 completed" in await hub.progress()


async def test_a_deadline_frees_the_slot_with_no_event(hub, client):
    await hub.join(THREE)
    await hub.place(THREE)
    await hub.roll_out("fleet", progressive(1, progressDeadline="2s", maxFailures=1))
    async with running(operator, client) as run:
        await run.settled()
        assert await configured(hub) == ["c1"]
        await set_conditions(hub, "c1", kit.condition("ManifestApplied"))

        async def has_moved_on():
            return await configured(hub) == ["c1", "c2"] and "1 timeout" in await hub.progress()

        await eventually(has_moved_on)


async def test_addons_sleep_through_the_rollout_and_a_restart_writes_nothing(hub, client):
    await hub.join(THREE)
    await hub.place(THREE)
    await hub.roll_out("fleet", progressive(1))
    async with running(operator, client) as run:
        await run.settled()
    async with running(operator, client) as run:
        await run.settled()
        before = run.passes()
        labelled = {"metadata": {"labels": {"touched": "yes"}}}
        for kind in (ManagedCluster, ManagedClusterAddOn, Placement, PlacementDecision):
            for each in await client.list(kind):
                await client.patch(each, labelled)
        await run.settled()
        assert (run.passes(), run.writes()) == (before, 0)

        cma = await hub.management()
        (entry,) = cma.status.install_progressions
        hashed = replace(entry, config_references=[with_hash(entry.config_references[0], "h1")])
        await client.set_status(cma, replace(cma.status, install_progressions=[hashed]))
        await run.settled()
        assert kit.named((await hub.addon("c1")).status.config_references) == [("fleet", "h1")]
        assert (run.passes(controller="adopt"), run.passes(controller="progress")) == (3, 3 + 1)


@pytest.mark.parametrize(
    ("strategy", "field"),
    [
        (progressive(1, minSuccessTime="soon"), "progressive.minSuccessTime is 'soon'"),
        (progressive(1, progressDeadline="5minutes"), "progressive.progressDeadline is '5minutes'"),
        (progressive("50"), "progressive.maxConcurrency is '50'"),
    ],
)
async def test_a_malformed_setting_harms_only_its_addon_and_is_named(hub, client, strategy, field):
    good = Hub(client, "good")
    await hub.join(THREE)
    await hub.place(THREE)
    await hub.roll_out("fleet", strategy)
    await good.roll_out("fleet")
    async with running(operator, client) as run:
        await run.settled()
        assert (await configured(good), await configured(hub), list(await hub.addons())) == (THREE, [], THREE)
        said = await warnings_on(client, await hub.management())
        assert "ClusterManagementAddOn helloworld" in said and "hub/fleet" in said and field in said
        await hub.roll_out("fleet", progressive(1))
        await run.settled()
        assert (await configured(hub), run.errors()) == (["c1"], 0)


async def test_a_decision_without_an_index_installs_but_does_not_configure(hub, client):
    await hub.join(THREE)
    await hub.place(THREE)
    (decision,) = await client.list(PlacementDecision)
    await client.patch(decision, {"metadata": {"labels": {GROUP_INDEX: "first"}}})
    await hub.roll_out("fleet")
    async with running(operator, client) as run:
        await run.settled()
        assert (list(await hub.addons()), await configured(hub)) == (THREE, [])
        assert f"PlacementDecision {decision.metadata.name}" in await warnings_on(
            client, await hub.management()
        )
        await client.patch(decision, {"metadata": {"labels": {GROUP_INDEX: "0"}}})
        await run.settled()
        assert await configured(hub) == THREE


async def test_a_malformed_work_annotation_is_a_mismatch_and_is_named(hub, client):
    await hub.join(THREE)
    await hub.place(THREE)
    await hub.roll_out(None)
    async with running(operator, client) as run:
        await run.settled()
        for cluster, text in (("c1", "{oops"), ("c2", "{}")):
            await set_conditions(hub, cluster, kit.condition("ManifestApplied"))
            meta = ObjectMeta(
                name="addon-helloworld-deploy-0", namespace=cluster, labels={ADDON_NAME: hub.name}
            )
            await client.create(ManifestWork(metadata=replace(meta, annotations={CONFIG_SPEC_HASH: text})))
            await hub.report(cluster)
        await run.settled()
        assert kit.words((await hub.addon("c1")).status, "Progressing")[2].endswith("configs mismatch")
        assert await hub.condition("c2", "Progressing") == ("False", "Completed")
        assert "ManifestWork c1/addon-helloworld-deploy-0" in await warnings_on(client, await hub.addon("c1"))


async def test_what_is_remembered_of_addons_that_have_gone_does_not_pile_up(hub, client, monkeypatch):
    memory = controller.Memory()
    monkeypatch.setattr(controller, "Memory", lambda: memory)
    await hub.join(["c1"])
    await hub.place(["c1"])
    async with running(operator, client) as run:
        for number in range(4):
            passing = Hub(client, f"addon-{number}")
            await passing.roll_out(None)
            await run.settled()
            await client.delete(await passing.management())
            await run.settled()
            await client.delete(await passing.addon("c1"))
            await run.settled()
    assert len(memory.planners) == 1 and len(memory.annotations) <= 3
