"""Turns peer pods on and off, as `spec.enablePeerPods` says."""

from setpoint import ObjectMeta, Resource, Scope
from setpoint.kinds.admissionregistration_v1 import MutatingWebhookConfiguration
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.core_v1 import Secret, Service
from setpoint.kinds.node_v1 import RuntimeClass
from setpoint.operators.kata import objects
from setpoint.operators.kata.api import (
    NAMESPACE,
    REMOTE_CLASS,
    KataConfigStatus,
    MachineConfig,
    PeerPodConfig,
)
from setpoint.operators.kata.controllers import credentials, image, rollout
from setpoint.operators.kata.controllers.cloud import read_cloud, secret_data
from setpoint.operators.kata.controllers.common import MAKE_ONLY, Scopes, Work, namespace_scope
from setpoint.operators.kata.environment import WEBHOOK_IMAGE, Environment
from setpoint.operators.kata.peer_pods import adaptor, machine_configs, pod_webhook
from setpoint.operators.kata.peer_pods.names import (
    PEER_POD_CONFIG,
    PULL_SECRET,
    PULL_SECRET_COPY,
    PULL_SECRET_NAMESPACE,
)
from setpoint.operators.kata.status import CREATE_FAILED, Outcome, for_lack_of


def reads(env: Environment) -> Scopes:
    pull_secret = Scope(Secret, namespace=PULL_SECRET_NAMESPACE, name=PULL_SECRET)
    return [pull_secret, namespace_scope(env.peer_pods_namespace)]


def writes(env: Environment) -> Scopes:
    return [
        Scope(Secret, namespace=NAMESPACE, name=PULL_SECRET_COPY),
        Scope(PeerPodConfig, namespace=NAMESPACE, name=PEER_POD_CONFIG, optional=True, verbs=MAKE_ONLY),
        Scope(Deployment, namespace=env.peer_pods_namespace, name=pod_webhook.DEPLOYMENT, verbs=MAKE_ONLY),
        Scope(Service, namespace=env.peer_pods_namespace, name=pod_webhook.SERVICE, verbs=MAKE_ONLY),
        Scope(MutatingWebhookConfiguration, name=pod_webhook.CONFIGURATION, verbs=MAKE_ONLY),
        Scope(RuntimeClass, name=REMOTE_CLASS, verbs=MAKE_ONLY),
    ]


async def prepare(work: Work, role: str) -> None:
    """What comes before the pool and the labels, so that the nodes reboot once."""
    for name in machine_configs.NAMES:
        await work.make(machine_configs.machine_config(name, role))
    with work.going_on():
        await credentials.request(work)
    with work.going_on():
        await image.keep_confidential(work)


async def turn_on(work: Work, outcome: Outcome, placement_label: str) -> Outcome:
    lacking = await _copy_pull_secret(work)
    cloud, offer = read_cloud(work), _offer(work.env, placement_label)
    lacking += [*cloud.lacking, *image.lacking_to_build(work, cloud)]
    for obj in offer:
        if not work.exists(obj):
            lacking += work.lacking(obj, *([WEBHOOK_IMAGE] if isinstance(obj, Deployment) else []))
    if lacking:
        work.warn("PeerPodsIncomplete", f"peer pods wait for lack of {', '.join(dict.fromkeys(lacking))}")
        return outcome._replace(condition=for_lack_of(lacking[0], CREATE_FAILED))
    if condition := await image.build(work, cloud):
        return outcome._replace(condition=condition)
    for obj in offer:
        await work.make(obj, owned=isinstance(obj, RuntimeClass))
    if _holds_our_hook(work) is False:
        name, hook = pod_webhook.CONFIGURATION, pod_webhook.HOOK
        work.warn("NameTaken", f"the MutatingWebhookConfiguration {name} is someone else's; add {hook} to it")
    return outcome.with_class(REMOTE_CLASS, offered=True)


async def turn_off(work: Work, outcome: Outcome) -> Outcome:
    """The image and its ID stay."""
    if are_present(work, outcome.status):
        if condition := await rollout.blocked_by_pods(work, [REMOTE_CLASS]):
            return outcome._replace(condition=condition)
        await work.remove(RuntimeClass, REMOTE_CLASS)
        await remove_objects(work)
        outcome = outcome.with_class(REMOTE_CLASS, offered=False)
    if not are_present(work, outcome.status):
        with work.going_on():
            await credentials.withdraw(work)
    return outcome


def are_present(work: Work, status: KataConfigStatus) -> bool:
    return (
        REMOTE_CLASS in status.runtime_classes
        or work.ctx.exists(PeerPodConfig, PEER_POD_CONFIG, namespace=NAMESPACE)
        or any(work.ctx.exists(MachineConfig, name) for name in machine_configs.NAMES)
    )


async def remove_objects(work: Work) -> None:
    """The webhook's configuration goes first, or Pods would be refused meanwhile."""
    if _holds_our_hook(work):
        await work.remove(MutatingWebhookConfiguration, pod_webhook.CONFIGURATION)
    await work.remove(Service, pod_webhook.SERVICE, work.env.peer_pods_namespace)
    await work.remove(Deployment, pod_webhook.DEPLOYMENT, work.env.peer_pods_namespace)
    await work.remove(Secret, PULL_SECRET_COPY, NAMESPACE)
    await work.remove(PeerPodConfig, PEER_POD_CONFIG, NAMESPACE)
    for name in machine_configs.NAMES:
        await work.remove(MachineConfig, name)


def _offer(env: Environment, placement_label: str) -> list[Resource]:
    """What is made once there is an image, in order."""
    return [
        adaptor.peer_pod_config(placement_label),
        pod_webhook.deployment(env.image(WEBHOOK_IMAGE), env.peer_pods_namespace),
        pod_webhook.service(env.peer_pods_namespace),
        pod_webhook.configuration(env.peer_pods_namespace),
        objects.runtime_class(REMOTE_CLASS, placement_label),
    ]


def _holds_our_hook(work: Work) -> bool | None:
    return work.ctx.get(MutatingWebhookConfiguration, pod_webhook.CONFIGURATION, view=pod_webhook.is_ours)


async def _copy_pull_secret(work: Work) -> list[str]:
    """Returns what is lacking for that."""
    auth = secret_data(work.ctx, PULL_SECRET, PULL_SECRET_NAMESPACE).get(".dockerconfigjson")
    if not auth:
        return [PULL_SECRET]
    meta = ObjectMeta(name=PULL_SECRET_COPY, namespace=NAMESPACE)
    copy = Secret(metadata=meta, type="Opaque", data={"auth.json": auth})
    if not (lacking := work.lacking(copy)):
        await work.ctx.apply(copy, owner=None, recreate=True)
    return lacking
