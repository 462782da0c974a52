"""An Open Cluster Management add-on that never takes "not known yet" for "none" (addon-framework#381)."""

from setpoint import ObjectMeta
from setpoint._demo.ocm_hub import DEPLOYMENT_CONFIG, KINDS, NAMESPACE, Hub
from setpoint._demo.stage import Stage
from setpoint.operators.ocm import helloworld
from setpoint.operators.ocm.api import ManagedClusterAddOn
from setpoint.operators.ocm.common import controller_reference
from setpoint.operators.ocm.manager import controller as manager
from setpoint.testing import install_crds, running

CLUSTER = "edge-1"


async def play(stage: Stage) -> None:
    client, hub = stage.client, Hub(stage.client)
    await install_crds(client, *KINDS)
    await hub.join([CLUSTER])
    mirror = {"source": "quay.io/open-cluster-management", "mirror": "mirror.example/ocm"}
    await hub.write_config("site", agentInstallNamespace="site-agents", registries=[mirror])
    cma = await hub.define(defaultConfigs=[{**DEPLOYMENT_CONFIG, "namespace": NAMESPACE, "name": "site"}])

    async def is_undecided() -> bool:
        status = (await hub.addon(CLUSTER)).status
        return bool(status.supported_configs) and not (status.namespace or await hub.deployed())

    async def is_deployed() -> bool:
        pod = (await hub.work(CLUSTER)).spec.workload.manifests[0]["spec"]["template"]["spec"]
        mirrored = pod["containers"][0]["image"] == "mirror.example/ocm/addon-examples:latest"
        return mirrored and await hub.deployed() == {CLUSTER: "site-agents"}

    async def is_available(status: str) -> bool:
        reason = "ProbeAvailable" if status == "True" else "ProbeUnavailable"
        return await hub.condition(CLUSTER, "Available") == (status, reason)

    async with running(helloworld.operator, client) as run:
        stage.say("Enable helloworld on a cluster. The add-on manager is late, so no config is attached yet.")
        meta = ObjectMeta(name=hub.name, namespace=CLUSTER, owner_references=(controller_reference(cma),))
        await client.create(ManagedClusterAddOn(metadata=meta))
        await run.settled()
        await stage.check("no namespace is chosen and nothing is deployed", is_undecided)
        await stage.check("waiting is no error, so nothing backs off", lambda: run.errors() == 0)

        stage.say("The manager starts, and attaches the config 'site'.")
        async with running(manager.operator, client):
            await stage.check("the agent goes to site-agents, with its image from the mirror", is_deployed)

            stage.say("Someone deletes the ManifestWork.")
            await client.delete(await hub.work(CLUSTER))
            await stage.check("it is made again", is_deployed)

            stage.say("The cluster reports the Deployment with no replica ready, and then with one.")
            await hub.report(CLUSTER, ready=0)
            await stage.check("the add-on is not Available", lambda: is_available("False"))
            await hub.report(CLUSTER, ready=1)
            await stage.check("the add-on is Available", lambda: is_available("True"))
