"""World: what a script and the invariants are given."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from random import Random
from typing import TypeVar

from setpoint._client.api import Api
from setpoint._client.client import Client
from setpoint._client.endpoint import check_namespace, checked_key
from setpoint._client.entry import key_of
from setpoint._client.environment import Environment
from setpoint._client.pods import require_pod
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource
from setpoint._model.selectors import Labels, as_selector, terms_of
from setpoint.testing._simulator.chance import BUDGET
from setpoint.testing._simulator.network import Network
from setpoint.testing._simulator.rest import Rest
from setpoint.testing._simulator.server.errors import Refusal
from setpoint.testing._simulator.server.selection import Selection
from setpoint.testing._simulator.server.subresources import container_of
from setpoint.testing._simulator.transports import ScriptLink

R = TypeVar("R", bound=Resource)


class World:
    """The simulated cluster. `get` and `list` show what is stored now, not what an operator has seen.

    In a script, `await asyncio.sleep(seconds)` lets virtual time pass.
    """

    client: Client
    """For outside actions. It meets no faults, and the operators may run after each of its writes."""

    def __init__(self, network: Network, rest: Rest) -> None:
        self._network, self._rest = network, rest
        self._members = {name: World(member, rest) for name, member in network.members.items()}
        self._kinds, self._storage = network.server.kinds, network.server.storage
        environment = Environment(network.wall, network.loop.time, Random(network.chance.draw("names")))
        self.client = Client._over(Api(ScriptLink(network, "script", self._wrote), environment), self._learn)

    def get(self, kind: type[R], name: str, *, namespace: str | None = None) -> R | None:
        """The object, or None."""
        stored = self._storage.get(self._kinds.learn(kind), checked_key(kind, name, namespace))
        return None if stored is None else stored.entry.model(kind)

    def list(
        self, kind: type[R], *, namespace: str | None = None, labels: Labels | None = None
    ) -> tuple[R, ...]:
        """The objects, sorted by namespace and name."""
        served, selector = self._kinds.learn(kind), as_selector(labels)
        check_namespace(kind, namespace)
        selection = Selection(served, namespace or "", None, terms_of(selector) if selector else ())
        return tuple([each.entry.model(kind) for each in self._storage.all(served) if selection.holds(each)])

    def set_log(
        self, pod: Resource, text: str, *, container: str | None = None, previous: bool = False
    ) -> None:
        """Sets what `Client.logs` gives for a stored Pod. Until then its log is empty."""
        require_pod(pod, "set_log")
        try:
            stored = self._network.server.get(self._kinds.learn(type(pod)), key_of(pod))
            self._network.server.logs[stored.meta["uid"], container_of(stored, container), previous] = text
        except Refusal as refusal:
            raise UsageError(f"set_log needs a stored Pod, and one of its containers: {refusal}") from None

    def cluster(self, name: str) -> "World":
        """One of `simulate`'s further `clusters`."""
        if name not in self._members:
            raise UsageError(f"there is no cluster {name}; pass clusters=[{name!r}] to simulate")
        return self._members[name]

    @property
    def kubeconfig(self) -> str:
        """For `ctx.cluster`. Add a comment to it, and it counts as rotated."""
        if not self._network.name:
            raise UsageError("only a further cluster has a kubeconfig; use world.cluster(NAME).kubeconfig")
        return self._network.kubeconfig

    @asynccontextmanager
    async def unreachable(self) -> AsyncIterator[None]:
        """Cuts this further cluster off from the operators, but not the script, until the block ends."""
        network = self._network
        if not network.name:
            raise UsageError("only a further cluster can be cut off; use world.cluster(NAME).unreachable()")
        network.timeline.add("script", f"cuts {network.name} off")
        was_reachable, network.is_reachable = network.is_reachable, False
        for watch in list(network.watches):
            watch.cut()
        try:
            yield
        finally:
            network.timeline.add("script", f"lets {network.name} be reached again")
            network.is_reachable = was_reachable
            self._rest.acted()

    def now(self) -> datetime:
        """The virtual time. A run starts at midnight UTC on 1 January 2026."""
        return datetime.fromtimestamp(self._network.wall(), UTC)

    async def settled(self) -> None:
        """Waits until the operators have seen all that is stored, and nothing is running, queued or failing.

        It does not wait for the timers of `Requeue` and `Pending`, unless they are under 0.1 s.
        """
        await self._rest.settled()

    @asynccontextmanager
    async def stopped(self, *, operator: str | None = None, gracefully: bool = False) -> AsyncIterator[None]:
        """Kills every operator, or the one named, and starts it again when the block ends.

        Further replicas are named `NAME#2` and so on. `gracefully` stops it as SIGTERM does.
        """
        everyone = self._rest.processes
        if not (chosen := [each for each in everyone if operator in (None, each.name)]):
            raise UsageError(
                f"no operator is named {operator}; there are {', '.join(p.name for p in everyone)}"
            )
        chosen = [each for each in chosen if each.manager or each.restarting]  # not those of an outer block
        for process in chosen:
            self._network.timeline.add("script", f"{'stops' if gracefully else 'kills'} {process.name}")
            if gracefully:
                await process.stop()
            process.kill()
        try:
            yield
        finally:
            if not self._rest.is_over:
                for process in chosen:
                    process.start()
                self._rest.acted()

    def passes(self, *, controller: str | None = None) -> int:
        """How many passes have ended so far, in all or of one controller."""
        return self._count("passes", controller)

    def writes(self, *, controller: str | None = None) -> int:
        """How many writes the server has confirmed so far. Events and `ctx.client` are left out."""
        return self._count("writes", controller)

    def errors(self, *, controller: str | None = None) -> int:
        """How many passes have failed so far, through a fault too. Conflicts are not failures."""
        return self._count("errors", controller)

    def _count(self, wanted: str, controller: str | None) -> int:
        if controller is not None:
            self._rest.check_controller(controller)
        counts = (item for process in self._rest.processes for item in process.counts().items())
        return sum(count for (name, what), count in counts if what == wanted and controller in (None, name))

    def _learn(self, kind: type[Resource], writing: bool) -> None:
        self._kinds.learn(kind)

    async def _wrote(self) -> None:
        chance = self._network.chance
        chance.budget = BUDGET
        self._rest.acted()
        await chance.pause(0.0005, 0.05)
