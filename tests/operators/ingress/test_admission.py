from datetime import timedelta

import pytest

from setpoint import Condition, from_dict, replace, to_dict
from setpoint.operators.ingress.admission import admit, domain_of, held_domains, is_admitted
from setpoint.operators.ingress.api import PublishingStrategy
from setpoint.operators.ingress.config_api import DNSSpec, Infrastructure, IngressConfig
from setpoint.operators.ingress.platform import Platform, platform_of
from setpoint.operators.ingress.strategy import default_spec, effective_strategy
from tests.operators.ingress.builders import NOW, PLATFORM, admitted, balanced, edited, ingress_controller

HOST = {"protocol": "TCP", "httpPort": 80, "httpsPort": 443, "statsPort": 1936}
BALANCER = {"scope": "External", "dnsManagementPolicy": "Managed"}


def effective(given, recorded=None, platform=PLATFORM, domain="apps.test"):
    given, recorded = (each and from_dict(PublishingStrategy, each) for each in (given, recorded))
    return to_dict(effective_strategy(given, recorded, domain, platform))


@pytest.mark.parametrize(
    ("given", "defaults"),
    [
        (None, {"type": "HostNetwork", "hostNetwork": HOST}),
        (
            {"type": "HostNetwork", "hostNetwork": {"httpPort": 0, "httpsPort": 8443, "protocol": ""}},
            {"hostNetwork": HOST | {"httpsPort": 8443}},
        ),
        ({"type": "NodePortService"}, {"nodePort": {"protocol": "TCP"}}),
        ({"type": "Private"}, {"private": {"protocol": "TCP"}}),
        ({"type": "Private", "private": {"protocol": "PROXY"}}, {}),
        ({"type": "LoadBalancerService"}, {"loadBalancer": BALANCER}),
        (
            {
                "type": "LoadBalancerService",
                "loadBalancer": {"scope": "Internal", "providerParameters": {"type": "Azure"}},
            },
            {"loadBalancer": BALANCER | {"scope": "Internal", "providerParameters": {"type": "Azure"}}},
        ),
    ],
)
def test_a_strategy_gets_its_defaults(given, defaults):
    assert effective(given) == (given or {}) | defaults


def test_parameters_follow_the_spec_but_the_type_does_not():
    recorded = {"type": "HostNetwork", "hostNetwork": HOST | {"httpPort": 8080}}
    assert effective({"type": "HostNetwork"}, recorded)["hostNetwork"] == HOST
    assert effective({"type": "Private"}, recorded) == recorded
    moved = effective({"type": "Private", "hostNetwork": {"httpPort": 81}}, recorded)
    assert moved == {"type": "HostNetwork", "hostNetwork": HOST | {"httpPort": 81}}


def test_the_domain_is_the_recorded_one_then_the_specs_then_the_clusters():
    assert domain_of(ingress_controller(), Platform(domain="")) is None
    assert domain_of(ingress_controller(domain=""), PLATFORM) == "apps.test"
    ic = admitted(ingress_controller(domain="own.test"))
    assert domain_of(edited(ic, {"spec": {"domain": "new.test"}}), PLATFORM) == "own.test"


@pytest.mark.parametrize(
    ("domain", "rival", "verdict"),
    [
        ("a.test", None, ("True", "Valid", None)),
        ("a.test", "other", ("False", "Invalid", "conflicts with: other")),
        (None, None, ("False", "Invalid", "domain is required")),
    ],
)
def test_the_verdict_comes_with_the_recorded_fields(domain, rival, verdict):
    ic = edited(ingress_controller(), {"metadata": {"generation": 3}})
    ic = replace(ic, status=admit(ic, Platform(domain=domain), rival, NOW, fips=False))
    [condition] = ic.status.conditions
    assert (condition.status, condition.reason, condition.message) == verdict
    assert (ic.status.domain, ic.status.observed_generation) == (domain, 3)
    assert ic.status.endpoint_publishing_strategy.type == "HostNetwork"
    assert is_admitted(ic) == bool(held_domains(ic)) == (verdict[0] == "True")


def test_a_new_generation_needs_admission_but_keeps_its_domain():
    ic = edited(admitted(ingress_controller()), {"metadata": {"generation": 2}})
    assert (is_admitted(ic), held_domains(ic)) == (False, ("apps.test",))


def test_admitting_again_keeps_times_and_other_conditions():
    ic = admitted(ingress_controller())
    status = replace(ic.status, conditions=(Condition(type="Theirs", status="True"), *ic.status.conditions))
    assert admit(replace(ic, status=status), PLATFORM, None, NOW + timedelta(hours=1), fips=False) == status


