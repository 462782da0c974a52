"""The manager and helloworld as real processes. The test plays only the managed clusters."""

import os
import subprocess
import sys

import pytest

from setpoint._demo.ocm_hub import agent_namespace, progressive
from setpoint.operators.ocm.api import ManagedClusterAddOn, ManifestWork
from setpoint.testing import eventually
from tests.operators.ocm import kit

CLUSTERS = [f"c{n:02}" for n in range(20)]
WINDOW = 3


@pytest.fixture
def start(cluster, hub):
    processes = []

    def start(target):
        command = [sys.executable, "-m", "setpoint", "run", target]
        processes.append(subprocess.Popen(command, env={**os.environ, "KUBECONFIG": str(cluster.kubeconfig)}))
        return processes[-1]

    yield start
    for process in processes:
        crash(process)


def crash(process):
    process.kill()
    process.wait()


@pytest.mark.slow
async def test_a_config_change_rolls_over_20_clusters_through_a_crash_of_each(hub, client, start):
    await hub.join(CLUSTERS)
    await hub.place(CLUSTERS)
    for name in ("old", "new"):
        await hub.write_config(name, agentInstallNamespace=name)
    await hub.roll_out("old")
    processes = {target: start(target) for target in ("addon-manager", "helloworld-addon")}

    async def has(cluster, config):
        return agent_namespace(await hub.work(cluster)) == config

    async def are_all_available():
        return {kit.words(each.status, "Available")[0] for each in (await hub.addons()).values()} == {"True"}

    for cluster in CLUSTERS:
        await eventually(lambda: has(cluster, "old"), timeout=60)  # noqa: B023
        await hub.report(cluster)
    await eventually(lambda: hub.has_rolled_out("old"))

    async with kit.history(client, ManifestWork) as works, kit.history(client, ManagedClusterAddOn) as addons:
        await eventually(lambda: len(works) == len(addons) == 20)
        await hub.roll_out("new", progressive(WINDOW))
        for done, cluster in enumerate(CLUSTERS):
            await eventually(lambda: has(cluster, "new"), timeout=60)  # noqa: B023
            given = {
                each.metadata.namespace
                for each in addons
                if each.status.config_references[0].desired_config.name == "new"
            }
            deployed = {each.metadata.namespace for each in works if agent_namespace(each) == "new"}
            assert given | deployed <= set(CLUSTERS[: done + WINDOW])
            assert not await hub.has_rolled_out("new")
            await hub.report(cluster)
            if target := {6: "addon-manager", 12: "helloworld-addon"}.get(done):
                crash(processes[target])  # in the middle of reacting to that report
                processes[target] = start(target)
        await eventually(lambda: hub.has_rolled_out("new"))
        await eventually(are_all_available)

    assert "20/20 completed with no errors" in await hub.progress()
    assert {each.status.namespace for each in addons} == {"old", "new"}
    assert [(await hub.work(each)).metadata.generation for each in CLUSTERS] == [2] * 20  # one change each
