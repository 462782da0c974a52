"""`karmada-scheduler`, which Karmada's Helm chart, operator and `karmadactl init` all start."""

import sys

from setpoint._cli.programs import run


def main() -> int:
    # Any flag of this family brings all of Karmada's defaults, and a later one wins over it.
    return run("scheduler", ["--leader-elect-resource-name=karmada-scheduler", *sys.argv[1:]])
