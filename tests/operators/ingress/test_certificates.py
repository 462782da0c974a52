"""The CA and the routers' certificates: their form, their publication, and their renewal in virtual time."""

import asyncio
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from setpoint import replace
from setpoint.kinds.core_v1 import ConfigMap, Event, Secret
from setpoint.operators.ingress import certificates, names
from setpoint.operators.ingress.api import Misconfigured
from tests.operators.ingress.builders import CLUSTER, NAMESPACE, NOW, ic, key, make, simulated

DAY = 24 * 3600


def chain(secret):
    return x509.load_pem_x509_certificates(secret.data["tls.crt"])


def verify(leaf, ca, now):
    verifier = (
        PolicyBuilder().store(Store(chain(ca))).time(now).build_server_verifier(x509.DNSName("a.apps.test"))
    )
    verifier.verify(chain(leaf)[0], [])


def issue(domain="apps.test"):
    ca = certificates.new_ca(NAMESPACE, key(0), NOW)
    return ca, certificates.new_certificate("default", domain, key(1), ca, NOW)


def test_a_routers_certificate_is_followed_by_the_ca_that_vouches_for_it():
    ca, leaf = issue()
    verify(leaf, ca, NOW)
    [authority], (own, follower) = chain(ca), chain(leaf)
    assert follower == authority
    assert [each.subject.rfc4514_string() for each in (authority, own)] == [
        "CN=ingress-operator@1893456000",
        "CN=*.apps.test",
    ]
    assert authority.extensions.get_extension_for_class(x509.BasicConstraints).value.path_length == 0
    assert (own.not_valid_before_utc, own.not_valid_after_utc) == (
        NOW - timedelta(seconds=1),
        NOW + timedelta(days=730),
    )
    assert leaf.data["tls.key"].startswith(b"-----BEGIN RSA PRIVATE KEY-----")
    assert (own.public_key().key_size, own.signature_hash_algorithm.name) == (2048, "sha256")


@pytest.mark.filterwarnings("ignore:Attribute's length")
def test_a_long_domain_gets_its_certificate():
    domain = f"apps.{'a' * 60}.test"
    _, leaf = issue(domain)
    assert chain(leaf)[0].subject.rfc4514_string() == f"CN=*.{domain}"
    assert not certificates.lacks_dns_name(leaf, domain)


def test_a_common_name_without_its_dns_name_is_found_behind_what_cannot_be_read():
    bare = certificates._self_signed(certificates._name("*.apps.test"), key(0), NOW)
    junk = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    secret = replace(issue()[1], data={"tls.crt": junk + certificates._pem(bare)})
    assert [certificates.lacks_dns_name(secret, each) for each in ("apps.test", "other.test")] == [
        True,
        False,
    ]
    assert certificates.renewal_time(secret) is None  # it is a user's


def test_only_pem_is_published_and_a_refusal_quotes_nothing():
    _, leaf = issue()
    as_saved = {
        name: b"Bag Attributes\r\n" + text.replace(b"\n", b"\r\n").strip() for name, text in leaf.data.items()
    }
    value = certificates.published_secret("d", replace(leaf, data=as_saved)).data["d"]
    assert value == as_saved["tls.crt"] + b"\n" + as_saved["tls.key"] + b"\n"
    with pytest.raises(Misconfigured, match="router-certs-default is not published") as refusal:
        certificates.published_secret("d", replace(leaf, data={**leaf.data, "tls.key": b"hunter2"}))
    assert "hunter2" not in str(refusal.value)


def secrets(world):
    return (
        world.get(Secret, names.CA_SECRET, namespace=NAMESPACE),
        world.get(Secret, "router-certs-default", namespace=names.ROUTER_NAMESPACE),
    )


def test_certificates_are_renewed_before_they_expire_and_no_key_changes():
    async def script(world):
        await world.settled()
        first = before = secrets(world)
        for _ in range(2):
            await asyncio.sleep(699 * DAY)
            assert secrets(world) == before
            await asyncio.sleep(DAY + 60)
            ca, leaf = secrets(world)
            verify(leaf, ca, world.now() + timedelta(days=729))
            verify(leaf, before[0], world.now())  # for those who still trust the old one
            assert [each.data["tls.key"] for each in (ca, leaf)] == [each.data["tls.key"] for each in first]
            bundle = world.get(ConfigMap, names.PUBLISHED_BUNDLE, namespace=names.MANAGED_NAMESPACE)
            assert bundle.data["ca-bundle.crt"].encode() == leaf.data["tls.crt"]
            before = ca, leaf

    simulated(objects=CLUSTER, script=script)


def test_a_new_ca_replaces_no_certificate_and_signs_the_next():
    async def script(world):
        await world.settled()
        old_ca, leaf = secrets(world)
        await world.client.delete(old_ca)
        await world.settled()
        assert secrets(world)[1] == leaf
        await world.client.delete(leaf)
        await world.settled()
        ca, leaf = secrets(world)
        assert ca.data != old_ca.data
        verify(leaf, ca, world.now())

    simulated(objects=CLUSTER, script=script)


def test_a_broken_ca_is_reported_and_left_alone():
    broken = make(Secret, names.CA_SECRET, NAMESPACE, data={"tls.key": "aHVudGVyMg=="})

    def is_reported(world):
        ca, leaf = secrets(world)
        assert (ca.data, leaf) == (broken.data, None)
        assert [each for each in world.list(Event) if "router-ca does not hold" in each.message]

    simulated(objects=[*CLUSTER, broken], at_rest=[is_reported])


def test_the_generated_certificate_stays_while_a_misconfigured_router_still_mounts_it():
    async def script(world):
        await world.settled()
        await world.client.create(make(Secret, "mine", names.ROUTER_NAMESPACE))
        spec = {"defaultCertificate": {"name": "mine"}, "tuningOptions": {"clientTimeout": "soon"}}
        await world.client.patch(ic(world), {"spec": spec})
        await world.settled()
        assert secrets(world)[1]
        await world.client.patch(ic(world), {"spec": {"tuningOptions": None}})
        await world.settled()
        assert secrets(world)[1] is None

    simulated(objects=CLUSTER, script=script)


def test_secrets_that_a_user_made_under_the_routers_names_are_not_written_and_outlast_it():
    theirs = [
        make(Secret, name, names.ROUTER_NAMESPACE, data={"tls.key": "aHVudGVyMg=="})
        for name in ("router-certs-default", "router-stats-default")
    ]

    async def script(world):
        await world.settled()
        await world.client.delete(ic(world))
        await world.settled()
        for each in theirs:
            stored = world.get(Secret, each.metadata.name, namespace=names.ROUTER_NAMESPACE)
            assert (stored.data, stored.metadata.owner_references) == (each.data, ())

    simulated(objects=[*CLUSTER, *theirs], script=script)
