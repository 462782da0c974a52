"""The add-on library's hooks, hosts, permissions and certificates, against a real API server."""

from datetime import timedelta

import pytest

from setpoint import ObjectMeta, to_dict
from setpoint._demo.ocm_hub import Hub
from setpoint.kinds.certificates_v1 import CertificateSigningRequest
from setpoint.kinds.rbac_v1 import ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef
from setpoint.operators.ocm.addon import (
    CustomSigner,
    KubeClient,
    addon_operator,
    cluster_role,
    default_signer,
    role,
)
from setpoint.operators.ocm.addon._splitting import LIMIT
from setpoint.operators.ocm.api import (
    HOSTING_CLEANUP,
    HOSTING_CLUSTER,
    HOSTING_PRE_DELETE,
    PRE_DELETE,
    ManagedCluster,
)
from setpoint.operators.ocm.keeping import RBAC_GROUP
from setpoint.testing import eventually, running
from tests.operators.ocm import keys, kit
from tests.operators.ocm.kit import CONFIGURED, enable, hook, manifest

HOSTING = {"hosted-manifest-location": "hosting"}
READ = [PolicyRule(api_groups=("",), resources=("configmaps",), verbs=("get",))]


@pytest.fixture
def hub(hub):
    return Hub(hub.client, "demo")


def addon(*manifests, **options):
    return addon_operator("demo", lambda cluster, addon, values: manifests, **options)


async def finalizers(hub):
    return set((await hub.addon("c1")).metadata.finalizers)


async def annotate(hub, key, value):
    await hub.client.patch(await hub.addon("c1"), {"metadata": {"annotations": {key: value}}})


async def test_the_hook_finalizer_stays_while_rendering_fails_and_goes_while_the_answer_is_pending(
    hub, client
):
    await enable(hub, conditions=CONFIGURED)
    async with running(addon(hook(), sources=["annotation"]), client) as run:
        await run.settled()
        assert (await finalizers(hub), await hub.works("c1")) == ({PRE_DELETE}, {})
        assert kit.words((await hub.addon("c1")).status, "ManifestApplied")[2] == "no manifest need to apply"
        await annotate(hub, "addon.open-cluster-management.io/values", "{")
        await run.settled()
        assert await kit.failure(hub) and await finalizers(hub) == {PRE_DELETE}
        await client.set_status(
            await hub.addon("c1"), kit.addon(conditions=[kit.condition("RegistrationApplied")]).status
        )
        await run.settled()
        assert (await finalizers(hub), run.errors()) == (set(), 0)


async def test_both_sides_hooks_run_once_each_and_only_then_does_the_addon_go(hub, client):
    operator = addon(
        manifest(), manifest(name="b", marks=HOSTING), hook(), hook("far", **HOSTING), hosted=True
    )
    await hub.join(["host"])
    await enable(hub, conditions=CONFIGURED, annotations={HOSTING_CLUSTER: "host"})
    async with running(operator, client) as run:
        await run.settled()
        assert await finalizers(hub) == {PRE_DELETE, HOSTING_PRE_DELETE, HOSTING_CLEANUP}
        await client.delete(await hub.addon("c1"))
        await run.settled()
        assert list(await hub.works("host")) == ["deploy-hosting-c1-0", "pre-delete-hosting-c1"]
        await hub.report("c1", work="pre-delete")
        await run.settled()
        assert await finalizers(hub) == {HOSTING_PRE_DELETE, HOSTING_CLEANUP}
        assert await hub.condition("c1", "HookManifestCompleted") == ("False", "HookManifestIsNotCompleted")
        await hub.report("host", work="pre-delete-hosting-c1")
        await run.settled()
        assert (await hub.addons(), await hub.works("host"), run.errors()) == ({}, {}, 0)


async def test_a_hosts_works_follow_the_annotation_and_go_with_the_host(hub, client):
    await hub.join(["old", "new"])
    await enable(hub, conditions=CONFIGURED, annotations={HOSTING_CLUSTER: "old"})
    async with running(addon(manifest(marks=HOSTING), hook(**HOSTING), hosted=True), client) as run:

        async def hosts():
            await run.settled()
            return [each for each in ("c1", "old", "new") if await hub.works(each)]

        assert await hosts() == ["old"]
        await annotate(hub, HOSTING_CLUSTER, "new")
        assert await hosts() == ["new"]
        await client.delete(await client.get(ManagedCluster, "new"))
        assert (await hosts(), await finalizers(hub)) == ([], set())
        await annotate(hub, HOSTING_CLUSTER, "no/cluster")
        await run.settled()
        assert await hub.condition("c1", "HostingClusterValidity") == ("False", "HostingClusterInvalid")
        await annotate(hub, HOSTING_CLUSTER, "old")
        assert await hosts() == ["old"]
        await annotate(hub, HOSTING_CLUSTER, None)
        assert (await hosts(), await finalizers(hub), run.errors()) == (["c1"], {PRE_DELETE}, 0)


