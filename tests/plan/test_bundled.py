"""Each bundled controller is planned on a cluster that it has yet to touch, and again once it has run."""

import pytest

from setpoint import ObjectMeta, from_dict
from setpoint._demo import _machine_config, ingress, ocm_hub
from setpoint.kinds.core_v1 import Namespace
from setpoint.operators.ingress import names
from setpoint.operators.ingress.controller import operator as ingress_operator
from setpoint.operators.karmada.api import Cluster, ClusterResourceBinding, ResourceBinding
from setpoint.operators.karmada.controller import operator as scheduler
from setpoint.operators.kata.api import KataConfig, KataConfigSpec, MachineConfig
from setpoint.operators.kata.controller import operator as kata
from setpoint.operators.ocm import helloworld
from setpoint.operators.ocm.manager.controller import operator as addon_manager
from setpoint.testing import install_crds, running
from tests.plan.kit import actions, plan_of


async def planned_then_run(make, cluster, client):
    plan = await plan_of(make(), cluster)
    assert plan.failed == []
    assert actions(await plan_of(make(), cluster)) == actions(plan)  # so the first stored nothing
    async with running(make(), client) as run:
        await run.settled()
    again = await plan_of(make(), cluster)
    assert (actions(again), again.failed) == ([], [])
    return plan


async def test_the_scheduler(cluster, client, namespace):
    await install_crds(client, Cluster, ResourceBinding, ClusterResourceBinding)
    enabled = [{"groupVersion": "apps/v1", "resources": [{"kind": "Deployment"}]}]
    member = from_dict(Cluster, {"metadata": {"name": "member"}, "status": {"apiEnablements": enabled}})
    await client.set_status(await client.create(member), member.status)
    meta = {"name": "web", "namespace": namespace, "labels": {"binding.karmada.io/managed-by": "test"}}
    resource = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": namespace, "name": "web"}
    # Divided, since a Duplicated binding is scheduled anew at each start, and gets a new lastScheduledTime.
    divided = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"}
    placement = {"clusterAffinity": {"clusterNames": ["member"]}, "replicaScheduling": divided}
    spec = {"resource": resource, "replicas": 4, "placement": placement}
    await client.create(from_dict(ResourceBinding, {"metadata": meta, "spec": spec}))
    (change,) = (await planned_then_run(scheduler, cluster, client)).changes
    assert change.after["spec"]["clusters"] == [{"name": "member", "replicas": 4}]
    assert change.after["status"]["conditions"][0]["type"] == "Scheduled"


@pytest.mark.slow
async def test_the_addon_manager_and_an_addon(cluster, client):
    hub = ocm_hub.Hub(client)
    await install_crds(client, *ocm_hub.KINDS)
    await hub.join(["plan-1"])
    await hub.place(["plan-1"])
    await hub.roll_out(None)
    plan = await planned_then_run(lambda: addon_manager, cluster, client)
    assert "create ManagedClusterAddOn helloworld" in actions(plan)
    plan = await planned_then_run(lambda: helloworld.operator, cluster, client)
    assert "update ManagedClusterAddOn helloworld" in actions(plan)


async def test_kata(cluster, client):
    await install_crds(client, KataConfig, MachineConfig, _machine_config.Pool)
    for obj in _machine_config.fresh_cluster(masters=["master-a"], workers=["worker-a"]):
        await client.create(obj)
    await client.create(KataConfig(metadata=ObjectMeta(name="example"), spec=KataConfigSpec()))
    assert "update KataConfig example" in actions(await planned_then_run(kata, cluster, client))


@pytest.mark.slow
async def test_ingress(cluster, client):
    await install_crds(client, *ingress.KINDS)
    for name in (names.OPERATOR_NAMESPACE, names.MANAGED_NAMESPACE):
        await client.apply(Namespace(metadata=ObjectMeta(name=name)))
    for obj in ingress.cluster_config("apps.example.test"):
        await client.create(obj)

    def make():
        return ingress_operator(image="example.test/router:1", release_version="4.20.0")

    assert "create IngressController default" in actions(await planned_then_run(make, cluster, client))
