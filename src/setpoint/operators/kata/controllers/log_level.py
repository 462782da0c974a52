"""Carries `spec.logLevel` to the nodes' CRI-O."""

from contextlib import suppress

from setpoint import NotFound, Scope
from setpoint.operators.kata import objects
from setpoint.operators.kata.api import LOG_CONFIG, ContainerRuntimeConfig
from setpoint.operators.kata.controllers.common import MAKE_ONLY, Scopes, Work

DEFAULT = "info"

WRITES: Scopes = [Scope(ContainerRuntimeConfig, name=LOG_CONFIG, optional=True, verbs=(*MAKE_ONLY, "patch"))]


async def keep(work: Work, role: str) -> None:
    level = (work.kata.spec.log_level if work.kata.spec else "") or DEFAULT
    config = objects.log_config(role=role, level=level)
    if work.exists(config):
        with suppress(NotFound):  # its going brings another pass
            await work.ctx.patch(config, {"spec": {"containerRuntimeConfig": {"logLevel": level}}})
    elif level != DEFAULT:  # creating it rolls out to the nodes
        await work.make(config)


async def remove(work: Work) -> None:
    await work.remove(ContainerRuntimeConfig, LOG_CONFIG)
