"""A kind to guard, and a way to run one test on the real server and in the simulator."""

import pytest

from setpoint import Model, ObjectMeta, Resource, untyped
from setpoint._webhooks.configurations import Mutating, Validating
from setpoint.kinds.core_v1 import Namespace
from setpoint.testing import install_crds, running, simulate


class Lock(Model):
    name: str
    code: int | None = None


class DoorSpec(Model):
    width: int = 1
    colour: str | None = None
    locks: tuple[Lock, ...] = ()


class DoorStatus(Model):
    open: bool = False


class Door(Resource, api_version="hooks.example.test/v1"):
    spec: DoorSpec = DoorSpec()
    status: DoorStatus | None = None


# The CRD is made from this one, so that the server stores what Door leaves out or does not fit.
RawDoor = untyped("hooks.example.test/v1", "Door")


async def configurations(client, operator):
    labels = {"app.kubernetes.io/name": operator}
    return [each for kind in (Mutating, Validating) for each in await client.list(kind, labels=labels)]


class Place:
    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace

    def meta(self, name="a", **more):
        return ObjectMeta(name=name, namespace=self.namespace, **more)

    def door(self, name="a", **spec):
        return Door(metadata=self.meta(name), spec=DoorSpec(**spec))


@pytest.fixture(params=["real", "simulated"])
def play(request, client, namespace):
    """`await play(operator, script)` calls `script(place)` while the operator's webhooks are served."""

    async def real(operator, script, crds=(RawDoor,)):
        await install_crds(client, *crds)
        async with running(operator, client):
            await script(Place(client, namespace))

    async def simulated(operator, script, crds=(RawDoor,)):
        home = Namespace(metadata=ObjectMeta(name=namespace))
        played = lambda world: script(Place(world.client, namespace))  # noqa: E731
        simulate(operator, objects=[home], script=played, crds=crds, seeds=1, faults=False)

    return real if request.param == "real" else simulated
