import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from setpoint import from_dict, to_dict
from setpoint.kinds.apps_v1 import Deployment
from setpoint.operators.ingress.api import Misconfigured
from setpoint.operators.ingress.names import HASH_LABEL, OWNER_LABEL
from tests.operators.ingress.builders import IMAGE, PLATFORM, SETTINGS, deployment, edited, router


def pod(*args, platform=None, **spec):
    return deployment(router(*args, platform=platform or PLATFORM, **spec)).spec.template.spec


def env(**spec):
    return {each.name: each.value for each in pod(**spec).containers[0].env}


def test_a_host_network_router_uses_the_strategys_ports():
    ports = {"httpPort": 8080, "httpsPort": 8443, "statsPort": 9000, "protocol": "PROXY"}
    strategy = {"type": "HostNetwork", "hostNetwork": ports}
    spec = pod(strategy=strategy)
    [container] = spec.containers
    assert (spec.host_network, spec.dns_policy, container.image) == (True, "ClusterFirstWithHostNet", IMAGE)
    assert [(p.name, p.container_port, p.host_port) for p in container.ports] == [
        ("http", 8080, 8080),
        ("https", 8443, 8443),
        ("metrics", 9000, 9000),
    ]
    for probe, path in (
        (container.liveness_probe, "/healthz"),
        (container.readiness_probe, "/healthz/ready"),
    ):
        assert to_dict(probe.http_get) == {"host": "localhost", "path": path, "port": 9000}
    assert (
        env(name="shard", strategy=strategy, tuningOptions={"threadCount": 8}).items()
        >= {
            "ROUTER_SERVICE_NAME": "shard",
            "ROUTER_SERVICE_NAMESPACE": "openshift-ingress",
            "ROUTER_DOMAIN": "apps.test",
            "ROUTER_CANONICAL_HOSTNAME": "router-shard.apps.test",
            "STATS_PORT": "9000",
            "ROUTER_THREADS": "8",
            "ROUTER_SERVICE_HTTP_PORT": "8080",
            "ROUTER_SERVICE_HTTPS_PORT": "8443",
            "ROUTER_USE_PROXY_PROTOCOL": "true",
        }.items()
    )


def test_another_router_stays_off_the_host_whatever_else_the_spec_holds():
    strategy = {"type": "Private", "hostNetwork": {"statsPort": 1, "protocol": "PROXY"}}
    spec = pod(strategy=strategy)
    [container] = spec.containers
    assert (spec.host_network, spec.dns_policy) == (None, "ClusterFirst")
    assert [(p.container_port, p.host_port) for p in container.ports] == [
        (80, None),
        (443, None),
        (1936, None),
    ]
    assert container.liveness_probe.http_get.host is None
    assert not env(strategy=strategy).keys() & {"ROUTER_USE_PROXY_PROTOCOL", "ROUTER_SERVICE_HTTP_PORT"}


@pytest.mark.parametrize(("type", "block"), [("NodePortService", "nodePort"), ("Private", "private")])
def test_the_proxy_protocol_is_passed_on(type, block):
    assert env(strategy={"type": type, block: {"protocol": "PROXY"}})["ROUTER_USE_PROXY_PROTOCOL"] == "true"


def test_equal_ports_are_an_error():
    with pytest.raises(Misconfigured, match="httpPort 443, httpsPort 443"):
        pod(strategy={"type": "HostNetwork", "hostNetwork": {"httpPort": 443}})


@pytest.mark.parametrize(
    ("strategy", "replicas", "single", "expected"),
    [
        ("HostNetwork", None, False, (2, "25%", 0)),
        ("Private", None, False, (2, "50%", "25%")),
        ("Private", None, True, (1, "25%", "25%")),
        ("Private", 0, False, (0, "50%", "25%")),
        ("NodePortService", 3, False, (3, "50%", "25%")),
        ("LoadBalancerService", 4, False, (4, "25%", "25%")),
    ],
)
def test_replicas_and_pace(strategy, replicas, single, expected):
    spec = deployment(
        router(strategy=strategy, replicas=replicas, platform=PLATFORM._replace(single_replica=single))
    ).spec
    pace = spec.strategy.rolling_update
    assert (spec.replicas, pace.max_unavailable, pace.max_surge) == expected


def test_node_placement():
    linux = {"kubernetes.io/os": "linux"}
    assert pod(nodePlacement={}).node_selector == linux | {"node-role.kubernetes.io/worker": ""}
    on_masters = pod(platform=PLATFORM._replace(on_control_plane=True))
    assert on_masters.node_selector == linux | {"node-role.kubernetes.io/master": ""}
    assert pod(nodePlacement={"nodeSelector": {"matchLabels": {"a": "b"}}}).node_selector == {"a": "b"}
    assert pod(nodePlacement={"nodeSelector": {}}).node_selector == {}


def test_selectors_are_sorted_by_key():
    selector = {
        "matchLabels": {"c": "3", "a": "1"},
        "matchExpressions": [
            {"key": "f", "operator": "DoesNotExist"},
            {"key": "e", "operator": "Exists"},
            {"key": "d", "operator": "NotIn", "values": ["z"]},
            {"key": "b", "operator": "In", "values": ["y", "x"]},
        ],
    }
    found = env(routeSelector=selector, namespaceSelector={"matchLabels": {"n": "1"}})
    assert (found["ROUTE_LABELS"], found["NAMESPACE_LABELS"]) == (
        "a=1,b in (x,y),c=3,d notin (z),e,!f",
        "n=1",
    )


