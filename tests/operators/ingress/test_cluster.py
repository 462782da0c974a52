"""What the operator does for the rest of the cluster, in virtual time; and all of it under faults."""

import asyncio

import pytest
from prometheus_client import REGISTRY

from setpoint import find_condition
from setpoint._demo.ingress import rolled_out
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import ConfigMap, Event, Namespace, Pod, Secret, Service
from setpoint.kinds.networking_v1 import IngressClass, NetworkPolicy
from setpoint.kinds.rbac_v1 import Role, RoleBinding
from setpoint.operators.ingress import names
from setpoint.operators.ingress.component_routes import HASH_LABEL, label_for
from setpoint.operators.ingress.config_api import DNS, ClusterOperator, Infrastructure, IngressConfig
from setpoint.operators.ingress.load_balancer import AUTO_DELETE, INTERNAL
from setpoint.operators.ingress.names import CONFIG_NAMESPACE, ROUTER_NAMESPACE
from setpoint.operators.ingress.operand_api import DNSRecord, Route
from setpoint.operators.ingress.routes import judged_by
from tests.operators.ingress.builders import (
    CLUSTER,
    NAMESPACES,
    FakeNetwork,
    admission_by,
    admitted,
    balanced,
    edited,
    ic,
    ingress_controller,
    make,
    router_pod,
    simulated,
)
from tests.seeds import seed_count

COMPONENT = {"namespace": "openshift-console", "name": "console"}
CONFIG = make(
    IngressConfig,
    "cluster",
    spec={
        "domain": "apps.test",
        "componentRoutes": [COMPONENT | {"servingCertKeyPairSecret": {"name": "one"}}],
    },
    status={"componentRoutes": [COMPONENT | {"consumingUsers": ["alice", "system:serviceaccount:a:b"]}]},
)
MUTUAL = {"clientCertificatePolicy": "Required", "clientCA": {"name": "clients"}}


def on_aws(**aws):
    return [
        *NAMESPACES,
        CONFIG,
        make(Infrastructure, "cluster", status={"platformStatus": {"type": "AWS", "aws": aws}}),
    ]


def ours(world, kind, name):
    return world.get(kind, name, namespace=ROUTER_NAMESPACE)


def events(world, reason):
    return [(each.message, each.count) for each in world.list(Event) if each.reason == reason]


def shop(name, **labels):
    route = make(Route, name, "shop", {"labels": labels})
    return edited(
        route,
        {
            "status": {
                "ingress": [{"routerName": "shard", "conditions": [{"type": "Admitted", "status": "True"}]}]
            }
        },
    )


async def give_address(world, name, **address):
    service = ours(world, Service, f"router-{name}")
    await world.client.set_status(
        service, edited(service, {"status": {"loadBalancer": {"ingress": [address]}}}).status
    )


async def roll_out(world, name):
    stored = ours(world, Deployment, f"router-{name}")
    await world.client.set_status(stored, rolled_out(stored))


def test_a_field_with_no_effect_gets_one_warning_a_generation_even_across_a_restart():
    async def script(world):
        await world.settled()
        await roll_out(world, "default")
        async with world.stopped():
            await asyncio.sleep(5)
        await world.client.patch(ic(world), {"metadata": {"labels": {"a": "b"}}})
        await asyncio.sleep(5)
        [(message, count)] = events(world, "FieldIgnored")
        assert ("haproxyVersion" in message, count) == (True, 1)
        await world.client.patch(ic(world), {"spec": {"http3": "On"}})
        await asyncio.sleep(5)
        later = [each for each, _ in events(world, "FieldIgnored") if each.endswith("(generation 2)")]
        assert sorted(each.split()[0] for each in later) == ["spec.haproxyVersion", "spec.http3"]

    simulated(objects=[*CLUSTER, ingress_controller(haproxyVersion="3.2")], script=script)


def test_the_status_says_why_pods_and_a_load_balancer_do_not_come():
    async def script(world):
        await world.settled()
        pod = await world.client.create(router_pod("default"))
        waiting = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "no nodes"}]}
        await world.client.set_status(pod, edited(pod, {"status": waiting}).status)
        for name, uid in (
            ("ours", ours(world, Service, "router-default").metadata.uid),
            ("predecessors", "0"),
        ):
            said = {
                "reason": "SyncLoadBalancerFailed",
                "message": name,
                "source": {"component": "service-controller"},
            }
            await world.client.create(
                make(Event, name, ROUTER_NAMESPACE, involvedObject={"uid": uid}, **said)
            )
        await world.settled()
        found = {each.type: each for each in ic(world).conditions}
        assert "Pod default is not scheduled: no nodes" in found["DeploymentReplicasMinAvailable"].message
        ready = found["LoadBalancerReady"]
        assert (ready.reason, ready.message[-4:]) == ("SyncLoadBalancerFailed", "ours")

    simulated(objects=on_aws(), script=script)


