"""The operator: `setpoint run examples/app/controller.py`."""

from setpoint import AnyKind, ApiError, Context, LabelSelector, Operator, Pending, Scope, replace
from setpoint.kinds.apps_v1 import Deployment
from setpoint.kinds.autoscaling_v2 import HorizontalPodAutoscaler
from setpoint.kinds.batch_v1 import Job
from setpoint.kinds.core_v1 import Pod, Service
from setpoint.kinds.networking_v1 import Ingress
from setpoint.kinds.rbac_v1 import PolicyRule

from . import children
from .api import App, Failure, Release
from .children import EXTRAS, MIGRATING, OURS, ServiceMonitor

LOG_LINES, LOG_CHARACTERS = 40, 4000

operator = Operator(
    "app-operator",
    rules=[
        PolicyRule(
            api_groups=(api_version.rpartition("/")[0],),
            resources=(plural,),
            verbs=("get", "list", "watch", "create", "patch", "delete"),
        )
        for (api_version, _), plural in EXTRAS.items()
    ],
)


@operator.controller(
    App,
    reads=[Scope(Pod, labels=MIGRATING, subresources=["log"])],
    writes=[
        *(
            Scope(kind, labels=OURS)
            for kind in (Deployment, Service, Job, Ingress, HorizontalPodAutoscaler, AnyKind)
        ),
        Scope(ServiceMonitor, labels=OURS, optional=True),
    ],
    condition="Ready",
)
async def apps(ctx: Context, app: App) -> None:
    spec, job = app.spec, None
    wanted = Release(image=spec.image, env=spec.env, port=spec.port)
    if app.status.release != wanted:
        if spec.migrate:
            job = await ctx.apply(children.migration(app, wanted), recreate=True)
        if job is None or has_ended(job, "Complete"):
            # Noted before the Job goes, so that a migration that succeeded never runs again.
            app = await ctx.set_status(app, replace(app.status, release=wanted))
            if job:
                await ctx.delete(job)
            job = None

    # Until the migration succeeds, the release before it is kept up and can be scaled.
    deployment = await serve(ctx, app, app.status.release) if app.status.release else None
    failure = await failure_of(ctx, app, job) if job and has_ended(job, "Failed") else None
    replicas = deployment.status.replicas if deployment and deployment.status else 0
    selector = str(LabelSelector(match_labels=children.server_labels(app)))
    await ctx.set_status(
        app, replace(app.status, failed_migration=failure, replicas=replicas or 0, selector=selector)
    )

    for manifest in spec.extras:
        await ctx.apply(children.extra(app, manifest))
    await ctx.prune()

    if failure:
        why, after = "the migration failed; see status.failedMigration", None if failure.log else 30
        raise Pending(why, reason="MigrationFailed", after=after)
    if job:
        raise Pending(f"the Job {job.metadata.name} is running", reason="Migrating")
    if not (deployment and is_rolled_out(deployment)):
        raise Pending("not all Pods are up to date and available", reason="RollingOut")


async def serve(ctx: Context, app: App, release: Release) -> Deployment:
    spec = app.spec
    deployment = await ctx.apply(
        children.deployment(app, release), release=["spec.replicas"] if spec.autoscale else []
    )
    await ctx.apply(children.service(app))
    if spec.autoscale:
        await ctx.apply(children.autoscaler(app, spec.autoscale))
    if spec.ingress:
        await ctx.apply(children.ingress(app, spec.ingress))
    if spec.monitor and ctx.served(ServiceMonitor):
        await ctx.apply(children.monitor(app, spec.monitor))
    return deployment


async def failure_of(ctx: Context, app: App, job: Job) -> Failure:
    uid, known = job.metadata.uid or "", app.status.failed_migration
    if known and known.job_uid == uid and known.log:
        return known  # which outlasts the Pod
    log = ""
    for pod in ctx.list(
        Pod, namespace=app.metadata.namespace, labels={"batch.kubernetes.io/controller-uid": uid}
    ):
        try:
            log += await ctx.client.logs(pod, tail=LOG_LINES)
        except ApiError as error:  # it never started, or its node does not answer
            ctx.log.info("the migration has no log: %s", error.message)
    return Failure(job_uid=uid, log=log[-LOG_CHARACTERS:])


def has_ended(job: Job, how: str) -> bool:
    return any(
        (each.type, each.status) == (how, "True") for each in (job.status.conditions if job.status else ())
    )


def is_rolled_out(deployment: Deployment) -> bool:
    spec, status = deployment.spec, deployment.status
    if not (spec and status and status.observed_generation == deployment.metadata.generation):
        return False
    counts = status.replicas, status.updated_replicas, status.available_replicas
    return all((count or 0) == spec.replicas for count in counts)
