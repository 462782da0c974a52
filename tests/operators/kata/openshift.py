"""The rest of an OpenShift cluster on AWS: what it starts with, and stand-ins for what it does."""

from contextlib import suppress
from datetime import UTC, datetime

from setpoint import AlreadyExists, ObjectMeta, Operator, Requeue
from setpoint.kinds.admissionregistration_v1 import MutatingWebhookConfiguration
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.batch_v1 import Job, JobCondition, JobStatus
from setpoint.kinds.core_v1 import ConfigMap, Namespace, Secret, Service
from setpoint.operators.kata import api, monitor
from setpoint.operators.kata.api import NAMESPACE, CredentialsRequest, KataConfig, KataConfigSpec
from setpoint.operators.kata.environment import IMAGES, Environment
from setpoint.operators.kata.peer_pods import jobs, machine_configs, names, pod_webhook
from setpoint.operators.kata.peer_pods.credentials import REQUEST_NAMESPACE

ENV = Environment({each: f"example.test/{each.lower()}" for each in IMAGES})
NAMESPACES = (NAMESPACE, REQUEST_NAMESPACE, monitor.DASHBOARD_NAMESPACE, names.PULL_SECRET_NAMESPACE)
AWS_SETTINGS = {"CLOUD_PROVIDER": "aws"} | dict.fromkeys(
    ("AWS_REGION", "AWS_SUBNET_ID", "AWS_VPC_ID", "AWS_SG_IDS"), "x"
)
GRANTED = {"aws_access_key_id": b"granted-key-id", "aws_secret_access_key": b"granted-key-value"}
PEER_POD_OBJECTS = [
    (MutatingWebhookConfiguration, pod_webhook.CONFIGURATION, None),
    (Service, pod_webhook.SERVICE, NAMESPACE),
    (Deployment, pod_webhook.DEPLOYMENT, NAMESPACE),
    (Secret, names.PULL_SECRET_COPY, NAMESPACE),
    (api.PeerPodConfig, names.PEER_POD_CONFIG, NAMESPACE),
    *((api.MachineConfig, name, None) for name in machine_configs.NAMES),
]


def ours(name, **more):
    return ObjectMeta(name=name, namespace=NAMESPACE, **more)


def config_map(name, **data):
    return ConfigMap(metadata=ours(name), data=data)


def kata_config(name="example", **spec):
    return KataConfig(metadata=ObjectMeta(name=name), spec=KataConfigSpec(**spec))


def namespaces():
    return [Namespace(metadata=ObjectMeta(name=name)) for name in NAMESPACES]


def on_platform(platform="AWS", **settings):
    status = api.InfrastructureStatus(platform_status=api.PlatformStatus(type=platform))
    pull_secret = ObjectMeta(name=names.PULL_SECRET, namespace=names.PULL_SECRET_NAMESPACE)
    return [
        api.Infrastructure(metadata=ObjectMeta(name="cluster"), status=status),
        Secret(metadata=pull_secret, data={".dockerconfigjson": b'{"auths": "pull-password"}'}),
        config_map(names.SETTINGS, **AWS_SETTINGS | settings),
        config_map(monitor.DASHBOARD, board="{}"),
    ]


def job_status(state):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    if state == "Failed":
        types, counts = ("FailureTarget", "Failed"), {"failed": 2}
    else:
        types, counts = ("SuccessCriteriaMet", "Complete"), {"succeeded": 1, "completion_time": now}
    return JobStatus(
        start_time=now, conditions=[JobCondition(type=t, status="True") for t in types], **counts
    )


def stand_in(*, job_seconds):
    """Plays the cloud credential operator, and the Jobs of the image builder."""
    operator = Operator("openshift")

    @operator.singleton(reads=[CredentialsRequest], writes=[Secret])
    async def grant(ctx):
        secret = Secret(metadata=ours(names.GRANTED_CREDENTIALS), data=GRANTED)
        if not ctx.list(CredentialsRequest):
            await ctx.delete(secret)
        elif not ctx.exists(Secret, names.GRANTED_CREDENTIALS, namespace=NAMESPACE):
            with suppress(AlreadyExists):
                await ctx.create(secret)

    @operator.controller(Job, writes=[ConfigMap])
    async def build(ctx, job):
        if jobs.state_of(job) != "Running":
            return None
        if (left := job_seconds - (ctx.now() - job.metadata.creation_timestamp).total_seconds()) > 0:
            return Requeue(after=left)
        image_id = "ami-built" if job.metadata.name == jobs.CREATION else ""
        await ctx.patch(config_map(names.SETTINGS), {"data": {"PODVM_AMI_ID": image_id}})
        await ctx.set_status(job, job_status("Completed"))
        return None

    return operator
