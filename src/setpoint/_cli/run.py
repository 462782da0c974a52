"""`setpoint run`."""

import argparse
import asyncio
import gc
import signal
import sys
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

import uvloop

from setpoint._cli import target
from setpoint._cli.address import add_scaling_flags, add_watch_namespace, address
from setpoint._cli.stopping import Stopper, exit_now
from setpoint._manager.logs import configure_logging
from setpoint._manager.manager import Hooks, connect_and_run
from setpoint._manager.operator import Operator
from setpoint._model.errors import SetpointError, UsageError
from setpoint._model.printable import logger_named
from setpoint._spec.operator import OperatorSpec
from setpoint._spec.options import Options, RunOptions, options_from

log = logger_named("setpoint")

Start = Callable[[OperatorSpec, Options, Hooks], Coroutine[Any, Any, None]]


def flag_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="setpoint run",
        description="Run an operator until SIGTERM or Ctrl-C.",
        # Measuring the terminal would load three compression libraries into every operator.
        formatter_class=partial(argparse.HelpFormatter, width=78),
    )
    add = parser.add_argument
    switch: dict[str, Any] = {"action": "store_true", "default": None}
    listener: dict[str, Any] = {"metavar": "HOST:PORT", "type": lambda text: str(address(text))}
    add("--kubeconfig", metavar="FILE", help="default: as kubectl finds it, or the pod's own")
    add("--context", metavar="NAME", help="the kubeconfig's context")
    add_watch_namespace(parser)
    add("--leader-elect", **switch, help="run passes only while holding the operator's Lease")
    add_scaling_flags(parser)
    add("--lease-namespace", metavar="NAME", help="default: the pod's namespace, or the context's")
    add("--http", **listener, help="serve the probes, /metrics, the journal and the page at /ui")
    add("--webhooks", **listener, help="serve the validators, mutators and conversions, over TLS")
    add(
        "--webhook-cert-dir",
        metavar="DIR",
        help="has tls.crt and tls.key; their issuer registers the webhooks",
    )
    add("--webhook-service", metavar="NS/NAME", help="to keep a certificate for; default: in a pod, its own")
    add("--log-format", choices=("text", "json"), help="default: text")
    add("-v", "--verbose", **switch, help="log the cause of each pass")
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = flag_parser()
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # there is nothing to finish yet
    try:
        operator, flags, _ = target.parse(parser, arguments)
        given = {name: value for name, value in vars(flags).items() if name in RunOptions.__annotations__}
        try:
            options = options_from(operator._spec.defaults, given, as_flags=True)
        except UsageError as error:
            parser.error(str(error))
    except BaseException:
        signal.signal(signal.SIGTERM, before)
        raise
    return until_stopped(operator, options, connect_and_run)


def until_stopped(operator: Operator, options: Options, start: Start) -> int:
    """Sets up the log and the signals around `start`, and returns the exit status."""
    configure_logging(options.log_format, options.verbose)
    gc.freeze()
    stopper = Stopper()
    try:
        uvloop.run(_supervise(operator, options, start, stopper))
    finally:
        stopper.close()
    return stopper.status


def _on_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # uvloop trips over a TLS connection that is cancelled just as its handshake ends. It is harmless.
    closed = str(context.get("exception")).endswith("the handler is closed")
    if not (closed and context["message"] == "Fatal error on SSL protocol"):
        loop.default_exception_handler(context)


async def _supervise(operator: Operator, options: Options, start: Start, stopper: Stopper) -> None:
    asyncio.get_running_loop().set_exception_handler(_on_loop_error)
    hooks = Hooks(on_lease_lapsed=partial(exit_now, 1))
    running = asyncio.create_task(start(operator._spec, options, hooks))

    def stop() -> None:
        if running.cancel():
            log.info("%s is stopping", operator.name)

    stopper.listen(stop)
    try:
        await running
    except asyncio.CancelledError:
        pass
    except Exception as error:
        # Said here, since closing the loop may wait for ever on a task that will not end.
        if options.log_format == "json" or not isinstance(error, SetpointError):
            log.error("%s", error, exc_info=not isinstance(error, SetpointError))
        else:
            print(f"setpoint: {error}", file=sys.stderr, flush=True)
        stopper.fail()
