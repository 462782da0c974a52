"""Registrations, and what becomes of the manifests on their way into works."""

import random
from datetime import date

import pytest

from setpoint import ObjectMeta, OwnerReference, from_dict, replace, to_dict
from setpoint.operators.ocm.addon import CustomSigner, KubeClient
from setpoint.operators.ocm.addon._gojson import go_json
from setpoint.operators.ocm.addon._manifests import checked, delete_option, key_of, located, parts_of
from setpoint.operators.ocm.addon._registration import registrations_for, subjects_in
from setpoint.operators.ocm.addon._splitting import LIMIT, size_of, split
from setpoint.operators.ocm.addon._works import Side, empty_work, work_for
from setpoint.operators.ocm.api import ADDON_NAME, ADDON_NAMESPACE, CONFIG_SPEC_HASH, ManifestWork, WorkSpec
from setpoint.operators.ocm.common import Malformed
from tests.operators.ocm.kit import ADC_KEY, MAPS, addon, condition, hook, manifest, reference, work

OWN, HOSTED = Side("demo", "c1"), Side("demo", "c1", "host")
BLANK = empty_work(OWN, "addon-demo-deploy-0")
PROBE = {
    "resourceIdentifier": {"group": "", "resource": "pods", "namespace": "", "name": "a"},
    "updateStrategy": {"serverSideApply": {"ignoreFields": [{"jsonPaths": [".a"]}]}},
}
SPEC = from_dict(WorkSpec, {"workload": {"manifests": [manifest(spec={})]}, "manifestConfigs": [PROBE]})
USUAL = "system:open-cluster-management:cluster:c1:addon:demo:agent:demo"


def client(driver, user=None):
    return {"type": "kubeClient", "kubeClient": {"driver": driver, "subject": {"user": user}}}


@pytest.mark.parametrize(
    ("driver", "wanted", "user"),
    [
        (None, "ours", "ours"),
        ("csr", "ours", "ours"),
        ("token", "ours", "theirs"),
        ("csr", None, USUAL),
        (None, None, None),
    ],
)
def test_the_nth_client_keeps_its_driver_and_with_a_token_its_subject(driver, wanted, user):
    before = addon(registrations=[{"type": "customSigner"}, client("csr"), client(driver, "theirs")])
    signer = CustomSigner(signer_name="example.com/a", organization_units=("unit",))
    _, second, third = registrations_for(before, [KubeClient(), KubeClient(user=wanted), signer])
    assert (second.kube_client.driver, second.kube_client.subject.user) == (driver, user)
    assert to_dict(third) == {
        "type": "customSigner",
        "customSigner": {"signerName": "example.com/a", "subject": {"organizationUnits": ["unit"]}},
    }


@pytest.mark.parametrize("driver", [None, "csr", "token"])
def test_what_a_hub_that_stores_v1alpha1_gives_back_needs_no_second_write(driver):
    wanted = [KubeClient(), KubeClient()]
    written = registrations_for(addon(registrations=[client(driver)]), wanted)
    converted = [
        {"kubeClient": {"subject": {}, **to_dict(each.kube_client), "driver": driver}} for each in written
    ]
    stored = addon(registrations=[{"type": "kubeClient", **each} for each in converted])
    assert registrations_for(stored, wanted) == stored.status.registrations


def test_the_subjects_are_those_of_the_first_client():
    first = KubeClient(user="u", groups=("g", "system:authenticated"))
    registrations = registrations_for(addon(), [CustomSigner(signer_name="a"), first, KubeClient(user="v")])
    assert [(each.kind, each.name) for each in subjects_in(registrations)] == [("User", "u"), ("Group", "g")]


def test_a_deploy_work_names_every_reference_and_a_hook_work_none():
    configured = addon(references=[reference("m", "hm", MAPS), reference("a", "h1")])
    made = work_for(configured, OWN, SPEC, BLANK)
    assert made.metadata.annotations == {
        CONFIG_SPEC_HASH: f'{{"{ADC_KEY}/hub/a":"h1","configmaps/hub/m":"hm"}}'
    }
    assert work_for(addon(), OWN, SPEC, made).metadata.annotations == {}
    meta = work_for(configured, HOSTED, SPEC, empty_work(HOSTED, HOSTED.hook_name)).metadata
    assert meta == ObjectMeta(
        name="addon-demo-pre-delete-hosting-c1",
        namespace="host",
        labels={ADDON_NAME: "demo", ADDON_NAMESPACE: "c1"},
    )


