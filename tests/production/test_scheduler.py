"""Karmada's scheduler as its installers start it."""

import asyncio

from setpoint import from_dict
from setpoint.kinds.coordination_v1 import Lease
from setpoint.kinds.core_v1 import Service
from setpoint.operators.karmada.api import Cluster, ClusterResourceBinding, ResourceBinding
from setpoint.testing import eventually, install_crds
from tests.operators.karmada import objects
from tests.operators.karmada.test_estimator import StandIn
from tests.production.process import fetch
from tests.production.proxy import answer, status

CLUSTERS = r"GET /apis/cluster\.karmada\.io"


async def test_it_outlasts_the_server_of_clusters(start, proxy, client, namespace, tmp_path):
    await install_crds(client, Cluster, ResourceBinding, ClusterResourceBinding)
    await client.set_status(await client.create(objects.cluster("a")), objects.cluster("a").status)

    def take_clusters_down():
        proxy.on(CLUSTERS, answer(503, status(503, "ServiceUnavailable")), times=float("inf"))
        proxy.reset_all()

    async def bind(name):
        await client.create(objects.binding(meta={"name": name, "namespace": namespace}))

    async def placed(name):
        return (await client.get(ResourceBinding, name, namespace=namespace)).spec.clusters

    async def stays_alive():
        asked = len(proxy.requests(CLUSTERS))
        await eventually(lambda: len(proxy.requests(CLUSTERS)) > asked + 1)
        assert await asyncio.to_thread(fetch, port, "/healthz") == (200, "ok")

    take_clusters_down()
    await bind("early")
    process = start(
        *("scheduler", "--metrics-bind-address=0", "--health-probe-bind-address", "127.0.0.1:0"),
        *(f"--leader-elect-resource-namespace={namespace}", "--logtostderr=true", "--v=2"),
        kubeconfig=proxy.kubeconfig(tmp_path / "proxied"),
        constants={"_admin.probes.BROKEN_SECONDS": 0.001, "_cache.informer.REFUSAL_SECONDS": 0},
    )
    port = int((await process.says(r"serving probes on \S+:(\d+)"))[1])
    await stays_alive()
    assert not (await client.get(ResourceBinding, "early", namespace=namespace)).status

    proxy.mend()
    await eventually(lambda: placed("early"), timeout=60)
    take_clusters_down()
    await stays_alive()
    await bind("late")
    await eventually(lambda: placed("late"), timeout=60)

    leases = await client.list(Lease, namespace=namespace)
    assert [each.metadata.name for each in leases] == ["karmada-scheduler"]
    assert "these flags have no effect here: --logtostderr" in process.log


async def test_a_stop_closes_the_connections_and_frees_the_lease(start, client, namespace):
    await install_crds(client, Cluster, ResourceBinding, ClusterResourceBinding)
    async with StandIn(1).serving() as estimator:
        ports = [{"port": 10352, "targetPort": estimator.port}]
        spec = {"type": "ExternalName", "externalName": "127.0.0.1", "ports": ports}
        await client.create(
            from_dict(Service, {"metadata": {"name": "e-a", "namespace": namespace}, "spec": spec})
        )
        await client.create(objects.cluster("a"))
        process = start(
            *("scheduler", "--metrics-bind-address=0", "--health-probe-bind-address=0"),
            *(f"--leader-elect-resource-namespace={namespace}", "--enable-scheduler-estimator"),
            *(
                f"--scheduler-estimator-service-namespace={namespace}",
                "--scheduler-estimator-service-prefix=e",
            ),
        )
        await process.says("connected to the estimator of a")
        process.child.terminate()
        assert await process.ends() == 0
    assert "WARNING" not in process.log and "ERROR" not in process.log
    assert not (await client.get(Lease, "karmada-scheduler", namespace=namespace)).spec.holder_identity
