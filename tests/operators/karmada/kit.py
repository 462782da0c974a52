"""Karmada's other components, and a way into the scheduler's writes."""

from contextlib import asynccontextmanager

from setpoint import replace
from setpoint.kinds.core_v1 import Event
from setpoint.operators.karmada.api import (
    Cluster,
    ResourceBinding,
)
from setpoint.operators.karmada.controller import operator
from setpoint.operators.karmada.request import result_in
from setpoint.testing import running
from tests.operators.karmada import objects


class Karmada:
    """Plays Karmada's other components."""

    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace

    async def join(self, name, pods=100, **more):
        wanted = objects.cluster(name, pods, **more)
        await self.client.set_status(await self.client.create(wanted), wanted.status)

    async def beat(self, name, pods):
        await self.client.set_status(await self.client.get(Cluster, name), objects.cluster(name, pods).status)

    async def label(self, name, **labels):
        await self.client.patch(await self.client.get(Cluster, name), {"metadata": {"labels": labels}})

    async def bind(self, *arguments, name="web", **more):
        return await self.client.create(
            objects.binding(*arguments, meta={"name": name, "namespace": self.namespace}, **more)
        )

    async def web(self):
        return await self.client.get(ResourceBinding, "web", namespace=self.namespace)

    async def edit(self, **spec):
        await self.client.patch(await self.web(), {"spec": spec})

    async def edit_status(self, **changes):
        stored = await self.web()
        await self.client.set_status(stored, replace(stored.status or objects.binding().status, **changes))

    async def state(self):
        """The result, the reason, and whether the status is that of this generation."""
        stored = await self.web()
        [reason] = [each.reason for each in stored.status.conditions if each.type == "Scheduled"]
        return (
            result_in(stored.spec),
            reason,
            stored.status.scheduler_observed_generation == stored.metadata.generation,
        )

    async def events(self):
        return await self.client.list(Event, namespace=self.namespace)


@asynccontextmanager
async def meddled(cluster, meddle, **flags):
    """The scheduler, with `meddle(path, send)` in the way of each of its writes to a binding."""
    async with cluster.client() as client:
        inner = client._api.transport

        class Meddling:
            where, stream, close = inner.where, inner.stream, inner.close

            async def request(self, method, path, *rest):
                def send():
                    return inner.request(method, path, *rest)

                return await (meddle(path, send) if method == "PATCH" and "bindings/" in path else send())

        client._api.transport = Meddling()
        async with running(operator(**flags), client) as run:
            yield run
