"""`setpoint dev`: a cluster that stays, and a process of the operator that is replaced on each save."""

import argparse
import shlex
import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

from setpoint._cli import target
from setpoint._cli.address import address
from setpoint._cli.dev.orders import Orders, say
from setpoint._cli.dev.project import Project
from setpoint._client.kubeconfig import load_config
from setpoint._model.errors import UsageError
from setpoint._spec.options import HostPort

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="setpoint dev",
        description="Run an operator on a local cluster, with its CRDs, webhooks and page, and restart it on "
        "each save. Further flags after TARGET are those of `setpoint run`, or the operator's own.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("target", metavar="TARGET", help=target.FORMS)
    add(
        "--apply",
        metavar="FILE",
        action="append",
        default=[],
        help="keep its objects applied; may be repeated",
    )
    add("--context", metavar="NAME", help="use this context's cluster, and start none")
    add("--kubeconfig", metavar="FILE", help="use this file's cluster, and start none")
    add(
        "--http",
        metavar="HOST:PORT",
        type=address,
        help="for the page; default: a port of this project's own",
    )
    return parser


def main(arguments: Sequence[str]) -> int:
    flags, rest = _parser().parse_known_args(arguments)
    if find_spec("watchfiles") is None:
        raise UsageError("dev needs watchfiles; install setpoint's `reload` extra")
    from setpoint._cli.dev.supervisor import supervise
    from setpoint.testing._binaries import look_for
    from setpoint.testing._cluster import LocalCluster

    project = Project(flags.target)
    for file in flags.apply:
        if not Path(file).is_file():
            raise UsageError(f"there is no file {file}; give --apply a file of YAML or JSON")
    for number in SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        cluster, kubeconfig = None, flags.kubeconfig
        http: HostPort = project.address(flags.http)
        if flags.context is None and kubeconfig is None:
            link = stack.enter_context(project.kubeconfig_link())
            say("Starting a local cluster...")
            cluster = stack.enter_context(LocalCluster(controller_manager=True))
            link.symlink_to(cluster.kubeconfig)
            kubeconfig, kubectl = str(link), shlex.quote(str(look_for("kubectl") or "kubectl"))
            say("It is ready, and Ctrl-C throws it away. In another terminal:")
            print(f"\nexport KUBECONFIG={shlex.quote(kubeconfig)}\n{kubectl} get namespaces\n")
        else:
            server = load_config(kubeconfig, flags.context).server
            say(f"Using the cluster at {server}. The CRDs and objects that are applied will stay there.")
        say(f"The page is at http://{http._replace(host=http.host or '127.0.0.1')}/ui")
        orders = Orders(
            [flags.target, *rest], flags.apply, str(http), kubeconfig, flags.context, bool(cluster)
        )
        try:
            return supervise(project, orders, cluster)
        finally:
            for number in SIGNALS:  # a second Ctrl-C must not cut the clearing up short
                signal.signal(number, signal.SIG_IGN)
    return 0
