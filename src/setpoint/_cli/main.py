"""The `setpoint` command. Each subcommand's module is imported only when it is asked for."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

COMMANDS = {
    "run": "run an operator",
    "demo": "play the bundled stories on a local cluster",
    "cluster": "run a local etcd and kube-apiserver until Ctrl-C",
    "why": "show why an object's last passes ran, and what it waits on",
    "manifests": "print an operator's CRDs, RBAC and Deployment",
    "models": "write typed models from CRDs",
    "init": "lay out a new operator project",
    "karmada": "ask Karmada's scheduler where bindings would go, with no cluster",
}


def _usage() -> str:
    commands = "".join(f"  {name:<10} {summary}\n" for name, summary in COMMANDS.items())
    return (
        "usage: setpoint COMMAND [ARGUMENTS]\n\nKubernetes controllers in which a read is a subscription.\n\n"
        f"commands:\n{commands}\n`setpoint COMMAND --help` says more.\n"
    )


def main(arguments: Sequence[str] | None = None) -> int:
    """A command's module has a `main(arguments) -> int`, which raises `SetpointError` for a mistake."""
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if name in ("-h", "--help", "help"):
        print(_usage(), end="")
        return 0
    if name == "--version":
        from importlib.metadata import version

        print("setpoint", version("setpoint"))
        return 0
    if name not in COMMANDS:
        print(
            f"setpoint: there is no command {name!r}\n\n" if name else "",
            _usage(),
            sep="",
            end="",
            file=sys.stderr,
        )
        return 2
    from setpoint._model.errors import SetpointError

    try:
        status: int = import_module(f"setpoint._cli.{name}").main(rest)
        sys.stdout.flush()
    except SetpointError as error:
        print(f"setpoint: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
