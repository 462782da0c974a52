"""`ingress-operator`, with the Go program's commands `start` and `serve-healthcheck`."""

import argparse
import asyncio
import os
import signal
import ssl
import sys
from collections.abc import Sequence

from setpoint._cli.programs import run
from setpoint.operators.ingress.canary import PORTS
from setpoint.operators.ingress.names import METRICS_ADDRESS


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] == ["start"]:
        return run("ingress", [f"--metrics-bind-addr={METRICS_ADDRESS}", *arguments[1:]])
    parser = argparse.ArgumentParser(prog="ingress-operator", description="OpenShift's ingress operator.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    commands.add_parser("start", help="as `setpoint run ingress`")
    about = "answer the canary's checks, with the certificate in the files TLS_CERT and TLS_KEY"
    serve = commands.add_parser("serve-healthcheck", help=about, description=about)
    serve.add_argument("--host", help="default: every address")
    serve.add_argument("--port", type=int, action="append", help="repeats; default: {} and {}".format(*PORTS))
    options = parser.parse_args(arguments)
    try:
        from setpoint.operators.ingress.canary.server import tls_context

        asyncio.run(_serve(options.host, options.port or PORTS, tls_context(os.environ)))
    except ModuleNotFoundError as error:
        print(f"ingress-operator: {error}; pip install 'setpoint[ingress]'", file=sys.stderr)
        return 1
    except (ValueError, OverflowError, OSError) as error:
        print(f"ingress-operator: {error}", file=sys.stderr)
        return 1
    return 0


async def _serve(host: str | None, ports: Sequence[int], context: ssl.SSLContext) -> None:
    from setpoint.operators.ingress.canary.server import serving

    stopping = asyncio.Event()
    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, stopping.set)
    async with serving(host, ports, context) as bound:
        print("serving on", *bound, flush=True)
        await stopping.wait()
