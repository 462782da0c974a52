import json
import subprocess
import sys

import pytest

from setpoint._cli.main import main

CLUSTERS = """\
apiVersion: cluster.karmada.io/v1alpha1
kind: ClusterList
items:
- metadata: {name: east, creationTimestamp: 2025-01-01T00:00:00Z}
  status: &status
    apiEnablements: [{groupVersion: apps/v1, resources: [{name: deployments, kind: Deployment}]}]
    resourceSummary: {allocatable: {cpu: 2, memory: 1e9, pods: 110}}
- metadata: {name: west}
  status: {<<: *status, resourceSummary: {allocatable: {cpu: 4, memory: 8Gi, pods: 110}}}
- metadata: {name: edge}
  spec: {taints: [{key: repair, effect: NoSchedule}]}
  status: *status
"""
BINDING = """\
apiVersion: work.karmada.io/v1alpha2
kind: ResourceBinding
metadata:
  name: web
  namespace: shop
  labels: {binding.karmada.io/managed-by: me}
spec:
  resource: {apiVersion: apps/v1, kind: Deployment, name: web}
  replicas: 6
  replicaRequirements: {resourceRequest: {cpu: 0.5}}
  placement:
    replicaScheduling:
      replicaDivisionPreference: Weighted
      weightPreference: {dynamicWeight: AvailableReplicas}
"""
TAINTED = "taint repair:NoSchedule is not tolerated"


@pytest.fixture
def schedule(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def schedule(bindings, *flags, clusters=CLUSTERS):
        (tmp_path / "b.yaml").write_text(bindings)
        (tmp_path / "c.yaml").write_text(clusters)
        return main(["karmada", "schedule", "b.yaml", *flags, "c.yaml"]), *capsys.readouterr()

    return schedule


def test_json_has_one_answer_for_each_binding(schedule):
    wide = (
        BINDING.replace("kind: Res", "kind: ClusterRes")
        .replace("  namespace: shop\n", "")
        .replace(": 6", ": 60")
    )
    status, out, _ = schedule(f"{BINDING}---\n{wide}", "-o", "json")
    common = {"name": "web", "leftOut": {"edge": TAINTED}}
    message = "the selected clusters have too little capacity for 60 replicas"
    assert status == 0
    assert json.loads(out) == [
        {**common, "kind": "ResourceBinding", "namespace": "shop", "clusters": {"east": 2, "west": 4}},
        {
            **common,
            "kind": "ClusterResourceBinding",
            "namespace": None,
            "error": "Unschedulable",
            "message": message,
        },
    ]


def test_each_term_that_was_tried_is_shown(schedule):
    terms = "    clusterAffinities: [{affinityName: near, clusterNames: [edge]},\n"
    terms += "      {affinityName: far, exclude: [east]}]\n"
    out = schedule(BINDING + terms)[1]
    assert (
        "0/3 clusters are available for affinity near; kept out: 2 (not" in out
        and "affinity far: used" in out
    )
    [answer] = json.loads(schedule(BINDING + terms, "-ojson")[1])
    assert (answer["affinity"], answer["leftOut"]["east"]) == ("far", "listed in exclude")
    assert [each["error"] for each in answer["otherAffinities"]] == ["NoClusterFit"]


def test_it_says_when_a_running_scheduler_would_not_act(schedule):
    assert (
        "would ignore this binding: it is for the scheduler other"
        in schedule(BINDING + "  schedulerName: other")[1]
    )
    assert "note" not in schedule(BINDING + "  schedulerName: other", "--scheduler-name", "other")[1]
    applied = json.dumps({"replicaScheduling": {"replicaDivisionPreference": "Weighted"}})
    settled = BINDING.replace(
        "      weightPreference: {dynamicWeight: AvailableReplicas}",
        "  clusters: [{name: west, replicas: 6}]",
    )
    settled = settled.replace(
        "  labels:", f"  annotations: {{policy.karmada.io/applied-placement: '{applied}'}}\n  labels:"
    )
    assert "would leave it as it is (west:6)" in schedule(settled)[1]
    [answer] = json.loads(schedule(BINDING.partition("  placement:")[0], "-ojson")[1])
    assert answer["message"] == "spec.placement is missing"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("replicas: 6", "replicas: six", "spec.replicas: Expected `int"),
        ("replicas: 6", "replicas: -1", "spec.replicas: must be from 0"),
        ("cpu: 0.5", "cpu: half", "spec.replicaRequirements.resourceRequest"),
        ("by: me", "by: no", "put the value in quotes"),
        ("  name: web\n", "", "metadata.name: is missing"),
        ("kind: Deployment, ", "", "spec.resource.kind: is missing"),
        ("kind: ResourceBinding\n", "", "kind: is missing"),
        ("kind: ResourceBinding", "kind: resourceBindings", "did you mean ResourceBinding?"),
        ("v1alpha2", "v1alpha1", "apiVersion: a ResourceBinding must be work.karmada.io/v1alpha2"),
        ("Weighted", "weighted", "spec.placement.replicaScheduling.replicaDivisionPreference: is 'weighted'"),
        ("  placement:", "  placement: 3\n  other:", "spec.placement: Expected `object`"),
        (
            "  placement:",
            "  placement:\n    clusterAffinity: {exclude: a}",
            "spec.placement.clusterAffinity.exclude: Expected `array`",
        ),
        (
            "  placement:",
            "  placement:\n    clusterAffinity: {labelSelector: {matchLabels: {a b: c}}}",
            "clusterAffinity.labelSelector: 'a b' is not",
        ),
    ],
)
def test_a_malformed_binding_is_named_by_file_document_and_field(schedule, old, new, message):
    status, out, err = schedule(f"{BINDING}---\n{BINDING.replace(old, new)}")
    assert (status, out) == (1, "")
    assert err.startswith("setpoint: b.yaml, document 2: ") and message in err


