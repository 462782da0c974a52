"""setpoint, its last release, kopf and bare programs: `python -m benchmarks.widgets`. See docs/speed.md."""

import argparse
import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack
from statistics import mean, median

from benchmarks.measuring import Figures
from benchmarks.table import tabulate
from benchmarks.trial import COMMANDS, Trial, cold_starts, prepared

COLUMNS = (
    *("cold, s", "CPU, s", "peak MiB", "requests each", "p50, ms"),
    *("restart, s", "restart, CPU s", "restart requests"),
)
EDITS, EDITS_A_TURN = 200, 10
RESTARTS = 9  # one alone mostly shows whether the server happened to collect garbage during its lists


async def one_round(names: Iterable[str], count: int) -> dict[str, Figures]:
    """The contenders take turns at each step, since a shared machine's speed drifts within seconds."""
    async with AsyncExitStack() as stack:
        trials = [await stack.enter_async_context(prepared(name, count)) for name in names]
        await cold_starts(trials)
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
        restarts: dict[Trial, list[tuple[float, float]]] = {t: [] for t in trials if t.name != "floor"}
        for _ in range(RESTARTS):
            for trial, seconds in restarts.items():
                seconds.append(await trial.restart())
        for trial, seconds in restarts.items():
            wall, cpu = zip(*seconds, strict=True)
            # The machine has a fast and a slow state, and a median of CPU would land on one or the other.
            trial.figures |= {"restart, s": median(wall), "restart, CPU s": mean(cpu)}
        return {trial.name: trial.figures for trial in trials}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widgets", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=COMMANDS, action="append")
    options = parser.parse_args()
    tabulate(COLUMNS, options.rounds, lambda: one_round(options.only or COMMANDS, options.widgets))


if __name__ == "__main__":
    main()
