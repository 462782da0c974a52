"""The operator on a real API server."""

import asyncio
import logging

import pytest

from setpoint import Condition, LabelSelector, LabelSelectorRequirement, ObjectMeta, replace
from setpoint._demo._machine_config import Pool, PoolStatus, fresh_cluster, fresh_node, stand_in
from setpoint.kinds import core_v1
from setpoint.kinds.node_v1 import RuntimeClass
from setpoint.operators.kata import api
from setpoint.operators.kata.api import KataConfig, KataConfigSpec, MachineConfig, Node, PoolSpec
from setpoint.operators.kata.controller import operator
from setpoint.operators.kata.controllers import rollout
from setpoint.operators.kata.status import condition_of
from setpoint.testing import eventually, install_crds, running

IDLE = (Condition(type="Updating", status="False"), Condition(type="Updated", status="True"))
CHOSEN = {"sandbox": "on"}


async def make_cluster(client, workers=("a", "b"), **spec):
    await install_crds(client, KataConfig, MachineConfig, Pool)
    for obj in fresh_cluster(masters=["m"], workers=workers):
        made = await client.create(obj)
        if isinstance(obj, Pool):
            await client.set_status(made, replace(obj.status, conditions=IDLE))
    return await client.create(KataConfig(metadata=ObjectMeta(name="example"), spec=KataConfigSpec(**spec)))


async def status(client):
    return (await client.get(KataConfig, "example")).status


async def label(client, name, labels):
    await client.patch(Node(metadata=ObjectMeta(name=name)), {"metadata": {"labels": labels}})


async def set_pool(client, name, **changes):
    pool = await client.get(Pool, name)
    return await client.set_status(pool, replace(pool.status or PoolStatus(), **changes))


def our_lines(caplog):
    return [each.getMessage() for each in caplog.records if each.name.startswith("setpoint")]


@pytest.fixture
async def at_rest(client):
    """The operator, having finished an installation that chose no node."""
    await make_cluster(client, kata_config_pool_selector=LabelSelector(match_labels=CHOSEN))
    async with running(operator(), client) as run:
        await run.settled()
        assert (await status(client)).runtime_classes == ("kata",)
        yield run
        assert run.errors() == 0


@pytest.mark.slow
async def test_a_thousand_irrelevant_updates_cause_no_pass_and_no_log_line(client, at_rest, caplog):
    versions = set()

    async def disturb_pool(name, count):
        pool = await client.get(Pool, name)
        for step in range(1, count + 1):
            if step % 5 == 0:
                pool = await client.patch(pool, {"metadata": {"labels": {"step": str(step)}}})
            else:
                old = pool.status or PoolStatus()
                kept = [replace(c, message=str(step)) for c in reversed(old.conditions) if c.type != "Other"]
                conditions = [*kept, Condition(type="Other", status=str(step % 2 == 0))]
                counts = {"machine_count": step} if name == "infra" else {"unavailable_machine_count": step}
                pool = await client.set_status(pool, replace(old, conditions=conditions, **counts))
            versions.add(pool.metadata.resource_version)

    async def disturb_node(name, count):
        node = await client.get(core_v1.Node, name)
        for step in range(count):
            if step % 2:
                beat = core_v1.NodeCondition(type="Ready", status="True", message=str(step))
                node = await client.set_status(node, replace(node.status, conditions=[beat]))
            else:
                key = api.STATE if name == "m" else "other"  # nothing about a master counts
                changes = {"labels": {"other": str(step)}, "annotations": {key: str(step)}}
                node = await client.patch(node, {"metadata": changes})
            versions.add(node.metadata.resource_version)

    caplog.set_level(logging.DEBUG, "setpoint")
    caplog.clear()
    passes = at_rest.passes()
    await client.create(Pool(metadata=ObjectMeta(name="infra"), spec=PoolSpec()))
    await asyncio.gather(
        *(disturb_pool(name, 175) for name in ("kata-oc", "worker", "master", "infra")),
        *(disturb_node(name, 100) for name in ("a", "b", "m")),
    )
    await at_rest.settled()
    assert len(versions) == 1000
    assert (at_rest.passes(), our_lines(caplog)) == (passes, [])


async def test_a_relevant_update_logs_the_pool_with_each_old_and_new_value(client, at_rest, caplog):
    """With no log level set: this is what plain `setpoint run kata` shows."""
    caplog.clear()
    await set_pool(
        client, "worker", machine_count=3, conditions=[Condition(type="Updating", status="Unknown")]
    )
    await at_rest.settled()
    await set_pool(client, "worker", conditions=[*IDLE])
    await at_rest.settled()
    prefix = "[install KataConfig example] runs because MachineConfigPool worker changed"
    assert our_lines(caplog) == [
        f'{prefix} (machineCount: 2 -> 3; updating: "False" -> "Unknown"; updated: "True" -> <missing>)',
        f'{prefix} (updating: "Unknown" -> "False"; updated: <missing> -> "True")',
    ]


