"""The operator in virtual time: its grace periods, and its invariants under faults."""

import asyncio

import pytest

from setpoint import Condition, ObjectMeta, find_condition, replace
from setpoint._demo.ingress import rolled_out
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import Pod, Service, ServicePort, ServiceSpec
from setpoint.operators.ingress import names
from setpoint.operators.ingress.admission import held_domains
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.config_api import ClusterOperator, ClusterOperatorStatus
from setpoint.operators.ingress.facts import is_true
from setpoint.operators.ingress.names import ROUTER_NAMESPACE
from tests.operators.ingress.builders import (
    CLUSTER,
    IMAGE,
    ic,
    ingress_controller,
    router_pod,
    simulated,
    verdicts,
)
from tests.seeds import seed_count

SEEDS = seed_count(3)


def router(world, name="default"):
    return world.get(Deployment, f"router-{name}", namespace=ROUTER_NAMESPACE)


def degraded(world):
    """The default IngressController's condition, which the ClusterOperator must mirror."""
    ours = find_condition(ic(world).status.conditions, "Degraded")
    assert verdicts(world.get(ClusterOperator, "ingress").status.conditions)["Degraded"][0] == ours.status
    return ours


async def report(world, name="default", **changes):
    await world.client.set_status(router(world, name), replace(rolled_out(router(world, name)), **changes))


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
@pytest.mark.parametrize(
    ("strategy", "changes", "cause", "grace"),
    [
        ("Private", {"conditions": ()}, "DeploymentAvailable=Unknown", 30),
        ("Private", {"available_replicas": 0}, "DeploymentReplicasMinAvailable=False", 60),
        ("LoadBalancerService", {}, "LoadBalancerReady=False", 90),
        ("Private", {"available_replicas": 1}, "DeploymentReplicasAllAvailable=False", 3600),
    ],
)
def test_degraded_comes_when_the_grace_period_ends(strategy, changes, cause, grace, restart):
    async def script(world):
        await world.settled()
        await report(world, **changes)
        await asyncio.sleep(grace / 2)
        if restart:
            async with world.stopped():
                await asyncio.sleep(5)
        since = find_condition(ic(world).status.conditions, cause.partition("=")[0]).last_transition_time
        await asyncio.sleep(grace - 0.5 - (world.now() - since).total_seconds())
        assert degraded(world).status == "False"
        await asyncio.sleep(1.5)
        assert degraded(world).status == "True"
        assert degraded(world).message.startswith(cause)
        assert degraded(world).message.count("=") == 1

    simulated(
        objects=[*CLUSTER, ingress_controller(strategy=strategy)],
        script=script,
    )


def test_a_recovery_starts_the_grace_period_afresh_and_a_healthy_router_has_no_timer():
    async def script(world):
        await world.settled()
        for _ in range(3):
            await report(world, conditions=())
            await asyncio.sleep(25)
            await report(world)
            await world.settled()
        passes = world.passes()
        await asyncio.sleep(24 * 3600)
        assert world.passes() == passes

    def never_degraded(world):
        assert not (ic(world) and ic(world).status and is_true(ic(world).status.conditions, "Degraded"))

    simulated(objects=CLUSTER, script=script, always=[never_degraded])


def test_a_foreign_service_does_not_hold_up_the_grace_period():
    async def script(world):
        await world.settled()
        await report(world)
        await asyncio.sleep(91)
        assert "ServiceNotFound" in degraded(world).message

    meta = ObjectMeta(name="router-default", namespace=ROUTER_NAMESPACE)
    theirs = Service(metadata=meta, spec=ServiceSpec(ports=[ServicePort(port=1)]))
    objects = [*CLUSTER, theirs, ingress_controller(strategy="LoadBalancerService")]
    simulated(objects=objects, script=script)


def test_a_deletion_is_checked_every_fifteen_seconds():
    async def script(world):
        await world.settled()
        pod = await world.client.create(router_pod("default"))
        await world.client.delete(ic(world))
        await asyncio.sleep(1)
        passes = world.passes(controller="router")
        await asyncio.sleep(60)
        assert world.passes(controller="router") == passes + 4
        await world.client.delete(pod)

    simulated(objects=CLUSTER, script=script)


def holder(world):
    [name] = [
        each.metadata.name for each in world.list(IngressController) if "shard.test" in held_domains(each)
    ]
    return name


def no_domain_is_admitted_twice(world):
    domains = [domain for each in world.list(IngressController) for domain in held_domains(each)]
    assert len(domains) == len(set(domains))


def no_router_is_without_its_finalizer(world):
    owners = [each.metadata.labels[names.OWNER_LABEL] for each in world.list(Deployment)]
    for name in [*owners, *(each.metadata.labels[names.POD_LABEL] for each in world.list(Pod))]:
        assert ic(world, name) and names.FINALIZER in ic(world, name).metadata.finalizers
        assert held_domains(ic(world, name))


def all_is_well(world):
    status = world.get(ClusterOperator, "ingress").status
    assert [verdicts(status.conditions)[type][0] for type in ("Available", "Progressing", "Degraded")] == [
        "True",
        "False",
        "False",
    ]
    assert [each.version for each in status.versions] == ["1.0", IMAGE]
    routers = world.list(Deployment)
    assert [each.spec.replicas for each in routers] == [2, 2]
    owners = [each.metadata.owner_references[0].uid for each in world.list(Service)]
    assert sorted(owners) == sorted(each.metadata.uid for each in routers)


def test_admission_deletion_and_repair_under_faults():
    async def script(world):
        await world.settled()
        first = holder(world)
        pod = await world.client.create(router_pod(first))
        await world.client.delete(ic(world, first))
        await world.client.patch(router(world), {"spec": {"replicas": 7}})
        await asyncio.sleep(20)
        await world.client.delete(pod)
        await world.client.delete(router(world))
        await world.client.delete(world.get(ClusterOperator, "ingress"))
        await world.settled()
        await asyncio.sleep(60)
        assert holder(world) != first
        for name in ("default", holder(world)):
            await report(world, name)
        ours = world.get(ClusterOperator, "ingress")
        await world.client.set_status(
            ours, ClusterOperatorStatus(conditions=[Condition(type="Degraded", status="True")])
        )

    shards = [ingress_controller(name, domain="shard.test") for name in ("one", "two")]
    simulated(
        objects=[*CLUSTER, *shards],
        script=script,
        always=[no_domain_is_admitted_twice, no_router_is_without_its_finalizer],
        at_rest=[all_is_well],
        seeds=SEEDS,
        faults=True,
    )
