"""The objects that the Go operator left in each recorded case are taken over without a write."""

import gzip
import json
from pathlib import Path

import pytest

from setpoint import from_dict
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import Service
from setpoint.operators.ingress import load_balancer, render, services
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.config_api import (
    DNS,
    APIServer,
    Infrastructure,
    IngressConfig,
    Network,
    Proxy,
)
from setpoint.operators.ingress.deployment import router_deployment
from setpoint.operators.ingress.overlay import whole_over
from setpoint.operators.ingress.platform import platform_of
from setpoint.operators.ingress.router import router_of
from tests.operators.ingress.builders import NOW, SETTINGS, edited

CASES = Path(__file__).parents[4] / "shared/conformance/ingress-full/cases.jsonl.gz"


def find(objects, kind, name=None):
    for each in objects:
        if each["kind"] == kind.kind and name in (None, each["metadata"]["name"]):
            owners = [{"uid": "1"} | owner for owner in each["metadata"].get("ownerReferences", ())]
            return from_dict(kind, each | {"metadata": each["metadata"] | {"ownerReferences": owners}})
    return None


@pytest.mark.skipif(not CASES.exists(), reason="the recorded cases are not beside this checkout")
def test_nothing_of_the_go_operators_is_rewritten():
    with gzip.open(CASES, "rt") as lines:
        cases = [each for each in map(json.loads, lines) if len(each.get("want", ())) > 1]
    cases = [each for each in cases if len(each["flags"]) == 2 and each["env"]["FIPS_ENABLED"] == "false"]
    assert len(cases) > 100
    for case in cases:
        given, left = case["objects"], case["want"]
        platform = platform_of(
            *(find(given, each) for each in (IngressConfig, Infrastructure, APIServer, DNS, Network, Proxy))
        )
        ic = find(given, IngressController)
        status = next(each["status"] for each in left if each["kind"] == ic.kind)
        ic = edited(
            edited(ic, {"status": None}), {"status": status | {"observedGeneration": ic.metadata.generation}}
        )
        router = router_of(ic, platform, SETTINGS)
        balancer, deployment = find(left, Service, f"router-{router.name}"), find(left, Deployment)
        assert router_deployment(deployment, router, balancer) == deployment, case["id"]
        assert not load_balancer.is_to_be_replaced(router, balancer), case["id"]
        for exposure in services.exposures(router):
            if stored := find(left, Service, exposure.name):
                assert services.router_service(stored, exposure, router) == stored, case["id"]
        for wanted in render.settled(ic, platform, SETTINGS, balancer, NOW):
            if (
                not isinstance(wanted, IngressController | Deployment | Service)
                and "Binding" not in wanted.kind
            ):
                stored = find(left, type(wanted), wanted.metadata.name)
                assert whole_over(stored, wanted) == stored, case["id"]
