"""Peer pods from installation to removal, under faults and in virtual time."""

import asyncio
import random
from functools import partial

from setpoint._demo import _machine_config
from setpoint.kinds.apps_v1 import DaemonSet
from setpoint.kinds.batch_v1 import Job
from setpoint.kinds.core_v1 import ConfigMap, Secret
from setpoint.kinds.node_v1 import RuntimeClass
from setpoint.operators.kata import api
from setpoint.operators.kata.api import NAMESPACE, CredentialsRequest, KataConfig, MachineConfig
from setpoint.operators.kata.controller import assemble
from setpoint.operators.kata.peer_pods import jobs, names
from setpoint.operators.kata.status import condition_of
from setpoint.testing import simulate
from tests.operators.kata import openshift
from tests.operators.kata.openshift import ENV, PEER_POD_OBJECTS
from tests.seeds import seed_count

REBOOT = 40  # longer than faults can hide a rollout


def image_id(world):
    return world.get(ConfigMap, names.SETTINGS, namespace=NAMESPACE).data.get("PODVM_AMI_ID")


def existing(world):
    return [bool(world.get(kind, name, namespace=where)) for kind, name, where in PEER_POD_OBJECTS]


async def until(world, holds):
    for _ in range(20 * REBOOT // 5):
        if holds(world):
            return
        await asyncio.sleep(5)
    raise AssertionError(f"{holds.__name__} never held: {world.get(KataConfig, 'example')}")


def is_idle_with(world, *classes):
    status = world.get(KataConfig, "example").status
    return status and status.runtime_classes == classes and condition_of(status).reason == ""


def are_on(world):
    capacity = world.get(api.NodeWithCapacity, "a").status.capacity
    return (
        is_idle_with(world, "kata", "kata-remote")
        and all(existing(world))
        and len(world.list(DaemonSet)) == 2
        and names.VM_RESOURCE in capacity
    )


def are_off(world):
    return is_idle_with(world, "kata") and not any(existing(world)) and not world.list(CredentialsRequest)


def is_removed(world):
    return not world.get(KataConfig, "example")


def no_machine_config_is_rewritten(world):
    assert all(each.metadata.generation == 1 for each in world.list(MachineConfig))


def the_hook_has_its_service(world):
    hook, service, deployment = existing(world)[:3]
    assert not hook or (service and deployment)


def peer_pods_are_offered_only_with_an_image(world):
    kata = world.get(KataConfig, "example")
    if kata and not kata.metadata.deletion_timestamp and world.get(RuntimeClass, api.REMOTE_CLASS):
        assert image_id(world)


def the_deletion_job_has_its_credentials(world):
    job = world.get(Job, jobs.DELETION, namespace=NAMESPACE)
    if job and jobs.state_of(job) == "Running":
        assert world.list(CredentialsRequest) and world.get(Secret, names.CREDENTIALS, namespace=NAMESPACE)


def nothing_is_left(world):
    assert not any(existing(world))
    for kind in (RuntimeClass, DaemonSet, CredentialsRequest, api.SecurityContextConstraints):
        assert not world.list(kind)
    assert not world.list(api.ContainerRuntimeConfig)


async def switching(world):
    """The seed chooses how often the field flips, and whether each change is let finish."""
    wanted = False
    for _ in range(random.randint(1, 3)):
        wanted = not wanted
        await world.client.patch(world.get(KataConfig, "example"), {"spec": {"enablePeerPods": wanted}})
        if random.random() < 0.7:
            await until(world, are_on if wanted else are_off)
        else:
            await asyncio.sleep(random.uniform(0, 1.5 * REBOOT))
    if wanted:  # an image can be deleted only with credentials
        await until(world, lambda w: w.get(Secret, names.CREDENTIALS, namespace=NAMESPACE) and is_granted(w))
    had_image = image_id(world)
    await world.client.delete(world.get(KataConfig, "example"))
    await until(world, is_removed)
    if wanted:
        assert not image_id(world)
    elif had_image:
        assert image_id(world) == had_image


def is_granted(world):
    return world.list(CredentialsRequest)


def play(seeds):
    simulate(
        partial(assemble, ENV),
        partial(_machine_config.stand_in, reboot_seconds=REBOOT),
        partial(openshift.stand_in, job_seconds=10),
        objects=[
            *openshift.namespaces(),
            *_machine_config.fresh_cluster(masters=["m"], workers=["a"]),
            *openshift.on_platform(),
            openshift.kata_config(log_level="debug"),
        ],
        script=switching,
        always=[
            no_machine_config_is_rewritten,
            the_hook_has_its_service,
            peer_pods_are_offered_only_with_an_image,
            the_deletion_job_has_its_credentials,
        ],
        at_rest=[nothing_is_left],
        seeds=seeds,
    )


def test_peer_pods_are_turned_on_and_off_and_removed():
    play(seed_count(4))
