"""`setpoint run`."""

import argparse
import asyncio
import gc
import logging
import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import uvloop

from setpoint._cli import target
from setpoint._cli.address import address
from setpoint._client.client import Client
from setpoint._runtime.operator import Operator
from setpoint._runtime.runtime import Runtime


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="setpoint run", description="Run an operator until SIGTERM or Ctrl-C."
    )
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: as kubectl finds it, or the pod's own")
    parser.add_argument("--context", metavar="NAME", help="the kubeconfig's context")
    parser.add_argument(
        "--http", metavar="HOST:PORT", type=address, help="serve probes, metrics and the journal"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="log the cause of each pass")
    operator, options, _ = target.parse(parser, arguments)
    logging.basicConfig(format="%(asctime)s %(levelname)-7s %(message)s", level=logging.INFO)
    logging.getLogger("setpoint").setLevel(logging.DEBUG if options.verbose else logging.INFO)
    # The cache is large and has few cycles, so the collector's usual pace would mostly find nothing.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    uvloop.run(_run(operator, options))
    return 0


async def _run(operator: Operator, options: argparse.Namespace) -> None:
    async with Client(kubeconfig=options.kubeconfig, context=options.context) as client:
        runtime = Runtime(operator.name, operator._declarations, client._api)
        stack = ExitStack()
        if options.http:
            from setpoint._runtime.http import serving

            stack.enter_context(serving(runtime, *options.http))
        running = asyncio.create_task(runtime.run())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        with stack, suppress(asyncio.CancelledError):
            await running
