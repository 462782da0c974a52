"""Each topic's decisions as the whole operator makes them, in the simulator and with no faults."""

import asyncio
import dataclasses
import tomllib
from base64 import b64decode
from datetime import UTC, datetime
from functools import partial

import pytest

from setpoint import Forbidden, LabelSelector, ObjectMeta, replace
from setpoint._demo._machine_config import fresh_cluster, stand_in
from setpoint.kinds.admissionregistration_v1 import MutatingWebhookConfiguration
from setpoint.kinds.apps_v1 import DaemonSet, Deployment
from setpoint.kinds.batch_v1 import Job, JobCondition, JobStatus
from setpoint.kinds.core_v1 import ConfigMap, Event, Namespace, Secret
from setpoint.operators.kata import api, environment, monitor
from setpoint.operators.kata.api import (
    NAMESPACE,
    CredentialsRequest,
    KataConfig,
    MachineConfig,
    PeerPodConfig,
)
from setpoint.operators.kata.controller import assemble
from setpoint.operators.kata.environment import Environment
from setpoint.operators.kata.peer_pods import jobs, machine_configs, names, pod_webhook, providers
from setpoint.operators.kata.status import condition_of
from setpoint.testing import simulate
from tests.operators.kata import openshift
from tests.operators.kata.openshift import ENV, config_map, job_status, on_platform, ours

NO_NODE = LabelSelector(match_labels={"a": "b"})  # so that the rollout ends at once
CLUSTER = [*openshift.namespaces(), *fresh_cluster(masters=["m"], workers=["a"])]
VERSION = api.ClusterVersion(
    metadata=ObjectMeta(name="version"), spec=api.ClusterVersionSpec(cluster_id="1a2b3c4d-0000")
)


def play(objects, script, *others, env=ENV):
    async def from_rest(world):
        await world.settled()
        await script(world)
        assert world.errors() == 0

    simulate(partial(assemble, env), *others, objects=objects, script=from_rest, seeds=1, faults=False)


def kata_config(name="example", **spec):
    return openshift.kata_config(name, kata_config_pool_selector=NO_NODE, **spec)


def with_peer_pods(provider=providers.AWS, **settings):
    needed = dict.fromkeys(provider.needed_settings, "x")
    credentials = Secret(
        metadata=ours(names.CREDENTIALS), data=dict.fromkeys(provider.needed_credentials, b"x")
    )
    platform = on_platform(provider.name.upper(), **needed | settings)
    return [*CLUSTER, *platform, credentials, kata_config(enable_peer_pods=True)]


def without(name, objects):
    return [each for each in objects if each.metadata.name != name]


def env_with(**variables):
    return Environment({name: value for name, value in {**ENV.variables, **variables}.items() if value})


def message(world):
    return condition_of(world.get(KataConfig, "example").status).message


def data(world, name, namespace=NAMESPACE):
    return world.get(ConfigMap, name, namespace=namespace).data


def warnings(world):
    return [each.message for each in world.list(Event) if each.type == "Warning"]


async def does(world, write):
    await write
    await world.settled()


async def end_job(world, name, state):
    await does(world, world.client.set_status(world.get(Job, name, namespace=NAMESPACE), job_status(state)))


@pytest.mark.parametrize(
    ("objects", "env", "name"),
    [
        (without("pull-secret", with_peer_pods()), ENV, "pull-secret"),
        (without("cluster", with_peer_pods()), ENV, "provider"),
        (without(names.CREDENTIALS, with_peer_pods()), ENV, "AWS_ACCESS_KEY_ID"),
        (with_peer_pods(AWS_SG_IDS="", PODVM_AMI_ID="given"), ENV, "AWS_SG_IDS"),
        (with_peer_pods(providers.AZURE), ENV, "ClusterVersion"),
        (with_peer_pods(), env_with(RELATED_IMAGE_PODVM_PAYLOAD=""), "RELATED_IMAGE_PODVM_PAYLOAD"),
        (with_peer_pods(), env_with(RELATED_IMAGE_PEERPODS_WEBHOOK=""), "RELATED_IMAGE_PEERPODS_WEBHOOK"),
        (with_peer_pods(), env_with(PEERPODS_NAMESPACE="nowhere"), "nowhere"),
    ],
)
def test_what_is_lacking_is_named_with_no_timer_and_delays_no_deletion(objects, env, name):
    async def script(world):
        assert message(world) == f"Failed to create Pod VM Image: {name}"
        assert any(name in each for each in warnings(world))
        assert not world.list(Job) and not world.list(PeerPodConfig)
        passes = world.passes()
        await asyncio.sleep(30)
        assert world.passes() == passes
        await world.client.patch(config_map(names.SETTINGS), {"data": {"PODVM_AMI_ID": ""}})
        await does(world, world.client.delete(kata_config()))
        assert not world.list(KataConfig)

    play(objects, script, env=env)


