"""The flags, and the types of flags, that several commands share."""

import argparse

from setpoint._model.errors import UsageError
from setpoint._spec.options import HostPort, host_port, namespace_name


def address(text: str) -> HostPort:
    try:
        return host_port(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def namespace(text: str) -> str:
    try:
        return namespace_name(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_watch_namespace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--watch-namespace",
        dest="watch_namespaces",
        action="append",
        metavar="NS",
        type=namespace,
        help="limit each namespaced kind whose Scope names no namespace; may be repeated",
    )


def add_scaling_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--watch-label-selector", metavar="SELECTOR", help="narrow each controller's own kind, as in 'tier=a'"
    )
    add("--shards", metavar="N", type=int, help="share the keys among the replicas, in N parts")
    add("--lease-name", metavar="NAME", help="default: the operator's name")
