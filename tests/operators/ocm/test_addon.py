"""The add-on library against a real API server. The tests play the manager."""

from hashlib import sha256

import pytest

from setpoint import ObjectMeta, replace, untyped
from setpoint._demo.ocm_hub import agent_namespace
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.operators.ocm import helloworld
from setpoint.operators.ocm.addon import AddOnDeploymentConfig, addon_operator
from setpoint.operators.ocm.addon._images import IMAGE_REGISTRIES
from setpoint.operators.ocm.addon._values import DEFAULT_NAMESPACE
from setpoint.operators.ocm.api import (
    ADDON_NAME,
    ManagedCluster,
    ManagedClusterAddOn,
    ManifestWork,
)
from setpoint.operators.ocm.manager import controller as manager
from setpoint.operators.ocm.manager.layers import LIFECYCLE
from setpoint.testing import eventually, running
from tests.operators.ocm import kit
from tests.operators.ocm.kit import CONFIGURED, enable, failure

SITE = {
    "agentInstallNamespace": "site",
    "customizedVariables": [{"name": "KubeConfigSecret", "value": "site-secret"}],
    "registries": [{"mirror": "mirror.example"}],
}


async def attach(hub, *references, conditions=CONFIGURED):
    addon, given = await hub.addon("c1"), kit.addon(references=references, conditions=conditions).status
    others = [each for each in addon.status.conditions if each.type != "Configured"]
    status = replace(
        addon.status, config_references=given.config_references, conditions=[*others, *given.conditions]
    )
    await hub.client.set_status(addon, status)


def consumers(work):
    """The namespace, a value and the image."""
    pod = work.spec.workload.manifests[0]["spec"]["template"]["spec"]
    return agent_namespace(work), pod["volumes"][0]["secret"]["secretName"], pod["containers"][0]["image"]


@pytest.mark.parametrize("supported", [[], [kit.ADC]], ids=["no supportedConfigs", "supportedConfigs"])
async def test_no_consumer_sees_the_defaults_before_the_config_is_known(hub, client, supported):
    """addon-framework#381, through each stage at which the answer is not known yet."""
    await enable(hub, supportedConfigs=supported)
    waiting = [kit.condition("Configured", "False")]
    async with (
        kit.history(client, ManagedClusterAddOn) as addons,
        kit.history(client, ManifestWork) as works,
        running(helloworld.operator, client) as run,
    ):

        async def is_waiting():
            await run.settled()
            status = (await hub.addon("c1")).status
            assert status.supported_configs and not (status.namespace or status.registrations)
            assert (await hub.deployed(), run.errors()) == ({}, 0)

        await is_waiting()
        assert run.passes(controller="serve") == 1  # no retry and no polling
        await attach(hub, conditions=waiting)
        await is_waiting()
        await attach(hub, kit.reference("site", "h1"))
        await is_waiting()
        await attach(hub, kit.reference("site"))
        await run.settled()
        await hub.write_config("site", **SITE)
        await is_waiting()
        await attach(hub, kit.reference("site", "h1"))
        await eventually(lambda: works and addons[-1].status.namespace)
        assert {each.status.namespace for each in addons} == {None, "site"}
        assert set(map(consumers, works)) == {("site", "site-secret", "mirror.example/addon-examples:latest")}


async def test_what_is_deployed_stays_while_the_answer_is_pending_or_unresolved(hub, client):
    await enable(hub, conditions=CONFIGURED, references=[kit.reference("site", "h1")])
    await hub.write_config("site", **SITE)
    async with running(helloworld.operator, client) as run:
        await run.settled()
        work = await hub.work("c1")
        await attach(hub, conditions=[kit.condition("Configured", "False")])
        await run.settled()
        assert await hub.condition("c1", "ManifestApplied") is None
        await attach(hub, kit.reference("late", "h2"), kit.reference("site", "h1"))
        await run.settled()
        why = "AddOnDeploymentConfig hub/late does not exist"
        assert await failure(hub) == f"failed to get manifest from agent interface: {why}"
        assert await hub.condition("c1", "Available") == ("Unknown", "WorkNotApplied")
        assert (await hub.work("c1"), (await hub.addon("c1")).status.namespace) == (work, "site")
        await hub.write_config("late", agentInstallNamespace="late")
        await run.settled()
        assert (await hub.deployed(), run.errors()) == ({"c1": "late"}, 0)
        assert await hub.condition("c1", "ManifestApplied") is None


async def test_a_self_managed_addon_deploys_only_with_the_check_off(hub, client):
    await enable(hub)
    await client.patch(await hub.management(), {"metadata": {"annotations": {LIFECYCLE: "self"}}})
    given = {"defaults": {"KubeConfigSecret": "s"}, "images": {"Image": "agent:1"}}
    async with running(manager.operator, client) as managing:
        await managing.settled()
        async with running(helloworld.operator, client) as run:
            await run.settled()
            assert (await hub.deployed(), run.errors()) == ({}, 0)
        async with running(
            addon_operator(hub.name, helloworld.manifests, config_check=False, **given), client
        ) as run:
            await run.settled()
            assert consumers(await hub.work("c1")) == (DEFAULT_NAMESPACE, "s", "agent:1")
        await managing.settled()
        assert (await hub.condition("c1", "Configured"), managing.writes()) == (None, 0)


