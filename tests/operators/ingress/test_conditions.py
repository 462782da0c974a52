from datetime import timedelta

import pytest

from setpoint import Condition, find_condition, replace
from setpoint.operators.ingress.api import IngressControllerStatus
from setpoint.operators.ingress.conditions import Observed, router_status
from setpoint.operators.ingress.names import OWNER_LABEL, POD_LABEL
from setpoint.operators.ingress.services import exposures, if_ours, router_service
from tests.operators.ingress.builders import NOW, deployment, edited, router, verdicts

AVAILABLE = {"type": "Available", "status": "True"}
FINISHED = {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}


def status(
    counts=(2, 2, 2, 2), *, strategy="Private", service=None, stored=None, seconds=0, pace=None, **changes
):
    want, have, updated, available = counts
    ours = router(strategy=strategy, replicas=want)
    reported = {"replicas": have, "updatedReplicas": updated, "availableReplicas": available}
    reported |= {"observedGeneration": 1, "conditions": [AVAILABLE, FINISHED], **changes}
    patch = {
        "metadata": {"generation": 1},
        "spec": {"strategy": {"rollingUpdate": pace or {}}},
        "status": reported,
    }
    made = edited(deployment(ours), patch)
    balancer = None if service is None else edited(router_service(None, exposures(ours)[-1], ours), service)
    now = NOW + timedelta(seconds=seconds)
    return router_status(
        stored or IngressControllerStatus(), ours, Observed(made, if_ours(balancer, ours.name)), now
    )


def verdict(type, *args, **options):
    return verdicts(status(*args, **options)[0].conditions)[type]


def test_a_healthy_router():
    healthy, timer = status()
    assert (healthy.available_replicas, healthy.selector, timer) == (2, f"{POD_LABEL}=default", None)
    assert verdicts(healthy.conditions) == {
        "DeploymentAvailable": ("True", "DeploymentAvailable"),
        "DeploymentReplicasMinAvailable": ("True", "DeploymentMinimumReplicasMet"),
        "DeploymentReplicasAllAvailable": ("True", "DeploymentReplicasAvailable"),
        "DeploymentRollingOut": ("False", "DeploymentNotRollingOut"),
        "LoadBalancerManaged": ("False", "EndpointPublishingStrategyExcludesManagedLoadBalancer"),
        "LoadBalancerProgressing": ("False", "LoadBalancerNotProgressing"),
        "EvaluationConditionsDetected": ("False", "NoEvaluationCondition"),
        "DNSManaged": ("False", "NoDNSZones"),
        "Upgradeable": ("True", "Upgradeable"),
        "Available": ("True", None),
        "Progressing": ("False", None),
        "Degraded": ("False", None),
    }


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("False", ("False", "DeploymentUnavailable")),
        ("Unknown", ("Unknown", "DeploymentAvailabilityUnknown")),
        (None, ("Unknown", "DeploymentAvailabilityUnknown")),
    ],
)
def test_an_unavailable_deployment(theirs, ours):
    conditions = [AVAILABLE | {"status": theirs}] if theirs else []
    assert verdict("DeploymentAvailable", conditions=conditions) == ours
    assert verdict("Available", conditions=conditions) == ("False", "IngressControllerUnavailable")


@pytest.mark.parametrize(
    ("want", "unavailable", "surge", "needed"),
    [
        (2, "50%", "25%", 1),
        (2, "25%", 0, 1),
        (1, "25%", "25%", 1),
        (1, "25%", 0, 0),
        (7, "25%", 0, 6),
        (5, 2, 0, 3),
    ],
)
def test_the_minimum_follows_the_deployments_pace(want, unavailable, surge, needed):
    pace = {"maxUnavailable": unavailable, "maxSurge": surge}
    met = [
        verdict("DeploymentReplicasMinAvailable", (want, want, want, available), pace=pace)[0] == "True"
        for available in range(want + 1)
    ]
    assert met == [available >= needed for available in range(want + 1)]


