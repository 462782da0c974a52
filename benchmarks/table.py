"""Runs a benchmark's rounds, and prints them as a Markdown table with their medians and ratios."""

from collections.abc import Callable, Coroutine, Sequence
from statistics import median
from typing import Any

import uvloop

from benchmarks.measuring import Figures


def tabulate(
    columns: Sequence[str], rounds: int, one_round: Callable[[], Coroutine[Any, Any, dict[str, Figures]]]
) -> dict[str, Figures]:
    """Returns each contender's medians."""

    def row(name: str, figures: Figures) -> None:
        cells = (f"{figures[column]:.4g}" if column in figures else "" for column in columns)
        print(" | ".join([f"| {name}", *cells]) + " |", flush=True)

    print(" | ".join(["|", *columns]) + " |\n" + "| --- " * (len(columns) + 1) + "|")
    results: dict[str, list[Figures]] = {}
    for number in range(rounds):
        for name, figures in uvloop.run(one_round()).items():
            results.setdefault(name, []).append(figures)
            row(f"{name}, round {number + 1}", figures)
    medians = {name: {c: median(r[c] for r in found) for c in found[0]} for name, found in results.items()}
    for name, figures in medians.items():
        row(f"{name}, median", figures)
    for name, figures in medians.items():
        if name != "setpoint" and "setpoint" in medians:
            row(f"setpoint / {name}", {c: medians["setpoint"][c] / value for c, value in figures.items()})
    return medians