def test_a_cluster_may_be_repeated_but_not_contradicted(schedule):
    assert schedule(BINDING, "c.yaml") == schedule(BINDING)
    status, _, err = schedule(BINDING + "---\nkind: Cluster\nmetadata: {name: west}")
    assert (
        status == 1
        and "c.yaml, document 1, item 2: Cluster west differs from the one in b.yaml, document 2" in err
    )


def test_what_is_ignored_gets_a_warning(schedule):
    foreign = "---\n{apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, metadata: {name: east}}"
    status, _, err = schedule(BINDING.replace("replicas:", "replica:") + "    spreading: []\n" + foreign)
    assert status == 0
    assert "spec.replica: is ignored; did you mean replicas?" in err
    assert "spec.placement.spreading: is ignored" in err
    assert "skipped 1 of kind Cluster (cluster.x-k8s.io/v1beta1)" in err


def test_missing_objects_are_named(schedule):
    assert schedule("")[::2] == (
        1,
        "setpoint: found no ResourceBinding or ClusterResourceBinding in b.yaml, c.yaml; add one, "
        "or a PropagationPolicy and a workload that it selects\n",
    )
    status, out, err = schedule(BINDING, clusters="")
    assert status == 0 and "NoClusterFit" in out and "found no Cluster" in err


def test_standard_input_is_read_without_the_slow_imports():
    code = "import sys; from setpoint._cli.main import main; main(); print(*sys.modules, file=sys.stderr)"
    typed = f"\ufeff{BINDING}---\n---\n{CLUSTERS}".replace("\n", "\r\n").encode()
    done = subprocess.run(
        [sys.executable, "-c", code, "karmada", "schedule", "-", "-o", "json"],
        input=typed,
        capture_output=True,
        check=True,
    )
    assert json.loads(done.stdout)[0]["clusters"] == {"east": 2, "west": 4}
    slow = {"asyncio", "ssl", "setpoint._client", "setpoint._runtime", "setpoint.kinds"}
    assert not slow & set(done.stderr.decode().split())
