import pytest

from setpoint import from_dict
from setpoint.operators.ingress.api import IngressControllerSpec
from setpoint.operators.ingress.ignored import ignored_fields
from tests.operators.ingress.builders import PLATFORM, balanced, router

STRATEGY = "endpointPublishingStrategy"
BALANCER = f"{STRATEGY}.loadBalancer"


def named(ours, raw):
    return [each.split()[0].removeprefix("spec.") for each in ignored_fields(ours, raw)]


@pytest.mark.parametrize(
    ("platform", "spec", "fields"),
    [
        ("None", {}, []),
        ("GCP", {STRATEGY: balanced("Internal", gcp={"clientAccess": "Global"})}, []),
        ("PowerVS", {STRATEGY: balanced("Internal", ibm={"protocol": "TCP"})}, []),
        ("None", {STRATEGY: {"type": "Private", "nodePort": {}}}, [f"{STRATEGY}.nodePort"]),
        ("None", {STRATEGY: balanced("Internal")}, [f"{BALANCER}.scope"]),
        ("AWS", {STRATEGY: balanced(gcp={})}, [f"{BALANCER}.providerParameters"]),
        (
            "GCP",
            {STRATEGY: balanced(gcp={"clientAccess": "Local"})},
            [f"{BALANCER}.providerParameters.gcp.clientAccess"],
        ),
        (
            "None",
            {"clientTLS": {"clientCertificatePolicy": "Required", "clientCA": {"name": ""}}},
            ["clientTLS"],
        ),
        ("None", {"clientTLS": {"clientCertificatePolicy": "", "clientCA": {"name": "a"}}}, ["clientTLS"]),
        ("None", {"clientTLS": {"clientCertificatePolicy": "", "clientCA": {"name": ""}}}, []),
        ("None", {"logging": {"access": {"destination": {"type": "Syslog"}}}}, ["logging.access"]),
        ("None", {"httpHeaders": {"uniqueId": {"format": "%ci"}}}, ["httpHeaders.uniqueId.format"]),
        ("None", {"tuningOptions": {"healthCheckInterval": "500ms"}}, ["tuningOptions.healthCheckInterval"]),
        ("None", {"haproxyVersion": "3.2"}, ["haproxyVersion"]),
        (
            "None",
            {"unsupportedConfigOverrides": {"turbo": 1, "contStats": "1"}},
            ["unsupportedConfigOverrides.turbo"],
        ),
        ("AWS", {"unsupportedConfigOverrides": {"localWithFallback": "false"}}, []),
        (
            "IBMCloud",
            {"unsupportedConfigOverrides": {"localWithFallback": "true"}},
            ["unsupportedConfigOverrides.localWithFallback"],
        ),
        (
            "None",
            {"http3": True, "nodePlacement": {"tolerations": [{"key": "a", "later": 1}]}},
            ["http3", "nodePlacement.tolerations[0].later"],
        ),
    ],
)
def test_a_field_with_no_effect_is_named(platform, spec, fields):
    assert named(router(platform=PLATFORM._replace(type=platform), **spec), spec) == fields


def test_what_is_recorded_wins_and_the_spec_is_told():
    spec = {"domain": "new.test", STRATEGY: {"type": "Private"}}
    changed = router()._replace(spec=from_dict(IngressControllerSpec, spec))
    assert named(changed, spec) == ["domain", f"{STRATEGY}.type"]
