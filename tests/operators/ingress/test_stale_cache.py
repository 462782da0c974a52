"""Steps that would do harm on old news ask the server, not the cache."""

import asyncio

from setpoint import Client
from setpoint._client.api import Api
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import Service
from setpoint.operators.ingress import names
from setpoint.operators.ingress.admission import held_domains
from setpoint.operators.ingress.api import IngressController
from setpoint.testing import eventually
from tests.operators.ingress.builders import admitted, router_pod


class Deaf:
    """A transport whose watch of one resource never says anything."""

    def __init__(self, client, plural):
        self._inner, self._plural = client._api.transport, plural
        self.where, self.request = self._inner.where, self._inner.request

    def stream(self, path, timeout):
        return self._silence() if f"/{self._plural}?" in path else self._inner.stream(path, timeout)

    async def _silence(self):
        await asyncio.Event().wait()
        yield []


def deaf_to(client, plural):
    return Client._over(Api(Deaf(client, plural)))


async def test_an_admission_that_the_cache_has_missed_still_holds_its_domain(world, client):
    await world.add("late", domain="shard.test")
    async with world.running(deaf_to(client, "ingresscontrollers")) as run:
        await eventually(lambda: run.passes(controller="admit"))  # and now waits for the config
        first = await world.add("first", domain="shard.test")
        await client.set_status(first, admitted(first).status)  # as if ours, with its answer lost

        async def decided():
            return (await world.ic("late")).status or "first has just taken" in " ".join(run._troubles())

        await world.configure()
        await eventually(decided)
    assert held_domains(await world.ic("late")) == ()


async def test_a_pod_that_the_cache_has_missed_still_holds_the_finalizer(world, client):
    await world.configure()
    ic = await world.add("x", domain="x.test")
    async with world.running(deaf_to(client, "pods")) as run:
        await run.settled()
        await client.create(router_pod("x"))
        await client.delete(ic)

        async def decided():
            left = await client.list(IngressController, namespace=world.namespace)
            return len(left) == 1 or "Pods are still there" in " ".join(run._troubles())

        await eventually(decided)
    assert (await world.ic("x")).metadata.finalizers == (names.FINALIZER,)


async def test_no_service_is_made_for_a_deployment_whose_deletion_the_cache_has_missed(world, client):
    await world.configure()
    async with world.running(deaf_to(client, "deployments")) as run:
        await run.settled()
        passes = run.passes(controller="router")
        await client.delete(await world.get(Deployment, "router-default"))
        await client.delete(await world.get(Service, "router-internal-default"))  # as the collector would
        await eventually(lambda: run.passes(controller="router") > passes)
    assert await world.names(Service) == []
