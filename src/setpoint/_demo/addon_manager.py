"""Open Cluster Management's add-on manager rolls a config out, two clusters at a time (ocm#654)."""

import asyncio

from setpoint import ObjectMeta
from setpoint._demo.ocm_hub import KINDS, TEMPLATE, Hub, progressive, work_agents
from setpoint._demo.stage import Stage
from setpoint.operators.ocm import helloworld
from setpoint.operators.ocm.api import ManagedClusterAddOn
from setpoint.operators.ocm.manager.controller import operator
from setpoint.testing import install_crds, running

CLUSTERS = [f"edge-{n}" for n in range(1, 7)]
SETTINGS = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "backup", "namespace": "agents"},
    "data": {"bucket": "backups/{{CLUSTER_NAME}}"},
}
LAST_BACKUP = {
    "apiVersion": "batch/v1",
    "kind": "Job",
    "metadata": {
        "name": "last-backup",
        "namespace": "agents",
        "annotations": {"addon.open-cluster-management.io/addon-pre-delete": ""},
    },
}


async def play(stage: Stage) -> None:
    client, hub = stage.client, Hub(stage.client)
    await install_crds(client, *KINDS)
    await hub.join(CLUSTERS)
    await hub.place(CLUSTERS)
    await hub.write_config("v1", agentInstallNamespace="agents")

    async def deployed_to(count: int) -> bool:
        """Whether the first so many, and no others, have the add-on's work."""
        return list(await hub.deployed()) == CLUSTERS[:count]

    async def has_six() -> bool:
        return list(await hub.addons()) == CLUSTERS

    async def says(words: str) -> bool:
        return words in await hub.progress()

    async with running(helloworld.operator, client) as addon:
        async with running(operator, client) as manager:
            stage.say("Install helloworld on a Placement of six clusters, with maxConcurrency: 2.")
            await hub.roll_out("v1", progressive(2))
            await stage.check("each cluster has a ManagedClusterAddOn", has_six)
            await stage.check("only edge-1 and edge-2 get the agent", lambda: deployed_to(2))

            stage.say("All six change at once. Upstream queued a key for each, and its workers raced.")
            await addon.settled()
            await manager.settled()
            before = manager.passes(controller="manage")
            labelled = {"metadata": {"labels": {"team": "edge"}}}
            await asyncio.gather(*(client.patch(each, labelled) for each in (await hub.addons()).values()))
            await manager.settled()
            passes = manager.passes(controller="manage") - before
            await stage.check("the rollout has one key, and labels do not even wake it", lambda: passes == 0)

            stage.say("edge-1 reports that its agent runs.")
            await hub.report("edge-1")
            await stage.check("its slot goes to edge-3", lambda: deployed_to(3))

        stage.say("The manager stops. Meanwhile edge-2 reports too. The manager starts again.")
        await hub.report("edge-2")
        async with running(operator, client):
            await stage.check("it carries on from the API alone, with edge-4", lambda: deployed_to(4))
            await stage.check("the placement counts 4/6", lambda: says("4/6 progressing"))

            stage.say("From now on every cluster answers.")
            async with running(work_agents(), client):
                await stage.check("the placement counts 6/6 completed", lambda: says("6/6 completed"))
                await stage.check("v1 is its last known good config", lambda: hub.has_rolled_out("v1"))

    async with running(operator, client):
        await template_addon(stage, Hub(client, "backup"), CLUSTERS[0])


async def template_addon(stage: Stage, hub: Hub, cluster: str) -> None:
    async def has_only_its_settings() -> bool:
        (settings,) = (await hub.work(cluster)).spec.workload.manifests
        return bool(settings["data"] == {"bucket": f"backups/{cluster}"})

    async def runs_its_hook() -> bool:
        return "pre-delete" in await hub.works(cluster) and cluster in await hub.addons()

    async def is_gone() -> bool:
        return not await hub.addons()

    stage.say("A second add-on has no controller of its own: it is a template, with a pre-delete Job.")
    await hub.write_template("backup-1", SETTINGS, LAST_BACKUP)
    await hub.define(defaultConfigs=[{**TEMPLATE, "name": "backup-1"}])
    addon = await hub.client.create(
        ManagedClusterAddOn(metadata=ObjectMeta(name=hub.name, namespace=cluster))
    )
    await stage.check("the manager deploys it, and holds the Job back", has_only_its_settings)

    stage.say(f"It is removed from {cluster}.")
    await hub.client.delete(addon)
    await stage.check("the Job is sent, and the add-on waits for it", runs_its_hook)
    await hub.report(cluster, work="pre-delete")
    await stage.check("once the Job is complete, the add-on goes", is_gone)
