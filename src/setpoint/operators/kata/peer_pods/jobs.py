"""The two Jobs that build and delete the VM image, and what to do in each of their states."""

from typing import Literal, NamedTuple

from setpoint import Condition, ObjectMeta, replace
from setpoint.kinds.batch_v1 import Job, JobSpec, JobStatus
from setpoint.kinds.core_v1 import (
    ConfigMapEnvSource,
    Container,
    EmptyDirVolumeSource,
    EnvFromSource,
    EnvVar,
    PodSpec,
    PodTemplateSpec,
    SecretEnvSource,
    SecurityContext,
    Volume,
    VolumeMount,
)
from setpoint.operators.kata.api import NAMESPACE
from setpoint.operators.kata.peer_pods.names import CREDENTIALS, PULL_SECRET_COPY, SETTINGS, SSH_KEY
from setpoint.operators.kata.peer_pods.providers import SUPPORTED, Provider
from setpoint.operators.kata.status import CREATE_FAILED, CREATING, DELETING
from setpoint.operators.kata.workloads import secret_volume

CREATION, DELETION = "osc-podvm-image-creation", "osc-podvm-image-deletion"

State = Literal["Running", "Completed", "Failed"]


def state_of(job: Job) -> State:
    status = job.status or JobStatus()
    holding = {each.type for each in status.conditions if each.status == "True"}
    if "Failed" in holding and status.failed:
        return "Failed"
    return "Completed" if "Complete" in holding and status.succeeded else "Running"


class Step(NamedTuple):
    stop: Condition | None = None  # None lets the pass go on
    create: bool = False
    delete: bool = False


def creation_step(*, has_id: bool, creation: State | None) -> Step:
    """A failed Job stays until the user deletes it, which is how to try again."""
    if has_id:
        return Step(delete=creation in ("Completed", "Failed"))
    return Step(CREATE_FAILED if creation == "Failed" else CREATING, create=creation is None)


def deletion_step(*, has_id: bool, creation: State | None, deletion: State | None) -> Step:
    """A Job that has emptied the ID may still need the credentials, so its end is waited for too."""
    if creation == "Running":
        return Step(CREATING)
    if deletion != "Running" and (deletion == "Failed" or not has_id):
        return Step(delete=True)
    return Step(DELETING, create=deletion is None)


def creation_job(*, builder: str, payload: str) -> Job:
    shared = VolumeMount(name="payload", mount_path="/payload")
    copy = Container(
        name="copy",
        image=payload,
        command=("/bin/sh", "-c", "cp /podvm-binaries.tar.gz /payload/"),
        volume_mounts=(shared,),
    )
    create = Container(
        name="create",
        image=builder,
        command=("/podvm-builder.sh", "create"),
        volume_mounts=(shared, VolumeMount(name="regauth", mount_path="/tmp/regauth")),
    )
    volumes = (
        Volume(name="payload", empty_dir=EmptyDirVolumeSource()),
        secret_volume("regauth", PULL_SECRET_COPY),
    )
    return _job(CREATION, create, init=(copy,), volumes=volumes)


def deletion_job(*, builder: str, provider: Provider, image_id: str) -> Job:
    delete = Container(
        name="delete",
        image=builder,
        command=("/podvm-builder.sh", "delete", "-f", *(["-g"] if provider.has_gallery else [])),
        env=tuple(
            EnvVar(name=each.id_variable, value=image_id if each is provider else "")
            for each in SUPPORTED.values()
        ),
    )
    return _job(DELETION, delete)


def _job(
    name: str, container: Container, *, init: tuple[Container, ...] = (), volumes: tuple[Volume, ...] = ()
) -> Job:
    configs = (SETTINGS, *(each.recipe_name for each in SUPPORTED.values()))
    container = replace(
        container,
        security_context=SecurityContext(run_as_user=0),
        env_from=(
            EnvFromSource(secret_ref=SecretEnvSource(name=CREDENTIALS)),
            *(EnvFromSource(config_map_ref=ConfigMapEnvSource(name=each, optional=True)) for each in configs),
        ),
        volume_mounts=(
            *container.volume_mounts,
            VolumeMount(name=SSH_KEY, mount_path="/root/.ssh/", read_only=True),
        ),
    )
    pod = PodSpec(
        restart_policy="Never",
        init_containers=init,
        containers=(container,),
        volumes=(*volumes, secret_volume(SSH_KEY, SSH_KEY, keys=["id_rsa"], mode=0o400, optional=True)),
    )
    return Job(
        metadata=ObjectMeta(name=name, namespace=NAMESPACE),
        spec=JobSpec(parallelism=1, completions=1, backoff_limit=1, template=PodTemplateSpec(spec=pod)),
    )
