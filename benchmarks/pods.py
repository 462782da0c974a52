"""setpoint against Go's ReplicaSet controller: `python -m benchmarks.pods`. See docs/speed.md."""

import argparse
from collections.abc import Iterable
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.chart import draw
from benchmarks.measuring import Figures
from benchmarks.pod_workload import PHASES, PodTrial, prepared
from benchmarks.table import tabulate

CONTENDERS = ("setpoint", "Go")
COLUMNS = ("make, CPU s", "ready, CPU s", "no matter, CPU s", "restart, CPU s", "added MiB")
RESTARTS = 5  # one alone lasts a second, and mostly shows how fast the machine was just then


async def one_round(names: Iterable[str], sets: int) -> dict[str, Figures]:
    """The contenders take turns at each phase, since a shared machine's speed drifts."""
    async with AsyncExitStack() as stack:
        trials = [await stack.enter_async_context(prepared(name, sets)) for name in names]
        for phase in (*PHASES, *[PodTrial.restart] * (RESTARTS - 1)):
            for trial in trials:
                await phase(trial)
        return {trial.name: trial.figures for trial in trials}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=500, help="ReplicaSets, of 10 Pods each")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=CONTENDERS, action="append")
    parser.add_argument("--chart", type=Path, help="write an SVG of the medians")
    options = parser.parse_args()
    medians = tabulate(COLUMNS, options.rounds, lambda: one_round(options.only or CONTENDERS, options.sets))
    if options.chart:
        options.chart.write_text(draw({c: {n: medians[n][c] for n in CONTENDERS} for c in COLUMNS}))


if __name__ == "__main__":
    main()