def test_azure_names_its_gallery_and_deletes_it_too():
    async def script(world):
        recipe = data(world, "azure-podvm-image-cm")
        assert (recipe["IMAGE_GALLERY_NAME"], recipe["BOOT_FIPS"]) == ("PodVMGallery_1a2b3c4d", "yes")
        await does(world, world.client.delete(kata_config()))
        assert message(world) == "Creating Pod VM Image"
        await world.client.patch(config_map(names.SETTINGS), {"data": {"AZURE_IMAGE_ID": "built"}})
        await end_job(world, jobs.CREATION, "Completed")
        (container,) = world.get(Job, jobs.DELETION, namespace=NAMESPACE).spec.template.spec.containers
        assert container.command[-2:] == ("-f", "-g")
        assert {e.name: e.value for e in container.env if e.value} == {"IMAGE_ID": "built"}
        await does(world, world.client.patch(config_map(names.SETTINGS), {"data": {"AZURE_IMAGE_ID": ""}}))
        assert message(world) == "Deleting Pod VM Image"
        await end_job(world, jobs.DELETION, "Completed")
        assert not world.list(KataConfig) and not world.list(Job)
        reasons = sorted((e.reason, e.count) for e in world.list(Event) if e.involved_object.kind == "Job")
        assert reasons == [("PodVMImageJobCompleted", 1)] * 2 + [("PodVMImageJobRunning", 1)] * 2

    play([*with_peer_pods(providers.AZURE), VERSION], script, env=dataclasses.replace(ENV, fips=True))


def test_a_deletion_waits_for_its_keys_but_not_for_a_job_that_failed():
    async def script(world):
        await world.client.patch(config_map(names.SETTINGS), {"data": {"AWS_REGION": None}})
        await world.settled()
        await does(world, world.client.delete(kata_config()))
        assert message(world) == "Failed to delete Pod VM Image: AWS_REGION"
        await does(world, world.client.patch(config_map(names.SETTINGS), {"data": {"AWS_REGION": "north"}}))
        await end_job(world, jobs.DELETION, "Failed")
        assert not world.list(KataConfig)
        assert any("by hand" in each for each in warnings(world))

    play(with_peer_pods(PODVM_AMI_ID="given"), script)


def test_an_unsupported_provider_has_no_recipe_and_no_job_but_the_platform_has_its_request():
    async def script(world):
        assert world.get(KataConfig, "example").status.runtime_classes == ("kata", "kata-remote")
        assert [each.spec["providerSpec"]["kind"] for each in world.list(CredentialsRequest)] == [
            "AzureProviderSpec"
        ]
        assert not [each for each in world.list(ConfigMap) if "podvm" in each.metadata.name]
        await does(world, world.client.delete(kata_config()))
        assert not (world.list(KataConfig) or world.list(Job) or world.list(CredentialsRequest))

    objects = without(names.CREDENTIALS, with_peer_pods(providers.AZURE, AZURE_IMAGE_ID="given"))
    play(objects, script, env=env_with(PROVIDER_OVERRIDE="ibmcloud"))


def test_an_adaptor_in_another_namespace_goes_with_its_config():
    async def script(world):
        assert world.list(Deployment, namespace="elsewhere") and world.list(DaemonSet, namespace="elsewhere")
        (hook,) = world.list(MutatingWebhookConfiguration)[0].webhooks
        assert {"elsewhere", NAMESPACE} <= set(hook.namespace_selector.match_expressions[0].values)
        await does(world, world.client.patch(kata_config(), {"spec": {"enablePeerPods": False}}))
        assert not world.list(Deployment) and not world.list(DaemonSet, namespace="elsewhere")

    objects = [*with_peer_pods(PODVM_AMI_ID="given"), Namespace(metadata=ObjectMeta(name="elsewhere"))]
    play(objects, script, env=env_with(PEERPODS_NAMESPACE="elsewhere"))


def test_someone_elses_webhook_configuration_is_reported_and_left():
    theirs = MutatingWebhookConfiguration(metadata=ObjectMeta(name=pod_webhook.CONFIGURATION))

    async def script(world):
        assert any("someone else's" in each for each in warnings(world))
        await does(world, world.client.patch(kata_config(), {"spec": {"enablePeerPods": False}}))
        assert not world.list(PeerPodConfig) and world.list(MutatingWebhookConfiguration)

    play([*with_peer_pods(PODVM_AMI_ID="given"), theirs], script)


def test_granted_credentials_are_passed_on_but_never_over_the_users():
    granted = Secret(metadata=ours(names.GRANTED_CREDENTIALS), data=openshift.GRANTED | {"other": b"x"})
    users = Secret(metadata=ours(names.CREDENTIALS), data={"MINE": b"x"})

    def held(world):
        return world.get(Secret, names.CREDENTIALS, namespace=NAMESPACE)

    async def script(world):
        assert held(world).data == users.data and not held(world).metadata.owner_references
        await does(world, world.client.delete(users))
        await does(
            world, world.client.patch(users, {"stringData": {"AWS_ACCESS_KEY_ID": "edit", "MINE": "x"}})
        )
        await does(world, world.client.patch(granted, {"data": {"aws_secret_access_key": None}}))
        assert held(world).data == {k.upper(): v for k, v in openshift.GRANTED.items()} | users.data
        await does(world, world.client.delete(granted))
        assert held(world) is None

    play([*CLUSTER, granted, users], script)


