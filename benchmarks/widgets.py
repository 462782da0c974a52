"""setpoint, kopf and a bare client on one workload: `python -m benchmarks.widgets`. See docs/speed.md."""

import argparse
import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from pathlib import Path
from statistics import median

import uvloop

from benchmarks.chart import draw
from benchmarks.contenders.with_setpoint import Port, Widget, WidgetSpec
from benchmarks.contenders.writes import writes_for
from benchmarks.measuring import Rig, rig
from setpoint import Client, ObjectMeta, to_dict
from setpoint._client.listing import Selection, take_snapshot
from setpoint._client.watcher import follow
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import install_crds

COMMANDS = {
    "floor": ["-m", "benchmarks.contenders.floor"],
    "kopf": ["-m", "kopf", "run", "--standalone", "-A", "--quiet", "benchmarks/contenders/with_kopf.py"],
    "setpoint": ["-m", "setpoint", "run", "benchmarks/contenders/with_setpoint.py"],
}
COLUMNS = ("cold, s", "CPU, s", "peak MiB", "requests each", "p50, ms", "restart, s", "restart requests")
EDITS = 200
Figures = dict[str, float]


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
    async for step in follow(client._api, Selection(Widget)):
        if isinstance(step, list):
            if not step:
                yield None
            for what, entry in step:
                if what == "MODIFIED":
                    yield entry.model(Widget)


async def converged(events: AsyncIterator[Widget | None], edited: Widget) -> float:
    async with asyncio.timeout(600):
        async for seen in events:
            if seen and seen.metadata.name == edited.metadata.name and is_done(seen):
                break
    return time.perf_counter()


async def edit_delay(
    client: Client, events: AsyncIterator[Widget | None], count: int, *, by_hand: bool = False
) -> float:
    """`by_hand` makes the two writes as soon as the edit is answered, which no controller can beat."""
    await anext(events)
    delays = []
    for number in range(EDITS):
        await asyncio.sleep(0.01)
        began = time.perf_counter()
        edited = await client.patch(widget(number * count // EDITS), {"spec": {"message": f"{number}"}})
        for write in writes_for(to_dict(edited)) if by_hand else ():
            await client._api.send("PATCH", *write)
        delays.append(await converged(events, edited) - began)
    return 1000 * median(delays)


async def measure(bench: Rig, name: str, count: int) -> Figures:
    async with bench.cluster.client() as client:
        await populate(client, count)
        await take_snapshot(client._api, Selection(Widget))  # warms the server alike for all
        began = time.perf_counter()
        with bench.start(*COMMANDS[name]) as process:
            if name == "floor":
                seconds = float(process.process.communicate()[0])
                await verify(client, count)
                figures = {"cold, s": seconds, "requests each": bench.requests().total() / count}
                async with aclosing(changes(client)) as events:
                    return figures | {"p50, ms": await edit_delay(client, events, count, by_hand=True)}
            while bench.requests()["patch", "widgets/status"] < count:
                process.cpu_seconds()  # raises if it has ended
                await asyncio.sleep(0.05)
            figures = {"cold, s": time.perf_counter() - began}
            await process.rest()
            figures["CPU, s"], figures["peak MiB"] = process.cpu_seconds(), process.peak_mib()
            figures["requests each"] = bench.requests().total() / count
            await verify(client, count)
            events = changes(client)
            figures["p50, ms"] = await edit_delay(client, events, count)
            await process.rest()
        edited = await client.patch(widget(count // 2), {"spec": {"message": "edited while it was down"}})
        before, began = bench.requests().total(), time.perf_counter()
        async with aclosing(events):
            with bench.start(*COMMANDS[name]) as process:
                figures["restart, s"] = await converged(events, edited) - began
                await process.rest()
                figures["peak MiB"] = max(figures["peak MiB"], process.peak_mib())
        figures["restart requests"] = bench.requests().total() - before
        await verify(client, count)
        return figures


def row(name: str, figures: Figures) -> str:
    return " | ".join([f"| {name}", *(f"{figures[c]:.4g}" if c in figures else "" for c in COLUMNS)]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widgets", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=COMMANDS, action="append")
    parser.add_argument("--chart", type=Path, help="write an SVG of setpoint against kopf")
    options = parser.parse_args()
    rounds: dict[str, list[Figures]] = {name: [] for name in options.only or COMMANDS}
    print(" | ".join(["|", *COLUMNS]) + " |\n" + "| --- " * (len(COLUMNS) + 1) + "|")
    for number in range(options.rounds):
        for name, results in rounds.items():
            with rig() as bench:
                results.append(uvloop.run(measure(bench, name, options.widgets)))
            print(row(f"{name}, round {number + 1}", results[-1]), flush=True)
    medians = {
        name: {c: median(r[c] for r in results) for c in results[0]} for name, results in rounds.items()
    }
    for name, figures in medians.items():
        print(row(f"{name}, median", figures))
    for name in ("floor", "kopf"):
        if name in medians and "setpoint" in medians:
            print(
                row(f"setpoint / {name}", {c: medians["setpoint"][c] / v for c, v in medians[name].items()})
            )
    if options.chart:
        shown = ("CPU, s", "peak MiB", "p50, ms", "restart, s", "cold, s")
        options.chart.write_text(draw({c: {n: medians[n][c] for n in ("setpoint", "kopf")} for c in shown}))


if __name__ == "__main__":
    main()
