"""Small things that the simulator's tests share."""

from collections.abc import Mapping

import pytest

from setpoint import Model, ObjectMeta, Operator, Resource
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import SimulationFailure, World, simulate

NAMESPACE = "apps"


class ThingStatus(Model):
    phase: str | None = None
    count: int | None = None


class Thing(Resource, api_version="simulator.test/v1"):
    spec: Mapping[str, str] = {}
    status: ThingStatus | None = None


def meta(name: str, **more) -> ObjectMeta:
    return ObjectMeta(name=name, namespace=NAMESPACE, **more)


def thing(name: str = "a", **spec: str) -> Thing:
    return Thing(metadata=meta(name), spec=spec)


def config(name: str, **data: str) -> ConfigMap:
    return ConfigMap(metadata=meta(name), data=data)


def stored(world: World, kind, name: str):
    return world.get(kind, name, namespace=NAMESPACE)


async def idle(ctx, obj):
    pass


def operator_of(function, *, named: str = "test", **options) -> Operator:
    """An operator with one controller, of Things, that may write ConfigMaps."""
    operator = Operator(named)
    operator.controller(Thing, **{"writes": [ConfigMap], **options})(function)
    return operator


def failure_of(*operators, **options) -> SimulationFailure:
    with pytest.raises(SimulationFailure) as raised:
        simulate(*operators, **options)
    return raised.value
