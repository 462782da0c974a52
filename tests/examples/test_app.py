"""examples/app on a real API server. The tests play the Job and Deployment controllers."""

import asyncio

import pytest

from examples.app.api import App, AppSpec
from examples.app.children import MIGRATING, ServiceMonitor
from examples.app.controller import operator
from setpoint import ObjectMeta, find_condition, untyped
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.autoscaling_v2 import HorizontalPodAutoscaler
from setpoint.kinds.batch_v1 import Job
from setpoint.kinds.core_v1 import ConfigMap, Service
from setpoint.kinds.networking_v1 import Ingress
from setpoint.kinds.policy_v1 import PodDisruptionBudget
from setpoint.testing import eventually, install_crds, running
from tests.codegen.kubectl import kubectl
from tests.examples.workloads import job_ending, rolled_out
from tests.kubelet import stand_in_kubelet

Definition = untyped("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)
KINDS = (Deployment, Service, Job, Ingress, HorizontalPodAutoscaler, PodDisruptionBudget, ConfigMap)


class Shop:
    run = None

    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace
        self.meta = ObjectMeta(name="shop", namespace=namespace)

    def get(self, kind, name="shop"):
        return self.client.get(kind, name, namespace=self.namespace)

    async def ready(self):
        await self.run.settled()
        return find_condition((await self.get(App)).status.conditions, "Ready")

    async def edit(self, **spec):
        await self.client.patch(App(metadata=self.meta, spec=AppSpec(image="a")), {"spec": spec})
        return (await self.ready()).reason

    async def report(self, obj, status):
        await self.client.patch(obj, {"status": status}, subresource="status")
        return (await self.ready()).reason

    async def kinds(self):
        return {kind for kind in KINDS if await self.client.list(kind, namespace=self.namespace)}


@pytest.fixture
async def shop(client, namespace):
    await install_crds(client, App)
    return Shop(client, namespace)


@pytest.fixture
async def started(shop, client, namespace):
    await client.create(App(metadata=shop.meta, spec=AppSpec(image="shop:1", replicas=4)))
    async with running(operator, client, watch_namespaces=[namespace]) as shop.run:
        await shop.run.settled()
        yield shop


@pytest.mark.parametrize("watching", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_the_readme_under_the_generated_rights(shop, install, cluster, client, namespace, watching):
    watched = [namespace] * watching
    flags = [f"--watch-namespace={each}" for each in watched]
    installed = await install("examples/app/controller.py", namespace, *flags)
    assert ("ClusterRole" in {each["kind"] for each in installed.objects}) != watching

    async def run_kubectl(*words):
        return await asyncio.to_thread(kubectl, cluster, "-n", namespace, *words)

    async with (
        stand_in_kubelet(cluster, client) as kubelet,
        installed.running(operator, client, watch_namespaces=watched) as shop.run,
    ):
        await run_kubectl("apply", "-f", "examples/app/shop.yaml")
        assert ((await shop.ready()).reason, await shop.kinds()) == ("Migrating", {Job, PodDisruptionBudget})
        assert await shop.report(await shop.get(Job, "shop-migrate"), job_ending("Complete")) == "RollingOut"
        await run_kubectl("scale", "app/shop", "--replicas=3")
        await shop.run.settled()
        deployment = await shop.get(Deployment)
        assert await shop.report(deployment, rolled_out(deployment)) == "Reconciled"
        await run_kubectl("wait", "--for=condition=Ready", "app/shop")
        assert (await shop.get(App)).status.replicas == deployment.spec.replicas == 3
        assert await shop.kinds() == {Deployment, Service, Ingress, PodDisruptionBudget}

        assert await shop.edit(image="shop:2") == "Migrating"
        job = await shop.get(Job, "shop-migrate")
        await kubelet.add_pod(
            namespace, "p", labels={**MIGRATING, "batch.kubernetes.io/controller-uid": job.metadata.uid}
        )
        kubelet.logs["p", "main", False] = b"chatter\n" * 99 + b"no such table\n"
        assert await shop.report(job, job_ending("Failed")) == "MigrationFailed"
        assert (await shop.get(App)).status.failed_migration.log == "chatter\n" * 39 + "no such table\n"
        assert (await shop.get(Deployment)).spec == deployment.spec

        assert await shop.edit(image="shop:3") == "Migrating"
        assert (await shop.get(App)).status.failed_migration is None
        assert await shop.report(await shop.get(Job, "shop-migrate"), job_ending("Complete")) == "RollingOut"
        assert (await shop.get(Deployment)).spec.template.spec.containers[0].image == "shop:3"

        await install_crds(client, ServiceMonitor)
        await eventually(lambda: shop.get(ServiceMonitor))
        await shop.edit(autoscale={"maxReplicas": 9})
        await shop.edit(autoscale=None, ingress=None, monitor=None, extras=None)
        assert await shop.kinds() == {Deployment, Service}
        assert not await client.list(ServiceMonitor)
        assert shop.run.errors() == 0
    await client.delete(await shop.get(App))
    await client.delete(Definition(metadata=ObjectMeta(name="servicemonitors.monitoring.coreos.com")))


async def test_the_autoscaler_takes_over_without_a_dip(started, client, namespace):
    shop, generation = started, (await started.get(Deployment)).metadata.generation
    await shop.edit(autoscale={"maxReplicas": 9})
    seen = await shop.get(Deployment)
    assert seen.spec.replicas == 4 and seen.metadata.generation <= generation + 1  # for the digest
    await client.patch(seen, {"spec": {"replicas": 7}}, subresource="scale")
    await shop.edit(image="shop:2")
    assert (await shop.get(Deployment)).spec.replicas == 7
    async with running(operator, client, watch_namespaces=[namespace]) as other:
        await other.settled()
        assert other.writes() == 0
    await shop.edit(autoscale=None)
    assert ((await shop.get(Deployment)).spec.replicas, await shop.kinds()) == (4, {Deployment, Service})


async def test_extras_keep_to_the_allow_list_and_take_nothing_over(started, client, namespace):
    def config(**meta):
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"a": "b"}}

    shop = started
    theirs = await client.create(ConfigMap(metadata=ObjectMeta(name="theirs", namespace=namespace)))
    await shop.edit(extras=[config(name="ours")])
    for manifest, reason, said in [
        ({**config(name="a"), "apiVersion": "batch/v1", "kind": "Job"}, "BadExtra", "allowed are ConfigMap"),
        (config(name="a", namespace="kube-system"), "BadExtra", "no other namespace"),
        ({"kind": "ConfigMap"}, "BadExtra", "apiVersion"),
        (config(name="a", labels=5), "BadExtra", "labels"),
        (config(name="theirs"), "Error", "NotOurs"),
        (
            {**config(name="a"), "apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule"},
            "Error",
            "CRD",
        ),
    ]:
        await client.patch(await shop.get(App), {"spec": {"extras": [manifest]}})

        async def is_reported(reason=reason, said=said):
            app = await shop.get(App)
            ready = find_condition(app.status.conditions, "Ready")
            assert (ready.observed_generation, ready.reason) == (app.metadata.generation, reason)
            assert said in ready.message

        await eventually(is_reported)
    assert await client.list(ConfigMap, namespace=namespace) == (await shop.get(ConfigMap, "ours"), theirs)
    await shop.edit(extras=None)
    assert await client.list(ConfigMap, namespace=namespace) == (theirs,)
