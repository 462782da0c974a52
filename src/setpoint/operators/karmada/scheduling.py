"""One examination of a binding: read, ask the estimators, decide, write the result and then the status."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from setpoint import ApiError, Conflict, Context, NotFound, ObjectMeta, Pending, replace, untyped
from setpoint.operators.karmada import metrics
from setpoint.operators.karmada.affinity import matches
from setpoint.operators.karmada.api import Binding, BindingStatus, Cluster, ResourceBinding
from setpoint.operators.karmada.decide import Estimates, Fleet, steps
from setpoint.operators.karmada.estimator.pool import Estimators
from setpoint.operators.karmada.estimator.wire import call_for
from setpoint.operators.karmada.examine import needs_pass, schedule_type, watched_affinity
from setpoint.operators.karmada.features import Features
from setpoint.operators.karmada.ledger import Ledger, name_of
from setpoint.operators.karmada.members import Member, member_of, profile_of
from setpoint.operators.karmada.outcome import Decision, SchedulerError, Unschedulable
from setpoint.operators.karmada.peers import Group, Peer, groups_of, peer_of, peers_of
from setpoint.operators.karmada.request import Request, request_of, result_in
from setpoint.operators.karmada.results import (
    Report,
    refused,
    report_of,
    status_after,
    stored_report,
    success_message,
    unreported,
    with_result,
)

UNSCHEDULABLE_SECONDS = 300
_CATCH_UP_SECONDS = 0.2


class Scheduler:
    def __init__(
        self, features: Features, ledger: Ledger, estimators: Callable[[Context], Estimators] | None
    ) -> None:
        self._features, self._ledger, self._estimators = features, ledger, estimators

    async def examine(self, ctx: Context, binding: Binding) -> None:
        try:
            await self._examine(ctx, binding)
        except Exception as error:
            if not isinstance(error, (Conflict, NotFound)):  # the binding has only changed, or gone
                metrics.INCOMING.labels("ScheduleAttemptFailure").inc()
            raise

    async def _examine(self, ctx: Context, binding: Binding) -> None:
        request, members = request_of(binding, self._features), _members(ctx)
        if report := unreported(binding, due=needs_pass(binding, request, members)):
            binding = await _tell(ctx, binding, report)
            request, members = request_of(binding, self._features), _members(ctx)
        if needs_pass(binding, request, members):
            await self._pass(ctx, binding, request)
            return
        self._watch(ctx, binding, request, request.observed_term, lagging=False)
        status, generation = binding.status or BindingStatus(), binding.metadata.generation
        if status.scheduler_observed_generation != generation:
            await ctx.set_status(binding, replace(status, scheduler_observed_generation=generation))

    async def _pass(self, ctx: Context, binding: Binding, request: Request) -> None:
        began, kind = time.perf_counter(), schedule_type(binding, request)
        await self._await_unanswered(ctx)
        decision = await self._decide(ctx, binding, request)
        binding, report, refusal = await self._store(ctx, binding, request, decision)
        for attempt in decision.attempts:
            if not attempt.succeeded and attempt is not decision.outcome:
                _record(ctx, binding, attempt.message, warning=True)
        scheduled = refusal is None and report.reason in ("Success", "NoClusterFit")
        try:
            await _tell(ctx, binding, report)
        except Exception as error:
            scheduled &= isinstance(error, Conflict)  # after which the status follows at once
            raise
        finally:
            metrics.count_pass(kind, time.perf_counter() - began, scheduled=scheduled)

        if refusal is not None:
            raise refusal
        if report.reason == "SchedulerError":
            raise SchedulerError(report.failure)
        if report.reason == "Unschedulable":
            if not self._features.priority_queue:
                raise Unschedulable(report.failure)
            metrics.INCOMING.labels("ScheduleAttemptFailure").inc()
            raise Pending(decision.outcome.message, after=UNSCHEDULABLE_SECONDS)
        if report.reason == "NoClusterFit":
            raise Pending(decision.outcome.message)

    async def _await_unanswered(self, ctx: Context) -> None:
        """A write that failed may have been stored, and then this pass must wait until the cache shows it."""
        for key in list(self._ledger.unanswered):
            with suppress(NotFound):
                stored = await ctx.client.get(ResourceBinding, key.name, namespace=key.namespace)
                cached = ctx.get(ResourceBinding, key.name, namespace=key.namespace, track=False)
                if cached and stored_report(cached) != stored_report(stored):
                    raise Pending(
                        f"the result of {key.name} is not in the cache yet", after=_CATCH_UP_SECONDS
                    )
            self._ledger.unanswered.discard(key)

    async def _decide(self, ctx: Context, binding: Binding, request: Request) -> Decision:
        def group_members(group: Group) -> Sequence[Peer]:
            return ctx.list(ResourceBinding, index=(groups_of, group), view=peer_of, track=False)

        self._ledger.claims.expire(ctx.now())
        fleet = Fleet(_members(ctx), peers_of(binding, request, group_members), self._ledger.claims)
        deciding = steps(request, fleet)
        step = next(deciding)
        while True:
            with metrics.STEP_SECONDS.labels(step.name).time():
                estimates = await self._ask(ctx, request, step.ask)
                try:
                    step = deciding.send(estimates)
                except StopIteration as end:
                    decision: Decision = end.value
                    break
        if self._estimators and [each.profile for each in _members(ctx)] != [
            each.profile for each in fleet.members
        ]:
            # Which clusters to watch follows from the decision, so nothing has watched them meanwhile.
            raise Pending("a cluster changed while the estimators were asked", after=0)
        return decision

    async def _ask(self, ctx: Context, request: Request, clusters: Sequence[str]) -> Estimates:
        if self._estimators is None or not clusters:
            return {}
        claims, ask = self._ledger.claims, self._estimators(ctx).ask
        calls = [ask(name, call_for(request, name, claims.on(name))) for name in clusters]
        answers = dict(zip(clusters, await asyncio.gather(*calls, return_exceptions=True), strict=True))
        if failed := [f"{name}: {each}" for name, each in answers.items() if not isinstance(each, int)]:
            ctx.log.warning(
                "%d of %d estimators gave no answer, so none counts; %s", len(failed), len(answers), failed[0]
            )
        return {name: each for name, each in answers.items() if isinstance(each, int)}

    async def _store(
        self, ctx: Context, binding: Binding, request: Request, decision: Decision
    ) -> tuple[Binding, Report, Exception | None]:
        """Writes the result. Returns the binding as it is stored, its report, and why the write failed."""
        outcome, now = decision.outcome, ctx.now()
        result = with_result(binding, outcome, now)
        observed = (binding.status or BindingStatus()).scheduler_observed_generation
        lagging = result.spec is not binding.spec or observed != binding.metadata.generation
        # Before the writes, or a cluster that changed during them would be missed.
        if outcome.succeeded:
            self._watch(ctx, binding, request, outcome.term, lagging=False)
        else:
            self._watch(ctx, binding, request, request.observed_term, lagging=lagging)
        try:
            binding = binding if result is binding else await ctx.update(binding, result)
        except (Conflict, NotFound):
            raise
        except (ApiError, ConnectionError) as error:
            self._watch(
                ctx, binding, request, request.observed_term, lagging=observed != binding.metadata.generation
            )
            is_final = isinstance(error, ApiError) and error.code < 500
            if self._features.passes_interact and binding.namespaced and not is_final:
                self._ledger.unanswered.add(name_of(binding))
            return binding, refused(report_of(binding, outcome, now), error), error
        return binding, report_of(binding, outcome, now), None

    def _watch(
        self, ctx: Context, binding: Binding, request: Request, term: str | None, *, lagging: bool
    ) -> None:
        affinity = watched_affinity(request.placement, term, lagging=lagging)
        ctx.list(Cluster, view=profile_of, keep=lambda cluster: matches(affinity, cluster))
        self._ledger.watch(binding, affinity)


def _members(ctx: Context) -> Sequence[Member]:
    return ctx.list(Cluster, view=member_of, track=False)  # capacity is no reason to run


async def _tell(ctx: Context, binding: Binding, report: Report) -> Binding:
    """Writes the status of a pass, and records its Events."""
    message = report.failure or success_message(result_in(binding.spec))
    try:
        binding = await ctx.set_status(binding, status_after(binding.status, report))
    except (Conflict, NotFound):
        raise
    except (ApiError, ConnectionError):
        if not report.succeeded:  # whatever refused the result may refuse the status too
            _record(ctx, binding, message, warning=True)
        raise
    _record(ctx, binding, message, warning=not report.succeeded)
    return binding


def _record(ctx: Context, binding: Binding, message: str, *, warning: bool) -> None:
    reason, target = "ScheduleBindingFailed" if warning else "ScheduleBindingSucceed", binding.spec.resource
    meta = ObjectMeta(name=target.name, namespace=target.namespace or None, uid=target.uid)
    ctx.event(reason, message, warning=warning)
    with suppress(TypeError):  # a malformed apiVersion names nothing to record it on
        ctx.event(
            reason, message, warning=warning, on=untyped(target.api_version, target.kind)(metadata=meta)
        )
