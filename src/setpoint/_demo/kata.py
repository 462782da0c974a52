"""OpenShift's Kata operator follows a rollout, and sleeps through pool changes that mean nothing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from setpoint import Client, Condition, Forbidden, ObjectMeta, replace
from setpoint._demo._machine_config import Pool, fresh_cluster, stand_in
from setpoint._demo.stage import Stage
from setpoint.kinds.batch_v1 import Job, JobCondition, JobStatus
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Secret
from setpoint.kinds.node_v1 import RuntimeClass
from setpoint.operators.kata import api
from setpoint.operators.kata.api import (
    KataConfig,
    KataConfigSpec,
    MachineConfig,
    Node,
    NodeWithCapacity,
    PeerPodConfig,
    SecurityContextConstraints,
)
from setpoint.operators.kata.controller import assemble
from setpoint.operators.kata.environment import IMAGES, Environment
from setpoint.operators.kata.peer_pods import jobs, names
from setpoint.testing import Running, install_crds, running

_WORKERS = ("worker-a", "worker-b")
_NOISE = 50
_ENVIRONMENT = Environment({**dict.fromkeys(IMAGES, "example.test/unused"), "PROVIDER_OVERRIDE": "libvirt"})


async def play(stage: Stage) -> None:
    client = stage.client
    await install_crds(client, KataConfig, MachineConfig, Pool, PeerPodConfig, SecurityContextConstraints)
    for name in (api.NAMESPACE, names.PULL_SECRET_NAMESPACE):
        await client.apply(Namespace(metadata=ObjectMeta(name=name)))
    for obj in fresh_cluster(masters=["master-a"], workers=_WORKERS):
        await client.create(obj)
    stage.say(
        "A cluster with two workers. A stand-in plays OpenShift's machine-config operator:\n"
        "it rolls nodes by changing their annotations, and installs nothing."
    )
    with _wake_log() as log:
        async with running(assemble(_ENVIRONMENT), client) as kata:
            async with running(stand_in(reboot_seconds=0.6), client) as machines:
                await machines.settled()
                await _install(stage)
                await machines.settled()
            await _disturb(stage, kata, log)
            async with running(stand_in(reboot_seconds=0.3), client):
                await _offer_peer_pods(stage)
                await _uninstall(stage)


async def _install(stage: Stage) -> None:
    client = stage.client
    stage.say("A KataConfig asks for Kata on every worker.")
    await client.create(KataConfig(metadata=ObjectMeta(name="example"), spec=KataConfigSpec()))

    async def installed() -> bool:
        status = (await client.get(KataConfig, "example")).status
        nodes = status.kata_nodes if status and status.runtime_classes else None
        return nodes is not None and nodes.installed == _WORKERS

    await stage.check("the stand-in rolls both, and the status lists them as installed", installed)
    await stage.check("the RuntimeClass kata exists", lambda: client.get(RuntimeClass, api.RUNTIME_CLASS))

    async def refused() -> bool:
        try:
            await client.create(KataConfig(metadata=ObjectMeta(name="second"), spec=KataConfigSpec()))
        except Forbidden as refusal:
            return "already exists" in str(refusal)
        return False

    await stage.check("the operator's webhook refuses a second KataConfig", refused)


async def _disturb(stage: Stage, kata: Running, log: list[str]) -> None:
    client = stage.client
    await kata.settled()
    passes, lines = kata.passes(), len(log)
    stage.say(f"The message of a pool's condition changes {_NOISE} times. Upstream once reconciled for each.")
    for count in range(_NOISE):
        await _set_conditions(
            client,
            Condition(type="Updating", status="False"),
            Condition(type="Updated", status="True", message=f"checked {count + 1} times"),
        )
    await kata.settled()
    await stage.check(
        "no pass ran, and nothing was logged", lambda: (kata.passes(), len(log)) == (passes, lines)
    )
    stage.say("Now the pool loses its Updated condition. That is one of the values that the operator reads.")
    await _set_conditions(client, Condition(type="Updating", status="False"))
    await kata.settled()
    await stage.check(
        "one pass ran, and the log says why", lambda: kata.passes() == passes + 1 and "<missing>" in log[-1]
    )
    stage.say(f"    {log[-1]}")


async def _set_conditions(client: Client, *conditions: Condition) -> None:
    pool = await client.get(Pool, api.KATA_POOL)
    assert pool.status is not None
    await client.set_status(pool, replace(pool.status, conditions=conditions))


async def _offer_peer_pods(stage: Stage) -> None:
    client = stage.client
    stage.say("The KataConfig asks for peer pods too. No cloud is called: the story plays the image builder.")
    keys = ("CLOUD_PROVIDER", "LIBVIRT_URI", "LIBVIRT_POOL", "LIBVIRT_VOL_NAME")
    pull_secret = ObjectMeta(name=names.PULL_SECRET, namespace=names.PULL_SECRET_NAMESPACE)
    await client.apply(Secret(metadata=pull_secret, data={".dockerconfigjson": b"{}"}))
    await client.apply(Secret(metadata=_ours(names.CREDENTIALS), data=dict.fromkeys(keys, b"unused")))
    await client.apply(ConfigMap(metadata=_ours(names.SETTINGS), data={"CLOUD_PROVIDER": "libvirt"}))
    await client.patch(await client.get(KataConfig, "example"), {"spec": {"enablePeerPods": True}})
    await stage.check("a Job is started to build the VM image", lambda: _job(client, jobs.CREATION))
    await _end_job(client, jobs.CREATION, image_id="podvm")

    async def offered() -> bool:
        node = await client.get(NodeWithCapacity, _WORKERS[0])
        await client.get(RuntimeClass, api.REMOTE_CLASS)
        return names.VM_RESOURCE in node.status.capacity

    await stage.check("once it ends, kata-remote exists and the workers have room for VMs", offered)


def _ours(name: str) -> ObjectMeta:
    return ObjectMeta(name=name, namespace=api.NAMESPACE)


async def _job(client: Client, name: str) -> Job:
    return await client.get(Job, name, namespace=api.NAMESPACE)


async def _end_job(client: Client, name: str, *, image_id: str) -> None:
    await client.patch(ConfigMap(metadata=_ours(names.SETTINGS)), {"data": {"LIBVIRT_IMAGE_ID": image_id}})
    now = datetime.now(UTC)
    conditions = tuple(JobCondition(type=each, status="True") for each in ("SuccessCriteriaMet", "Complete"))
    ended = JobStatus(succeeded=1, start_time=now, completion_time=now, conditions=conditions)
    await client.set_status(await _job(client, name), ended)


async def _uninstall(stage: Stage) -> None:
    client = stage.client
    stage.say("The KataConfig is deleted.")
    await client.delete(await client.get(KataConfig, "example"))
    await stage.check("a Job is started to delete the VM image", lambda: _job(client, jobs.DELETION))
    await _end_job(client, jobs.DELETION, image_id="")

    async def removed() -> bool:
        if await client.list(KataConfig):
            return False
        workers = await client.list(Node, labels={api.WORKER_LABEL: ""})
        configs = {node.metadata.annotations[api.CURRENT_CONFIG] for node in workers}
        return configs == {"rendered-worker"} and len(await client.list(Pool)) == 2

    await stage.check("the workers are rolled back, and the pool and the KataConfig are gone", removed)


@contextmanager
def _wake_log() -> Iterator[list[str]]:
    """Collects the operator's log, in place of printing it."""
    lines: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        lines.append(record.getMessage())
        return record.levelno >= logging.WARNING

    logger = logging.getLogger("setpoint.kata.install")
    logger.addFilter(collect)
    try:
        yield lines
    finally:
        logger.removeFilter(collect)
