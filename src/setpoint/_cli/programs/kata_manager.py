"""`kata-manager`, which the Deployment of OpenShift's sandboxed-containers operator starts as `/manager`."""

import sys

from setpoint._cli.programs import run


def main() -> int:
    return run("kata", sys.argv[1:])