def test_an_invalid_selector_names_its_field():
    with pytest.raises(Misconfigured, match=r"spec\.routeSelector is invalid: 'Near'"):
        env(routeSelector={"matchExpressions": [{"key": "a", "operator": "Near"}]})


def test_drift_is_undone_and_the_rest_is_kept():
    ours = router()
    container = to_dict(deployment(ours).spec.template.spec.containers[0])
    container |= {
        "livenessProbe": container["livenessProbe"] | {"timeoutSeconds": 3},
    }
    theirs = {"labels": {"their": "label"}, "annotations": {"their": "note"}}
    template = {"metadata": theirs, "spec": {"schedulerName": "s", "containers": [container]}}
    wanted = edited(deployment(ours), {"metadata": theirs, "spec": {"paused": True, "template": template}})
    assert deployment(ours, stored=wanted) == wanted

    meddled = container | {
        "image": "stale",
        "env": [{"name": "EXTRA", "value": "1"}],
        "ports": [{"containerPort": 1}],
        "livenessProbe": {"exec": {"command": ["true"]}, "timeoutSeconds": 3},
    }
    pod_drift = {
        "containers": [{"name": "sidecar"}, meddled],
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"operator": "Exists"}],
        "hostNetwork": None,
        "serviceAccountName": "admin",
        "priorityClassName": None,
        "terminationGracePeriodSeconds": 1,
    }
    strategy = {"type": "Recreate", "rollingUpdate": None}
    drift = {"replicas": 9, "minReadySeconds": None, "strategy": strategy, "template": {"spec": pod_drift}}
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "c", "uid": "1"}
    meta = {"labels": {OWNER_LABEL: None}, "ownerReferences": [owner]}
    mended = deployment(ours, stored=edited(wanted, {"metadata": meta, "spec": drift}))
    assert with_hash(mended, hash_of(wanted)) == wanted


def hash_of(made):
    return made.spec.template.metadata.labels[HASH_LABEL]


def with_hash(made, new):
    return from_dict(type(made), json.loads(json.dumps(to_dict(made)).replace(hash_of(made), new)))


def test_the_hash_follows_the_template_and_not_the_replicas():
    first = deployment(router(strategy="Private"))
    assert hash_of(deployment(router(strategy="Private", replicas=9), first)) == hash_of(first)
    changed = deployment(router(strategy="Private", tuningOptions={"threadCount": 2}), first)
    assert hash_of(changed) != hash_of(first)
    assert deployment(router(strategy="Private"), changed) == first


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=False))
def test_a_template_with_another_hash_and_in_another_order_is_kept(random):
    ours = router(strategy="Private", logging={"access": {"destination": {"type": "Container"}}})
    theirs = to_dict(with_hash(deployment(ours), "5c7d9f"))
    pod = theirs["spec"]["template"]["spec"]
    random.shuffle(pod["volumes"])
    for container in (*pod["containers"], *pod["initContainers"]):
        container.setdefault("resources", {})
        for name in ("env", "volumeMounts", "ports"):
            random.shuffle(container.get(name, []))
    stored = from_dict(Deployment, theirs)
    assert deployment(ours, stored) == stored


def test_only_the_router_has_the_token_and_every_mount_has_a_volume():
    spec = pod(
        logging={"access": {"destination": {"type": "Container"}}},
        httpErrorCodePages={"name": "pages"},
        clientTLS={"clientCertificatePolicy": "Required", "clientCA": {"name": "ca"}},
    )
    mounts = [(c.name, m.name) for c in (*spec.init_containers, *spec.containers) for m in c.volume_mounts]
    assert {volume for _, volume in mounts} == {each.name for each in spec.volumes}
    assert [container for container, volume in mounts if volume == "kube-api-access"] == ["router"]
    assert spec.automount_service_account_token is False


def test_a_node_selectors_expression_counts_only_with_one_value():
    def selector(*values):
        term = {"key": "a", "operator": "In", "values": values}
        return pod(nodePlacement={"nodeSelector": {"matchLabels": {"a": "0"}, "matchExpressions": [term]}})

    assert selector("1").node_selector == {"a": "1"}
    with pytest.raises(Misconfigured, match="nodeSelector"):
        selector("1", "2")


def test_the_haproxy_image_is_that_of_the_effective_version():
    images = SETTINGS._replace(haproxy_images={"2.8": "old", "3.2": "new"}, default_haproxy_version="3.2")
    annotation = "unsupported.ingress.openshift.io/default-haproxy-version"

    def image(cluster=None, **spec):
        platform = PLATFORM._replace(annotations={annotation: cluster} if cluster else {})
        return pod(settings=images, platform=platform, **spec).init_containers[1].image

    assert [image(), image("2.8"), image("2.8", haproxyVersion="3.2")] == ["new", "old", "new"]
    with pytest.raises(Misconfigured, match=f"{annotation} is '9'"):
        image("9")