def test_what_the_server_fills_in_or_others_add_is_no_difference():
    stored = to_dict(work_for(addon(), OWN, SPEC, BLANK))
    stored["metadata"]["labels"]["team"] = "edge"
    applying = {
        "fieldManager": "work-agent",
        "ignoreFields": [{"jsonPaths": [".a"], "condition": "OnSpokePresent"}],
    }
    stored["spec"]["manifestConfigs"][0] = {
        "resourceIdentifier": {"resource": "pods", "name": "a"},
        "feedbackScrapeType": "Poll",
        "updateStrategy": {"type": "Update", "serverSideApply": {**applying, "force": False}},
    }
    stored["spec"]["workload"]["manifests"][0]["metadata"]["creationTimestamp"] = None
    stored["spec"]["workload"]["manifests"][0]["spec"]["paused"] = None
    held = from_dict(ManifestWork, stored)
    assert work_for(addon(), OWN, SPEC, held) == held

    orphaning = replace(held, spec=replace(held.spec, delete_option={"propagationPolicy": "Orphan"}))
    assert work_for(addon(), OWN, SPEC, orphaning).spec == SPEC
    stored["spec"]["manifestConfigs"][0]["updateStrategy"]["type"] = "ReadOnly"
    del stored["metadata"]["labels"][ADDON_NAME]
    repaired = work_for(addon(), OWN, SPEC, from_dict(ManifestWork, stored))
    assert (repaired.spec, repaired.metadata.labels) == (SPEC, held.metadata.labels)


def test_the_work_is_taken_back_from_another_controller():
    usurper = OwnerReference(api_version="v1", kind="ConfigMap", name="other", uid="u2", controller=True)
    stored = replace(work(), metadata=replace(work().metadata, owner_references=[usurper]))
    owners = work_for(addon(), OWN, SPEC, stored).metadata.owner_references
    assert [(each.uid, each.controller) for each in owners] == [("u2", None), ("u1", True)]


def test_manifests_are_held_as_the_server_will_return_them_and_the_later_of_two_wins():
    (held,) = checked([manifest(), manifest(spec={"since": date(2030, 1, 2), "meta": ObjectMeta(name="n")})])
    assert held["spec"] == {"since": "2030-01-02", "meta": {"name": "n"}}


@pytest.mark.parametrize(
    ("manifests", "cure"),
    [
        (None, "return a list"),
        (manifest(), "return a list"),
        (["kind: Pod"], "manifest 0 is a str"),
        ([manifest(), {"kind": "Pod"}], "manifest 1 is not a whole object"),
        ([manifest(name=3)], "manifest 0 is not a whole object"),
        ([{**manifest(), "metadata": {"name": "a", "labels": ["b"]}}], "must be mappings"),
    ],
)
def test_what_is_no_list_of_objects_is_named(manifests, cure):
    with pytest.raises(Malformed, match=cure):
        checked(manifests)


@pytest.mark.parametrize(
    ("applied", "reason"),
    [
        ([None], None),
        (["True", None], "AddonManifestApplied"),
        (["Unknown"], "AddonManifestAppliedFailed"),
        (["False", "True"], "AddonManifestAppliedFailed"),
    ],
)
def test_manifest_applied_follows_the_works_and_a_failure_wins(applied, reason):
    outcome = OWN.outcome(work(conditions=[condition("Applied", each)] if each else []) for each in applied)
    assert (outcome and outcome.reason) == reason


def test_only_jobs_and_pods_are_hooks():
    marked = {"addon-pre-delete": "false"}
    hooks = [hook(), manifest("Pod", labels=marked)]
    others = [manifest("Job"), manifest(marks=marked)]
    assert parts_of([*hooks, *others]) == (others, hooks)


