"""Reads which cloud the cluster is in, and what the user has set up for it."""

from collections.abc import Mapping
from dataclasses import dataclass

from setpoint import ReadContext, Scope
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.operators.kata.api import NAMESPACE, Infrastructure
from setpoint.operators.kata.controllers.common import Scopes, Work, config_data
from setpoint.operators.kata.peer_pods.names import CREDENTIALS, SETTINGS
from setpoint.operators.kata.peer_pods.providers import SUPPORTED, Provider, platform_of

READS: Scopes = [
    Scope(Infrastructure, name="cluster", optional=True),
    Scope(ConfigMap, namespace=NAMESPACE, name=SETTINGS),
    Scope(Secret, namespace=NAMESPACE, name=CREDENTIALS),
]


@dataclass(frozen=True)
class Cloud:
    provider: Provider | None  # None if it is not supported, or not known
    image_id: str = ""
    lacking: tuple[str, ...] = ()  # the provider itself, or keys that it needs


def read_platform(ctx: ReadContext) -> str:
    return ctx.get(Infrastructure, "cluster", view=platform_of) or ""


def read_cloud(work: Work) -> Cloud:
    name = work.env.provider_override or read_platform(work.ctx)
    if name not in SUPPORTED:
        return Cloud(None, lacking=() if name else ("provider",))
    provider, settings = SUPPORTED[name], config_data(work.ctx, SETTINGS) or {}
    lacking = provider.lacking(secret_data(work.ctx, CREDENTIALS, NAMESPACE), settings)
    return Cloud(provider, settings.get(provider.id_key, ""), tuple(lacking))


def secret_data(ctx: ReadContext, name: str, namespace: str) -> Mapping[str, bytes]:
    return ctx.get(Secret, name, namespace=namespace, view=lambda secret: secret.data) or {}
