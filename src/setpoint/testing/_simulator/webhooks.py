"""Serves an operator's webhooks from one more replica, which runs no controller and meets no fault."""

import asyncio
from functools import partial
from random import Random

from msgspec.structs import replace

from setpoint._client.api import Api
from setpoint._client.client import Client
from setpoint._client.environment import Environment
from setpoint._manager.lifespans import Overrides
from setpoint._manager.manager import Hooks, Manager
from setpoint._spec.operator import OperatorSpec
from setpoint._spec.options import Options
from setpoint._spec.webhook import WebhookSpec
from setpoint._webhooks.messages import Unanswerable
from setpoint.testing._simulator.network import Network
from setpoint.testing._simulator.server.admission import Webhook
from setpoint.testing._simulator.transports import ScriptLink


class WebhookReplica:
    """Its caches have caught up with the server whenever a review begins."""

    def __init__(self, network: Network, operator: OperatorSpec, overrides: Overrides) -> None:
        self._network, self._who = network, f"{operator.name} webhooks"
        lifespans = {
            function: False for function, leader_only in operator.lifespans.items() if not leader_only
        }
        spec = replace(operator, controllers=[], observers=[], lifespans=lifespans)
        environment = Environment(network.wall, network.loop.time, Random(network.chance.draw(self._who)))
        client = Client._over(Api(ScriptLink(network, self._who), environment))
        options = Options(
            watch_namespaces=spec.defaults.get("watch_namespaces") or (),
            lease_namespace="default" if network.has_replicas else None,
        )
        hooks = Hooks(watchdog=False, overrides=overrides, webhooks="in memory")
        self._manager = Manager(spec, client, options, hooks)

    def start(self) -> None:
        network = self._network
        network.webhooks += [Webhook(each, partial(self._call, each)) for each in self._specs()]
        network.loop.create_task(self._run())

    def _specs(self) -> list[WebhookSpec]:
        assert self._manager.webhooks is not None
        return [each.spec for each in self._manager.webhooks.reviewers]

    async def _run(self) -> None:
        try:
            await self._manager.run()
        except Exception as error:
            self._network.abort(error)

    async def _call(self, spec: WebhookSpec, body: bytes) -> bytes | str:
        assert self._manager.webhooks is not None
        await self._manager.webhooks.started.wait()
        await asyncio.sleep(self._network.chance.latency(f"{self._who} {spec.name}"))
        while any(each.who == self._who and each.is_behind for each in self._network.watches):
            await asyncio.sleep(0.001)
        try:
            return await self._manager.webhooks.routes[spec.path].answer(body)
        except Unanswerable as error:
            return str(error)