async def test_edits_to_the_work_are_undone_and_a_restart_writes_nothing(hub, client):
    await enable(hub, conditions=CONFIGURED)
    async with running(helloworld.operator, client) as run:
        await run.settled()
        good = await hub.work("c1")
        probe = {**good.spec.manifest_configs[0], "updateStrategy": {"type": "ReadOnly"}}
        for edit in (
            {"metadata": {"labels": None}},
            {
                "metadata": {
                    "ownerReferences": None,
                    "annotations": {"open-cluster-management.io/config-spec-hash": "{}"},
                }
            },
            {"spec": {"workload": None}},
            {"spec": {"manifestConfigs": [probe]}},
        ):
            await client.patch(good, edit)
            await run.settled()
            now = await hub.work("c1")
            assert now.spec == good.spec and now.metadata.labels == good.metadata.labels
            assert (now.metadata.owner_references, now.metadata.annotations) == (
                good.metadata.owner_references,
                {},
            )
        for name in ("addon-helloworld-deploy-1", "addon-helloworld-pre-delete"):
            await client.create(
                ManifestWork(metadata=ObjectMeta(name=name, namespace="c1", labels={ADDON_NAME: hub.name}))
            )
        await run.settled()
        assert [each.metadata.name[17:] for each in await client.list(ManifestWork)] == [
            "deploy-0",
            "pre-delete",
        ]
        assert run.errors() == 0
    async with running(helloworld.operator, client) as run:
        await run.settled()
        assert run.writes() == 0


async def test_an_addon_sleeps_through_what_does_not_concern_it(hub, client):
    await enable(hub, conditions=CONFIGURED, references=[kit.reference("site", "h1")])
    await hub.write_config("site", **SITE)
    async with running(helloworld.operator, client) as run:
        await run.settled()
        before = run.passes(controller="serve")
        await hub.define(defaultConfigs=[kit.config("site")])
        (config,) = await client.list(AddOnDeploymentConfig)
        await client.patch(config, {"metadata": {"labels": {"touched": "yes"}}})
        cluster = await client.get(
            untyped(ManagedCluster.api_version, "ManagedCluster", namespaced=False), "c1"
        )
        await client.set_status(cluster, {"allocatable": {"cpu": "3"}})
        await run.settled()
        assert run.passes(controller="serve") == before


async def test_nothing_is_deployed_while_the_addon_is_being_deleted(hub, client):
    await enable(hub, conditions=CONFIGURED)
    async with running(helloworld.operator, client) as run:
        await run.settled()
        await client.delete(
            await client.patch(await hub.addon("c1"), {"metadata": {"finalizers": ["test.example/hold"]}})
        )
        await run.settled()
        await client.delete(await hub.work("c1"))
        await run.settled()
        assert await hub.deployed() == {}


async def test_a_malformed_annotation_harms_only_its_cluster_and_is_named(hub, client):
    for cluster in ("c1", "c2"):
        await enable(hub, cluster, conditions=CONFIGURED)
    bad = await client.patch(
        ManagedCluster(metadata=ObjectMeta(name="c1")), {"metadata": {"annotations": {IMAGE_REGISTRIES: "{"}}}
    )
    async with running(helloworld.operator, client) as run:
        await run.settled()
        assert list(await hub.deployed()) == ["c2"]
        assert f"{IMAGE_REGISTRIES} of ManagedCluster c1" in await failure(hub)
        await client.patch(bad, {"metadata": {"annotations": None}})
        await run.settled()
        assert (list(await hub.deployed()), run.errors()) == (["c1", "c2"], 0)


async def test_a_failing_function_or_write_is_reported_and_retried(hub, client):
    await enable(hub, conditions=CONFIGURED)
    given = {}

    def manifests(cluster, addon, values):
        return [ConfigMap(metadata=ObjectMeta(name="page", namespace="ns"), data={"text": given["text"]})]

    async def says(start):
        return (await failure(hub)).startswith(start)

    async with running(addon_operator(hub.name, manifests), client):
        await eventually(lambda: says("failed to get manifest from agent interface: KeyError: 'text'"))
        given["text"] = "x" * 2_000_000  # more than etcd takes
        await eventually(lambda: says("failed to apply manifestWork: "))
        given["text"] = "short"
        await eventually(hub.deployed)


async def test_other_kinds_of_config_are_hashed_whole_and_can_be_read(hub, client):
    def manifests(cluster, addon, values):
        (page,) = values.configs(ConfigMap)
        return [ConfigMap(metadata=ObjectMeta(name="page", namespace="ns"), data=page.data)]

    async def text():
        await run.settled()
        return (await hub.work("c1")).spec.workload.manifests[0]["data"]["k"]

    references = [kit.reference("page", kind=kit.MAPS)]
    await enable(hub, own=[kit.config("page", kit.MAPS)], conditions=CONFIGURED, references=references)
    async with running(addon_operator(hub.name, manifests, configs=[ConfigMap]), client) as run:
        await run.settled()
        assert (await failure(hub)).endswith("ConfigMap hub/page does not exist")
        meta = ObjectMeta(name="page", namespace="hub")
        page = await client.create(ConfigMap(metadata=meta, data={"k": "<é>"}, immutable=False))
        assert await text() == "<é>"
        expected = sha256('{"data":{"k":"\\u003cé\\u003e"},"immutable":false}'.encode()).hexdigest()
        assert kit.named((await hub.addon("c1")).status.config_references) == [("page", expected)]
        await client.patch(page, {"data": {"k": "edited"}})
        assert (await text(), run.errors()) == ("edited", 0)