def test_only_the_oldest_kata_config_is_reconciled_and_a_new_one_is_refused():
    def born(name, day, **meta):
        return replace(
            kata_config(),
            metadata=ObjectMeta(name=name, creation_timestamp=datetime(2025, 1, day, tzinfo=UTC), **meta),
        )

    async def script(world):
        assert [bool(each.status) for each in world.list(KataConfig)] == [False, True, False]
        assert len(warnings(world)) == 2
        with pytest.raises(Forbidden, match="already exists"):
            await world.client.create(kata_config("d"))
        await does(world, world.client.delete(world.get(KataConfig, "a")))
        assert not world.get(KataConfig, "a") and world.get(MachineConfig, api.EXTENSION_CONFIG)
        await does(world, world.client.delete(world.get(KataConfig, "b")))
        assert world.get(KataConfig, "c").status.runtime_classes == ("kata",)

    play([*CLUSTER, born("a", 2, finalizers=[api.FINALIZER]), born("b", 1), born("c", 1)], script)


def test_a_converged_cluster_counts_a_layered_image_as_installed_and_warns_of_the_selector():
    gates = config_map("osc-feature-gates", layeredImageDeployment="true")
    layered = config_map("layered-image-deploy-cm", osImageURL="os:kata")

    async def script(world):
        await asyncio.sleep(15)
        assert world.get(KataConfig, "example").status.kata_nodes.installed == ("m",)
        assert not world.get(MachineConfig, api.EXTENSION_CONFIG)
        assert [(e.reason, e.count) for e in world.list(Event)] == [("SelectorIgnored", 1)]
        await world.client.delete(layered)
        await world.client.delete(kata_config())
        await asyncio.sleep(15)
        assert not world.list(KataConfig)

    objects = [
        *openshift.namespaces(),
        *fresh_cluster(masters=["m"], workers=[]),
        gates,
        layered,
        kata_config(),
    ]
    play(objects, script, stand_in(reboot_seconds=5))


def test_the_dashboard_waits_for_its_namespace_and_is_then_kept():
    async def script(world):
        assert any(monitor.DASHBOARD_NAMESPACE in each for each in warnings(world))
        assert world.list(api.ContainerRuntimeConfig)
        await world.client.create(Namespace(metadata=ObjectMeta(name=monitor.DASHBOARD_NAMESPACE)))
        await asyncio.sleep(6)
        edit = {"metadata": {"labels": None}, "data": {"board": "edited", "second": "{}"}}
        await does(world, world.client.patch(monitor.dashboard({}), edit))
        (stored,) = world.list(ConfigMap, labels="console.openshift.io/dashboard=true")
        assert stored.data == {"board": "{}"}

    play(
        [*without(monitor.DASHBOARD_NAMESPACE, CLUSTER), *on_platform(), kata_config(log_level="warn")],
        script,
    )


def test_the_constraints_of_an_old_release_are_mended_with_no_kata_config():
    old = replace(
        monitor.constraints(), se_linux_context=api.Strategy(type="MustRunAs"), volumes=("hostPath",)
    )

    async def script(world):
        (stored,) = world.list(api.SecurityContextConstraints)
        assert (stored.se_linux_context.type, stored.volumes) == ("RunAsAny", ("hostPath",))

    play([old], script)


def test_a_job_has_ended_only_with_both_its_condition_and_its_count():
    def state(kind=None, **counts):
        conditions = [JobCondition(type=kind, status="True")] if kind else []
        return jobs.state_of(Job(metadata=ObjectMeta(), status=JobStatus(conditions=conditions, **counts)))

    assert (state("Failed", failed=1), state("Complete", succeeded=1)) == ("Failed", "Completed")
    assert {state(), state("Failed"), state("Complete"), state(failed=1), state(succeeded=1)} == {"Running"}


def test_the_nodes_files_are_toml_and_one_names_the_other():
    def file_of(name):
        (file,) = machine_configs.machine_config(name, "kata-oc").spec.config["storage"]["files"]
        return file["path"], tomllib.loads(b64decode(file["contents"]["source"].partition(",")[2]).decode())

    (_, crio), (path, shim) = map(file_of, machine_configs.NAMES)
    assert crio["crio"]["runtime"]["runtimes"]["kata-remote"]["runtime_config_path"] == path
    assert shim["hypervisor"]["remote"]["remote_hypervisor_socket"] == "/run/peerpod/hypervisor.sock"


@pytest.mark.parametrize(("text", "fips"), [("1\n", True), ("0\n", False), (None, False)])
def test_fips_is_read_from_the_kernel(tmp_path, monkeypatch, text, fips):
    monkeypatch.setattr(environment, "FIPS_SWITCH", tmp_path / "fips_enabled")
    if text:
        environment.FIPS_SWITCH.write_text(text)
    assert Environment.of_process().fips is fips


def test_a_variable_that_names_no_namespace_is_refused():
    with pytest.raises(ValueError, match="PEERPODS_NAMESPACE is 'Not one'"):
        env_with(PEERPODS_NAMESPACE="Not one")
