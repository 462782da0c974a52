"""setpoint, kopf and a bare client on one workload: `python -m benchmarks.widgets`. See docs/speed.md."""

import argparse
import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

import uvloop

from benchmarks.chart import draw
from benchmarks.trial import COMMANDS, Figures, Trial, prepared

COLUMNS = (
    *("cold, s", "CPU, s", "peak MiB", "requests each", "p50, ms"),
    *("restart, s", "slowest restart, s", "restart requests"),
)
EDITS, EDITS_A_TURN = 200, 10
RESTARTS = 5  # one alone mostly shows whether the server happened to collect garbage during its lists


async def one_round(names: Iterable[str], count: int) -> list[Trial]:
    """The contenders take turns at each step, since a shared machine's speed drifts within seconds."""
    async with AsyncExitStack() as stack:
        trials = [await stack.enter_async_context(prepared(name, count)) for name in names]
        for trial in trials:
            await trial.cold_start()
        for trial in trials:
            await trial.watch()
        delays: dict[Trial, list[float]] = {trial: [] for trial in trials}
        for first in range(0, EDITS, EDITS_A_TURN):
            for trial in trials:
                for number in range(first, first + EDITS_A_TURN):
                    await asyncio.sleep(0.01)
                    delays[trial].append(await trial.edit(number * count // EDITS))
        for trial in trials:
            trial.figures["p50, ms"] = 1000 * median(delays[trial])
        restarts: dict[Trial, list[float]] = {trial: [] for trial in trials if trial.name != "floor"}
        for _ in range(RESTARTS):
            for trial, seconds in restarts.items():
                seconds.append(await trial.restart())
        for trial, seconds in restarts.items():
            trial.figures |= {"restart, s": median(seconds), "slowest restart, s": max(seconds)}
        return trials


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
        for trial in uvloop.run(one_round(rounds, options.widgets)):
            rounds[trial.name].append(trial.figures)
            print(row(f"{trial.name}, round {number + 1}", trial.figures), flush=True)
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
