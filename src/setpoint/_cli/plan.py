"""`setpoint plan`."""

import argparse
import json
import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import NoReturn

import uvloop
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.segment import Segment, Segments

from setpoint._cli import target
from setpoint._cli.address import add_watch_namespace
from setpoint._manager.logs import configure_logging
from setpoint._model.errors import SetpointError, UsageError
from setpoint._plan.changes import Plan
from setpoint._plan.planning import Progress, make_plan, storing_nothing, ways_outside
from setpoint._plan.text import as_json, as_lines
from setpoint._reconcile import failures
from setpoint._spec.options import RunOptions, options_from

NOTHING, FAILED, CHANGES = 0, 1, 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse's own status, 2, would pass for a plan with changes."""
        self.exit(FAILED, f"{self.format_usage()}{self.prog}: error: {message}\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="setpoint plan",
        description="Show what one pass of every key would change in a cluster, and store nothing.",
        epilog="Exits with 0 if nothing would change, 2 if something would, and 1 for an error.",
    )
    add = parser.add_argument
    add("--kubeconfig", metavar="FILE", help="default: as kubectl finds it")
    add("--context", metavar="NAME", help="the kubeconfig's context")
    add_watch_namespace(parser)
    add(
        "--watch-label-selector", metavar="SELECTOR", help="narrow each controller's own kind, as in 'tier=a'"
    )
    add(
        "--allow-outside", action="store_true", help="run lifespans, sources and finalize=, which are not dry"
    )
    add("-o", "--output", choices=("text", "json"), default="text")
    add("-v", "--verbose", action="store_true", help="show the operator's log, with tracebacks")
    return parser


def main(arguments: Sequence[str]) -> int:
    wants_help = not {"-h", "--help"}.isdisjoint(arguments)
    # What the operator prints must not mix with the plan.
    with storing_nothing() as overlays, redirect_stdout(sys.stdout if wants_help else sys.stderr):
        operator, flags, _ = target.parse(_parser(), arguments)
        spec = operator._spec
        if (outside := ways_outside(spec)) and not flags.allow_outside:
            raise UsageError(
                f"{spec.name} has {', '.join(outside)}, and a plan cannot hold back what is done outside "
                "Kubernetes; pass --allow-outside if that is harmless, or guarded by ctx.dry_run"
            )
        given = {name: value for name, value in vars(flags).items() if name in RunOptions.__annotations__}
        options = options_from(spec.defaults, given, as_flags=True)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with _progress_bar() as progress:
            _set_up_logs(options.log_format, flags.verbose)
            try:
                plan = uvloop.run(make_plan(spec, options, overlays, progress))
            except Exception as error:
                if flags.verbose or isinstance(error, SetpointError):
                    raise
                why = f"{type(error).__name__}: {error}"
                raise SetpointError(f"{spec.name} failed: {why}; -v shows where") from None
    _print(plan, flags.output)
    return FAILED if plan.failed else CHANGES if plan.changes else NOTHING


def _set_up_logs(log_format: str | None, verbose: bool) -> None:
    """Only warnings. The plan itself says which passes failed, and no retry follows as their log promises."""
    configure_logging(log_format, verbose)
    for handler in () if verbose else logging.getLogger().handlers:
        handler.addFilter(
            lambda record: record.levelno >= logging.WARNING and record.pathname != failures.__file__
        )


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    console = Console(file=sys.stderr)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Bar(*columns, console=console, transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("listing", total=None)
        yield lambda done, total: bar.update(
            task, completed=done, total=total, description="listing" if total is None else "planning"
        )


def _print(plan: Plan, output: str) -> None:
    if output == "json":
        print(json.dumps(as_json(plan), indent=2))
        return
    console = Console()
    segments = (Segment(f"{line.text}\n", console.get_style(line.style or "none")) for line in as_lines(plan))
    console.print(Segments(segments), crop=False)
