"""Karmada's scheduler: a default cannot leak into the cache."""

import json

from setpoint import Context, ObjectMeta, Operator, from_dict, replace
from setpoint._demo.stage import Stage
from setpoint.operators.karmada.api import APPLIED_PLACEMENT, Cluster, ClusterResourceBinding, ResourceBinding
from setpoint.operators.karmada.controller import operator
from setpoint.operators.karmada.request import result_in
from setpoint.testing import install_crds, running

_EVENLY = {"replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"}}
_DEPLOYMENTS = {"groupVersion": "apps/v1", "resources": [{"kind": "Deployment"}]}


async def play(stage: Stage) -> None:
    client = stage.client
    await install_crds(client, Cluster, ResourceBinding, ClusterResourceBinding)

    async def join(name: str) -> None:
        cluster = await client.create(Cluster(metadata=ObjectMeta(name=name)))
        ready = from_dict(Cluster, {"metadata": {}, "status": {"apiEnablements": [_DEPLOYMENTS]}})
        await client.set_status(cluster, ready.status)

    async def web() -> ResourceBinding:
        return await client.get(ResourceBinding, "web", namespace="default")

    async def runs_on(**replicas: int) -> bool:
        return result_in((await web()).spec) == replicas

    async def is_untouched() -> bool:
        stored = await web()
        applied = json.loads(stored.metadata.annotations[APPLIED_PLACEMENT])
        return bool(stored.spec.placement == applied == _EVENLY)

    stage.say(
        "A binding asks for Weighted and gives no weights, so each cluster weighs 1. Karmada's scheduler\n"
        "once wrote those defaults into the binding in its cache (karmada#3393). The placement then never\n"
        "looked applied, and clusters that joined later had no weight."
    )
    await join("member1")
    await join("member2")
    metadata = {"name": "web", "namespace": "default", "labels": {"binding.karmada.io/managed-by": "demo"}}
    resource = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": "web"}
    spec = {"resource": resource, "replicas": 4, "placement": _EVENLY}
    await client.create(from_dict(ResourceBinding, {"metadata": metadata, "spec": spec}))

    stage.say("First, a controller that makes the same mistake.")
    careless, refusals = Operator("careless"), []

    @careless.controller(ResourceBinding)
    async def default_weights(ctx: Context, binding: ResourceBinding) -> None:
        try:
            binding.spec.placement["replicaScheduling"]["weightPreference"] = {"staticWeightList": []}
        except TypeError as error:
            refusals.append(error)

    async with running(careless, client):
        await stage.check("writing weights into the cached binding raises TypeError", lambda: refusals)

    stage.say("Now the scheduler, with 4 replicas and two clusters.")
    async with running(operator(), client) as run:
        await stage.check("member1 and member2 get 2 each", lambda: runs_on(member1=2, member2=2))
        await run.settled()
        await stage.check("that took one pass and two writes", lambda: (run.passes(), run.writes()) == (1, 2))
        await stage.check("the placement and its applied copy hold no weights", is_untouched)

        stage.say("A third cluster joins. Then the workload grows to 9.")
        await join("member3")
        await run.settled()
        await stage.check("the newcomer alone moves nothing", lambda: run.writes() == 2)
        stored = await web()
        await client.update(stored, replace(stored, spec=replace(stored.spec, replicas=9)))
        await stage.check("all three get 3", lambda: runs_on(member1=3, member2=3, member3=3))
