"""The operator on a real API server."""

import asyncio

import pytest

from setpoint import Condition, ObjectMeta, replace
from setpoint._demo.ingress import cluster_config, rolled_out
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import (
    Event,
    Namespace,
    Service,
    ServicePort,
    ServiceSpec,
)
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.config_api import (
    ClusterOperator,
    ClusterOperatorStatus,
    Infrastructure,
    InfrastructureStatus,
)
from setpoint.operators.ingress.names import FINALIZER, POD_LABEL, ROUTER_NAMESPACE
from setpoint.operators.ingress.shared import NAMESPACE_LABELS
from setpoint.testing import eventually
from tests.operators.ingress.builders import (
    deployment,
    edited,
    router,
    router_pod,
    verdicts,
)


@pytest.fixture
async def run(world):
    """The operator, at rest, with a default router that has rolled out."""
    await world.configure()
    async with world.running() as run:
        await run.settled()
        made = await world.get(Deployment, "router-default")
        await world.client.set_status(made, rolled_out(made))
        await run.settled()
        yield run
        assert run.errors() == 0


def essence(status):
    return verdicts(status.conditions), status.versions, status.related_objects


async def test_an_edit_or_deletion_of_the_cluster_operator_is_undone_in_one_pass(client, run):
    healthy = (await client.get(ClusterOperator, "ingress")).status
    assert verdicts(healthy.conditions)["Available"] == ("True", "IngressAvailable")
    lie = Condition(type="Available", status="False", reason="Meddled")
    for changes in ({"conditions": [lie]}, {"versions": ()}, {"related_objects": ()}, None):
        passes = run.passes()
        ours = await client.get(ClusterOperator, "ingress")
        await (client.set_status(ours, replace(ours.status, **changes)) if changes else client.delete(ours))
        await run.settled()  # does not wait for timers
        assert essence((await client.get(ClusterOperator, "ingress")).status) == essence(healthy)
        assert run.passes() == passes + 1


async def test_other_cluster_operators_cause_no_pass(client, run):
    passes = run.passes()
    for name in ("dns", "default", "ingress-2"):
        other = await client.create(ClusterOperator(metadata=ObjectMeta(name=name)))
        await client.set_status(other, ClusterOperatorStatus(conditions=[Condition(type="A", status="True")]))
        await client.delete(other)
    await run.settled()
    assert run.passes() == passes


async def test_what_the_server_fills_in_or_leaves_out_is_not_drift(world):
    await world.configure()
    tolerations = [{"key": "", "operator": "Exists", "value": "", "effect": ""}]
    for strategy in ("HostNetwork", "NodePortService", "LoadBalancerService", "Private"):
        name = strategy.lower()
        spec = {"domain": f"{name}.test", "routeSelector": {}, "nodePlacement": {"tolerations": tolerations}}
        await world.add(name, strategy, replicas=0, **spec)
    async with world.running() as first:
        await first.settled()
    assert (len(await world.names(Deployment)), len(await world.names(Service))) == (5, 7)
    async with world.running() as second:
        await second.settled()
        assert (second.writes(), second.errors()) == (0, 0)


async def test_drift_of_a_services_type_is_repaired(world, client, run):
    await world.add("x", "NodePortService", domain="x.test")
    await run.settled()
    balancer = {"type": "LoadBalancer", "loadBalancerSourceRanges": ["192.0.2.0/24"]}
    for name, drift in (
        ("router-internal-x", balancer),
        ("router-nodeport-x", balancer | {"externalTrafficPolicy": "Cluster", "selector": {"a": "b"}}),
    ):
        before = await world.get(Service, name)
        await client.patch(before, {"spec": drift})
        await run.settled()
        assert (await world.get(Service, name)).spec == before.spec


async def test_a_deleted_deployment_comes_back_and_owns_the_services_again(world, client, run):
    await client.delete(await world.get(Deployment, "router-default"))
    await run.settled()
    [owner] = (await world.get(Service, "router-internal-default")).metadata.owner_references
    assert (owner.uid, owner.controller) == (
        (await world.get(Deployment, "router-default")).metadata.uid,
        True,
    )


async def test_a_deployment_that_selects_other_pods_is_replaced(world, client, run):
    await client.create(edited(deployment(router("other")), {"metadata": {"name": "router-x"}}))
    await world.add("x", domain="x.test")
    await run.settled()
    assert (await world.get(Deployment, "router-x")).spec.selector.match_labels == {POD_LABEL: "x"}


