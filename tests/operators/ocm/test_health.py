"""Each prober: what it asks the managed cluster for, and what it makes of the answers."""

import pytest

from setpoint.operators.ocm.addon import Feedback, WorkProber, workload_problem
from setpoint.operators.ocm.addon._health import availability, manifest_configs, mode_of
from tests.operators.ocm.kit import addon, condition, managed_cluster, manifest, work

MANIFESTS = [
    manifest("Deployment", "a"),
    manifest("Deployment", "b", spec={"replicas": 2}),
    manifest("Deployment", "idle", spec={"replicas": 0}),
    manifest("DaemonSet", "node"),
]
UP, DOWN = {"Replicas": 2, "ReadyReplicas": 1}, {"Replicas": 2, "ReadyReplicas": 0}
SHORT = {"DesiredNumberScheduled": 3, "NumberReady": 2}
DEPLOYED = addon(conditions=[condition("ManifestApplied", "False")])
KNOWN = {"type": "WellKnownStatus"}


def identifier(name, namespace="ns"):
    resource = "daemonsets" if name == "node" else "deployments"
    return {"group": "apps", "resource": resource, "namespace": namespace, "name": name}


def probed(**workloads):
    manifests = [
        {
            "resourceMeta": identifier(name),
            "statusFeedback": {
                "values": [{"name": k, "fieldValue": {"integer": n}} for k, n in values.items()]
            },
        }
        for name, values in workloads.items()
    ]
    return work(conditions=[condition("Available")], resourceStatus={"manifests": manifests})


def verdict(prober, works, manifests=MANIFESTS, *, cluster=None, of=DEPLOYED):
    said = availability(prober, cluster or managed_cluster(), of, works, manifests)
    return said and (said.status, said.reason, said.message)


@pytest.mark.parametrize(
    ("works", "status", "reason", "ending"),
    [
        ([], "Unknown", "WorkNotFound", "is not found"),
        ([probed(a=UP), work()], "Unknown", "WorkNotApplied", "is not applied yet"),
        (
            [work(conditions=[condition("Available", "False", message="why")])],
            "False",
            "WorkNotApplied",
            "why",
        ),
        ([probed(a={}, idle=UP, other=UP)], "Unknown", "NoProbeResult", "are not returned"),
        ([probed(a={"Replicas": 1})], "False", "ProbeUnavailable", "err readyReplica is not probed"),
        (
            [probed(a={"ReadyReplicas": 1})],
            "False",
            "ProbeUnavailable",
            "desiredNumberReplicas is not probed",
        ),
        (
            [probed(a=UP), probed(b=DOWN)],
            "False",
            "ProbeUnavailable",
            "readyReplica is 0 for deployments ns/b",
        ),
        (
            [probed(node=SHORT)],
            "False",
            "ProbeUnavailable",
            "is 3 but readyReplica is 2 for daemonsets ns/node",
        ),
        ([probed(a=UP, idle=DOWN)], "True", "ProbeAvailable", "demo add-on is available."),
    ],
)
def test_health_follows_the_feedback(works, status, reason, ending):
    said = verdict("workloads", works)
    assert said[:2] == (status, reason) and said[2].endswith(ending)
    assert verdict("workloads", works, None) == (said if reason.startswith("Work") else None)


def test_the_deployments_prober_ignores_daemon_sets_and_needs_no_feedback_on_nothing():
    assert verdict("deployments", [probed(a=UP, node=SHORT)])[0] == "True"
    assert verdict("deployments", [probed()], MANIFESTS[2:])[0] == "True"
    assert len(manifest_configs("deployments", MANIFESTS, [])) == 3


def test_health_is_left_alone_before_deploying_and_while_the_cluster_is_out_of_touch():
    lost = managed_cluster(conditions=[condition("ManagedClusterConditionAvailable", "Unknown")])
    assert verdict("deployments", [], cluster=lost) is verdict(WorkProber(), [], cluster=lost) is None
    assert verdict("deployments", [], of=addon()) is None


@pytest.mark.parametrize(("prober", "mode"), [(None, None), ("lease", "Lease"), ("none", "Customized")])
def test_some_probers_leave_the_condition_to_others(prober, mode):
    assert (mode_of(prober), verdict(prober, []), manifest_configs(prober, MANIFESTS, [])) == (mode, None, [])


def test_a_work_prober_with_no_fields_is_satisfied_at_once():
    assert verdict(WorkProber(), [], of=addon()) == ("True", "WorkApplied", "Addon manifestWork is applied")
    with pytest.raises(TypeError, match="would never be called"):
        WorkProber(checker=workload_problem)


def test_a_work_prober_shows_its_checker_the_feedback_that_its_fields_match():
    fields = [{"resourceIdentifier": identifier("a*", "*"), "feedbackRules": [KNOWN]}]
    works = [probed(a=UP, b=DOWN), probed(ab=DOWN)]
    listing = WorkProber(fields=fields, checker=lambda feedback, *_: str([each.name for each in feedback]))
    assert verdict(listing, works)[2] == "Probe addon unavailable with err ['a', 'ab']"
    assert verdict(WorkProber(fields=fields), works, None)[0] == "True"
    assert verdict(listing, [probed(b=UP)])[1] == "NoProbeResult"
    assert manifest_configs(listing, MANIFESTS, []) == fields
    assert (
        workload_problem([Feedback(resource="jobs", name="a")], None, None)
        == "unsupported resource type jobs"
    )


def test_the_addons_own_configs_are_merged_into_the_probers():
    def paths(*names):
        return {"type": "JSONPaths", "jsonPaths": [{"name": each, "path": f".{each}"} for each in names]}

    once = {"type": "CreateOnly"}
    other = {"resourceIdentifier": {"resource": "pods", "name": "p"}, "feedbackScrapeType": "Watch"}
    own = [
        {"resourceIdentifier": identifier("a"), "feedbackRules": [KNOWN, paths("x")], "updateStrategy": once},
        {**other, "resourceIdentifier": identifier("a"), "feedbackRules": [paths("x"), paths("x", "y")]},
        other,
    ]
    rules = [KNOWN, paths("x"), paths("y")]
    assert manifest_configs("deployments", MANIFESTS[:1], own) == [
        {"resourceIdentifier": identifier("a"), "feedbackRules": rules, "updateStrategy": once},
        other,
    ]
