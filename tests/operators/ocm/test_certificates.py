"""The default check, which is a security boundary, and the default signer."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from setpoint.operators.ocm.addon import default_signer
from setpoint.operators.ocm.addon._certificates import CSR_USER, GRPC_SERVER, authority_of, issue, refusal
from tests.operators.ocm.keys import KEY, authority, csr, groups_of, request_pem
from tests.operators.ocm.kit import NOW, addon

HERE, EVERYWHERE = groups_of()
USER = f"{HERE}:agent:demo"
SENDER = "system:open-cluster-management:c1:klusterlet"
GOOD, OTHER = request_pem([USER], groups_of()), request_pem(["someone"], ["another-group"])
DAY = timedelta(days=1)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"groups": [EVERYWHERE, "system:authenticated", HERE, HERE]},
        {"username": GRPC_SERVER, "annotations": {CSR_USER: SENDER}},
        {"request": b"a preface\n" + GOOD.replace(b"\n", b"\r\n") + OTHER},
    ],
)
def test_the_agents_own_request_is_agreed_to(changes, recwarn):
    assert len(USER) < 64 < len(f"{USER}-with-a-longer-name")
    assert refusal(addon(), "demo", csr(**changes)) is None
    assert refusal(addon(), "demo-with-a-longer-name", csr(agent="demo-with-a-longer-name")) is None
    assert not recwarn


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"request": b""}, "first PEM block"),
        ({"request": GOOD[:80] + GOOD[145:]}, "first PEM block"),
        ({"request": authority()[0] + GOOD}, "first PEM block"),
        ({"request": GOOD.replace(b"CERTIFICATE", b"NEW CERTIFICATE")}, "first PEM block"),
        # Go's reader would pass over each of these first blocks, and the hub would sign the second.
        ({"request": b" " + GOOD + OTHER}, "first PEM block"),
        ({"request": GOOD.rstrip() + b"x\n" + OTHER}, "first PEM block"),
        ({"request": GOOD.replace(b"\n-----END", b"====\n-----END") + OTHER}, "first PEM block"),
        ({"request": OTHER + GOOD}, "common name"),
        ({"agent": "other"}, "common name"),
        ({"users": []}, "common name"),
        ({"users": [USER, "someone"]}, "common name"),
        ({"users": [USER.replace("c1", "c2")]}, "common name"),
        ({"groups": [HERE]}, "organizations"),
        ({"groups": [HERE, "system:authenticated"]}, "organizations"),
        ({"groups": groups_of(cluster="c2")}, "organizations"),
        ({"groups": [HERE, EVERYWHERE, "system:masters"]}, "organizations"),
        ({"groups": [HERE, EVERYWHERE, "system:authenticated", "more"]}, "organizations"),
        ({"username": None}, "sender"),
        ({"username": SENDER.replace("c1", "c2")}, "sender"),
        ({"username": SENDER.replace("c1", "c10")}, "sender"),
        ({"username": "someone", "annotations": {CSR_USER: SENDER}}, "sender"),
        ({"username": f"{GRPC_SERVER}-2", "annotations": {CSR_USER: SENDER}}, "sender"),
        ({"username": GRPC_SERVER}, "sender"),
        ({"username": GRPC_SERVER, "annotations": {CSR_USER: SENDER.replace("c1", "c10")}}, "sender"),
        ({"signer_name": "kubernetes.io/kubelet-serving"}, "signer"),
        ({"signer_name": "example.com/own"}, "signer"),
    ],
)
def test_each_refusal(changes, why):
    assert why in refusal(addon(), "demo", csr(**changes))


@pytest.mark.parametrize(
    "key", [KEY, rsa.generate_private_key(65537, 2048), ed25519.Ed25519PrivateKey.generate()], ids=type
)
def test_a_certificate_has_the_requests_names_and_nothing_else_that_it_asks(key):
    names = [
        x509.DNSName("agent.example"),
        x509.IPAddress(ip_address("192.0.2.1")),
        x509.RFC822Name("agent@example.com"),
        x509.UniformResourceIdentifier("spiffe://example/agent"),
    ]
    asked = [
        x509.SubjectAlternativeName([*names, x509.RegisteredID(x509.ObjectIdentifier("1.2.3"))]),
        x509.BasicConstraints(ca=True, path_length=None),
        x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CODE_SIGNING]),
        x509.OCSPNoCheck(),
    ]
    issuer, private = authority(key)
    pem = default_signer(issuer, private, DAY)(None, None, csr(request=request_pem(["u"], ["a", "b"], asked)))
    made = x509.load_pem_x509_certificate(pem)
    made.verify_directly_issued_by(x509.load_pem_x509_certificate(issuer))
    assert (made.subject.rfc4514_string(), made.public_key()) == ("CN=u,O=b,O=a", KEY.public_key())
    usage, purposes, constraints, alternatives = (each.value for each in made.extensions)
    assert usage.digital_signature and usage.key_encipherment and not (usage.key_cert_sign or constraints.ca)
    assert list(purposes) == [x509.ExtendedKeyUsageOID.SERVER_AUTH, x509.ExtendedKeyUsageOID.CLIENT_AUTH]
    assert list(alternatives) == names and 0 < made.serial_number < 2**128
    assert (
        made.not_valid_before_utc <= datetime.now(UTC)
        and made.not_valid_after_utc == made.not_valid_before_utc + DAY
    )


def test_a_certificate_never_outlasts_its_authority():
    issuer = authority_of(*authority(until=NOW + DAY))
    assert x509.load_pem_x509_certificate(issue(issuer, GOOD, 9 * DAY, NOW)).not_valid_after_utc == NOW + DAY
    with pytest.raises(ValueError, match="expired at 2030-01-02"):
        issue(issuer, GOOD, DAY, NOW + DAY)


def test_an_authority_that_cannot_sign_is_refused_at_once():
    certificate, key = authority()
    for arguments, why in (
        ((key, key, DAY), "certificate is not"),
        ((certificate, certificate, DAY), "key is not"),
        ((certificate, authority(ed25519.Ed25519PrivateKey.generate())[1], DAY), "does not belong"),
        ((certificate, key, 24), "is a timedelta"),
    ):
        with pytest.raises(ValueError, match=why):
            default_signer(*arguments)
