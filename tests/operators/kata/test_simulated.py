"""The operator and the machine-config stand-in, under faults and in virtual time."""

import asyncio

from setpoint import LabelSelector, LabelSelectorRequirement, ObjectMeta
from setpoint._demo._machine_config import Pool, fresh_cluster, fresh_node, stand_in
from setpoint.kinds import core_v1
from setpoint.kinds.node_v1 import RuntimeClass
from setpoint.operators.kata import api
from setpoint.operators.kata.api import KataConfig, KataConfigSpec, MachineConfig, Node
from setpoint.operators.kata.controller import operator
from setpoint.operators.kata.status import condition_of
from setpoint.testing import simulate
from tests.seeds import seed_count

SEEDS = seed_count(3)
REBOOT = 60
ROLLOUT = 4 * REBOOT  # ample for two nodes


def machine_config():
    return stand_in(reboot_seconds=REBOOT)


def kata_config(**spec):
    return KataConfig(metadata=ObjectMeta(name="example"), spec=KataConfigSpec(**spec))


def stored(world):
    return world.get(KataConfig, "example")


def running_kata(world):
    nodes = world.list(Node)
    return [n.metadata.name for n in nodes if "kata-containers" in n.metadata.annotations[api.CURRENT_CONFIG]]


async def label(world, name, labels):
    await world.client.patch(world.get(Node, name), {"metadata": {"labels": labels}})


def no_runtime_class_before_kata_runs(world):
    kata = stored(world)
    if kata and not kata.metadata.deletion_timestamp and world.get(RuntimeClass, "kata"):
        assert "a" in running_kata(world)


def the_config_outlives_kata_on_the_nodes(world):
    assert stored(world) or not running_kata(world)


def nothing_is_left(world):
    assert not (stored(world) or world.list(RuntimeClass) or world.get(MachineConfig, api.EXTENSION_CONFIG))
    assert len(world.list(Pool)) == 2
    assert not world.list(Node, labels={api.KATA_LABEL: ""})


def assert_installed(world, *names):
    status = stored(world).status
    assert (condition_of(status).reason, status.waiting_for_mco_to_start) == ("", False)
    assert status.kata_nodes.installed == names == tuple(running_kata(world))
    assert world.get(RuntimeClass, "kata")


def play(objects, script):
    simulate(
        operator,
        machine_config,
        objects=objects,
        script=script,
        always=[no_runtime_class_before_kata_runs, the_config_outlives_kata_on_the_nodes],
        at_rest=[nothing_is_left],
        seeds=SEEDS,
    )


def test_a_normal_cluster_from_installation_to_removal():
    async def script(world):
        # An edit during the first pass makes its status write conflict.
        await world.client.patch(stored(world), {"metadata": {"labels": {"a": "b"}}})
        await asyncio.sleep(ROLLOUT)
        assert_installed(world, "a", "b")
        await world.client.create(fresh_node("c", "worker"))
        await label(world, "b", {"plain": "yes"})
        await asyncio.sleep(ROLLOUT)
        assert_installed(world, "a", "c")
        await world.client.delete(stored(world))

    not_plain = LabelSelector(
        match_expressions=[LabelSelectorRequirement(key="plain", operator="DoesNotExist")]
    )
    cluster = fresh_cluster(masters=["m"], workers=["a", "b"])
    play([*cluster, kata_config(kata_config_pool_selector=not_plain)], script)


def test_a_converged_cluster_whose_config_is_deleted_during_the_installation():
    async def script(world):
        await asyncio.sleep(REBOOT / 2)
        assert condition_of(stored(world).status).reason == "Installing"
        await world.client.delete(stored(world))
        await asyncio.sleep(2 * REBOOT)
        assert condition_of(stored(world).status).reason == "Uninstalling"
        assert running_kata(world) == ["a", "b"]

    play([*fresh_cluster(masters=["a", "b"], workers=[]), kata_config()], script)


def test_eligibility_is_checked_again_within_twenty_seconds():
    async def script(world):
        await asyncio.sleep(100.5)
        assert world.writes() == 0
        await label(world, "m", {api.ELIGIBILITY_LABEL: "true"})  # a master, so this wakes nothing
        await asyncio.sleep(20)
        assert stored(world).metadata.finalizers == (api.FINALIZER,)

    objects = [*fresh_cluster(masters=["m"], workers=["a"]), kata_config(check_node_eligibility=True)]
    simulate(operator, objects=objects, script=script, seeds=1, faults=False)


def test_pods_are_checked_every_five_seconds_and_nothing_else_is_periodic():
    async def script(world):
        await world.settled()
        passes = world.passes()
        spec = core_v1.PodSpec(runtime_class_name="kata", containers=[core_v1.Container(name="c")])
        pod = core_v1.Pod(metadata=ObjectMeta(name="p", namespace="default"), spec=spec)
        await world.client.create(pod)
        await asyncio.sleep(3600)
        assert world.passes() == passes
        await world.client.delete(stored(world))
        await asyncio.sleep(600)
        assert condition_of(stored(world).status).reason == "BlockedByExistingKataPods"
        await world.client.delete(pod)
        await asyncio.sleep(5.5)
        assert stored(world) is None

    nowhere = kata_config(kata_config_pool_selector=LabelSelector(match_labels={"a": "b"}))
    objects = [*fresh_cluster(masters=["m"], workers=["a"]), nowhere]
    simulate(operator, objects=objects, script=script, seeds=1, faults=False)
