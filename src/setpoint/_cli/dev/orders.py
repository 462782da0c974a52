"""What the supervisor and a worker tell each other, and how both speak to the user."""

import os
import sys
from typing import NamedTuple

from setpoint._model.printable import indented

NEW_KINDS = b"k"
"""From a worker: it has installed a CRD that the cluster did not have."""


class Orders(NamedTuple):
    """To a worker, as one line of JSON. It stops when the supervisor closes the connection, or dies."""

    arguments: list[str]  # as `setpoint run` takes them
    samples: list[str]
    http: str
    kubeconfig: str | None
    context: str | None
    is_local: bool  # the cluster is dev's own


def say(text: str) -> None:
    """It stands out from the operator's log."""
    prefix = "\x1b[1;36mdev\x1b[0m" if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else "dev:"
    print(prefix, indented(text), flush=True)
