"""examples/app in the simulator. A second operator plays the Job and Deployment controllers."""

import asyncio
import random

from examples.app.api import App, AppSpec
from examples.app.children import MIGRATING, ServiceMonitor
from examples.app.controller import operator
from setpoint import ObjectMeta, Operator, Pending, find_condition
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.autoscaling_v2 import HorizontalPodAutoscaler
from setpoint.kinds.batch_v1 import Job
from setpoint.kinds.core_v1 import ConfigMap, Pod
from setpoint.kinds.networking_v1 import Ingress
from setpoint.testing import install_crds, simulate
from tests.examples.workloads import job_ending, rolled_out
from tests.seeds import seed_count

SHOP = App(
    metadata=ObjectMeta(name="shop", namespace="default"),
    spec=AppSpec(image="good:0", replicas=4, migrate=["go"]),
)
EXTRA = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra"}}
OPTIONS = {
    "ingress": ({"host": "shop.example.test"}, Ingress),
    "autoscale": ({"maxReplicas": 9}, HorizontalPodAutoscaler),
    "monitor": ({"path": "/"}, ServiceMonitor),
    "extras": ([EXTRA], ConfigMap),
}

kubernetes = Operator("kubernetes")


def image_of(workload):
    return workload.spec.template.spec.containers[0].image


@kubernetes.controller(Job)
async def jobs(ctx, job):
    if not image_of(job).startswith("good"):
        raise Pending("the script ends this one")
    await ctx.patch(job, {"status": job_ending("Complete")}, subresource="status")


@kubernetes.controller(Deployment)
async def deployments(ctx, deployment):
    await ctx.patch(deployment, {"status": rolled_out(deployment)}, subresource="status")


def reason(world):
    return find_condition(world.list(App)[0].status.conditions, "Ready").reason


def never_dips_or_runs_unmigrated(world):
    for each in world.list(Deployment):
        assert each.spec.replicas == 4 and image_of(each).startswith("good")


def test_whatever_is_switched_comes_and_goes():
    async def script(world):
        await world.settled()
        installs_at = random.randrange(8)
        for step in range(8):
            option = random.choice(list(OPTIONS))
            spec = {option: random.choice([OPTIONS[option][0], None])}
            if random.random() < 0.4:
                spec["image"] = f"{random.choice(['good', 'bad'])}:{step}"
            await world.client.patch(SHOP, {"spec": spec})
            await asyncio.sleep(random.choice([0, 0.02, 2]))
            if step == installs_at:
                await install_crds(world.client, ServiceMonitor)
        await world.client.patch(SHOP, {"spec": {"image": "good:last"}})

    def matches_the_spec(world):
        [app], [deployment] = world.list(App), world.list(Deployment)
        assert (reason(world), image_of(deployment), world.list(Job)) == ("Reconciled", "good:last", ())
        for option, (_, kind) in OPTIONS.items():
            assert bool(world.list(kind)) == bool(getattr(app.spec, option)), option

    simulate(
        operator,
        kubernetes,
        objects=[SHOP],
        script=script,
        always=[never_dips_or_runs_unmigrated],
        at_rest=[matches_the_spec],
        crds=[App],
        without_crds=[ServiceMonitor],
        seeds=seed_count(20),
    )


def test_a_failed_migration_keeps_its_log_and_the_release_before_it():
    async def script(world):
        await world.settled()
        await world.client.patch(SHOP, {"spec": {"image": "bad:1"}})
        await world.settled()
        [job] = world.list(Job)
        labels = {**MIGRATING, "batch.kubernetes.io/controller-uid": job.metadata.uid}
        meta = ObjectMeta(name="run", namespace="default", labels=labels)
        pod = await world.client.create(Pod(metadata=meta, spec=job.spec.template.spec))
        world.set_log(pod, "no such table\n")
        await world.client.patch(job, {"status": job_ending("Failed")}, subresource="status")
        await asyncio.sleep(400)  # for a log that could not be had at first
        await world.client.delete(pod)
        await world.client.patch(SHOP, {"spec": {"replicas": 2}}, subresource="scale")

    def has_failed(world):
        [app], [deployment] = world.list(App), world.list(Deployment)
        assert (reason(world), app.status.failed_migration.log) == ("MigrationFailed", "no such table\n")
        assert (image_of(deployment), app.status.replicas) == ("good:0", 2)

    simulate(operator, kubernetes, objects=[SHOP], script=script, at_rest=[has_failed], seeds=seed_count(20))
