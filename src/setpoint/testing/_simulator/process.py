"""One operator as a process: the real runtime with a cache of its own, which can be killed and restarted."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from random import Random

from msgspec.structs import replace

from setpoint._cache.availability import State
from setpoint._cache.causes import Cause
from setpoint._cache.informer import Informer
from setpoint._client.api import Api
from setpoint._client.client import Client
from setpoint._client.config import Config
from setpoint._client.environment import Environment
from setpoint._cluster.cluster import Cluster
from setpoint._journal.wording import cause_text
from setpoint._manager.leader import LeadLost
from setpoint._manager.lifespans import Overrides
from setpoint._manager.manager import Hooks, Manager
from setpoint._manager.operator import Operator
from setpoint._model.errors import UsageError
from setpoint._model.resource import AnyKind
from setpoint._reconcile.keys import KeyState
from setpoint._spec.options import Options
from setpoint.testing._simulator.handovers import Handovers
from setpoint.testing._simulator.life import Life, context_of
from setpoint.testing._simulator.network import SIMULATED, Network
from setpoint.testing._simulator.server.errors import Unsupported
from setpoint.testing._simulator.transports import OperatorLink, this_pass

Source = Operator | Callable[[], Operator]

HASTY = 0.1  # seconds; a key with a shorter timer is still at work


def operator_from(source: Source) -> Operator:
    made = source() if callable(source) else source
    if not isinstance(made, Operator):
        raise UsageError(
            f"simulate takes Operators, or functions that return one, not a {type(made).__name__}; "
            "pass the starting objects as objects=[...]"
        )
    return made


class Process:
    def __init__(
        self, network: Network, source: Source, on_pass: Callable[[KeyState], None], overrides: Overrides
    ) -> None:
        self._overrides = overrides
        self.replica: tuple[int | None, Handovers] | None = (
            None  # with its number of shards, if it is one of several
        )
        self.manager: Manager | None = None  # None while it is down
        self.hasty: dict[KeyState, None] = {}
        self.restarting: asyncio.TimerHandle | None = None
        self._network, self._source, self._on_pass = network, source, on_pass
        self._life: Life | None = None
        self._link: OperatorLink | None = None
        self._past: Counter[tuple[str, str]] = Counter()
        self._build()
        self.name = self.operator.name

    def start(self) -> None:
        network = self._network
        if self._link is not None:
            network.timeline.add(self.name, "starts again")
            self._build()
        self._link, self.restarting = OperatorLink(network, self.name, self._crash), None
        self._life = Life(self.name, network.chance, partial(network.timeline.fault, self.name), self._crash)
        random = Random(network.chance.draw(f"{self.name} random"))
        api = Api(self._link, Environment(network.wall, network.loop.time, random))
        hooks = Hooks(
            watchdog=False,
            observer=self,
            overrides=self._overrides,
            connect=self._connect,
            webhooks="elsewhere",
        )
        options = Options(watch_namespaces=self.operator._spec.defaults.get("watch_namespaces") or ())
        if self.replica is not None:
            options = replace(options, leader_elect=True, shards=self.replica[0])
        context = context_of(self._life)
        context.run(this_pass.set, None)
        self.manager = context.run(Manager, self.operator._spec, Client._over(api), options, hooks)
        self._task = network.loop.create_task(self.manager.run(), context=context)
        self._task.add_done_callback(partial(self._ended, self.manager))

    async def stop(self) -> None:
        """As SIGTERM does."""
        if self.manager is not None:
            self._task.cancel()
            await asyncio.wait([self._task], timeout=5)
        self.kill()

    def _connect(self, config: Config) -> OperatorLink:
        name = config.server.removeprefix("https://").removesuffix(SIMULATED)
        if name not in self._network.members or self._link is None:
            error = Unsupported(
                f"the cluster at {config.server} (pass clusters=[NAME], and use its kubeconfig)"
            )
            self._network.abort(error)
            raise error
        link = OperatorLink(self._network.members[name], self.name, self._crash)
        link.life = self._link
        return link

    def kill(self) -> None:
        if self.restarting is not None:
            self.restarting.cancel()
            self.restarting = None
        if self.manager is not None and self._link is not None and self._life is not None:
            self._past = self.counts()
            self._link.dead, self.manager, self.hasty = True, None, {}
            self._life.end()

    def counts(self) -> Counter[tuple[str, str]]:
        """Passes, writes and errors by controller, over all its lives."""
        counts = self._past.copy()
        for each in self.manager.controllers if self.manager else ():
            counts[each.name, "passes"] += sum(each.stats.outcomes.values())
            counts[each.name, "errors"] += each.stats.outcomes["error"]
            counts[each.name, "writes"] += each.stats.writes["sent"]
        return counts

    def states(self) -> Iterator[KeyState]:
        for controller in self.manager.controllers if self.manager else ():
            yield from controller.keys.values()

    def is_busy(self) -> bool:
        manager = self.manager
        if manager is None:
            return self.restarting is not None
        if not manager.leading and self.replica is not None and manager.sharder is None:
            return False  # a standby
        clusters = [manager.cluster, *manager.fleet.clusters]
        if not (manager.idle and all(each.events.idle.is_set() for each in clusters)):
            return True
        if any(state.timer for state in self.hasty):
            return True
        for network in (each for each in self._network.all if each.is_reachable):
            ours = (each for each in clusters if self._network_of(each) is network)
            needed = sum(_needs_a_watch(network, i) for each in ours for i in each.cache.informers.values())
            is_suspended = any(
                i.availability.is_suspended
                for each in clusters
                for i in each.cache.informers.values()
                if self._network_of(each) is network
            )
            if (
                is_suspended
                or sum(watch.who == self.name and not watch.is_election for watch in network.watches) < needed
            ):
                return True
        return False

    def _network_of(self, cluster: Cluster) -> Network:
        return self._network.members.get(cluster.api.transport.where.removeprefix("https://"), self._network)

    def polls(self) -> list[float]:
        """When each value of a source is next worked out."""
        values = (
            value for each in (self.manager.sources if self.manager else ()) for value in each.values.values()
        )
        return [value.timer.when() for value in values if value.timer is not None]

    def _build(self) -> None:
        """A function gives a new operator for each life, so that what it holds in memory is lost too."""
        self.operator = operator_from(self._source)
        for conversions in self.operator._spec.conversions.values():
            self._network.server.kinds.convert(conversions)
        for webhook in self.operator._spec.webhooks:
            self._network.server.kinds.learn(webhook.kind)
        for scope in self.operator._spec.scopes():
            for network in self._network.members.values() if scope._remote else [self._network]:
                if scope._kind is AnyKind:
                    network.server.kinds.serves_all = True
                else:
                    network.server.kinds.learn(scope._kind)

    def _crash(self, seconds: float) -> None:
        self.kill()
        self.restarting = self._network.loop.call_later(seconds, self.start, context=context_of(None))

    def _ended(self, manager: Manager, task: "asyncio.Task[None]") -> None:
        error = None if task.cancelled() else task.exception()
        if isinstance(error, LeadLost) and manager is self.manager:
            self._network.timeline.add(self.name, f"exits: {error}")
            self._crash(1)
        elif error is not None and not isinstance(error, LeadLost):
            self._network.abort(error)

    def pass_started(self, state: KeyState, causes: tuple[Cause, ...]) -> None:
        if not self._is_alive(state):
            raise asyncio.CancelledError
        line = self._network.timeline.add(self.name, partial(_pass_text, state, causes), shown=False)
        line.controller = state.controller.spec.name
        this_pass.set(line)
        if self.replica is not None:
            line.key = state.controller.spec.manager, state.key
            self.replica[1].pass_started(self.name, state, partial(self._is_alive, state))
        self._on_pass(state)
        self.hasty.pop(state, None)

    def pass_ended(self, state: KeyState) -> None:
        if not self._is_alive(state):
            return
        if self.replica is not None:
            self.replica[1].pass_ended(state)
        if state.problem and (line := this_pass.get()):
            line.shown |= state.problem[0] != "pending"
            text = f"{state} ends in {': '.join(state.problem)}"
            self._network.timeline.add(self.name, text, shown=line.shown)
        if state.timer is not None and state.timer.when() - self._network.loop.time() < HASTY:
            self.hasty[state] = None

    def _is_alive(self, state: KeyState) -> bool:
        return self.manager is not None and state.controller in self.manager.controllers


def _pass_text(state: KeyState, causes: tuple[Cause, ...]) -> str:
    return f"{state} runs because {', and '.join(map(cause_text, causes[:3]))}"


def _needs_a_watch(network: Network, informer: Informer) -> bool:
    """Whether it is behind unless it has a watch open. One that polls is behind until it agrees."""
    kind, state = informer.store.kind, informer.availability.state
    served = network.server.kinds.named(kind.api_version, kind.kind)
    if served is None or not network.server.kinds.is_served(served):
        return informer.required or state is not State.ABSENT
    if "watch" in informer.verbs or state is not State.SYNCED:
        return state is not State.REFUSED
    store, stored = (
        informer.store,
        network.server.storage.all(served.in_version(kind.api_version)) if informer.verbs else (),
    )
    wanted = {s.key: s.entry.version for s in stored if store.covers(s.key) and store.selects(s.entry)}
    return wanted != {key: entry.version for key, entry in store.entries.items()}


def is_unserved(replicas: list[Process]) -> bool:
    """Whether the live replicas of one operator have yet to take all its keys, and to share them evenly."""
    managers = [each.manager for each in replicas if each.manager is not None]
    leader = next((each for each in managers if each.leading), None)
    if leader is None or leader.sharder is None:
        return bool(managers) and leader is None
    count = leader.sharder.count
    shares = [len(each.sharder.served) for each in managers if each.sharder and each.sharder.count == count]
    return sum(shares) < count or max(shares) - min(shares) > 1
