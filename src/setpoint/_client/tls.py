"""TLS contexts from PEM data."""

import os
import re
import ssl
from contextlib import suppress
from operator import attrgetter
from typing import IO

from setpoint._client.errors import Unreachable


class _Session(ssl.SSLObject):
    """Skips three methods of `ssl` that only hand a call on. They take 2% of a busy operator's CPU."""

    read, write, pending = (property(attrgetter(f"_sslobj.{name}")) for name in ("read", "write", "pending"))


def tls_context(authority: bytes | None, identity: bytes | None, *, insecure: bool) -> ssl.SSLContext:
    """`identity` is a client certificate followed by its key."""
    # Not create_default_context: from Python 3.13 its strict mode rejects the CAs of older clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.sslobject_class = _Session
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, an intermediate may be the anchor
    try:
        if insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif authority:
            _load_authority(context, authority)
        else:
            context.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise Unreachable(
            "the cluster's certificate-authority holds no PEM certificate; replace it"
        ) from None
    try:
        if identity:
            _load_identity(context, identity)
    except ssl.SSLError:
        raise Unreachable(
            "the client certificate and key are not a matching PEM pair; replace them"
        ) from None
    return context


def _load_authority(context: ssl.SSLContext, bundle: bytes) -> None:
    """As in Go, a certificate that cannot be read is passed over."""
    for pem in re.findall(rb"-----BEGIN [A-Z0-9 ]*CERTIFICATE-----[^-]*-----END [^-]*-----", bundle):
        with suppress(ssl.SSLError):
            context.load_verify_locations(cadata=pem.decode("ascii", errors="ignore"))
    if not context.cert_store_stats()["x509"]:
        raise ValueError("no certificate")


def _load_identity(context: ssl.SSLContext, pem: bytes) -> None:
    # ssl reads keys only from files. One in memory keeps the key off the disk, which may be read-only.
    in_memory = hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd")
    with open(os.memfd_create("key"), "wb") if in_memory else _temporary_file() as file:
        file.write(pem)
        file.flush()
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}" if in_memory else file.name, password="")


def _temporary_file() -> IO[bytes]:
    from tempfile import NamedTemporaryFile  # slow to import

    return NamedTemporaryFile()
