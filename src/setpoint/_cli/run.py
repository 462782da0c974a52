"""`setpoint run`."""

import argparse
import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import uvloop

from setpoint._cli import log_formats, target
from setpoint._cli.address import address
from setpoint._cli.stopping import Stopper, exit_now
from setpoint._client.client import Client
from setpoint._model.errors import SetpointError
from setpoint._runtime.leader import Elector
from setpoint._runtime.operator import Operator
from setpoint._runtime.runtime import Runtime
from setpoint._runtime.watchdog import Watchdog

log = logging.getLogger("setpoint")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="setpoint run", description="Run an operator until SIGTERM or Ctrl-C."
    )
    add = parser.add_argument
    add("--kubeconfig", metavar="FILE", help="default: as kubectl finds it, or the pod's own")
    add("--context", metavar="NAME", help="the kubeconfig's context")
    add("--leader-elect", action="store_true", help="run passes only while holding the operator's Lease")
    add("--lease-namespace", metavar="NAME", help="default: the pod's namespace, or the context's")
    add("--http", metavar="HOST:PORT", type=address, help="serve /healthz, /readyz, /metrics and the journal")
    add("--log-format", choices=("text", "json"), help="default: text")
    add("-v", "--verbose", action="store_true", help="log the cause of each pass")
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = _parser()
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # there is nothing to finish yet
    try:
        operator, options, _ = target.parse(parser, arguments)
        if options.lease_namespace and not options.leader_elect:
            parser.error("--lease-namespace has no effect without --leader-elect; add that")
    except BaseException:
        signal.signal(signal.SIGTERM, before)
        raise
    log_formats.configure(options.log_format, options.verbose)
    # The cache is large and has few cycles, so the collector's usual pace would mostly find nothing.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    stopper = Stopper()
    try:
        uvloop.run(_supervise(operator, options, stopper))
    finally:
        stopper.close()
    return stopper.status


def _on_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # uvloop trips over a TLS connection that is cancelled just as its handshake ends. It is harmless.
    closed = str(context.get("exception")).endswith("the handler is closed")
    if not (closed and context["message"] == "Fatal error on SSL protocol"):
        loop.default_exception_handler(context)


async def _supervise(operator: Operator, options: argparse.Namespace, stopper: Stopper) -> None:
    asyncio.get_running_loop().set_exception_handler(_on_loop_error)
    running = asyncio.create_task(_run(operator, options))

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


async def _run(operator: Operator, options: argparse.Namespace) -> None:
    async with Client(kubeconfig=options.kubeconfig, context=options.context) as client:
        namespace = options.lease_namespace or client._namespace
        elector = Elector(client._api, operator.name, namespace) if options.leader_elect else None
        runtime = Runtime(operator.name, operator._declarations, client._api, elector)

        def while_blocked() -> None:
            if elector is not None and elector.lapsed:
                exit_now(1, f"lost the Lease {namespace}/{operator.name}: the event loop is still blocked")

        with Watchdog(runtime, while_blocked) as watchdog, ExitStack() as stack:
            if options.http:
                from setpoint._runtime.http import serving  # slow to import

                stack.enter_context(serving(runtime, watchdog, *options.http))
            await runtime.run()