@pytest.mark.parametrize(
    ("placement", "control_plane", "infrastructure", "replicas"),
    [
        (None, "SingleReplica", "HighlyAvailable", 2),
        ("Workers", "HighlyAvailable", "SingleReplica", 1),
        ("ControlPlane", "SingleReplica", "HighlyAvailable", 1),
        ("ControlPlane", "HighlyAvailable", "SingleReplica", 2),
        (None, None, None, 2),
    ],
)
def test_the_placement_chooses_the_topology(placement, control_plane, infrastructure, replicas):
    base = {"metadata": {"name": "cluster"}, "spec": {}}
    topologies = {"controlPlaneTopology": control_plane, "infrastructureTopology": infrastructure}
    platform = platform_of(
        from_dict(IngressConfig, base | {"status": {"defaultPlacement": placement}}),
        from_dict(Infrastructure, base | {"status": topologies}),
    )
    assert platform.default_replicas == replicas


def custom(version, *ciphers):
    return {
        "tlsSecurityProfile": {"type": "Custom", "custom": {"minTLSVersion": version, "ciphers": ciphers}}
    }


def patterns(*given):
    return {"clientTLS": {"allowedSubjectPatterns": given}}


@pytest.mark.parametrize(
    ("spec", "fips", "faults"),
    [
        (custom("VersionTLS12", "!aNULL", "AES128-SHA"), True, []),
        (patterns(r"\pL+", "(?i)ou=ops", r"(?P<n>a)\z"), False, []),
        ({"tlsSecurityProfile": {"type": "Custom"}}, False, ["custom is required"]),
        (custom(None), False, ["minTLSVersion must be", "ciphers is empty"]),
        (custom("VersionTLS12", "!!a1", "A B", "AES128-SHA"), False, ["'!!a1', 'A B'"]),
        (custom("VersionTLS12", "TLS_AES_128_GCM_SHA256"), False, ["only TLS 1.3"]),
        (custom("VersionTLS13", "AES128-SHA"), False, ["no TLS 1.3 suite, which"]),
        (custom("VersionTLS13", "TLS_CHACHA20_POLY1305_SHA256"), True, ["FIPS"]),
        (
            {"tuningOptions": {"headerBufferMaxRewriteBytes": 32768}, **patterns("a", "(?=b)", r"(c)\1")},
            False,
            ["headerBufferBytes (32768)", "Patterns[1]", "Patterns[2]"],
        ),
    ],
)
def test_a_rejection_names_every_fault(spec, fips, faults, capfd):
    [verdict] = admit(ingress_controller(**spec), PLATFORM, None, NOW, fips=fips).conditions
    assert verdict.status == str(not faults)
    assert [each for each in faults if each not in verdict.message] == []
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("type", "dns", "domain", "policy"),
    [
        ("AWS", None, "other.test", "Managed"),
        ("AWS", DNSSpec(base_domain="c.test."), "apps.c.test", "Managed"),
        ("GCP", DNSSpec(base_domain="c.test"), "apps.xc.test", "Unmanaged"),
        ("Azure", DNSSpec(base_domain="c.test"), "other.test", "Managed"),
        ("Azure", DNSSpec(), "apps.c.test", "Unmanaged"),
        ("OpenStack", None, "apps.c.test", "Unmanaged"),
    ],
)
def test_dns_is_unmanaged_where_it_cannot_be_managed(type, dns, domain, policy):
    found = effective(balanced(), platform=Platform(type=type, dns=dns), domain=domain)
    assert found["loadBalancer"]["dnsManagementPolicy"] == policy


def test_the_clusters_choice_of_nlb_counts_only_at_first():
    prefers_nlb = Platform(type="AWS", default_aws_type="NLB")
    nlb = {"type": "NLB", "networkLoadBalancer": {"protocol": "PROXY"}}
    assert effective(None, platform=prefers_nlb)["loadBalancer"]["providerParameters"]["aws"] == nlb
    assert default_spec(prefers_nlb).load_balancer.aws.type == "NLB"
    classic = effective(None, platform=Platform(type="AWS"))
    assert effective(None, classic, prefers_nlb) == classic
    assert effective(None, {"type": "LoadBalancerService"}, prefers_nlb) == classic


def test_an_nlb_from_before_the_protocol_field_gets_none():
    old = balanced(aws={"type": "NLB"})
    aws = effective(old, old, Platform(type="AWS"))["loadBalancer"]["providerParameters"]["aws"]
    assert aws["networkLoadBalancer"] == {}


def test_a_record_without_its_load_balancer_is_admitted_again():
    ic = admitted(ingress_controller(strategy=balanced()))
    assert not is_admitted(edited(ic, {"status": {"endpointPublishingStrategy": {"loadBalancer": None}}}))
