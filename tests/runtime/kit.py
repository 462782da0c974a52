"""A kind to run controllers on, and a tap with which a test decides what overtakes what."""

import asyncio
from contextlib import aclosing

from setpoint import Client, Condition, Json, Model, ObjectMeta, Operator, Resource, untyped
from setpoint._client.api import Api
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import running


class Part(Model):
    name: str
    size: int | None = None


class WidgetSpec(Model):
    size: int = 0
    note: str | None = None
    parts: tuple[Part, ...] = ()
    extra: Json = None


class WidgetStatus(Model):
    size: int | None = None
    conditions: tuple[Condition, ...] = ()


class Widget(Resource, api_version="lab.example.test/v1"):
    spec: WidgetSpec = WidgetSpec()
    status: WidgetStatus | None = None


# The CRD is made from this one, so that the server stores what does not fit Widget too.
RawWidget = untyped("lab.example.test/v1", "Widget")


class Tap:
    """Stands between an operator and the real server."""

    def __init__(self, inner):
        self.where, self._inner = inner.where, inner
        self.writes = []
        self.lists, self.events = asyncio.Event(), asyncio.Event()  # clear one to hold those back
        self.lists.set()
        self.events.set()
        self.before, self.after = [], []  # each is awaited once, around the next write

    async def request(self, method, path, *rest):
        is_write = method != "GET" and "/events" not in path
        if "limit=" in path and "configmaps" in path:
            await self.lists.wait()
        if is_write and self.before:
            await self.before.pop(0)()
        response = await self._inner.request(method, path, *rest)
        if is_write:
            self.writes.append((method, path.partition("?")[0], response.status))
            if self.after:
                await self.after.pop(0)()
        return response

    async def stream(self, path, timeout):
        async with aclosing(self._inner.stream(path, timeout)) as batches:
            async for lines in batches:
                for line in lines:  # one at a time, so that a test can look between two
                    await self.events.wait()
                    yield [line]
                    await asyncio.sleep(0)

    def for_metadata(self):
        return self

    def drop_idle(self):
        pass

    def close(self):
        pass


class Lab:
    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace
        self.operator = Operator("lab")
        self.tap = Tap(client._api.transport)

    def run(self, operator=None):
        return running(operator or self.operator, Client._over(Api(self.tap)))

    def meta(self, name, **more):
        return ObjectMeta(name=name, namespace=self.namespace, **more)

    def config(self, name, data=None, **meta):
        return ConfigMap(metadata=self.meta(name, **meta), data=data or {})

    async def add_config(self, name, data=None, **meta):
        return await self.client.create(self.config(name, data, **meta))

    async def add_widget(self, name="w", **spec):
        return await self.client.create(Widget(metadata=self.meta(name), spec=WidgetSpec(**spec)))

    async def get(self, kind, name):
        return await self.client.get(kind, name, namespace=self.namespace)

    async def names(self, kind):
        return [each.metadata.name for each in await self.client.list(kind, namespace=self.namespace)]

    async def edit(self, kind, name, **changes):
        return await self.client.patch(kind(metadata=self.meta(name)), changes)

    async def remove(self, kind, name):
        await self.client.delete(kind(metadata=self.meta(name)))


async def passes_after(run, action):
    """How many passes an action of someone else's leads to."""
    await run.settled()
    before = run.passes()
    await action
    await run.settled()
    return run.passes() - before


async def caught_up(run):
    while not await run._is_current():
        await asyncio.sleep(0.005)


def troubles(run):
    return "\n".join(run._troubles())
