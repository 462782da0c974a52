"""Makes and reads the webhooks' own certificates.

Each certificate has a CA of its own, whose key is thrown away once it has signed. So there is no CA key to
guard, and renewing the certificate renews the CA.
"""

import ipaddress
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME_SECONDS = 365 * 86_400.0
SKEW_SECONDS = 3600.0  # by which the API server's clock may be behind

_URL_TITLE = "setpoint URL CA"
_PEM = serialization.Encoding.PEM


class Identity(NamedTuple):
    """In PEM."""

    authority: bytes
    certificate: bytes
    key: bytes

    def __repr__(self) -> str:
        return "Identity(<hidden>)"


def _subject_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def issue(host: str, now: float, *, for_url: bool = False) -> Identity:
    signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    serial, moment = x509.random_serial_number(), datetime.fromtimestamp(now, UTC)
    title = _URL_TITLE if for_url else "setpoint Service CA"
    issuer = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"{title} {serial:x}")])

    def draft(subject: x509.Name, holder: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        return x509.CertificateBuilder(
            issuer_name=issuer,
            subject_name=subject,
            public_key=holder.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=moment - timedelta(seconds=SKEW_SECONDS),
            not_valid_after=moment + timedelta(seconds=LIFETIME_SECONDS),
        ).add_extension(x509.SubjectKeyIdentifier.from_public_key(holder.public_key()), False)

    authority = (
        draft(issuer, signer)
        .add_extension(x509.BasicConstraints(True, 0), True)
        .add_extension(x509.KeyUsage(True, False, False, False, False, True, True, False, False), True)
    )
    certificate = (
        draft(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "setpoint webhooks")]), key)
        .add_extension(x509.SubjectAlternativeName([_subject_name(host)]), False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
    )
    return Identity(
        authority.sign(signer, hashes.SHA256()).public_bytes(_PEM),
        certificate.sign(signer, hashes.SHA256()).public_bytes(_PEM),
        key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )


def renewal_time(identity: Identity, host: str) -> float:
    """When two thirds of its life are over; 0 if it cannot serve `host` at all."""
    with suppress(ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm, x509.ExtensionNotFound):
        authority, certificate = map(x509.load_pem_x509_certificate, identity[:2])
        certificate.verify_directly_issued_by(authority)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        key = serialization.load_pem_private_key(identity.key, None)
        if _subject_name(host) in list(names) and key.public_key() == certificate.public_key():
            begins = certificate.not_valid_before_utc.timestamp() + SKEW_SECONDS
            ends = min(each.not_valid_after_utc for each in (authority, certificate)).timestamp()
            return ends - max(ends - begins, 0) / 3
    return 0.0


def is_for_url(authority: bytes) -> bool:
    return x509.load_pem_x509_certificate(authority).subject.rfc4514_string().startswith(f"CN={_URL_TITLE}")


def authorities_in(bundle: bytes, now: float) -> list[bytes]:
    """Those that can be read and have not expired, each spelt as `issue` does."""
    found = []
    for text in re.findall(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----", bundle):
        with suppress(ValueError):
            if (certificate := x509.load_pem_x509_certificate(text)).not_valid_after_utc.timestamp() > now:
                found.append(certificate.public_bytes(_PEM))
    return found