def test_a_record_that_needs_a_cloud_degrades_the_router_after_thirty_seconds():
    async def script(world):
        await world.settled()
        await roll_out(world, "default")
        await give_address(world, "default", hostname="lb.test")
        await asyncio.sleep(25)
        assert find_condition(ic(world).conditions, "Degraded").status == "False"
        await asyncio.sleep(10)
        assert find_condition(ic(world).conditions, "Degraded").message.startswith(
            "DNSReady=False (FailedZones"
        )

    zones = make(DNS, "cluster", spec={"baseDomain": "test", "publicZone": {"id": "z"}})
    simulated(objects=[*on_aws(), zones], script=script)


def test_a_cluster_that_hosts_its_dns_gets_the_addresses_once_machine_config_rests():
    network = FakeNetwork()

    def addresses(world):
        hosted = world.get(Infrastructure, "cluster").status.platform_status.cloud.cloud_load_balancer_config
        return hosted.cluster_hosted and hosted.cluster_hosted.ingress_load_balancer_ips

    async def script(world):
        await world.settled()
        network.addresses["lb.test"] = ("192.0.2.1",)
        await give_address(world, "default", hostname="lb.test")
        await world.settled()
        assert addresses(world) is None
        rested = make(
            ClusterOperator,
            "machine-config",
            status={"conditions": [{"type": "Available", "status": "True"}]},
        )
        await world.client.set_status(await world.client.create(rested), rested.status)
        await world.settled()
        assert addresses(world) == ("192.0.2.1",)
        network.addresses["lb.test"] = ("192.0.2.2",)
        await asyncio.sleep(70)
        assert addresses(world) == ("192.0.2.2",)

    simulated(
        objects=on_aws(cloudLoadBalancerConfig={"dnsType": "ClusterHosted"}), script=script, network=network
    )


def test_the_metrics_follow_the_routes_and_go_with_their_controller():
    def series():
        return [
            REGISTRY.get_sample_value("route_metrics_controller_routes_per_shard", {"shard_name": "shard"}),
            REGISTRY.get_sample_value(
                "ingress_controller_conditions", {"name": "shard", "condition": "Available"}
            ),
            REGISTRY.get_sample_value("ingress_controller_aws_nlb_active", {"name": "shard"}),
            REGISTRY.get_sample_value("ingress_controller_aws_nlb_hairpin_risk", {"name": "shard"}),
        ]

    async def script(world):
        await asyncio.sleep(5)
        assert series() == [0, 0, 1, 0]
        await world.client.patch(world.get(Namespace, "shop"), {"metadata": {"labels": {"tier": "edge"}}})
        await asyncio.sleep(5)
        assert series()[0] == 2
        await world.client.delete(ic(world, "shard"))
        await asyncio.sleep(5)
        assert series() == [None] * 4

    selector = {"matchLabels": {"tier": "edge"}}
    shard = ingress_controller(
        "shard", balanced(aws={"type": "NLB"}), domain="s.test", namespaceSelector=selector
    )
    simulated(objects=[*on_aws(), shard, shop("a"), shop("b")], script=script)


def test_of_the_roles_with_a_components_label_one_stays():
    label = label_for("openshift-console", "console")
    roles = [
        make(Role, name, CONFIG_NAMESPACE, {"labels": labels})
        for name, labels in (
            ("a", {HASH_LABEL: label}),
            ("b", {HASH_LABEL: label}),
            ("c", {HASH_LABEL: "x"}),
            ("d", {}),
        )
    ]

    def holds(world):
        kept, theirs = world.list(Role, namespace=CONFIG_NAMESPACE)
        [binding] = world.list(RoleBinding, namespace=CONFIG_NAMESPACE)
        assert (kept.metadata.name, kept.rules[0].resource_names, theirs.rules) == ("a", ("one",), ())
        assert (binding.role_ref.name, [each.name for each in binding.subjects]) == ("a", ["b"])

    simulated(objects=[*on_aws(), *roles], at_rest=[holds])


def no_router_is_ever_open(world):
    name, value = INTERNAL["AWS"]
    if balancer := ours(world, Service, "router-shard"):
        assert balancer.metadata.annotations[name] == value and balancer.spec.load_balancer_source_ranges
    if stored := ours(world, Deployment, "router-shard"):
        assert "client-ca" in [each.name for each in stored.spec.template.spec.volumes]
        assert (
            ours(world, ConfigMap, names.client_ca("shard")) or ic(world, "shard").metadata.deletion_timestamp
        )


def nothing_outlives_its_controller(world):
    if ic(world, "shard") is None:
        assert not ours(world, ConfigMap, names.client_ca("shard")) and not world.list(DNSRecord)
        assert not world.list(Pod) and not any(map(judged_by, world.list(Route, namespace="shop")))


