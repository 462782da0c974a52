"""One open watch. Its events keep their order, but may come late, or not at all."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator

from setpoint._client.errors import Unreachable
from setpoint.testing._simulator.life import this_life
from setpoint.testing._simulator.network import Network
from setpoint.testing._simulator.server.routes import Route, watch_of
from setpoint.testing._simulator.server.storage import Change

_BOOKMARK = b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%d"}}}'
_EXPIRED = b'{"type":"ERROR","object":{"kind":"Status","code":410,"reason":"Expired","message":"too old"}}'

Item = bytes | Exception | None
"""A line, a broken connection, or the end."""


class Watch:
    def __init__(self, network: Network, who: str, route: Route, *, faulty: bool) -> None:
        self.who = who
        self._network, self._faulty = network, faulty
        self._selection, version = watch_of(route)
        self.is_election = network.is_election(route.kind)
        self._site = f"{who} watch {route} {route.namespace}{network.name}"
        self._deadline = network.loop.time() + float(route.query.get("timeoutSeconds", 1800))
        self._timer: asyncio.TimerHandle | None = None
        self._under_way: deque[Item] = deque()
        self._arrived: asyncio.Queue[Item] = asyncio.Queue()
        self._last_due = 0.0
        self._ending = False
        network.watches[self] = None
        self._life = this_life.get()
        if self._life is not None:
            self._life.connections[self._close] = None
        for change in network.server.storage.since(version):
            self.hear(change)

    @property
    def is_behind(self) -> bool:
        return bool(self._under_way) or not self._arrived.empty()

    async def batches(self) -> AsyncGenerator[list[bytes], None]:
        try:
            yield []
            while isinstance(item := await self._arrived.get(), bytes):
                yield [item]
            if item is not None:
                raise item
        finally:
            self._close()

    def _close(self) -> None:
        self._ending = True
        self._network.watches.pop(self, None)
        if self._life is not None:
            self._life.connections.pop(self._close, None)
        if self._timer is not None:
            self._timer.cancel()

    def hear(self, change: Change) -> None:
        if not (self._ending or self._network.server.kinds.is_served(self._selection.kind)):
            self._ending = True  # its CRD has gone
            self._send(None)
        if self._ending or change.subject.kind is not self._selection.kind.storage:
            return
        network, line = self._network, self._selection.event(change)
        if self._timer is None:
            # Not before: renewing a watch that has nothing to tell would only make long waits slow.
            self._timer = network.loop.call_at(self._deadline, self._time_out)
        if line is None:
            if network.chance.draw(f"{self._site} bookmark") < 0.25:
                self._send(_BOOKMARK % change.version)
            return
        subject = change.subject
        fault = self._faulty and network.chance.fault(f"{self._site} {subject}", "lag", "drop", "expire")
        if not fault:
            self._send(line)
            return
        seconds, kind = fault.seconds, subject.kind.name
        what, item = {
            "lag": (f"its watch brings this change of {subject} {seconds:.2f} s late", line),
            "drop": (f"its {kind} watch is silent for {seconds:.2f} s, then breaks", _broken()),
            "expire": (f"its {kind} watch is silent for {seconds:.2f} s, then must list again", _EXPIRED),
        }[fault.kind]
        network.timeline.fault(self.who, what)
        self._ending = fault.kind != "lag"
        self._send(item, seconds)

    def cut(self) -> None:
        if self._faulty and not self._ending:
            self._ending = True
            self._send(_broken())

    def _time_out(self) -> None:
        if not self._ending:
            self._ending = True
            self._send(_BOOKMARK % self._network.server.storage.version)
            self._send(None)

    def _send(self, item: Item, lag: float = 0.0) -> None:
        now = self._network.loop.time()
        self._last_due = max(self._last_due, now + lag + self._network.chance.latency(self._site))
        self._under_way.append(item)
        self._network.send(self._last_due - now, self._arrive)

    def _arrive(self) -> None:
        self._arrived.put_nowait(self._under_way.popleft())


def _broken() -> Item:
    return Unreachable("lost the connection to the simulated API server", sent=True)
