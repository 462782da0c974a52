import os

import pytest

from setpoint import ObjectMeta
from setpoint._demo.ingress import KINDS, cluster_config
from setpoint.kinds.core_v1 import Namespace
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.controller import operator
from setpoint.operators.ingress.names import ROUTER_NAMESPACE
from setpoint.testing import install_crds, running
from tests.operators.ingress.builders import IMAGE, edited, fakes, ingress_controller, verdicts


class World:
    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace

    def running(self, client=None):
        made = operator(image=IMAGE, release_version="1.0", namespace=self.namespace)
        return running(made, client or self.client, overrides=fakes())

    async def configure(self):
        for obj in cluster_config("apps.test"):
            await self.client.create(obj)

    async def add(self, *args, **spec):
        ic = edited(ingress_controller(*args, **spec), {"metadata": {"namespace": self.namespace}})
        return await self.client.create(ic)

    async def ic(self, name="default"):
        return await self.client.get(IngressController, name, namespace=self.namespace)

    async def verdicts(self, name="default"):
        return verdicts((await self.ic(name)).status.conditions)

    async def get(self, kind, name):
        return await self.client.get(kind, name, namespace=ROUTER_NAMESPACE)

    async def names(self, kind):
        return [each.metadata.name for each in await self.client.list(kind, namespace=ROUTER_NAMESPACE)]


@pytest.fixture
async def world(client, namespace):
    await install_crds(client, *KINDS)
    await client.apply(Namespace(metadata=ObjectMeta(name=ROUTER_NAMESPACE)))
    return World(client, namespace)


@pytest.fixture
def no_proxy(monkeypatch):
    """The canary's probe heeds the environment's proxy, which would take it off loopback."""
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
