"""`setpoint karmada schedule`, given what a person has: a policy and its workload."""

import json
import re
from pathlib import Path

import pytest

from setpoint._cli.main import main
from setpoint.operators.karmada.workloads import replicas_of

APIS = [
    {"groupVersion": "apps/v1", "resources": [{"kind": "Deployment"}, {"kind": "StatefulSet"}]},
    {"groupVersion": "batch/v1", "resources": [{"kind": "Job"}]},
    {"groupVersion": "v1", "resources": [{"kind": "Namespace"}]},
]
CLUSTERS = [
    {
        "apiVersion": "cluster.karmada.io/v1alpha1",
        "kind": "Cluster",
        "metadata": {"name": name},
        "spec": {"zone": name},
        "status": {"apiEnablements": APIS, "resourceSummary": {"allocatable": {"cpu": cpus, "pods": 110}}},
    }
    for name, cpus in (("east", 2), ("west", 4))
]
DYNAMIC = {"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}}


def container(cpu, where="requests", **more):
    return {"resources": {where: {"cpu": cpu}}, **more}


def workload(kind="Deployment", name="web", pod=None, **spec):
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "labels": {"app": "db"}},
        "spec": {"template": {"spec": pod or {"containers": [container("500m")]}}, **spec},
    }


def policy(placement, target=None, name="p", kind="PropagationPolicy", priority=0, **selector):
    target = target or workload()
    selectors = [{"apiVersion": target["apiVersion"], "kind": target["kind"], **selector}]
    spec = {"resourceSelectors": selectors, "placement": placement, "priority": priority}
    return {
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    }


def on(name):
    return {"clusterAffinity": {"clusterNames": [name]}}


@pytest.fixture
def schedule(tmp_path, capsys):
    def schedule(*objects, flags=()):
        (tmp_path / "in.yaml").write_text("\n---\n".join(map(json.dumps, [*objects, *CLUSTERS])))
        status = main(["karmada", "schedule", str(tmp_path / "in.yaml"), "-o", "json", *flags])
        out, err = capsys.readouterr()
        return (
            {each["name"]: each.get("clusters") for each in json.loads(out)} if status == 0 else None
        ), err

    return schedule


@pytest.mark.parametrize(
    "given",
    [
        workload(replicas=6),
        workload("StatefulSet", replicas=6),
        workload("Job", parallelism=9, completions=6),
    ],
    ids=lambda each: each["kind"],
)
def test_a_workload_goes_where_its_policy_says(schedule, given):
    assert schedule(given, policy(DYNAMIC, given)) == (
        {f"web-{given['kind'].lower()}": {"east": 2, "west": 4}},
        "",
    )


def test_the_webhooks_defaults_and_a_clusters_single_zone_count(schedule):
    assert schedule(workload(), policy({"spreadConstraints": [{"maxGroups": 1}]}))[0] == {
        "web-deployment": {"west": 1}
    }
    zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["east"]}]}
    assert schedule(workload(), policy({"clusterAffinity": {"fieldSelector": zone}}))[0] == {
        "web-deployment": {"east": 1}
    }


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ({"name": "z"}, {"kind": "ClusterPropagationPolicy", "priority": 9}),
        ({"name": "z", "priority": 1}, {"labelSelector": {}}),
        ({"name": "z", "labelSelector": {"matchLabels": {"app": "db"}}}, {}),
        ({"name": "a"}, {}),
        ({"name": "z"}, {"priority": 9, "namespace": "other"}),
    ],
)
def test_the_policy_that_karmada_would_pick_wins(schedule, winner, loser):
    found, err = schedule(workload(), policy(on("west"), **loser), policy(on("east"), **winner))
    assert found == {"web-deployment": {"east": 1}}
    assert "PropagationPolicy p takes none of these objects" in err


def test_a_stored_binding_brings_its_result_and_its_peers_count(schedule):
    def stored(name, cluster):
        resource = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": name}
        spec = {"resource": resource, "clusters": [{"name": cluster, "replicas": 3}]}
        spec["workloadAffinityGroups"] = {"antiAffinityGroup": "app=db"}
        return {"kind": "ResourceBinding", "metadata": {"name": name, "namespace": "default"}, "spec": spec}

    assert schedule(workload(replicas=3), policy(DYNAMIC), stored("web", "east"))[0] == {"web": {"east": 3}}
    apart = policy({"workloadAffinity": {"antiAffinity": {"groupByLabelKey": "app"}}})
    found, _ = schedule(
        workload(), apart, stored("rival", "west"), flags=["--feature-gates", "AllAlpha=true"]
    )
    assert found["web-deployment"] == {"east": 1}


def test_a_cluster_scoped_object_needs_a_cluster_policy(schedule):
    shop = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}
    assert "skipped 1 of kind Namespace (v1), which no policy selects" in schedule(shop, policy({}, shop))[1]
    found, _ = schedule(shop, policy({}, shop, kind="ClusterPropagationPolicy"))
    assert found == {"shop-namespace": {"east": 0, "west": 0}}


def test_a_pod_requests_the_most_that_it_holds_at_once():
    def cpu(**pod):
        return str(replicas_of(workload(pod=pod))[1].resource_request["cpu"])

    both, sidecar = [container("1"), container("2", "limits")], container("1", restartPolicy="Always")
    assert cpu(containers=both, initContainers=[container("2")], overhead={"cpu": "100m"}) == "3100m"
    assert cpu(containers=both, initContainers=[sidecar]) == "4"
    assert cpu(containers=both, initContainers=[sidecar, container("5")]) == "6"
    assert replicas_of(workload(pod={"containers": [{}]})) == (1, None)


@pytest.mark.parametrize(
    ("objects", "flags", "message"),
    [
        ([workload(replicas="six"), policy({})], [], "document 1: spec.replicas: Expected `int"),
        ([workload(replicas=-1), policy({})], [], "document 1: spec: the number of replicas must be"),
        ([workload(name=""), policy({})], [], "document 1: metadata.name: is missing"),
        (
            [workload(), policy({"clusterAffinity": 3})],
            [],
            "document 2: spec.placement.clusterAffinity: Expected",
        ),
        (
            [workload(), policy({}, labelSelector={"matchLabels": {"a b": "c"}})],
            [],
            "resourceSelectors[0].labelSelector",
        ),
        ([workload(), policy({})], ["--estimate=east"], "write CLUSTER=NUMBER or CLUSTER=error"),
        ([workload(), policy({})], ["--feature-gates=Nope=true"], "there is no gate 'Nope'"),
    ],
)
def test_a_mistake_is_named(schedule, objects, flags, message):
    found, err = schedule(*objects, flags=flags)
    assert found is None and message in err


def test_the_policy_in_the_manual(tmp_path, capsys):
    page = (Path(__file__).parents[2] / "docs/scheduler.md").read_text()
    typed, shown = re.search(r"```yaml\n(.*?)```.*?schedule web.yaml\n(.*?)```", page, re.DOTALL).groups()
    (tmp_path / "web.yaml").write_text(typed)
    assert main(["karmada", "schedule", str(tmp_path / "web.yaml")]) == 0
    assert "PropagationPolicy" in typed and capsys.readouterr() == (shown, "")
