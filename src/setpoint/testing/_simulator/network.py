"""What all the parties of a run share: the server, the clock, the seed's decisions and the timeline."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Protocol

from setpoint.testing._simulator.chance import Chance
from setpoint.testing._simulator.life import context_of
from setpoint.testing._simulator.server.admission import Admission, Unreviewed, Webhook
from setpoint.testing._simulator.server.collector import Collector
from setpoint.testing._simulator.server.kinds import Kind, Kinds
from setpoint.testing._simulator.server.registrar import Registrar
from setpoint.testing._simulator.server.storage import Change
from setpoint.testing._simulator.server.verbs import Server
from setpoint.testing._simulator.timeline import Timeline, change_text

EPOCH = 1_767_225_600.0  # 2026-01-01T00:00:00Z
SIMULATED = ".simulated.invalid"


class OpenWatch(Protocol):
    who: str
    is_election: bool  # it watches the Leases of replicas

    @property
    def is_behind(self) -> bool: ...

    def cut(self) -> None: ...

    def hear(self, change: Change) -> None: ...


class Network:
    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        kinds: Kinds,
        chance: Chance,
        abort: Callable[[BaseException], None],
        name: str = "",
        home: "Network | None" = None,
    ) -> None:
        """A further cluster has a `name`, and tells of itself on the timeline of its `home`."""
        self.name, self.is_reachable, self.has_replicas = name, True, False
        self.members: dict[str, Network] = {}
        self.loop, self.chance, self.abort = loop, chance, abort
        self.server = Server(kinds, self.wall, int(chance.draw(f"uids{name}") * 2**48))
        self.timeline: Timeline = home.timeline if home else Timeline(loop.time)
        self.watches: dict[OpenWatch, None] = {}
        self.webhooks: list[Webhook] = []
        self.in_flight = 0  # requests, answers, events and the collector's jobs
        self.writer = "", ""  # whose request is being served: a party, and its controller if it has one
        self.changes: Counter[str] = home.changes if home else Counter()  # by controller, Events aside

    @property
    def all(self) -> list["Network"]:
        return [self, *self.members.values()]

    @property
    def kubeconfig(self) -> str:
        cluster = {"name": self.name, "cluster": {"server": f"https://{self.name}{SIMULATED}"}}
        context = {"name": self.name, "context": {"cluster": self.name}}
        return json.dumps({"current-context": self.name, "clusters": [cluster], "contexts": [context]}) + "\n"

    def is_election(self, kind: Kind | None) -> bool:
        """The Leases of replicas are renewed for ever, which is no work of the operator's."""
        return self.has_replicas and kind is not None and kind.is_a("Lease")

    def wall(self) -> float:
        return EPOCH + self.loop.time()

    def open(self) -> None:
        """Once the starting objects are stored."""
        self.server.storage.listeners.append(self._changed)
        Collector(self.server, self._collect_later)
        Registrar(self.server, self._collect_later)

    def send(self, seconds: float, arrive: Callable[[], None]) -> None:
        """What is on its way arrives even if the sender has died."""
        self.in_flight += 1
        self.loop.call_later(seconds, self._arrive, arrive, context=context_of(None))

    def review(self, admission: Admission, asked: Unreviewed) -> "asyncio.Task[None]":
        """Calls a webhook for the server. The call goes on even if the writer dies."""

        async def call() -> None:
            try:
                admission.answers[asked.webhook, asked.body] = await asked.webhook.call(asked.body)
            finally:
                self.in_flight -= 1

        self.in_flight += 1
        return self.loop.create_task(call(), context=context_of(None))

    def _arrive(self, arrive: Callable[[], None]) -> None:
        self.in_flight -= 1
        try:
            arrive()
        except Exception as error:  # `Unsupported`, which an operator would take for a reason to retry
            self.abort(error)

    def _changed(self, change: Change) -> None:
        if change.subject.kind is not self.server.kinds.event and not self.is_election(change.subject.kind):
            self.changes[self.writer[1]] += 1
            self.timeline.add(self.writer[0], partial(change_text, change, self.name)).changed = True
        for watch in list(self.watches):
            watch.hear(change)

    def _collect_later(self, subject: str, seconds: float, job: Callable[[], None]) -> None:
        def collect() -> None:
            self.writer = "collector", ""
            job()

        if fault := self.chance.fault(f"collector {subject}", "slow"):
            self.timeline.fault("collector", f"comes to {subject} {fault.seconds:.2f} s late")
            seconds += fault.seconds
        self.send(seconds + 4 * self.chance.latency(f"collector {subject}"), collect)