async def test_a_foreign_service_is_left_alone_and_reported(world, client, run, caplog):
    meta = ObjectMeta(name="router-x", namespace=ROUTER_NAMESPACE)
    theirs = await client.create(Service(metadata=meta, spec=ServiceSpec(ports=[ServicePort(port=1)])))
    await world.add("x", "LoadBalancerService", domain="x.test")
    await run.settled()
    assert await world.get(Service, "router-x") == theirs
    assert (await world.verdicts("x"))["LoadBalancerReady"] == ("False", "ServiceNotFound")
    assert any(
        each.levelname == "ERROR" and "router-x is someone else's" in each.message for each in caplog.records
    )
    events = await client.list(Event, namespace=world.namespace)
    assert [each.reason for each in events if each.type == "Warning"] == ["SyncFailed"]
    await client.delete(theirs)
    await run.settled()
    assert (await world.verdicts("x"))["LoadBalancerReady"] == ("False", "LoadBalancerPending")


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (
            {"endpointPublishingStrategy": {"type": "HostNetwork", "hostNetwork": {"httpPort": 443}}},
            "httpPort 443",
        ),
        ({"replicas": -1}, "spec.replicas"),
    ],
)
async def test_a_bad_spec_leaves_the_router_as_it_is_and_its_status_alive(
    world, client, run, caplog, mistake, said
):
    before = await world.get(Deployment, "router-default")
    await client.patch(await world.ic(), {"spec": mistake})
    await run.settled()
    assert await world.get(Deployment, "router-default") == before
    assert said in caplog.text
    await client.set_status(before, replace(before.status, conditions=()))
    await run.settled()
    assert (await world.verdicts())["Available"][0] == "False"


async def test_of_many_that_want_one_domain_one_gets_it_and_then_the_next(world, client, run):
    names = [f"shard-{n}" for n in range(6)]
    await asyncio.gather(*(world.add(name, domain="shard.test") for name in names))
    for _ in range(2):
        await run.settled()
        [holder] = [name for name in names if (await world.verdicts(name))["Admitted"][0] == "True"]
        assert await world.names(Deployment) == ["router-default", f"router-{holder}"]
        names.remove(holder)
        for name in names:
            rejected = await world.ic(name)
            assert [each.message for each in rejected.status.conditions] == [f"conflicts with: {holder}"]
            assert rejected.metadata.finalizers == ()
        await client.delete(await world.ic(holder))
    await run.settled()


async def test_a_deletion_waits_for_the_routers_own_pods(world, client, run):
    ic = await world.add("x", domain="x.test")
    await run.settled()
    pods = {name: await client.create(router_pod(name)) for name in ("x", "default")}
    await client.delete(ic)
    await run.settled()
    assert await world.names(Deployment) == ["router-default"]
    assert (await world.ic("x")).metadata.finalizers == (FINALIZER,)
    await client.delete(pods["x"])
    await run.settled()
    assert len(await client.list(IngressController, namespace=world.namespace)) == 1


async def test_nothing_is_admitted_or_made_until_both_configs_exist(world, client):
    infrastructure, config = cluster_config("apps.test")
    await client.create(config)
    await world.add("x", domain="x.test")
    async with world.running() as run:
        await run.settled()
        assert [ic.status for ic in await client.list(IngressController, namespace=world.namespace)] == [None]
        await client.create(infrastructure)
        await run.settled()
        assert await world.names(Deployment) == ["router-default", "router-x"]
        assert run.errors() == 0


async def test_an_external_control_plane_gets_no_default(world, client):
    await world.configure()
    external = InfrastructureStatus(control_plane_topology="External")
    await client.set_status(await client.get(Infrastructure, "cluster"), external)
    async with world.running() as run:
        await run.settled()
    assert await client.list(IngressController, namespace=world.namespace) == ()
    status = (await client.get(ClusterOperator, "ingress")).status
    assert verdicts(status.conditions)["Available"] == ("False", "IngressDoesNotExist")


async def test_the_namespaces_labels_are_put_back(client, run):
    namespace = await client.get(Namespace, ROUTER_NAMESPACE)
    await client.patch(namespace, {"metadata": {"labels": dict.fromkeys(NAMESPACE_LABELS)}})

    async def repaired():
        return (
            NAMESPACE_LABELS.items()
            <= (await client.get(Namespace, ROUTER_NAMESPACE)).metadata.labels.items()
        )

    await eventually(repaired)
