"""HTTPS for the probes and metrics, for installations whose Deployment probes them so."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile

from setpoint._model.errors import UsageError
from setpoint._spec.options import Options


class ServingTls:
    """Serves the folder's tls.crt and tls.key, as they are at each connection, or else a self-signed pair."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._stamp = self._files_stamp()
        try:
            self._context = self._build()
        except OSError as error:
            raise UsageError(
                f"cannot use tls.crt and tls.key in {options.tls_cert_dir}: {error}; put a pair there"
            ) from None

    def context(self) -> ssl.SSLContext:
        if (stamp := self._files_stamp()) and stamp != self._stamp:
            before, self._stamp = self._stamp, stamp
            try:
                self._context = self._build()
            except OSError:  # one of the two has not been replaced yet
                self._stamp = before
        return self._context

    def _files(self) -> tuple[Path, Path]:
        folder = Path(self._options.tls_cert_dir or "")
        return folder / "tls.crt", folder / "tls.key"

    def _files_stamp(self) -> tuple[int, ...]:
        if self._options.tls_cert_dir and all(file.exists() for file in self._files()):
            return tuple(file.stat().st_mtime_ns for file in self._files())
        return ()

    def _build(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        newest_only = self._options.tls_min_version == "1.3"
        context.minimum_version = ssl.TLSVersion.TLSv1_3 if newest_only else ssl.TLSVersion.TLSv1_2
        # As in Go, the suites of TLS 1.3, which have no WITH in their names, cannot be chosen.
        if suites := [name for name in self._options.tls_ciphers if "_WITH_" in name]:
            try:
                context.set_ciphers(":".join(map(_openssl_name, suites)))
            except ssl.SSLError:
                raise UsageError(f"none of the cipher suites {', '.join(suites)} is supported") from None
        if self._stamp:
            context.load_cert_chain(*self._files())
        else:
            with NamedTemporaryFile() as file:
                file.write(_self_signed())
                file.flush()
                context.load_cert_chain(file.name)
        return context


def _openssl_name(iana: str) -> str:
    exchange, _, cipher = iana.removeprefix("TLS_").partition("_WITH_")
    cipher = cipher.replace("AES_", "AES").replace("_CBC", "").replace("POLY1305_SHA256", "POLY1305")
    return (cipher if exchange == "RSA" else f"{exchange}_{cipher}").replace("_", "-")


def _self_signed() -> bytes:
    """A key and its certificate, in PEM."""
    try:
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes, serialization
        from cryptography.hazmat.primitives.asymmetric import rsa
    except ImportError:
        raise UsageError("a self-signed certificate needs the package cryptography; install it") from None
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=3650))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain) + certificate.public_bytes(pem)
