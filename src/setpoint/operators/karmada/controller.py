"""The scheduler as an Operator: two controllers, one for each kind of binding, that share a queue."""

import logging
from collections.abc import AsyncIterator, Callable
from functools import update_wrapper
from importlib.util import find_spec
from typing import ParamSpec

from setpoint import Context, Operator, Resource, Scope
from setpoint.operators.karmada import metrics
from setpoint.operators.karmada.api import Binding, Cluster, ClusterResourceBinding, ResourceBinding
from setpoint.operators.karmada.estimator.address import Service
from setpoint.operators.karmada.estimator.pool import Estimators
from setpoint.operators.karmada.examine import urgency, why_ignored
from setpoint.operators.karmada.ledger import Ledger
from setpoint.operators.karmada.options import Options
from setpoint.operators.karmada.scheduling import Scheduler

P = ParamSpec("P")

log = logging.getLogger("setpoint.scheduler")


def _build(options: Options) -> Operator:
    name, features = options.scheduler_name, options.features
    operator = Operator(options.operator_name, defaults=options.run_defaults(), event_source=name)
    ledger = Ledger(name, overcommit_protection=features.overcommit_protection)
    estimators = _add_estimators(operator, options) if options.enable_scheduler_estimator else None
    reads: list[type[Resource] | Scope[Resource]] = [Cluster]
    reads += [ResourceBinding] if features.passes_interact else []
    reads += [_services(options)] if estimators else []
    scheduler = Scheduler(features, ledger, estimators)

    async def schedule(ctx: Context, binding: Binding) -> None:
        if why_ignored(binding, name) is None:
            if estimators:
                await estimators(ctx).start(ctx)
            await scheduler.examine(ctx, binding)

    def binding_changed(old: Binding | None, new: Binding | None) -> None:
        if event := ledger.binding_changed(old, new):
            metrics.INCOMING.labels(event).inc()

    @operator.observer(Cluster)
    def cluster_changed(old: Cluster | None, new: Cluster | None) -> None:
        if woken := ledger.woken_by(old, new):
            metrics.INCOMING.labels("ClusterChanged").inc(woken)

    for controller, kind in (("bindings", ResourceBinding), ("cluster-bindings", ClusterResourceBinding)):
        operator.observer(kind)(binding_changed)
        operator.controller(
            kind,
            name=controller,
            reads=reads,
            # Each pass moves lastScheduledTime, so none may follow from a change of status or annotations.
            wake_on=lambda each: (each.metadata.generation, why_ignored(each, name)),
            priority=urgency,
            queue="bindings",
            # A pass that counts other bindings' results must see all that were decided before it.
            workers=1 if features.passes_interact else 8,
            backoff=options.backoff,
        )(schedule)

    if ignored := options.ignored_flags:

        @operator.lifespan
        async def ignored_flags() -> AsyncIterator[None]:
            log.info("these flags have no effect here: %s", ", ".join(ignored))
            yield

    return operator


def _add_estimators(operator: Operator, options: Options) -> Callable[[Context], Estimators]:
    """Returns how a pass finds the connections."""
    if find_spec("grpc") is None:
        raise ValueError("--enable-scheduler-estimator needs grpcio; install setpoint[karmada]")
    from setpoint.operators.karmada.estimator.channel import connect

    pool = Estimators(options, connect)

    # Not leader_only, which a plan would lack. A standby runs no pass, and so connects to none.
    @operator.lifespan
    async def estimators() -> AsyncIterator[Estimators]:
        async with pool.running():
            yield pool

    @operator.observer(Cluster)
    def follow_cluster(old: Cluster | None, new: Cluster | None) -> None:
        if either := new or old:
            pool.follow(either.metadata.name, new)

    @operator.singleton(reads=[Cluster, _services(options)], name="estimators")
    async def connect_early(ctx: Context) -> None:
        """So that the first binding, whenever it comes, does not wait for the connections."""
        await ctx.use(estimators).start(ctx)

    return lambda ctx: ctx.use(estimators)


def _services(options: Options) -> Scope[Service]:
    return Scope(
        Service, namespace=options.scheduler_estimator_service_namespace, cache=False, verbs=("get",)
    )


def _taking(flags: Callable[P, Options]) -> Callable[P, Operator]:
    def scheduler(*args: P.args, **kwargs: P.kwargs) -> Operator:
        return _build(flags(*args, **kwargs))

    # The parameters of `flags` are what `setpoint run` shows and takes.
    return update_wrapper(scheduler, flags, assigned=("__doc__",), updated=())


operator = _taking(Options)
