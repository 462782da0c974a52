"""`setpoint cluster`."""

import argparse
import shlex
import signal
from collections.abc import Sequence
from contextlib import suppress

from setpoint.testing._binaries import look_for
from setpoint.testing._cluster import LocalCluster


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="setpoint cluster",
        description="Run a local etcd and kube-apiserver, with no nodes, until Ctrl-C.",
    )
    parser.add_argument(
        "--controller-manager", action="store_true", help="also collect garbage and remove deleted namespaces"
    )
    options = parser.parse_args(arguments)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), LocalCluster(controller_manager=options.controller_manager) as cluster:
        print("The cluster is ready; Ctrl-C throws it away. In another terminal:\n")
        print(f"export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}")
        kubectl = look_for("kubectl")
        print(f"{shlex.quote(str(kubectl)) if kubectl else 'kubectl'} get namespaces", flush=True)
        while True:
            signal.pause()
    return 0