@pytest.mark.parametrize(
    ("counts", "changes", "reason"),
    [
        ((2, 2, 1, 2), {}, "DeploymentRollingOut"),
        ((2, 3, 2, 2), {}, "ReplicasStabilizing"),
        ((2, 2, 2, 1), {}, "PodsStarting"),
        ((2, 2, 2, 1), {"observedGeneration": None}, "DeploymentRollingOut"),
        ((2, 3, 2, 2), {"conditions": [FINISHED | {"reason": "ReplicaSetUpdated"}]}, "DeploymentRollingOut"),
        ((2, 3, 3, 2), {}, "DeploymentRollingOut"),
        ((2, None, None, None), {}, "DeploymentRollingOut"),
    ],
)
def test_only_a_real_rollout_is_progressing(counts, changes, reason):
    assert verdict("DeploymentRollingOut", counts, **changes) == ("True", reason)
    assert verdict("Progressing", counts, **changes)[0] == str(reason == "DeploymentRollingOut")


def address(**ingress):
    return {"status": {"loadBalancer": {"ingress": [ingress]}}}


@pytest.mark.parametrize(
    ("service", "ready"),
    [
        (None, ("False", "ServiceNotFound")),
        (
            address(ip="192.0.2.1") | {"metadata": {"labels": {OWNER_LABEL: "x"}}},
            ("False", "ServiceNotFound"),
        ),
        ({}, ("False", "LoadBalancerPending")),
        (address(), ("False", "LoadBalancerPending")),
        (address(ip="192.0.2.1"), ("True", "LoadBalancerProvisioned")),
        (address(hostname="lb.test"), ("True", "LoadBalancerProvisioned")),
    ],
)
def test_a_load_balancer_needs_an_address(service, ready):
    found = verdicts(status(strategy="LoadBalancerService", service=service)[0].conditions)
    assert found["LoadBalancerManaged"] == ("True", "WantedByEndpointPublishingStrategy")
    assert (found["LoadBalancerReady"], found["Available"][0]) == (ready, ready[0])


def test_each_grace_period_ends_in_turn_and_only_those_that_have_are_named():
    order = ["DeploymentAvailable", "DeploymentReplicasMinAvailable", "LoadBalancerReady"]
    order.append("DeploymentReplicasAllAvailable")
    stored = None
    for seconds, overdue, left in [
        (0, 0, 30),
        (29.5, 0, 0.5),
        (30, 1, 30),
        (60, 2, 30),
        (90, 3, 3510),
        (3600, 4, None),
    ]:
        options = {"strategy": "LoadBalancerService", "conditions": [], "stored": stored, "seconds": seconds}
        stored, timer = status((2, 2, 2, 0), **options)
        degraded = find_condition(stored.conditions, "Degraded")
        assert (degraded.status, timer) == (str(overdue > 0), left)
        assert [type for type in order if f"{type}=" in (degraded.message or "")] == order[:overdue]
    cause = (
        "DeploymentReplicasAllAvailable=False (DeploymentReplicasNotAvailable: 0/2 of replicas are available)"
    )
    assert cause in degraded.message
    assert degraded.reason == "DegradedConditions"


def test_unknown_conditions_and_unchanged_times_are_kept():
    first = status()[0]
    stored = replace(first, conditions=(Condition(type="Theirs", status="False"), *first.conditions))
    assert status(stored=stored, seconds=9999) == (stored, None)


def test_a_stray_load_balancer_condition_does_not_count_without_a_load_balancer():
    stray = Condition(type="LoadBalancerReady", status="False", last_transition_time=NOW)
    found = verdicts(status(stored=IngressControllerStatus(conditions=[stray]), seconds=9999)[0].conditions)
    assert (found["Available"][0], found["Degraded"][0]) == ("True", "False")


def test_the_tls_profile_is_that_of_a_finished_rollout():
    assert status((2, 3, 2, 2))[0].tls_profile is None
    profile = status()[0].tls_profile
    assert (profile.min_tls_version, profile.ciphers[-1]) == ("VersionTLS12", "TLS_CHACHA20_POLY1305_SHA256")


def test_a_failing_canary_degrades_the_default_after_a_minute_and_leaves_it_available():
    failing = Condition(type="CanaryChecksSucceeding", status="False", last_transition_time=NOW)
    stored = IngressControllerStatus(conditions=[failing])
    assert status(stored=stored, seconds=45)[1] == 15
    found = verdicts(status(stored=stored, seconds=60)[0].conditions)
    assert (found["Available"][0], found["Degraded"][0]) == ("True", "True")
