"""The scheduler's controllers, one for each kind of binding: read, decide, write."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from setpoint import Context, ObjectMeta, Operator, Pending, replace, untyped
from setpoint.operators.karmada.affinity import matches
from setpoint.operators.karmada.api import (
    APPLIED_PLACEMENT,
    DEFAULT_SCHEDULER,
    Affinity,
    Binding,
    BindingStatus,
    Cluster,
    ClusterResourceBinding,
    ResourceBinding,
)
from setpoint.operators.karmada.decide import decide
from setpoint.operators.karmada.examine import needs_pass, urgency, watched_affinity, why_ignored
from setpoint.operators.karmada.members import member_of, profile_of
from setpoint.operators.karmada.outcome import Decision, SchedulerError
from setpoint.operators.karmada.request import request_of
from setpoint.operators.karmada.results import events_of, status_after, with_result

_UNSCHEDULABLE_SECONDS = 300
_LONGEST_NAME = 63 - len(".cluster-bindings")  # together they name a field manager
_FORGET_AFTER = timedelta(hours=6)


class _Report(NamedTuple):
    """A pass, as its status and Events will tell it."""

    decision: Decision
    result: Binding
    generation: int  # once the result is stored
    time: datetime


def operator(*, scheduler_name: str = DEFAULT_SCHEDULER) -> Operator:
    """Karmada's scheduler. It takes the bindings whose spec.schedulerName is --scheduler-name."""
    if len(scheduler_name) > _LONGEST_NAME:
        raise ValueError(f"--scheduler-name takes at most {_LONGEST_NAME} characters")
    scheduler = Operator(scheduler_name)
    # Passes between their two writes, by UID. Once its result is stored a binding may need no further pass,
    # so a retry that began afresh would never write the status; or it would reschedule twice for one trigger.
    unreported: dict[str | None, _Report] = {}

    async def schedule(ctx: Context, binding: Binding) -> None:
        # A binding that is deleted between its two writes gets no pass in which to clear up.
        long_ago = ctx.now() - _FORGET_AFTER
        for uid in [uid for uid, report in unreported.items() if report.time < long_ago]:
            del unreported[uid]
        if why_ignored(binding, scheduler_name) is None:
            await _examine(ctx, binding, unreported)

    for name, kind in (("bindings", ResourceBinding), ("cluster-bindings", ClusterResourceBinding)):
        scheduler.controller(
            kind,
            name=name,
            reads=[Cluster],
            # Each pass moves lastScheduledTime, so none may follow from a change of status or annotations.
            wake_on=lambda each: (each.metadata.generation, why_ignored(each, scheduler_name)),
            priority=urgency,
            backoff=(1, 10),
        )(schedule)
    return scheduler


async def _examine(ctx: Context, binding: Binding, unreported: dict[str | None, _Report]) -> None:
    uid = binding.metadata.uid
    if (report := unreported.get(uid)) and _holds_result(binding, report.result):
        binding = await _report(ctx, binding, report)
    unreported.pop(uid, None)

    request, status = request_of(binding), binding.status or BindingStatus()
    generation = binding.metadata.generation or 0
    members = ctx.list(Cluster, view=member_of, track=False)  # capacity is no reason to run
    if not needs_pass(binding, request, members):
        _watch(ctx, watched_affinity(request.placement, request.observed_term, lagging=False))
        if status.scheduler_observed_generation != generation:
            await ctx.set_status(binding, replace(status, scheduler_observed_generation=generation))
        return

    decision = decide(request, members)
    outcome = decision.outcome
    result = with_result(binding, outcome)
    if result.spec is not binding.spec:
        generation += 1
    if outcome.succeeded:
        term, lagging = outcome.term, False
    else:
        term, lagging = request.observed_term, status.scheduler_observed_generation != generation
    # Before the writes, or a cluster that changed during them would be missed.
    _watch(ctx, watched_affinity(request.placement, term, lagging=lagging))

    report = unreported[uid] = _Report(decision, result, generation, ctx.now())
    if result is not binding:
        binding = await ctx.update(binding, result)
        report = unreported[uid] = report._replace(generation=binding.metadata.generation or 0)
    await _report(ctx, binding, report)
    del unreported[uid]

    if outcome.reason == "SchedulerError":
        raise SchedulerError(outcome.message)
    if not outcome.succeeded:
        raise Pending(
            outcome.message, after=_UNSCHEDULABLE_SECONDS if outcome.reason == "Unschedulable" else None
        )


def _watch(ctx: Context, affinity: Affinity | None) -> None:
    ctx.list(Cluster, view=profile_of, keep=lambda cluster: matches(affinity, cluster))


def _holds_result(binding: Binding, result: Binding) -> bool:
    stored, written = (each.metadata.annotations.get(APPLIED_PLACEMENT) for each in (binding, result))
    return stored == written and binding.spec.clusters == result.spec.clusters


async def _report(ctx: Context, binding: Binding, report: _Report) -> Binding:
    status = status_after(binding.status, report.decision.outcome, report.generation, report.time)
    binding = await ctx.set_status(binding, status)
    target = binding.spec.resource
    meta = ObjectMeta(name=target.name, namespace=target.namespace or None, uid=target.uid)
    for reason, message, warning in events_of(report.decision):
        ctx.event(reason, message, warning=warning)
        with suppress(TypeError):  # a malformed apiVersion names nothing to record it on
            ctx.event(
                reason, message, warning=warning, on=untyped(target.api_version, target.kind)(metadata=meta)
            )
    return binding
