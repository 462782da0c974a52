"""Load balancers and DNS records, as pure functions."""

import pytest

from setpoint import find_condition, replace
from setpoint.kinds.core_v1 import Event
from setpoint.operators.ingress import dns, load_balancer
from setpoint.operators.ingress.api import IngressControllerStatus
from setpoint.operators.ingress.config_api import CloudStatus, DNSSpec, Zone
from setpoint.operators.ingress.load_balancer import AUTO_DELETE, INTERNAL, RANGES
from setpoint.operators.ingress.services import exposures, router_service
from setpoint.operators.ingress.strategy import storable
from tests.operators.ingress.builders import NOW, PLATFORM, balanced, edited, make, router, verdicts

A = "service.beta.kubernetes.io/aws-load-balancer-"
ZONES = DNSSpec(
    base_domain="test", public_zone=Zone(id="public"), private_zone=Zone(tags={"Name": "private"})
)


def on(platform, *args, annotations=None, **strategy):
    cluster = PLATFORM._replace(type=platform, dns=ZONES)
    return router(strategy=balanced(*args, **strategy), platform=cluster, annotations=annotations)


def service(ours, stored=None):
    return router_service(stored, exposures(ours)[-1], ours)


def progressing(ours, stored):
    return find_condition(load_balancer.conditions(ours, stored, None), "LoadBalancerProgressing")


@pytest.mark.parametrize("platform", INTERNAL)
def test_an_internal_one_is_so_from_the_start_and_a_change_of_scope_is_made_or_reported(platform):
    name, value = INTERNAL[platform]
    stored = service(on(platform, "Internal", ["10.0.0.0/8"]))
    assert (stored.metadata.annotations[name], stored.spec.load_balancer_source_ranges) == (
        value,
        ("10.0.0.0/8",),
    )
    external = on(platform, "External", ["10.0.0.0/8"])
    is_fixed = platform not in ("Azure", "GCP")
    assert (service(external, stored).metadata.annotations.get(name) == value) == is_fixed
    found = progressing(external, service(external, stored))
    assert ("is Internal, and External is wanted" in found.message) == is_fixed
    assert ("delete svc/router-default" in found.message) == is_fixed
    assert not load_balancer.is_to_be_replaced(external, stored)
    assert (
        load_balancer.is_to_be_replaced(external._replace(annotations={AUTO_DELETE: ""}), stored) == is_fixed
    )


def test_dropping_the_ranges_opens_nothing_up():
    ours = on("AWS")
    by_field = service(on("AWS", ranges=["10.0.0.0/8"]))
    by_annotation = edited(service(ours), {"metadata": {"annotations": {RANGES: "10.0.0.0/8, junk"}}})
    for stored in (by_field, by_annotation):
        assert service(ours, stored) == stored
        assert (
            verdicts(load_balancer.conditions(ours, stored, None))["EvaluationConditionsDetected"][0]
            == "True"
        )
        assert load_balancer.observed_strategy(ours, stored).load_balancer.allowed_source_ranges == (
            "10.0.0.0/8",
        )
    assert service(on("AWS", ranges=["10.0.0.0/8"]), by_annotation) == by_field


def test_the_proxy_protocol_follows_the_load_balancer_that_is_there():
    classic, wants_nlb = (
        service(on("AWS")),
        on("AWS", aws={"type": "NLB", "networkLoadBalancer": {"protocol": "TCP"}}),
    )
    assert service(wants_nlb, classic).metadata.annotations[A + "proxy-protocol"] == "*"
    assert [load_balancer.sends_proxy(wants_nlb, each) for each in (classic, service(wants_nlb))] == [
        True,
        False,
    ]


def test_neither_the_old_spelling_of_internal_nor_the_order_of_subnets_replaces_a_load_balancer():
    aws = {"type": "Classic", "classicLoadBalancer": {"subnets": {"ids": ["subnet-1"], "names": ["a"]}}}
    ours = on("AWS", "Internal", aws=aws, annotations={AUTO_DELETE: ""})
    old = {A + "internal": "0.0.0.0/0", A + "subnets": "a, subnet-1", A + "healthcheck-timeout": "9"}
    stored = edited(service(ours), {"metadata": {"annotations": old}})
    assert not load_balancer.is_to_be_replaced(ours, stored)
    assert progressing(ours, stored).status == "False"
    assert service(ours, stored).metadata.annotations.items() >= (old | {A + "internal": "true"}).items()


