"""The fleet example: on three real control planes, and in the simulator."""

import asyncio
import json
from contextlib import ExitStack

import pytest

from examples.fleet.api import Delivery, FleetApp, FleetAppSpec, Workload
from examples.fleet.controller import CLUSTER_NAME, operator
from setpoint import LabelSelector, ObjectMeta
from setpoint._admin import metrics
from setpoint._cache import cache
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.testing import LocalCluster, eventually, install_crds, running, simulate
from tests.seeds import seed_count


def app(namespace="default"):
    spec = FleetAppSpec(
        workload=Workload(image="web:1", config={"a": "1"}),
        clusters=LabelSelector(match_labels={"tier": "on"}),
    )
    return FleetApp(metadata=ObjectMeta(name="web", namespace=namespace), spec=spec)


def secret(name, kubeconfig, namespace="default", tier="on"):
    labels = {CLUSTER_NAME: name, "tier": tier}
    meta = ObjectMeta(name=f"{name}-kubeconfig", namespace=namespace, labels=labels)
    return Secret(metadata=meta, type="cluster.x-k8s.io/secret", data={"value": kubeconfig.encode()})


WEB = ObjectMeta(name="web", namespace="default")


@pytest.mark.slow
async def test_on_three_control_planes(client, namespace, monkeypatch, caplog):
    monkeypatch.setattr(cache, "LINGER_SECONDS", 0.05)
    await install_crds(client, FleetApp, Delivery)
    with ExitStack() as stack:
        planes = await asyncio.gather(*(asyncio.to_thread(stack.enter_context, LocalCluster()) for _ in "ab"))
        texts = [each.kubeconfig.read_text() for each in planes]
        async with planes[0].client() as east, planes[1].client() as west, running(operator, client) as run:

            async def data_in(member):
                return [each.data for each in await member.list(ConfigMap, namespace="default")]

            for name, text in zip(("east", "west"), texts, strict=True):
                await client.create(secret(name, text, namespace))
            await client.create(app(namespace))
            await run.settled()
            assert await data_in(east) == await data_in(west) == [{"a": "1"}]

            await east.patch(ConfigMap(metadata=WEB), {"data": {"a": "drift"}})
            available = {"status": {"replicas": 1, "readyReplicas": 1, "availableReplicas": 1}}
            await west.patch(Deployment(metadata=WEB), available, subresource="status")
            await run.settled()
            assert await data_in(east) == [{"a": "1"}]
            clusters = (await client.get(FleetApp, "web", namespace=namespace)).status.clusters
            assert [(each.name, each.ready) for each in clusters] == [("east", False), ("west", True)]

            fleet = run._manager.fleet
            old = next(each for each in fleet.clusters if each.name.endswith("east")).api.transport
            await client.apply(secret("east", json.dumps(json.loads(texts[0]), indent=1), namespace))
            await eventually(lambda: old._closed and len(fleet.clusters) == 2)
            shown = metrics.render(metrics.collect(run._manager)).decode()
            assert f'setpoint_cluster_up{{cluster="{namespace}/east"}} 1.0' in shown

            await asyncio.to_thread(planes[1].__exit__, None, None, None)
            await client.patch(app(namespace), {"spec": {"workload": {"config": {"a": "2"}}}})

            async def is_updated():
                return await data_in(east) == [{"a": "2"}]

            await eventually(is_updated)
            await client.delete(secret("west", "", namespace))
            await client.apply(secret("east", texts[0], namespace, tier="off"))
            await eventually(lambda: not fleet.clusters)
            assert await data_in(east) == [] and await client.list(Delivery, namespace=namespace) == ()
    assert json.loads(texts[0])["users"][0]["user"]["client-key-data"][40:80] not in caplog.text


def test_members_converge_through_outages_rotation_and_deselection():
    async def script(world):
        east, west = world.cluster("east"), world.cluster("west")
        for name in ("east", "west", "south"):
            await world.client.apply(secret(name, world.cluster(name).kubeconfig))
        await world.settled()
        async with west.unreachable():
            await world.client.patch(app(), {"spec": {"workload": {"config": {"a": "2"}}}})
            await world.client.apply(secret("east", east.kubeconfig + "# rotated"))
            await west.client.delete(Deployment(metadata=WEB))
            await asyncio.sleep(90)
            assert east.get(ConfigMap, "web", namespace="default").data == {"a": "2"}
        await east.client.patch(ConfigMap(metadata=WEB), {"data": {"a": "drift"}})
        await world.client.apply(secret("south", world.cluster("south").kubeconfig, tier="off"))

    def converged(world):
        for name in ("east", "west"):
            assert [each.data for each in world.cluster(name).list(ConfigMap)] == [{"a": "2"}]
            assert len(world.cluster(name).list(Deployment)) == 1
        assert world.cluster("south").list(ConfigMap) == world.cluster("south").list(Deployment) == ()
        assert world.list(ConfigMap) == ()
        assert [each.name for each in world.list(FleetApp)[0].status.clusters] == ["east", "west"]

    options = {"clusters": ["east", "west", "south"], "seeds": seed_count(15)}
    simulate(operator, objects=[app()], script=script, at_rest=[converged], **options)


@pytest.mark.parametrize("seconds", [30, 70])
def test_a_member_that_is_cut_off_is_pending_after_a_minute_and_never_empty(seconds):
    async def script(world):
        edge = world.cluster("edge")
        await world.client.apply(secret("edge", edge.kubeconfig))
        await world.settled()
        async with edge.unreachable():
            await asyncio.sleep(seconds)
            (ready,) = world.list(Delivery)[0].status.conditions
            assert ready.reason == ("KindUnavailable" if seconds > 60 else "RollingOut")

    simulate(operator, objects=[app()], script=script, clusters=["edge"], seeds=1, faults=False)
