"""Asks one replica's journal."""

import http.client
import json
import socket
import ssl
from contextlib import closing
from typing import Any
from urllib.parse import urlencode

from setpoint._model.errors import UsageError

Report = dict[str, Any]

SECONDS = 30


def ask(connection: socket.socket, where: str, kind: str, name: str, *, tls: bool = False) -> Report:
    """Its report, which may hold only `operator` and `error`. Raises `OSError` if there is no answer."""
    connection.settimeout(SECONDS)
    if tls:  # the certificate names a Service, or nothing; and the connection is to loopback
        unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
        connection = unchecked.wrap_socket(connection)
    try:
        with closing(http.client.HTTPConnection("localhost")) as server:
            server.sock = connection
            server.request("GET", f"/journal?{urlencode({'kind': kind, 'name': name}, errors='replace')}")
            report = json.loads(server.getresponse().read())
    except OSError:
        raise
    except (http.client.HTTPException, ValueError):
        report = None
    if not isinstance(report, dict) or "operator" not in report:
        raise UsageError(f"what answers at {where} is not a setpoint operator; check the port")
    return report
