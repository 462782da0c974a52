"""The programs that installers start, under the names of the Go programs that they stand in for.

Each module has a `main`, which pyproject.toml names as a script, and which passes its arguments on to
`setpoint run`.
"""

from collections.abc import Sequence

from setpoint._cli.main import main


def run(target: str, arguments: Sequence[str]) -> int:
    """`setpoint run TARGET ARGUMENTS`; returns the exit status."""
    return main(["run", target, *arguments])
