"""What the manager does for templates, tokens and annotations, against a real API server."""

import pytest

from setpoint import ObjectMeta, from_dict, replace
from setpoint._demo.ocm_hub import TEMPLATE, Hub
from setpoint.kinds.certificates_v1 import CertificateSigningRequest
from setpoint.kinds.core_v1 import Secret, ServiceAccount
from setpoint.kinds.rbac_v1 import Role, RoleBinding, RoleRef
from setpoint.operators.ocm.api import ADDON_GROUP, INSTALL_NAMESPACE, ManagedCluster, ManagedClusterAddOn
from setpoint.operators.ocm.keeping import RBAC_GROUP
from setpoint.operators.ocm.manager.annotations import RECORD
from setpoint.operators.ocm.manager.controller import operator
from setpoint.operators.ocm.templates.api import AddOnTemplate
from setpoint.testing import eventually, running
from tests.operators.ocm import keys, kit
from tests.operators.ocm.kit import OWN, SHARED, custom_signer, hook, kube_client, manifest


@pytest.fixture
def hub(hub):
    return Hub(hub.client, "demo")


async def install(hub, *manifests, clusters=("c1",), **spec):
    await hub.join(clusters)
    await hub.write_template("demo-1", *manifests, **spec)
    await hub.define(defaultConfigs=[{**TEMPLATE, "name": "demo-1"}])
    for each in clusters:
        await hub.client.create(ManagedClusterAddOn(metadata=ObjectMeta(name=hub.name, namespace=each)))


async def use_token(hub, cluster, user=None):
    addon = await hub.addon(cluster)
    entry = {"type": "kubeClient", "kubeClient": {"driver": "token", "subject": {"user": user}}}
    given = kit.addon(registrations=[entry]).status
    await hub.client.set_status(addon, replace(addon.status, registrations=given.registrations))


async def test_a_template_that_is_gone_is_reported_and_changes_nothing_else(hub, client):
    await install(hub, manifest("Deployment"), registration=[kube_client()])
    async with running(operator, client) as run:
        await run.settled()
        before, work = (await hub.addon("c1")).status, await hub.work("c1")
        await client.delete(await client.get(AddOnTemplate, "demo-1"))
        await run.settled()
        after = (await hub.addon("c1")).status
        assert (await kit.failure(hub)).endswith("AddOnTemplate demo-1 does not exist")
        assert kit.words(after, "RegistrationApplied")[1] == "SetPermissionFailed"
        assert (after.registrations, after.namespace, await hub.work("c1")) == (
            before.registrations,
            "ns",
            work,
        )
        assert run.errors() == 0


async def test_a_template_that_does_not_exist_yet_is_waited_for(hub, client):
    await install(hub, manifest(), registration=[kube_client()])
    async with running(operator, client) as run:
        await run.settled()
        await hub.report("c1")
        await hub.define(defaultConfigs=[{**TEMPLATE, "name": "demo-2"}])
        await run.settled()
        status = (await hub.addon("c1")).status
        assert kit.named(status.config_references) == [("demo-2", "")]
        assert [kit.words(status, each)[0] for each in ("RegistrationApplied", "ManifestApplied")] == [
            "True"
        ] * 2
        await hub.write_template("demo-2", manifest(name="b"))
        await run.settled()
        assert (await hub.work("c1")).spec.workload.manifests == (manifest(name="b"),)


async def test_the_hook_runs_though_the_management_addon_went_before_a_restart(hub, client):
    await install(hub, manifest(), hook())
    async with running(operator, client) as run:
        await run.settled()
    await client.delete(await hub.management())
    await client.delete(await hub.addon("c1"))
    async with running(operator, client) as run:
        await run.settled()
        await hub.report("c1", work="pre-delete")
        await run.settled()
        assert (await hub.addons(), run.errors()) == ({}, 0)


async def test_an_addon_that_is_no_template_addon_is_not_hashed(hub, client):
    await hub.join(["c1"])
    await hub.write_config("site")
    await hub.define(defaultConfigs=[kit.config("site")])
    async with running(operator, client) as run:
        await run.settled()
        assert kit.named((await hub.management()).status.default_config_references) == [("site", "")]


async def test_a_shared_binding_holds_the_agents_that_ask_for_it(hub, client):
    await install(hub, manifest(), clusters=("c1", "c2", "c3"), registration=[kube_client(SHARED)])
    async with running(operator, client) as run:

        async def subjects():
            await run.settled()
            binding = await client.get(
                RoleBinding, "open-cluster-management:demo:role:agent", namespace="hub"
            )
            return [each.name.removeprefix("system:open-cluster-management:") for each in binding.subjects]

        assert await subjects() == ["addon:demo"]
        await use_token(hub, "c2", "second")
        assert await subjects() == ["addon:demo", "second"]
        await use_token(hub, "c3", "third")
        await client.delete(await hub.addon("c1"))
        assert await subjects() == ["second", "third"]
        (binding,) = await client.list(RoleBinding, namespace="hub")
        await client.patch(binding, {"subjects": [{"kind": "User", "name": "intruder"}]})
        assert await subjects() == ["second", "third"]
        await client.delete(binding)
        assert (await subjects(), run.errors()) == (["second", "third"], 0)
        for cluster in ("c2", "c3"):
            await client.delete(await hub.addon(cluster))
        await run.settled()
        assert await client.list(ServiceAccount, labels=f"{ADDON_GROUP}/name") == ()


