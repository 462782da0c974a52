"""HOST:PORT as the type of a flag."""

import argparse

from setpoint._model.errors import UsageError
from setpoint._spec.options import HostPort, host_port


def address(text: str) -> HostPort:
    try:
        return host_port(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
