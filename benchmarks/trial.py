"""One contender on a cluster of its own, and each step of the Widget workload."""

import asyncio
import signal
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import ExitStack, aclosing, asynccontextmanager, nullcontext
from pathlib import Path

from benchmarks.contenders.with_setpoint import Port, Widget, WidgetSpec
from benchmarks.contenders.writes import writes_for
from benchmarks.measuring import ROOT, Figures, Rig, rig, source_of
from setpoint import Client, ObjectMeta, to_dict
from setpoint._client.listing import Selection, take_snapshot
from setpoint._client.watcher import Connected, Received, list_and_watch
from setpoint.kinds.core_v1 import ConfigMap, Namespace
from setpoint.testing import install_crds

RELEASE = "db8b15e"
_TURN_SECONDS = 1.0
_SETPOINT = ["-m", "setpoint", "run", "benchmarks/contenders/with_setpoint.py"]
COMMANDS = {
    "floor": ["-m", "benchmarks.contenders.floor"],
    "bare loop": ["-m", "benchmarks.contenders.bare"],
    "kopf": ["-m", "kopf", "run", "--standalone", "-A", "--quiet", "benchmarks/contenders/with_kopf.py"],
    RELEASE: _SETPOINT,
    "setpoint": _SETPOINT,
}


def widget(number: int) -> Widget:
    ports = tuple(Port(name=f"port-{n}", port=8000 + n) for n in range(4))
    spec = WidgetSpec(message=f"hello {number}", labels={"app": "bench", "tier": "web"}, ports=ports)
    return Widget(metadata=ObjectMeta(name=f"widget-{number:06}", namespace="default"), spec=spec)


async def populate(client: Client, count: int) -> None:
    await install_crds(client, Widget)
    numbers = iter(range(count))

    async def connection() -> None:
        for number in numbers:
            await client.create(widget(number))

    await asyncio.gather(*(connection() for _ in range(8)))


def is_done(widget: Widget) -> bool:
    return widget.status is not None and widget.status.observed_generation == widget.metadata.generation


async def verify(client: Client, count: int) -> None:
    wanted = {w.metadata.uid: w.spec.message for w in await client.list(Widget) if is_done(w)}
    children = await client.list(ConfigMap, labels={"app": "bench"})
    found = {child.metadata.owner_references[0].uid: child.data["message"] for child in children}
    if len(wanted) != count or found != wanted:
        raise RuntimeError("the contender did not converge")


async def changes(client: Client) -> AsyncGenerator[Widget | None, None]:
    """None once the watch is up, and then each change."""
    async for step in list_and_watch(client._api, Selection(Widget)):
        if isinstance(step, Connected):
            yield None
        elif isinstance(step, Received):
            for what, entry in step.events:
                if what == "MODIFIED":
                    yield entry.model(Widget)


class Trial:
    """Call `cold_starts`, `watch`, `edit` and `restart`, in that order."""

    def __init__(self, name: str, count: int, bench: Rig, client: Client, source: Path) -> None:
        self.name, self.figures = name, Figures()
        self.running = ExitStack()
        self.events = changes(client)
        self._count, self._bench, self._client, self._source = count, bench, client, source

    async def begin_cold_start(self) -> None:
        """Leaves the process stopped, until its first turn."""
        await take_snapshot(self._client._api, Selection(Widget))  # warms the server alike for all
        # The list of the kind that was written last is quicker, and that would fall to some by chance.
        await self._client.create(Namespace(metadata=ObjectMeta(name="written-last")))
        self._start()
        self._process.process.send_signal(signal.SIGSTOP)
        self.figures["cold, s"] = 0.0

    async def take_turn(self, seconds: float) -> bool:
        """Lets the cold start run for that long. Returns whether it is over; if not, it is stopped again."""
        process, began = self._process.process, time.perf_counter()
        ends = began + seconds
        process.send_signal(signal.SIGCONT)
        while self.name == "floor" and not self._bench.requests():  # only its writes count
            self._process.cpu_seconds()
            await asyncio.sleep(0.01)
            began = time.perf_counter()
        while not (is_over := self._bench.requests()["patch", "widgets/status"] >= self._count):
            if time.perf_counter() >= ends:
                self._process.cpu_seconds()  # raises if it has ended
                process.send_signal(signal.SIGSTOP)
                break
            await asyncio.sleep(0.05)
        self.figures["cold, s"] += time.perf_counter() - began
        return is_over

    async def end_cold_start(self) -> None:
        figures = self.figures
        await self._process.rest()
        figures["CPU, s"], figures["peak MiB"] = self._process.cpu_seconds(), self._process.peak_mib()
        figures["requests each"] = self._bench.requests().total() / self._count
        await verify(self._client, self._count)

    async def watch(self) -> None:
        await anext(self.events)

    async def edit(self, number: int) -> float:
        """The seconds from sending an edit to seeing its status."""
        began = time.perf_counter()
        edited = await self._client.patch(widget(number), {"spec": {"message": f"edited at {began}"}})
        # The floor has no watch to wait for: it writes as soon as the edit is answered.
        for write in writes_for(to_dict(edited)) if self.name == "floor" else ():
            await self._client._api.send("PATCH", *write)
        return await self._converged(edited) - began

    async def restart(self) -> tuple[float, float]:
        """Seconds to the status of a Widget that was edited meanwhile, and of CPU until it rests."""
        figures = self.figures
        await self._process.rest()
        self.running.close()
        changed = {"spec": {"message": f"edited while it was down, at {time.perf_counter()}"}}
        edited = await self._client.patch(widget(self._count // 2), changed)
        before, began = self._bench.requests().total(), self._start()
        seconds = await self._converged(edited) - began
        await self._process.rest()
        requests = self._bench.requests().total() - before
        figures["restart requests"] = max(figures.get("restart requests", 0), requests)
        figures["peak MiB"] = max(figures["peak MiB"], self._process.peak_mib())
        return seconds, self._process.cpu_seconds()

    def _start(self) -> float:
        began = time.perf_counter()
        self._process = self.running.enter_context(
            self._bench.start(*COMMANDS[self.name], source=self._source)
        )
        return began

    async def _converged(self, edited: Widget) -> float:
        async with asyncio.timeout(600):
            async for seen in self.events:
                if seen and seen.metadata.name == edited.metadata.name and is_done(seen):
                    break
        return time.perf_counter()


async def cold_starts(trials: Sequence[Trial]) -> None:
    """One process runs at a time, in turns so short that all meet the same drift of the machine."""
    for trial in trials:
        await trial.begin_cold_start()
    waiting = trials
    while waiting:
        waiting = [trial for trial in waiting if not await trial.take_turn(_TURN_SECONDS)]
    await asyncio.gather(*(trial.end_cold_start() for trial in trials))


@asynccontextmanager
async def prepared(name: str, count: int) -> AsyncIterator[Trial]:
    """A fresh cluster that holds `count` Widgets."""
    with rig() as bench, source_of(name) if name == RELEASE else nullcontext(ROOT / "src") as source:
        async with bench.cluster.client() as client:
            await populate(client, count)
            trial = Trial(name, count, bench, client, source)
            with trial.running:
                async with aclosing(trial.events):
                    yield trial
            await verify(client, count)