@pytest.mark.parametrize(
    ("permissions", "problem"),
    [([OWN, OWN], "join their roles"), ([{"type": "SingleNamespace"}], "lacks singleN")],
)
async def test_permissions_that_cannot_be_granted_are_reported_and_deploying_goes_on(
    hub, client, permissions, problem
):
    await install(hub, manifest(), registration=[kube_client(*permissions)])
    async with running(operator, client) as run:
        await run.settled()
        status, reason, message = kit.words((await hub.addon("c1")).status, "RegistrationApplied")
        assert (status, reason) == ("False", "SetPermissionFailed") and problem in message
        assert await hub.work("c1")


async def test_a_custom_signer_waits_for_its_secret_and_never_stands_for_the_hubs(hub, client, monkeypatch):
    monkeypatch.setenv("POD_NAMESPACE", "hub")
    signers = ["example.com/own", "kubernetes.io/kube-apiserver-client"]
    await install(hub, manifest(), registration=list(map(custom_signer, signers)))
    await client.create(keys.csr("addon-own", users=["anyone"], signer_name=signers[0]))
    await client.create(keys.csr("addon-hub", users=["anyone"]))

    async def status(name):
        return (await client.get(CertificateSigningRequest, name)).status

    async with running(operator, client) as run:
        await eventually(lambda: run.errors(controller="certify"))
        certificate, key = keys.authority()
        meta = ObjectMeta(name="authority", namespace="hub")
        await client.create(Secret(metadata=meta, data={"tls.crt": certificate, "tls.key": key}))
        await run.settled()
        assert (await status("addon-own")).certificate and not (await status("addon-hub")).conditions


async def test_token_infrastructure_takes_over_and_deletes_only_what_has_its_labels(hub, client):
    await hub.join(["c1"])
    await client.create(ManagedClusterAddOn(metadata=ObjectMeta(name="demo", namespace="c1")))
    account = await client.create(ServiceAccount(metadata=ObjectMeta(name="demo-agent", namespace="c1")))
    other = RoleRef(api_group=RBAC_GROUP, kind="Role", name="other")
    wrong = await client.create(
        RoleBinding(metadata=ObjectMeta(name="demo-token-role", namespace="c1"), role_ref=other)
    )

    async def says(words):
        return words in kit.words((await hub.addon("c1")).status, "TokenInfrastructureReady")[2]

    async with running(operator, client) as run:
        await run.settled()
        assert await client.get(ServiceAccount, "demo-agent", namespace="c1") == account
        await use_token(hub, "c1")
        await eventually(lambda: hub.condition("c1", "TokenInfrastructureReady"))
        assert await says(
            "Failed to apply token infrastructure: RoleBinding c1/demo-token-role binds Role other"
        )
        await client.delete(wrong)
        await eventually(lambda: says(account.metadata.uid))
    await client.patch(account, {"metadata": {"labels": {f"{ADDON_GROUP}/name": None}}})
    await client.delete(await hub.addon("c1"))
    async with running(operator, client) as run:
        await run.settled()
        assert await client.get(ServiceAccount, "demo-agent", namespace="c1")
        assert await client.list(Role, namespace="c1") == await client.list(RoleBinding, namespace="c1") == ()


async def test_annotations_are_copied_when_the_clusters_change_and_at_no_other_time(hub, client):
    a, b, own = (f"{ADDON_GROUP}/{each}" for each in ("a", "b", "values"))

    async def annotate(changes):
        await client.patch(
            ManagedCluster(metadata=ObjectMeta(name="c1")), {"metadata": {"annotations": changes}}
        )

    async def held():
        await run.settled()
        return {
            key: value for key, value in (await hub.addon("c1")).metadata.annotations.items() if key != RECORD
        }

    await hub.join(["c1"])
    await hub.place(["c1"])
    await hub.roll_out(None)
    await annotate({a: "1", INSTALL_NAMESPACE: "agents"})
    meta = {"name": "demo", "namespace": "c1", "annotations": {own: "{}"}}
    await client.create(from_dict(ManagedClusterAddOn, {"metadata": meta}))
    async with running(operator, client) as run:
        assert await held() == {own: "{}"}
        await annotate({b: "2"})
        assert await held() == {own: "{}", a: "1", b: "2", INSTALL_NAMESPACE: "agents"}
    await annotate({a: None, INSTALL_NAMESPACE: None})
    async with running(operator, client) as run:
        kept = await held()
        assert kept == {own: "{}", b: "2", INSTALL_NAMESPACE: "agents"}
        await hub.define()
        await run.settled()
        await annotate({b: "3"})
        assert await held() == kept
        await hub.roll_out(None)
        assert await held() == kept