async def test_each_value_that_is_used_causes_one_pass(client, at_rest):
    async def annotate(key):
        await client.patch(Node(metadata=ObjectMeta(name="a")), {"metadata": {"annotations": {key: "new"}}})

    async def retarget():
        await client.patch(await client.get(Pool, "master"), {"spec": {"configuration": {"name": "new"}}})

    counts = ("machine_count", "ready_machine_count", "updated_machine_count", "degraded_machine_count")
    changes = [
        *(set_pool(client, "kata-oc", **{count: 1}) for count in counts),
        retarget(),
        *(annotate(key) for key in (api.STATE, api.CURRENT_CONFIG, api.REASON)),
        label(client, "a", {"sandbox": "off"}),
        client.create(fresh_node("c", "worker")),
        client.delete(fresh_node("c", "worker")),
    ]
    passes = []
    for change in changes:
        before = at_rest.passes()
        await change
        await at_rest.settled()
        passes.append(at_rest.passes() - before)
    assert passes == [1] * len(changes)


async def test_what_it_made_is_made_again_but_never_updated(client, at_rest):
    for kind, name in ((MachineConfig, api.EXTENSION_CONFIG), (Pool, "kata-oc"), (RuntimeClass, "kata")):
        old = await client.get(kind, name)
        await client.delete(old)
        await at_rest.settled()
        assert (await client.get(kind, name)).metadata.uid != old.metadata.uid
    config = await client.get(MachineConfig, api.EXTENSION_CONFIG)
    edited = await client.patch(config, {"spec": {"extensions": ["other"]}})
    async with running(operator(), client) as restarted:
        await restarted.settled()
        assert restarted.writes() == 0
    assert await client.get(MachineConfig, api.EXTENSION_CONFIG) == edited


async def test_pods_block_a_removal_without_being_cached(client, at_rest, namespace, monkeypatch):
    monkeypatch.setattr(rollout, "POD_RECHECK_SECONDS", 0.1)
    spec = core_v1.PodSpec(runtime_class_name="kata", containers=[core_v1.Container(name="c", image="app")])
    pod = await client.create(core_v1.Pod(metadata=ObjectMeta(name="p", namespace=namespace), spec=spec))
    await client.delete(await client.get(KataConfig, "example"))

    async def is_blocked():
        return condition_of(await status(client)).reason == "BlockedByExistingKataPods"

    async def is_gone():
        return not await client.list(KataConfig)

    await eventually(is_blocked)
    assert '"kata"' in condition_of(await status(client)).message
    assert await client.get(MachineConfig, api.EXTENSION_CONFIG)
    cached = {informer.store.kind.kind for informer in at_rest._manager.cluster.cache.informers.values()}
    assert "Node" in cached and "Pod" not in cached
    await client.delete(pod)
    await eventually(is_gone)


async def test_an_invalid_selector_is_logged_with_no_write_and_no_retry(client, caplog):
    term = LabelSelectorRequirement(key="a", operator="Near")
    kata = await make_cluster(client, kata_config_pool_selector=LabelSelector(match_expressions=[term]))
    async with running(operator(), client) as run:
        await run.settled()
        assert (run.passes(controller="install"), run.writes(controller="install"), run.errors()) == (1, 0, 0)
        assert "spec.kataConfigPoolSelector is invalid: 'Near'" in caplog.text
        await client.patch(kata, {"spec": {"kataConfigPoolSelector": None}})
        await run.settled()
        assert (await status(client)).waiting_for_mco_to_start


@pytest.mark.parametrize(("variable", "extension"), [("", "kata-containers"), ("sandboxed", "sandboxed")])
async def test_a_converged_cluster_is_installed_and_uninstalled(client, monkeypatch, variable, extension):
    monkeypatch.setenv("SANDBOXED_CONTAINERS_EXTENSION", variable)
    kata = await make_cluster(client, workers=())

    async def master_runs(config):
        return (await client.get(Node, "m")).metadata.annotations[api.CURRENT_CONFIG] == config

    async def is_installed():
        now = await status(client)
        return now.runtime_classes and now.kata_nodes.installed == ("m",)

    async def is_gone():
        return not await client.list(KataConfig)

    async with running(operator(), client), running(stand_in(reboot_seconds=0.3), client):
        await eventually(is_installed)
        assert await master_runs(f"rendered-master-{extension}")
        assert (await client.get(RuntimeClass, "kata")).scheduling.node_selector == {api.MASTER_LABEL: ""}
        await client.delete(kata)
        await eventually(is_gone)
        assert await master_runs("rendered-master")


async def test_another_pool_counts_only_where_it_decides_convergence(client):
    await make_cluster(client, workers=())
    infra = Pool(metadata=ObjectMeta(name="infra"), spec=PoolSpec())
    async with running(operator(), client) as run:
        await run.settled()
        assert len(await client.list(Pool)) == 2
        await client.create(infra)
        await run.settled()
        await set_pool(
            client, "kata-oc", machine_count=1
        )  # it exists, so there are three whatever else comes
        await run.settled()
        passes = run.passes()
        await client.create(replace(infra, metadata=ObjectMeta(name="edge")))
        await run.settled()
        assert run.passes() == passes


async def test_a_deletion_waits_for_the_installation_and_then_needs_no_prompt(client):
    kata = await make_cluster(client)
    async with running(operator(), client) as run:
        await run.settled()
        await client.delete(kata)
        await set_pool(client, "kata-oc", conditions=[Condition(type="Updating", status="True")])
        await run.settled()
        assert condition_of(await status(client)).reason == "Installing"
        await set_pool(client, "kata-oc", conditions=IDLE)
        await run.settled()
        assert condition_of(await status(client)).reason == "Uninstalling"
        assert run.errors() == 0