def test_an_internal_record_is_stored_without_the_public_addresses_that_the_crd_refuses():
    public = service(
        on("AWS", aws={"type": "NLB", "networkLoadBalancer": {"eipAllocations": ["eipalloc-1"]}})
    )
    seen = load_balancer.observed_strategy(on("AWS", "Internal", aws={"type": "NLB"}), public)
    stored = storable(IngressControllerStatus(endpoint_publishing_strategy=seen)).endpoint_publishing_strategy
    assert [each.load_balancer.nlb.eip_allocations for each in (seen, stored)] == [("eipalloc-1",), ()]


def test_only_the_service_controllers_failures_count():
    def failure(component):
        fields = {"reason": "SyncLoadBalancerFailed", "message": "quota", "source": {"component": component}}
        return load_balancer.failure_in(make(Event, "e", involvedObject={"uid": "1"}, **fields))

    assert [failure("service-controller"), failure("other")] == [("1", "", "quota"), None]


def record(ours, **address):
    stored = edited(service(ours), {"status": {"loadBalancer": {"ingress": [address]}}})
    made = dns.wildcard_record(ours, "ns", stored)
    return made and edited(made, {"metadata": {"generation": 1, "creationTimestamp": "2030-01-01T00:00:00Z"}})


def published(made, platform, claims=()):
    return replace(made, status=dns.record_status(made, claims, platform, NOW))


def reasons(made):
    return [each.conditions[0].reason for each in made.status.zones]


def test_a_record_needs_exactly_one_sort_of_address():
    ours = on("BareMetal")
    assert [record(ours), record(ours, ip="192.0.2.1", hostname="lb.test")] == [None, None]
    assert [
        record(ours, ip="192.0.2.1").spec.record_type,
        record(ours, hostname="lb.test").spec.record_type,
    ] == ["A", "CNAME"]


@pytest.mark.parametrize(
    ("changes", "reason", "ready"),
    [
        ({"type": "BareMetal"}, "ProviderSuccess", "NoFailedZones"),
        ({"type": "IBMCloud"}, "ProviderSuccess", "NoFailedZones"),
        ({"type": "IBMCloud", "cloud": CloudStatus(cis_instance_crn="a")}, "ProviderError", "FailedZones"),
        ({"type": "GCP"}, "ProviderError", "FailedZones"),
    ],
)
def test_a_record_is_published_only_where_no_cloud_must_be_called(changes, reason, ready):
    ours = on("BareMetal")
    made = published(record(ours, ip="192.0.2.1"), ours.platform._replace(**changes))
    assert (reasons(made), verdicts(dns.conditions(ours, made))["DNSReady"][1]) == ([reason] * 2, ready)


def test_a_zone_that_the_cluster_no_longer_names_stays_and_does_not_count():
    ours = on("AWS")
    made = published(record(ours, ip="192.0.2.1"), ours.platform)
    moved = ours._replace(platform=PLATFORM._replace(dns=DNSSpec(public_zone=Zone(id="new"))))
    made = published(made, moved.platform)
    assert reasons(made) == ["ProviderError", "ProviderError", "ProviderSuccess"]
    assert verdicts(dns.conditions(moved, made))["DNSReady"][0] == "True"


def test_what_the_go_operator_published_stands_until_it_changes_and_is_named_when_left_behind():
    aws = on("AWS")
    theirs = published(record(aws, ip="192.0.2.1"), on("BareMetal").platform)
    assert published(theirs, aws.platform) == theirs
    changed = published(edited(theirs, {"metadata": {"generation": 2}}), aws.platform)
    assert reasons(changed) == ["ProviderError"] * 2
    for each in (theirs, changed, published(changed, aws.platform)):
        assert "*.apps.test. for 192.0.2.1 is left in the zone Name=private, public" in dns.left_behind(
            each, aws.platform
        )
    assert dns.left_behind(published(record(aws, ip="192.0.2.1"), aws.platform), aws.platform) is None


def test_an_older_record_keeps_its_name():
    ours = on("BareMetal")
    made = record(ours, ip="192.0.2.1")
    assert reasons(published(made, ours.platform, [(NOW, "a", "z")])) == ["DomainAlreadyInUse"] * 2
    assert reasons(published(made, ours.platform, [(NOW, "z", "a")])) == ["ProviderSuccess"] * 2
