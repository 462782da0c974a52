"""The certificate on the webhooks' port, which can be replaced while the port is open."""

import os
import ssl
from pathlib import Path
from tempfile import NamedTemporaryFile

from setpoint._model.errors import UsageError
from setpoint._model.printable import logger_named

log = logger_named("setpoint")


def _context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_alpn_protocols(["http/1.1"])
    return context


class Certificate:
    """Listen with `context`. Each handshake gets the pair that was last given to `use`."""

    def __init__(self) -> None:
        self.context = self._current = _context()
        self.context.sni_callback = self._choose

    def use(self, certificate: bytes, key: bytes) -> None:
        """Raises `OSError`, and changes nothing, if the two are no pair."""
        context = _context()
        with NamedTemporaryFile() as file:  # OpenSSL reads only files
            file.write(b"\n".join((key, certificate)))
            file.flush()
            context.load_cert_chain(file.name, password="")
        self._current = context

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, context: object) -> None:
        connection.context = self._current


class FolderCertificate(Certificate):
    """Serves a folder's tls.crt and tls.key as they are at each handshake, or else the last good pair."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        super().__init__()
        self._files = Path(folder, "tls.crt"), Path(folder, "tls.key")
        self._seen: list[bytes] = []
        try:
            self._reload()
        except OSError as error:
            why = "they are no pair in PEM" if isinstance(error, ssl.SSLError) else error.strerror
            raise UsageError(
                f"cannot use tls.crt and tls.key in {folder}: {why}; "
                "put a pair there, or leave --webhook-cert-dir out"
            ) from None

    def _reload(self) -> None:
        if (pair := [file.read_bytes() for file in self._files]) != self._seen:
            self._seen, context = pair, _context()
            context.load_cert_chain(*self._files, password="")
            self._current = context

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, context: object) -> None:
        try:
            self._reload()
        except ssl.SSLError:
            log.warning("%s does not go with tls.key; serving the pair before it", self._files[0])
        except OSError:
            pass  # the folder is being replaced
        super()._choose(connection, name, context)