def test_everything_at_once_under_faults():
    keys = {}

    def no_key_changes(world):
        for each in world.list(Secret):
            if each.metadata.name.startswith(("router-ca", "router-certs-", "router-stats-")):
                assert keys.setdefault(each.metadata.uid, each.data) == each.data

    async def script(world):
        keys.clear()
        await world.settled()
        assert ours(world, Deployment, "router-shard") is None
        await world.client.create(make(ConfigMap, "clients", CONFIG_NAMESPACE, data={"ca-bundle.pem": "a"}))
        await world.settled()
        first = ours(world, Service, "router-shard")
        changes = {"routeSelector": {"matchLabels": {"tier": "edge"}}}
        changes["endpointPublishingStrategy"] = balanced("Internal", ["10.0.0.0/8"], aws={"type": "NLB"})
        await world.client.patch(ic(world, "shard"), {"spec": changes})
        await world.client.delete(ours(world, Secret, "router-certs-default"))
        await world.settled()
        assert ours(world, Service, "router-shard").metadata.uid != first.metadata.uid
        assert all(map(judged_by, world.list(Route, namespace="shop")))
        await give_address(world, "shard", hostname="lb.test")
        await roll_out(world, "shard")
        await world.settled()
        assert [judged_by(each) for each in world.list(Route, namespace="shop")] == [["shard"], []]
        assert len(world.list(DNSRecord)) == 1
        canary = world.get(Route, "canary", namespace=names.CANARY_NAMESPACE)
        await world.client.set_status(canary, admission_by("default"))
        await world.client.set_status(world.get(Route, "left", namespace="shop"), admission_by("shard"))
        await world.client.delete(ic(world, "shard"))

    def all_is_in_step(world):
        served = ours(world, Secret, "router-certs-default").data
        assert world.get(Secret, "canary-serving-cert", namespace=names.CANARY_NAMESPACE).data == served
        published = world.get(Secret, names.PUBLISHED_SECRET, namespace=names.MANAGED_NAMESPACE)
        assert published.data == {"apps.test": served["tls.crt"] + served["tls.key"]}
        assert find_condition(ic(world).conditions, "CanaryChecksSucceeding").status == "True"
        assert ic(world, "shard") is None
        assert [each.metadata.name for each in world.list(IngressClass)] == ["openshift-default"]
        assert len(world.list(NetworkPolicy, namespace=ROUTER_NAMESPACE)) == 2
        assert len(world.list(Role, namespace=CONFIG_NAMESPACE)) == 1

    shard = ingress_controller(
        "shard", balanced("Internal", ["10.0.0.0/8"]), {AUTO_DELETE: ""}, domain="s.test", clientTLS=MUTUAL
    )
    simulated(
        objects=[*on_aws(), shard, shop("kept", tier="edge"), shop("left")],
        script=script,
        always=[no_router_is_ever_open, nothing_outlives_its_controller, no_key_changes],
        at_rest=[all_is_in_step],
        canary_image="canary",
        seeds=seed_count(3),
        faults=True,
    )


def test_an_open_load_balancer_of_the_first_release_is_restricted_in_place_and_reported():
    """That release recorded the scope and the ranges, and gave the Service neither."""
    strategy = balanced("Internal", ["10.0.0.0/8"])
    recorded = edited(
        admitted(ingress_controller(strategy=strategy)),
        {"metadata": {"generation": 1, "finalizers": [names.FINALIZER]}, "status": {"observedGeneration": 1}},
    )
    pods, meta = {names.POD_LABEL: "default"}, {"labels": {names.OWNER_LABEL: "default"}}
    template = {"metadata": {"labels": pods}, "spec": {"containers": [{"name": "router", "image": "old"}]}}
    old = [
        make(
            Deployment,
            "router-default",
            ROUTER_NAMESPACE,
            meta | {"uid": "d"},
            spec={"selector": {"matchLabels": pods}, "template": template},
        ),
        make(Service, "router-default", ROUTER_NAMESPACE, meta | {"uid": "s"}, spec={"type": "LoadBalancer"}),
    ]

    def holds(world):
        stored, balancer = ours(world, Deployment, "router-default"), ours(world, Service, "router-default")
        assert (stored.metadata.uid, len(stored.spec.template.spec.init_containers)) == ("d", 2)
        assert (balancer.metadata.uid, balancer.spec.load_balancer_source_ranges) == ("s", ("10.0.0.0/8",))
        assert "scope is External" in find_condition(ic(world).conditions, "LoadBalancerProgressing").message

    simulated(objects=[*on_aws(), recorded, *old], at_rest=[holds])


@pytest.mark.parametrize(
    "spec",
    [
        {"tuningOptions": {"headerBufferBytes": 16384, "headerBufferMaxRewriteBytes": 16384}},
        {"clientTLS": {"allowedSubjectPatterns": ["(?=a)"]}},
        {"tlsSecurityProfile": {"type": "Custom"}},
    ],
    ids=lambda spec: next(iter(spec)),
)
def test_an_invalid_spec_that_the_first_release_admitted_is_rejected_and_reaches_no_router(spec):
    recorded = edited(
        admitted(ingress_controller()),
        {"metadata": {"generation": 1}, "spec": spec, "status": {"observedGeneration": 1}},
    )

    def holds(world):
        verdict = find_condition(ic(world).conditions, "Admitted")
        assert verdict.status == "False" and next(iter(spec)) in verdict.message
        assert not world.list(Deployment)

    simulated(objects=[*CLUSTER, recorded], at_rest=[holds])
