"""Has the VM image built and deleted, and keeps the recipe that it is built from."""

from collections.abc import Mapping

from setpoint import Condition, ObjectMeta, Scope, replace
from setpoint.kinds.batch_v1 import Job
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.operators.kata.api import NAMESPACE, ClusterVersion
from setpoint.operators.kata.controllers import gates
from setpoint.operators.kata.controllers.cloud import Cloud, read_cloud
from setpoint.operators.kata.controllers.common import (
    CHANGE_ONLY,
    MAKE_AND_CHANGE,
    MAKE_ONLY,
    Scopes,
    Work,
    require_current,
    set_config_data,
)
from setpoint.operators.kata.environment import BUILDER_IMAGE, PAYLOAD_IMAGE
from setpoint.operators.kata.peer_pods import jobs
from setpoint.operators.kata.peer_pods.names import SETTINGS
from setpoint.operators.kata.peer_pods.providers import SUBSCRIPTION_KEYS, SUPPORTED, Provider
from setpoint.operators.kata.status import DELETE_FAILED, for_lack_of

READS: Scopes = [Scope(ClusterVersion, name="version", optional=True)]
WRITES: Scopes = [
    Scope(ConfigMap, namespace=NAMESPACE, name=SETTINGS, verbs=CHANGE_ONLY),
    *(
        Scope(ConfigMap, namespace=NAMESPACE, name=p.recipe_name, verbs=MAKE_AND_CHANGE)
        for p in SUPPORTED.values()
    ),
    *(Scope(Job, namespace=NAMESPACE, name=name, verbs=MAKE_ONLY) for name in (jobs.CREATION, jobs.DELETION)),
]


async def keep_confidential(work: Work) -> None:
    """The recipe follows the gate only until there is an image, which is never built again."""
    is_on, cloud = gates.CONFIDENTIAL in gates.read(work), read_cloud(work)
    if work.ctx.exists(ConfigMap, SETTINGS, namespace=NAMESPACE):
        await set_config_data(work.ctx, SETTINGS, {"DISABLECVM": "false" if is_on else "true"})
    if cloud.provider and not cloud.image_id and (is_on or _recipe(work, cloud.provider) is not None):
        await _keep_recipe(work, cloud.provider, {"CONFIDENTIAL_COMPUTE_ENABLED": "yes" if is_on else "no"})


def lacking_to_build(work: Work, cloud: Cloud) -> list[str]:
    if cloud.provider is None:
        return []
    is_due = not cloud.image_id and not work.ctx.exists(Job, jobs.CREATION, namespace=NAMESPACE)
    return [
        *([ClusterVersion.kind] if _cluster_id(work, cloud.provider) is None else []),
        *(work.env.unset(BUILDER_IMAGE, PAYLOAD_IMAGE) if is_due else []),
    ]


async def build(work: Work, cloud: Cloud) -> Condition | None:
    """The condition to stop at, or None once there is an image."""
    if cloud.provider is None:
        return None
    await _keep_recipe(work, cloud.provider, {"BOOT_FIPS": "yes"} if work.env.fips else {})
    has_id = bool(read_cloud(work).image_id)  # which may have come meanwhile
    step = jobs.creation_step(has_id=has_id, creation=_report(work, jobs.CREATION))
    if step.create:
        with work.going_on():
            await _start_build(work)
    if step.delete:
        await _delete_job(work, jobs.CREATION)
    return step.stop


async def _start_build(work: Work) -> None:
    for name in (SETTINGS, gates.GATES):
        await require_current(work.ctx, name)
    await keep_confidential(work)  # the pass goes on when its first try fails, but the Job must not
    builder, payload = work.env.image(BUILDER_IMAGE), work.env.image(PAYLOAD_IMAGE)
    await work.make(jobs.creation_job(builder=builder, payload=payload))
    _report(work, jobs.CREATION)


async def delete(work: Work) -> Condition | None:
    """The condition to stop at, or None once it is over."""
    cloud = read_cloud(work)
    if cloud.provider is None:
        return None
    creation, deletion = _report(work, jobs.CREATION), _report(work, jobs.DELETION)
    step = jobs.deletion_step(has_id=bool(cloud.image_id), creation=creation, deletion=deletion)
    if step.create:
        if lacking := [*cloud.lacking, *work.env.unset(BUILDER_IMAGE)]:
            work.warn(
                "PodVMImageJobFailed", f"the VM image cannot be deleted for lack of {', '.join(lacking)}"
            )
            return for_lack_of(lacking[0], DELETE_FAILED)
        await require_current(work.ctx, SETTINGS)
        builder = work.env.image(BUILDER_IMAGE)
        await work.make(jobs.deletion_job(builder=builder, provider=cloud.provider, image_id=cloud.image_id))
        _report(work, jobs.DELETION)
    if step.delete:
        await require_current(work.ctx, SETTINGS)  # the creation Job may just have written an ID
        if deletion == "Failed":
            work.warn("PodVMImageJobFailed", f"the Job {jobs.DELETION} failed; delete the VM image by hand")
        await _delete_job(work, jobs.CREATION)
        await _delete_job(work, jobs.DELETION)
    return step.stop


def _recipe(work: Work, provider: Provider) -> Mapping[str, str] | None:
    return work.ctx.get(ConfigMap, provider.recipe_name, namespace=NAMESPACE, view=_without_subscription)


def _without_subscription(recipe: ConfigMap) -> Mapping[str, str]:
    """What a view holds shows in the log when it changes."""
    return {key: value for key, value in recipe.data.items() if key not in SUBSCRIPTION_KEYS}


def _cluster_id(work: Work, provider: Provider) -> str | None:
    """None if a new recipe needs it, and the cluster has none."""
    if not provider.has_gallery or _recipe(work, provider) is not None:
        return ""
    return work.ctx.get(ClusterVersion, "version", view=lambda version: version.spec.cluster_id) or None


async def _keep_recipe(work: Work, provider: Provider, values: Mapping[str, str]) -> None:
    """Makes the recipe, and keeps those values in it."""
    stored, cluster_id = _recipe(work, provider), _cluster_id(work, provider)
    new = provider.recipe(cluster_id or "")
    if stored is not None and values.items() <= stored.items():
        return
    if stored is not None:
        await set_config_data(work.ctx, provider.recipe_name, values)
    elif cluster_id is None:
        work.warn_of_skipping(new, [ClusterVersion.kind])
    else:
        await work.make(replace(new, data={**new.data, **values}))
    # A write watches its object without the view. The next pass has nothing to write, and only the view.
    work.runs_again |= _recipe(work, provider) != stored


def _report(work: Work, name: str) -> jobs.State | None:
    """The Job's state, with an Event if that is new."""
    seen = work.ctx.get(
        Job, name, namespace=NAMESPACE, view=lambda job: (job.metadata.uid, jobs.state_of(job))
    )
    if seen is None:
        return None
    uid, state = seen
    if work.is_news(seen):
        job = Job(metadata=ObjectMeta(name=name, namespace=NAMESPACE, uid=uid))
        work.ctx.event(
            f"PodVMImageJob{state}", f"Job {name}: {state.lower()}", warning=state == "Failed", on=job
        )
    return state


async def _delete_job(work: Work, name: str) -> None:
    """Only one that has ended. Its Pod stays, for its log."""
    job = work.ctx.get(Job, name, namespace=NAMESPACE, track=False)
    if job is not None and jobs.state_of(job) != "Running":
        await work.ctx.delete(job, propagation="Orphan")
