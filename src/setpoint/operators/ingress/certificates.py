"""The operator's CA, the certificates that it signs for routers, and what is published of them.

A renewal keeps the key and the subject, so whoever trusts the old certificate accepts what the new one signs.
No message here quotes what a Secret holds.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from setpoint import ObjectMeta, replace
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.operators.ingress import names
from setpoint.operators.ingress.api import Misconfigured

Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

VALIDITY = timedelta(days=730)
RENEWAL = timedelta(days=30)
"""How long before its end a certificate is renewed."""

_CA_PREFIX = "ingress-operator@"
_PEM_BLOCK = re.compile(
    rb"^-----BEGIN ([^\r\n-]+)-----[ \t\r]*\n(?:[\w-]+:.*\n)*[A-Za-z0-9+/=\s]*-----END \1-----[ \t\r]*$", re.M
)

# A wildcard of a long domain exceeds the 64 characters of RFC 5280, here as with the Go operator.
warnings.filterwarnings("ignore", "Attribute's length must be", module=re.escape(__name__))


def new_key() -> rsa.RSAPrivateKey:
    """Slow enough to need a thread."""
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def new_ca(namespace: str, key: Key, now: datetime) -> Secret:
    certificate = _self_signed(_name(f"{_CA_PREFIX}{int(now.timestamp())}"), key, now)
    return _secret(names.CA_SECRET, namespace, _pem(certificate), key)


def renewed_ca(ca: Secret, now: datetime) -> Secret:
    certificate, key = _pair(ca)
    identifier = _key_identifier(certificate)
    return replace(
        ca, data={**ca.data, "tls.crt": _pem(_self_signed(certificate.subject, key, now, identifier))}
    )


def new_certificate(ic_name: str, domain: str, key: Key, ca: Secret, now: datetime) -> Secret:
    chain = _signed(domain, key, ca, now)
    return _secret(names.generated_certificate(ic_name), names.ROUTER_NAMESPACE, chain, key)


def renewed_certificate(stored: Secret, domain: str, ca: Secret, now: datetime) -> Secret:
    return replace(stored, data={**stored.data, "tls.crt": _signed(domain, _pair(stored)[1], ca, now)})


def renewal_time(secret: Secret, ca: Secret | None = None) -> datetime | None:
    """When the first certificate of the chain nears its end. None for a Secret that a user has filled."""
    chain = list(_certificates(secret))
    if not chain:
        return None
    issuer = chain[0].issuer
    is_by_ca = ca is not None and any(each.subject == issuer for each in _certificates(ca))
    if not is_by_ca and not any(each.startswith(_CA_PREFIX) for each in _common_names(issuer)):
        return None
    # A renewal cannot help with the end of a CA that is a user's own.
    ours = [each for each in chain[1:] if any(n.startswith(_CA_PREFIX) for n in _common_names(each.subject))]
    return min(each.not_valid_after_utc for each in (chain[0], *ours)) - RENEWAL


def lacks_dns_name(secret: Secret, domain: str) -> bool:
    """Whether a certificate relies on its common name, which clients no longer look at."""
    wildcard = f"*.{domain}"
    return any(
        wildcard in _common_names(each.subject) and wildcard not in _dns_names(each)
        for each in _certificates(secret)
    )


def published_bundle(secret: Secret) -> ConfigMap:
    return ConfigMap(
        metadata=ObjectMeta(name=names.PUBLISHED_BUNDLE, namespace=names.MANAGED_NAMESPACE),
        data={"ca-bundle.crt": secret.data.get("tls.crt", b"").decode(errors="replace")},
    )


def published_secret(domain: str, secret: Secret) -> Secret:
    parts = (secret.data.get(key, b"") for key in ("tls.crt", "tls.key"))
    value = b"".join(part if part.endswith(b"\n") or not part else part + b"\n" for part in parts)
    blocks = list(_PEM_BLOCK.finditer(value))
    if len(blocks) < 2 or value[blocks[-1].end() :].strip():
        raise Misconfigured(f"{_describe(secret)} is not published: its tls.crt and tls.key must both be PEM")
    meta = ObjectMeta(name=names.PUBLISHED_SECRET, namespace=names.MANAGED_NAMESPACE)
    return Secret(metadata=meta, type="Opaque", data={domain: value})


def _describe(secret: Secret) -> str:
    return f"Secret {secret.metadata.namespace}/{secret.metadata.name}"


def _secret(name: str, namespace: str, chain: bytes, key: Key) -> Secret:
    text = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    meta = ObjectMeta(name=name, namespace=namespace)
    return Secret(metadata=meta, type="kubernetes.io/tls", data={"tls.crt": chain, "tls.key": text})


def _pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def _certificates(secret: Secret) -> Iterator[x509.Certificate]:
    """Those of `tls.crt` that can be read."""
    for block in _PEM_BLOCK.finditer(secret.data.get("tls.crt", b"")):
        with suppress(ValueError, x509.InvalidVersion):
            yield x509.load_pem_x509_certificate(block[0])


def _pair(secret: Secret) -> tuple[x509.Certificate, Key]:
    certificate, key = next(_certificates(secret), None), _load_key(secret.data.get("tls.key", b""))
    if certificate is None or key is None or certificate.public_key() != key.public_key():
        raise Misconfigured(
            f"{_describe(secret)} does not hold a certificate and its RSA or EC key; delete it to start anew"
        )
    return certificate, key


@lru_cache(maxsize=4)  # checking an RSA key takes about as long as making one
def _load_key(text: bytes) -> Key | None:
    try:
        key = serialization.load_pem_private_key(text, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None
    return key if isinstance(key, Key) else None


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name, _validate=False)])


def _common_names(name: x509.Name) -> list[str]:
    return [str(each.value) for each in name.get_attributes_for_oid(NameOID.COMMON_NAME)]


def _dns_names(certificate: x509.Certificate) -> list[str]:
    try:
        found = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except (x509.ExtensionNotFound, x509.DuplicateExtension, ValueError):
        return []
    return found.value.get_values_for_type(x509.DNSName)


def _key_identifier(certificate: x509.Certificate) -> x509.SubjectKeyIdentifier:
    try:
        return certificate.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    except x509.ExtensionNotFound:
        return x509.SubjectKeyIdentifier.from_public_key(certificate.public_key())


def _builder(
    subject: x509.Name, issuer: x509.Name, key: Key, now: datetime, *, is_ca: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_encipherment=True,
        key_cert_sign=is_ca,
        content_commitment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(seconds=1))
        .not_valid_after(now + VALIDITY)
        .add_extension(usage, critical=True)
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=0 if is_ca else None), critical=True)
    )


def _self_signed(
    subject: x509.Name, key: Key, now: datetime, identifier: x509.SubjectKeyIdentifier | None = None
) -> x509.Certificate:
    identifier = identifier or x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    builder = _builder(subject, subject, key, now, is_ca=True).add_extension(identifier, critical=False)
    return builder.sign(key, hashes.SHA256())


def _signed(domain: str, key: Key, ca: Secret, now: datetime) -> bytes:
    """The certificate, followed by the CA's."""
    if not domain.isascii():
        raise Misconfigured(f"no certificate can name the domain {domain!r}; write spec.domain in Punycode")
    authority, authority_key = _pair(ca)
    builder = _builder(_name(f"*.{domain}"), authority.subject, key, now, is_ca=False)
    for extension in (
        x509.SubjectAlternativeName([x509.DNSName(f"*.{domain}")]),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(_key_identifier(authority)),
    ):
        builder = builder.add_extension(extension, critical=False)
    return _pem(builder.sign(authority_key, hashes.SHA256())) + _pem(authority)
