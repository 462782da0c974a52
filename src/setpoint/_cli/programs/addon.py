"""`addon`, which the cluster-manager operator of Open Cluster Management starts as `/addon manager`.

The operator runs the same image as `/addon webhook-server`, so every other command is handed to Go's program.
"""

import os
import sys

from setpoint._cli.programs import run

UPSTREAM = "/addon-upstream"


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] == ["manager"]:
        return run("setpoint.operators.ocm.manager.flags:manager", arguments[1:])
    upstream = os.environ.get("ADDON_UPSTREAM") or UPSTREAM
    try:
        os.execv(upstream, [upstream, *arguments])
    except OSError as error:
        wants_help = arguments[:1] in (["-h"], ["--help"])
        print(
            "usage: addon manager [FLAGS]\n"
            f"Every other command is Open Cluster Management's own, but {upstream} cannot be run "
            f"({error.strerror}); copy its /addon there, or name it in ADDON_UPSTREAM.",
            file=sys.stdout if wants_help else sys.stderr,
        )
        return 0 if wants_help else 2