def test_a_location_counts_only_for_a_hosted_addon_but_must_always_be_known():
    def at(annotation, label=None):
        key = "hosted-manifest-location"
        return manifest(name=f"{annotation}-{label}", marks={key: annotation}, labels=label and {key: label})

    own, hosting, nowhere = [at(""), at("managed", "hosting")], [at("hosting"), at("", "hosting")], at("none")
    assert located([*own, *hosting, nowhere], hosted=True) == (own, hosting)
    assert located([*own, *hosting, nowhere], hosted=False) == ([*own, *hosting, nowhere], [])
    with pytest.raises(Malformed, match=r"^not supported manifest location: hub$"):
        located([at("hub")], hosted=False)


def test_orphaning_rules_guess_the_resource():
    kinds = ["Endpoints", "Ingress", "NetworkPolicy", "Gateway", "Job"]
    option = delete_option([manifest(), *(manifest(kind, marks={"deletion-orphan": ""}) for kind in kinds)])
    rules = option["selectivelyOrphans"]["orphaningRules"]
    assert [each["resource"] for each in rules] == [
        "endpoints",
        "ingresses",
        "networkpolicies",
        "gateways",
        "jobs",
    ]
    assert rules[-1] == {"group": "batch", "resource": "jobs", "namespace": "ns", "name": "a"}
    assert delete_option([manifest()]) is None


def sized(name, size):
    return manifest(name=name, data="x" * (size - size_of(manifest(name=name, data=""))))


def names(works):
    return {name: "".join(each["metadata"]["name"] for each in held) for name, held in works.items()}


HALF = LIMIT // 2


@pytest.mark.parametrize(
    ("sizes", "held", "expected"),
    [
        ({"a": HALF, "b": HALF - 1}, {}, {"w0": "ab"}),
        ({"a": HALF, "b": HALF}, {}, {"w0": "a", "w1": "b"}),
        ({"a": 200, "b": LIMIT + 1}, {}, {"w0": "b", "w1": "a"}),
        ({"a": LIMIT, "b": LIMIT}, {"w0": "ba"}, {"w0": "ba"}),
        ({"a": 200}, {"w2": "a", "w10": "a"}, {"w10": "a", "w2": ""}),
        ({"a": 300, "b": 200, "c": 500, "d": 200}, {"w0": "a", "w1": "b"}, {"w0": "ad", "w1": "bc"}),
        ({"a": HALF, "b": HALF}, {"w1": "a"}, {"w0": "b", "w1": "a"}),
        ({"a": 200}, {"w3": "z"}, {"w3": "a"}),
    ],
)
def test_how_manifests_are_split(sizes, held, expected):
    works = {name: [manifest(name=each) for each in letters] for name, letters in held.items()}
    assert names(split([sized(*each) for each in sizes.items()], works, "w")) == expected


def test_a_size_counts_the_escapes_of_gos_json():
    pages = [manifest(name=name, data="<&>" * (LIMIT // 30)) for name in "ab"]
    assert size_of(pages[0]) == len(go_json(pages[0])) and len(split(pages, {}, "w")) == 2


def test_a_work_that_is_being_deleted_takes_nothing_new():
    made = split([manifest(name="a"), manifest(name="b")], {"w0": [manifest(name="a")]}, "w", closed={"w0"})
    assert names(made) == {"w0": "a", "w1": "b"}


@pytest.mark.parametrize("seed", range(10))
def test_no_manifest_is_ever_lost_doubled_or_moved(seed):
    rng, works = random.Random(seed), {}
    for _ in range(8):
        manifests = [sized(name, rng.randint(200, HALF)) for name in rng.sample("abcdefgh", 5)]
        before = {key_of(each): name for name, held in works.items() for each in held}
        works = {name: held for name, held in split(manifests, works, "w").items() if held}
        after = [(key_of(each), name) for name, held in works.items() for each in held]
        assert sorted(key for key, _ in after) == sorted(map(key_of, manifests))
        assert all(before.get(key, name) == name for key, name in after)
        grown = {name for key, name in after if key not in before}
        assert all(sum(map(size_of, works[name])) < LIMIT for name in grown)
        assert split(manifests, works, "w") == works
