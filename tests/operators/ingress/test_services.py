import pytest

from setpoint.operators.ingress.api import Misconfigured
from setpoint.operators.ingress.names import OWNER_LABEL
from setpoint.operators.ingress.overlay import owned, renewed
from setpoint.operators.ingress.services import exposures, owner_of, router_service
from tests.operators.ingress.builders import deployment, edited, router

NODE_PORT = router("x", "NodePortService")
INTERNAL, EXTERNAL, _ = exposures(NODE_PORT)


def service(exposure, stored=None):
    return router_service(stored, exposure, NODE_PORT)


@pytest.mark.parametrize(
    ("strategy", "external"),
    [
        ("HostNetwork", []),
        ("Private", []),
        ("NodePortService", [("router-nodeport-x", "NodePort", ["http", "https", "metrics"])]),
        ("LoadBalancerService", [("router-x", "LoadBalancer", ["http", "https"])]),
    ],
)
def test_each_strategy_has_its_services(strategy, external):
    made = [service(each) for each in exposures(router("x", strategy)) if each.is_wanted]
    assert [
        (each.metadata.name, each.spec.type, [p.target_port for p in each.spec.ports]) for each in made
    ] == [
        ("router-internal-x", "ClusterIP", ["http", "https", "metrics"]),
        *external,
    ]


def test_labels_and_annotations():
    assert service(INTERNAL).metadata.labels == {OWNER_LABEL: "x"}
    assert list(service(INTERNAL).metadata.annotations.values()) == ["router-metrics-certs-x"]
    assert service(EXTERNAL).metadata.labels == {OWNER_LABEL: "x", "app": "router", "router": EXTERNAL.name}
    assert [service(each).spec.external_traffic_policy for each in (INTERNAL, EXTERNAL)] == [None, "Local"]


def test_node_ports_outlive_a_renamed_or_renumbered_port():
    ports = [
        {"name": "web", "port": 80, "nodePort": 30001},
        {"name": "https", "port": 1936, "nodePort": 30002},
        {"name": "extra", "port": 1, "nodePort": 30003},
        {"name": "metrics", "port": 2},
    ]
    repaired = service(EXTERNAL, edited(service(EXTERNAL), {"spec": {"ports": ports}}))
    assert [(each.port, each.node_port) for each in repaired.spec.ports] == [
        (80, 30001),
        (443, 30002),
        (1936, None),
    ]


@pytest.mark.parametrize("owner", [None, "other"])
def test_the_owner_label_guards_an_external_service_and_is_drift_on_the_internal_one(owner):
    relabel = {"metadata": {"labels": {OWNER_LABEL: owner}}}
    with pytest.raises(Misconfigured, match="router-nodeport-x is someone else's"):
        service(EXTERNAL, edited(service(EXTERNAL), relabel))
    assert owner_of(service(INTERNAL, edited(service(INTERNAL), relabel))) == "x"


def test_the_load_balancer_of_internal_x_is_not_taken_for_the_internal_service_of_x():
    with pytest.raises(Misconfigured):
        service(INTERNAL, edited(service(INTERNAL), {"metadata": {"labels": {OWNER_LABEL: "internal-x"}}}))


def test_only_the_reference_to_our_deployment_is_renewed():
    owners = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "name": n, "uid": "old"} for n in ("router-x", "y")
    ]
    stored = edited(service(INTERNAL), {"metadata": {"ownerReferences": owners}})
    successor = edited(deployment(NODE_PORT), {"metadata": {"uid": "new"}})
    assert [each.uid for each in renewed(stored, successor).metadata.owner_references] == ["new", "old"]
    assert owned(stored, successor) == renewed(stored, successor)


def test_a_removed_metrics_port_stays_off_the_nodes_only():
    for exposure, count in ((EXTERNAL, 2), (INTERNAL, 3)):
        stored = edited(service(exposure), {"spec": {"ports": [{"name": "http", "port": 80}]}})
        assert len(service(exposure, stored).spec.ports) == count


def test_the_fallback_can_be_turned_off():
    def annotations(value):
        ours = router("x", "NodePortService", unsupportedConfigOverrides={"localWithFallback": value})
        return list(router_service(service(EXTERNAL), EXTERNAL, ours).metadata.annotations.values())

    assert [annotations(each) for each in ("", "True", "f")] == [[""], [""], []]
    with pytest.raises(Misconfigured, match="localWithFallback is 'no'"):
        annotations("no")