async def test_the_manifests_of_a_work_that_lost_its_label_do_not_move(hub, client):
    big = manifest(data={"k": "x" * (LIMIT - 150)})
    await enable(hub, conditions=CONFIGURED)
    async with running(addon(big, manifest(name="b"), hook()), client) as run:
        await run.settled()
    async with running(addon(manifest(), manifest(name="b")), client) as run:
        await run.settled()
        await client.patch((await hub.works("c1"))["deploy-1"], {"metadata": {"labels": None}})
        await run.settled()
        held = {name: work.spec.workload.manifests for name, work in (await hub.works("c1")).items()}
        assert held == {"deploy-0": (manifest(),), "deploy-1": (manifest(name="b"),)}
        assert await finalizers(hub) == set()


async def test_permissions_are_kept_and_a_binding_in_the_way_is_reported(hub, client):
    def permissions(cluster, addon):
        return [*role("demo", READ), *role("demo-2", READ, user="u"), *cluster_role("demo", READ, group="g")]

    await enable(hub, conditions=CONFIGURED)
    other = RoleRef(api_group=RBAC_GROUP, kind="Role", name="other")
    wrong = await client.create(RoleBinding(metadata=ObjectMeta(name="demo", namespace="c1"), role_ref=other))
    async with running(addon(manifest(), permissions=permissions, cluster_roles=True), client) as run:
        await eventually(lambda: hub.work("c1"))  # deploying goes on
        status = (await hub.addon("c1")).status
        assert "a roleRef cannot change" in kit.words(status, "RegistrationApplied")[2]
        assert not (status.registrations or status.namespace)
        await client.delete(wrong)
        await run.settled()
        assert await hub.condition("c1", "RegistrationApplied") == ("True", "SetPermissionApplied")
        await client.patch(await client.get(Role, "demo", namespace="c1"), {"rules": []})
        await run.settled()
        repaired, shared = (
            await client.get(Role, "demo", namespace="c1"),
            await client.get(ClusterRoleBinding, "demo"),
        )
        (owner,) = repaired.metadata.owner_references
        assert (list(repaired.rules), owner.controller, owner.block_owner_deletion) == (READ, None, True)
        assert ([each.name for each in shared.subjects], shared.metadata.owner_references) == (["g"], ())


async def test_an_addon_may_have_no_registration_and_no_prober(hub, client):
    await enable(hub, conditions=CONFIGURED)
    async with running(addon(manifest("Deployment"), registrations=None, health=None), client) as run:
        await run.settled()
        status = (await hub.addon("c1")).status
        assert kit.words(status, "RegistrationApplied")[:2] == ("True", "NilRegistration")
        assert not (status.registrations or status.namespace or status.health_check)
        assert (await hub.work("c1")).spec.manifest_configs == ()


async def test_all_approvers_must_agree_and_only_the_addons_own_signer_signs(hub, client, klusterlet):
    sign, answers = default_signer(*keys.authority(), timedelta(hours=1)), [b""]

    async def signer(cluster, addon, csr):
        return answers.pop() if answers else sign(cluster, addon, csr)

    operator = addon(
        registrations=lambda cluster, addon: [KubeClient(), CustomSigner(signer_name="example.com/own")],
        approvers=["default", lambda cluster, addon, csr: csr.metadata.name != "addon-vetoed"],
        signer=signer,
    )
    await enable(hub, conditions=CONFIGURED)
    own = {"signer_name": "example.com/own"}
    for each in (
        keys.csr("addon-good"),
        keys.csr("addon-vetoed"),
        keys.csr("addon-own", **own),
        keys.csr("stray"),
    ):
        await klusterlet.create(each)
    await client.create(keys.csr("addon-other-sender"))
    for name, type_ in (("addon-by-hand", "Approved"), ("addon-denied", "Denied")):
        decided = {"status": {"conditions": [{"type": type_, "status": "True"}]}}
        await client.patch(await klusterlet.create(keys.csr(name, **own)), decided, subresource="approval")
    async with running(operator, client) as run:
        await run.settled()
        answered = {
            each.metadata.name: to_dict(each).get("status")
            for each in await client.list(CertificateSigningRequest)
        }
        assert {name: sorted(status) for name, status in answered.items() if status} == {
            "addon-good": ["conditions"],
            "addon-by-hand": ["certificate", "conditions"],
            "addon-denied": ["conditions"],
        }
        assert run.errors(controller="certify") == 1  # the empty answer was retried
