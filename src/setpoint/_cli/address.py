"""The types of the flags that take an address or a namespace."""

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
