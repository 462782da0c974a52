"""Where a replica serves its journal. It says so on each Lease that it holds, for `setpoint why` to find."""

import os
import socket

import msgspec

from setpoint._manager.leader import Lease, holder_of
from setpoint._spec.options import Options, host_port

JOURNAL_ANNOTATION = "setpoint.internal/journal"


class Whereabouts(msgspec.Struct, frozen=True, omit_defaults=True):
    holder: str  # a later holder that knows nothing of the annotation leaves it in place
    operator: str
    lease: str  # the operator's own, which its shards belong to
    pod: str  # or the machine's name
    namespace: str = ""  # the pod's
    host: str = ""
    port: int = 0  # 0 without --http
    tls: bool = False

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


def whereabouts(
    holder: str, operator: str, options: Options, ports: list[int], namespace: str
) -> Whereabouts:
    """`ports` are those that were opened, with the journal's first."""
    pod, lease = os.environ.get("POD_NAME") or socket.gethostname(), options.lease_name or operator
    if options.http is None:
        return Whereabouts(holder, operator, lease, pod, namespace)
    return Whereabouts(
        holder, operator, lease, pod, namespace, host_port(options.http).host, ports[0], options.tls
    )


def whereabouts_in(lease: Lease) -> Whereabouts | None:
    """Those of its present holder."""
    text = (lease["metadata"].get("annotations") or {}).get(JOURNAL_ANNOTATION, "")
    try:
        found = msgspec.json.decode(text, type=Whereabouts)
    except ValueError:
        return None
    return found if found.holder == holder_of(lease) and 0 <= found.port < 65536 else None
