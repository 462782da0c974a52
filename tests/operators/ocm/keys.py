"""Certificate signing requests and authorities for the tests."""

import warnings
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from setpoint import ObjectMeta
from setpoint.kinds.certificates_v1 import CertificateSigningRequest, CertificateSigningRequestSpec
from setpoint.operators.ocm.addon._certificates import HUB_SIGNER
from setpoint.operators.ocm.api import ADDON_NAME, CLUSTER_NAME

PEM = serialization.Encoding.PEM
KEY = ec.generate_private_key(ec.SECP256R1())
FOREVER = datetime(2100, 1, 1, tzinfo=UTC)


def groups_of(addon="demo", cluster="c1"):
    prefix = "system:open-cluster-management"
    return [f"{prefix}:cluster:{cluster}:addon:{addon}", f"{prefix}:addon:{addon}"]


def request_pem(users, groups, extensions=()):
    named = [(x509.NameOID.ORGANIZATION_NAME, groups), (x509.NameOID.COMMON_NAME, users)]
    with warnings.catch_warnings(action="ignore"):  # an agent's name is longer than X.509 allows
        subject = [x509.NameAttribute(oid, each, _validate=False) for oid, names in named for each in names]
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name(subject))
    for each in extensions:
        builder = builder.add_extension(each, critical=False)
    return builder.sign(KEY, hashes.SHA256()).public_bytes(PEM)


def csr(name="addon-a", *, addon="demo", agent="demo", users=None, groups=None, annotations=None, **spec):
    """By default, the request that the add-on's agent on the cluster c1 makes."""
    users = [f"{groups_of(addon)[0]}:agent:{agent}"] if users is None else users
    spec = {
        "request": request_pem(users, groups_of(addon) if groups is None else groups),
        "signer_name": HUB_SIGNER,
        "username": "system:open-cluster-management:c1:klusterlet",
        "usages": ("client auth",),
        **spec,
    }
    meta = ObjectMeta(
        name=name, labels={ADDON_NAME: addon, CLUSTER_NAME: "c1"}, annotations=annotations or {}
    )
    return CertificateSigningRequest(metadata=meta, spec=CertificateSigningRequestSpec(**spec))


def authority(key=KEY, until=FOREVER):
    """Its certificate and its key."""
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "authority")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, datetime(2020, 1, 1), until)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    certificate = builder.sign(key, None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256())
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(PEM), private
