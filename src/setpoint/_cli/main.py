"""The `setpoint` command. Each subcommand's module is imported only when it is asked for."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

# Imports and caches make many objects and few cycles, so the usual pace would mostly find nothing.
GC_THRESHOLDS = 50_000, 20, 20

COMMANDS = {
    "run": "run an operator",
    "dev": "run one on a local cluster, and restart it on each save",
    "plan": "show what an operator would change in a cluster, and store nothing",
    "demo": "play the bundled stories on a local cluster",
    "cluster": "run a local etcd and kube-apiserver until Ctrl-C",
    "why": "show why an object's last passes ran, and what it waits on",
    "manifests": "print an operator's CRDs, RBAC and Deployment",
    "migrate": "rewrite stored objects in their kind's stored version",
    "models": "write typed models from CRDs",
    "init": "lay out a new operator project",
    "karmada": "ask Karmada's scheduler where bindings would go, with no cluster",
    "ingress": "print the objects that an IngressController would get, with no cluster",
}


def _usage() -> str:
    commands = "".join(f"  {name:<10} {summary}\n" for name, summary in COMMANDS.items())
    return (
        "usage: setpoint COMMAND [ARGUMENTS]\n\nKubernetes controllers in which a read is a subscription.\n\n"
        f"commands:\n{commands}\n`setpoint COMMAND --help` says more.\n"
    )


def main(arguments: Sequence[str] | None = None) -> int:
    """A command's module has a `main(arguments) -> int`, which raises `SetpointError` for a mistake."""
    try:
        try:
            return _dispatch(arguments)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`
        _discard_output()
        return 141
    except OSError as error:
        _complain(f"{error.filename}: " * bool(error.filename) + (error.strerror or str(error)))
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
    return 1


def _complain(message: str) -> None:
    from setpoint._model.printable import indented

    print(f"setpoint: {indented(message)}", file=sys.stderr)


def _discard_output() -> None:
    """Or Python would try the buffered rest again as it exits, and print that failure too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(arguments: Sequence[str] | None) -> int:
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
    gc.set_threshold(*GC_THRESHOLDS)
    from setpoint._model.errors import SetpointError  # with msgspec, which --help can do without

    try:
        status: int = import_module(f"setpoint._cli.{name}").main(rest)
    except SetpointError as error:
        sys.stdout.flush()
        _complain(str(error))
        return 1
    return status
