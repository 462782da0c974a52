"""The default check of an agent's certificate signing request, and the default signer."""

import base64
import re
import secrets
import warnings
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from setpoint.kinds.certificates_v1 import CertificateSigningRequest
from setpoint.operators.ocm.addon._registration import AUTHENTICATED, usual_client
from setpoint.operators.ocm.api import ManagedCluster, ManagedClusterAddOn
from setpoint.operators.ocm.common import needs_extra

if TYPE_CHECKING:
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric.types import CertificateIssuerPrivateKeyTypes

HUB_SIGNER = "kubernetes.io/kube-apiserver-client"
GRPC_SERVER = "system:serviceaccount:open-cluster-management-hub:grpc-server-sa"
CSR_USER = "open-cluster-management.io/csr-user"

# Stricter than any PEM reader, so that the block that is checked here is the one that the hub will sign.
_FIRST_BLOCK = re.compile(
    rb"(?:[^-]*\n)?-----BEGIN CERTIFICATE REQUEST-----\r?\n([A-Za-z0-9+/=\r\n]+\n)"
    rb"-----END CERTIFICATE REQUEST-----(?:\r?\n|\Z)"
)


class Authority(NamedTuple):
    certificate: "x509.Certificate"
    key: "CertificateIssuerPrivateKeyTypes"


def refusal(addon: ManagedClusterAddOn, agent_name: str, csr: CertificateSigningRequest) -> str | None:
    """Why the default check does not agree, or None if it does."""
    agent = usual_client(addon, agent_name)
    if csr.spec.signer_name != HUB_SIGNER:
        return f"its signer is not {HUB_SIGNER}"
    sender = csr.metadata.annotations.get(CSR_USER) if csr.spec.username == GRPC_SERVER else csr.spec.username
    if not (sender or "").startswith(f"system:open-cluster-management:{addon.metadata.namespace}:"):
        return f"its sender is not an agent of the cluster {addon.metadata.namespace}"
    try:
        _, subject = _parsed(csr.spec.request)
    except ValueError as error:
        return str(error)
    from cryptography.x509 import NameOID

    if [each.value for each in subject.get_attributes_for_oid(NameOID.COMMON_NAME)] != [agent.user]:
        return f"its common name is not {agent.user}"
    organizations = {each.value for each in subject.get_attributes_for_oid(NameOID.ORGANIZATION_NAME)}
    if organizations - {AUTHENTICATED} != set(agent.groups):
        return f"its organizations are not {' and '.join(agent.groups)}"
    return None


def default_signer(
    certificate: bytes, key: bytes, lifetime: timedelta
) -> Callable[[ManagedCluster, ManagedClusterAddOn, CertificateSigningRequest], bytes]:
    """A `signer=` that issues client and server certificates. It takes its authority's in PEM."""
    authority = authority_of(certificate, key)
    if not isinstance(lifetime, timedelta) or lifetime <= timedelta():
        raise ValueError("a certificate's lifetime is a timedelta above zero, such as timedelta(hours=24)")
    return lambda cluster, addon, csr: issue(authority, csr.spec.request, lifetime, datetime.now(UTC))


def authority_of(certificate: bytes, key: bytes) -> Authority:
    """Raises `ValueError`, with none of the key in its text."""
    with needs_extra("signing certificates"):
        from cryptography import x509
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
        from cryptography.hazmat.primitives.serialization import load_pem_private_key
    try:
        issuer = x509.load_pem_x509_certificate(certificate)
    except ValueError:
        raise ValueError("the authority's certificate is not a certificate in PEM") from None
    try:
        private = load_pem_private_key(key, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        private = None
    if not isinstance(private, (rsa.RSAPrivateKey, ec.EllipticCurvePrivateKey, ed25519.Ed25519PrivateKey)):
        raise ValueError("the authority's key is not an unencrypted RSA, ECDSA or Ed25519 key in PEM")
    if private.public_key() != issuer.public_key():
        raise ValueError("the authority's key does not belong to its certificate")
    return Authority(issuer, private)


def issue(authority: Authority, request: bytes, lifetime: timedelta, now: datetime) -> bytes:
    """A certificate in PEM for the request's subject, key and names, and for nothing else that it asks."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ed25519
    from cryptography.x509.oid import ExtendedKeyUsageOID

    asked, subject = _parsed(request)
    expiry = authority.certificate.not_valid_after_utc
    if expiry <= now:
        raise ValueError(f"the authority's certificate expired at {expiry:%Y-%m-%dT%H:%M:%SZ}; renew it")
    usage = x509.KeyUsage(
        digital_signature=True,
        key_encipherment=True,
        content_commitment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    purposes = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(authority.certificate.subject)
        .public_key(asked.public_key())
        .serial_number(1 + secrets.randbelow(2**128 - 1))
        .not_valid_before(now)
        .not_valid_after(min(now + lifetime, expiry))
        .add_extension(usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
    )
    for extension in authority.certificate.extensions:
        if isinstance(extension.value, x509.SubjectKeyIdentifier):
            identifier = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
            builder = builder.add_extension(identifier, critical=False)
    allowed = (x509.DNSName, x509.IPAddress, x509.RFC822Name, x509.UniformResourceIdentifier)
    for extension in asked.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName) and (
            names := [each for each in extension.value if isinstance(each, allowed)]
        ):
            builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=not subject)
    digest = None if isinstance(authority.key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    return builder.sign(authority.key, digest).public_bytes(serialization.Encoding.PEM)


def _parsed(request: bytes) -> tuple["x509.CertificateSigningRequest", "x509.Name"]:
    """The request in the first PEM block, and its subject. Raises `ValueError`."""
    with needs_extra("reading certificate signing requests"):
        from cryptography import x509
    block = _FIRST_BLOCK.match(request)
    text = block[1].translate(None, b"\r\n") if block else b""
    try:
        der = base64.b64decode(text, validate=True)
        if base64.b64encode(der) == text:
            parsed = x509.load_der_x509_csr(der)
            with warnings.catch_warnings(action="ignore"):  # an agent's name is longer than X.509's 64
                return parsed, parsed.subject
    except (ValueError, TypeError, x509.InvalidVersion):
        pass
    raise ValueError("the first PEM block of its request is not a CERTIFICATE REQUEST")
