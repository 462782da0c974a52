"""Registration, the work, and what the add-on's conditions make of it."""

from datetime import date

import pytest

from setpoint import ObjectMeta, OwnerReference, from_dict, replace, to_dict
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.operators.ocm.addon._health import with_health
from setpoint.operators.ocm.addon._registration import registered, subject_for
from setpoint.operators.ocm.addon._works import spec_for, with_applied, work_for
from setpoint.operators.ocm.api import ADDON_NAME, CONFIG_SPEC_HASH, ManifestWork
from tests.operators.ocm.kit import (
    ADC_KEY,
    MAPS,
    NOW,
    addon,
    condition,
    managed_cluster,
    reference,
    words,
    work,
)


def deployment(name, **spec):
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "ns"},
        "spec": spec,
    }


SPEC = spec_for([deployment("a"), deployment("b", replicas=2), deployment("idle", replicas=0)])


@pytest.mark.parametrize(("driver", "user"), [(None, "agent:bot"), ("csr", "agent:bot"), ("token", "theirs")])
def test_the_driver_stays_and_with_a_token_the_subject_too(driver, user):
    held = {"type": "kubeClient", "kubeClient": {"driver": driver, "subject": {"user": "theirs"}}}
    before = addon(registrations=[{"type": "customSigner"}, held]).status
    (entry,) = registered(before, "ns", subject_for("c1", "demo", "bot"), NOW).registrations
    assert entry.kube_client.driver == driver and entry.kube_client.subject.user.endswith(user)
    assert len(entry.kube_client.subject.groups) == (0 if driver == "token" else 2)


def test_the_work_names_every_reference_and_probes_every_deployment():
    spec = spec_for([ConfigMap(metadata=ObjectMeta(name="m")), deployment("a")])
    made = work_for(addon(references=[reference("m", "hm", MAPS), reference("a", "h1")]), spec, None)
    assert made.metadata.annotations == {
        CONFIG_SPEC_HASH: f'{{"{ADC_KEY}/hub/a":"h1","configmaps/hub/m":"hm"}}'
    }
    assert [each["kind"] for each in made.spec.workload.manifests] == ["ConfigMap", "Deployment"]
    assert [each["resourceIdentifier"]["name"] for each in made.spec.manifest_configs] == ["a"]
    assert work_for(addon(), spec, made).metadata.annotations == {}


def test_what_the_server_fills_in_or_others_add_is_no_difference():
    stored = to_dict(work_for(addon(), SPEC, None))
    stored["metadata"]["labels"]["team"] = "edge"
    stored["spec"]["manifestConfigs"][0]["feedbackScrapeType"] = "Poll"
    stored["spec"]["workload"]["manifests"][0]["metadata"]["creationTimestamp"] = None
    stored["spec"]["workload"]["manifests"][0]["spec"]["paused"] = None
    held = from_dict(ManifestWork, stored)
    assert work_for(addon(), SPEC, held) == held

    stored["spec"]["manifestConfigs"][0]["updateStrategy"] = {"type": "ReadOnly"}
    del stored["metadata"]["labels"][ADDON_NAME]
    repaired = work_for(addon(), SPEC, from_dict(ManifestWork, stored))
    assert (repaired.spec, repaired.metadata.labels) == (SPEC, held.metadata.labels)


def test_the_work_is_taken_back_from_another_controller():
    usurper = OwnerReference(api_version="v1", kind="ConfigMap", name="other", uid="u2", controller=True)
    stored = replace(work(), metadata=replace(work().metadata, owner_references=[usurper]))
    owners = work_for(addon(), SPEC, stored).metadata.owner_references
    assert [(each.uid, each.controller) for each in owners] == [("u2", None), ("u1", True)]


def test_manifests_are_held_as_the_server_will_return_them():
    (held,) = spec_for(
        [deployment("a", since=date(2030, 1, 2), meta=ObjectMeta(name="n"))]
    ).workload.manifests
    assert held["spec"] == {"since": "2030-01-02", "meta": {"name": "n"}}


@pytest.mark.parametrize(
    ("manifests", "cure"),
    [
        (None, "return a list"),
        (deployment("a"), "return a list"),
        (["kind: Pod"], "manifest 0 is a str"),
        ([deployment("a"), {"kind": "Pod"}], "manifest 1 is not a whole object"),
    ],
)
def test_what_is_no_list_of_objects_is_named(manifests, cure):
    with pytest.raises(TypeError, match=cure):
        spec_for(manifests)


@pytest.mark.parametrize(
    ("before", "applied", "reason"),
    [
        ("False", None, None),
        ("True", None, "Reported"),
        ("False", "True", "AddonManifestApplied"),
        ("True", "Unknown", "AddonManifestAppliedFailed"),
    ],
)
def test_manifest_applied_follows_the_work(before, applied, reason):
    reported = work(conditions=[condition("Applied", applied)] if applied else [])
    status = with_applied(addon(conditions=[condition("ManifestApplied", before)]).status, reported, NOW)
    assert (words(status, "ManifestApplied") or [None, None])[1] == reason


def probed(**deployments):
    manifests = [
        {
            "resourceMeta": {"group": "apps", "resource": "deployments", "namespace": "ns", "name": name},
            "statusFeedback": {
                "values": [{"name": k, "fieldValue": {"integer": n}} for k, n in values.items()]
            },
        }
        for name, values in deployments.items()
    ]
    return work(conditions=[condition("Available")], resourceStatus={"manifests": manifests})


UP, DOWN = {"Replicas": 2, "ReadyReplicas": 1}, {"Replicas": 2, "ReadyReplicas": 0}
DEPLOYED = addon(conditions=[condition("ManifestApplied", "False")]).status


@pytest.mark.parametrize(
    ("reported", "status", "reason", "ending"),
    [
        (None, "Unknown", "WorkNotFound", "is not found"),
        (work(), "Unknown", "WorkNotApplied", "is not applied yet"),
        (work(conditions=[condition("Available", "False", message="why")]), "False", "WorkNotApplied", "why"),
        (probed(a={}, idle=UP, other=UP), "Unknown", "NoProbeResult", "are not returned"),
        (probed(a={"Replicas": 1}), "False", "ProbeUnavailable", "err readyReplica is not probed"),
        (
            probed(a={"ReadyReplicas": 1}),
            "False",
            "ProbeUnavailable",
            "err desiredNumberReplicas is not probed",
        ),
        (
            probed(a=UP, b=DOWN),
            "False",
            "ProbeUnavailable",
            "is 2 but readyReplica is 0 for deployments ns/b",
        ),
        (
            probed(a={"Replicas": 0, "ReadyReplicas": 0}, idle=DOWN),
            "True",
            "ProbeAvailable",
            "demo add-on is available.",
        ),
    ],
)
def test_health_follows_the_feedback(reported, status, reason, ending):
    healthy = with_health(DEPLOYED, "demo", managed_cluster(), reported, SPEC, NOW)
    said = words(healthy, "Available")
    assert said[:2] == (status, reason) and said[2].endswith(ending)
    unrendered = with_health(DEPLOYED, "demo", managed_cluster(), reported, None, NOW)
    assert unrendered == (healthy if reason.startswith("Work") else DEPLOYED)


def test_health_is_left_alone_before_deploying_and_while_the_cluster_is_out_of_touch():
    lost = managed_cluster(conditions=[condition("ManagedClusterConditionAvailable", "Unknown")])
    assert with_health(DEPLOYED, "demo", lost, None, SPEC, NOW) == DEPLOYED
    fresh = replace(DEPLOYED, conditions=())
    assert with_health(fresh, "demo", managed_cluster(), None, SPEC, NOW) == fresh
