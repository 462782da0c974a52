from datetime import timedelta

import pytest

from setpoint import Condition, from_dict, replace, to_dict
from setpoint.operators.ingress.admission import (
    admit,
    admitted_router,
    domain_of,
    effective_strategy,
    held_domains,
)
from setpoint.operators.ingress.api import Infrastructure, IngressConfig, PublishingStrategy
from setpoint.operators.ingress.platform import Platform, platform_of
from tests.operators.ingress.builders import NOW, PLATFORM, admitted, edited, ingress_controller

HOST = {"protocol": "TCP", "httpPort": 80, "httpsPort": 443, "statsPort": 1936}
BALANCER = {"scope": "External", "dnsManagementPolicy": "Managed"}


def effective(given, recorded=None):
    return to_dict(
        effective_strategy(*(each and from_dict(PublishingStrategy, each) for each in (given, recorded)))
    )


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
                "loadBalancer": {"scope": "Internal", "providerParameters": {"a": 1}},
            },
            {"loadBalancer": BALANCER | {"scope": "Internal", "providerParameters": {"a": 1}}},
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
    ic = replace(ic, status=admit(ic, domain, rival, NOW))
    [condition] = ic.status.conditions
    assert (condition.status, condition.reason, condition.message) == verdict
    assert (ic.status.domain, ic.status.observed_generation) == (domain, 3)
    assert ic.status.endpoint_publishing_strategy.type == "HostNetwork"
    assert bool(admitted_router(ic)) == bool(held_domains(ic)) == (verdict[0] == "True")


def test_a_new_generation_needs_admission_but_keeps_its_domain():
    ic = edited(admitted(ingress_controller()), {"metadata": {"generation": 2}})
    assert (admitted_router(ic), held_domains(ic)) == (None, ("apps.test",))


def test_admitting_again_keeps_times_and_other_conditions():
    ic = admitted(ingress_controller())
    status = replace(ic.status, conditions=(Condition(type="Theirs", status="True"), *ic.status.conditions))
    assert admit(replace(ic, status=status), "apps.test", None, NOW + timedelta(hours=1)) == status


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
