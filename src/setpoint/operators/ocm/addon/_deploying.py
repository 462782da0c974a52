"""Keeps one cluster's works and finalizers in line with the rendering, on its own side and its host's."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from setpoint import Condition, Conflict, Context, Json, NotFound
from setpoint.operators.ocm.addon import _works as works
from setpoint.operators.ocm.addon._draft import Draft
from setpoint.operators.ocm.addon._manifests import Parts, delete_option, key_of
from setpoint.operators.ocm.addon._splitting import split
from setpoint.operators.ocm.addon._works import HOOK_COMPLETED, Side
from setpoint.operators.ocm.api import HOSTING_CLEANUP, HOSTING_PRE_DELETE, ManifestWork, Workload, WorkSpec
from setpoint.operators.ocm.common import hosted_works_of, works_of
from setpoint.operators.ocm.keeping import change, create_or_get
from setpoint.operators.ocm.setbacks import Setbacks


class Delivery(NamedTuple):
    """What the rendering means for one side. An empty one leaves its works and finalizers as they are."""

    parts: Parts | None = None
    manifest_configs: Sequence[Json] = ()
    failure: str | None = None
    unconfigured: bool = False


class Deploying:
    """A write of a work that fails is reported and noted in `setbacks`; the rest goes on."""

    def __init__(self, ctx: Context, draft: Draft, setbacks: Setbacks, *, cluster_is_leaving: bool) -> None:
        self._ctx, self._draft, self._setbacks = ctx, draft, setbacks
        self._cluster_is_leaving = cluster_is_leaving
        self._addon, self._cluster = draft.addon.metadata.name, draft.addon.metadata.namespace or ""

    async def to_own_cluster(self, delivery: Delivery) -> None:
        draft, side = self._draft, Side(self._addon, self._cluster)
        if await self._deliver(side, delivery):
            if not draft.holds(HOSTING_PRE_DELETE):  # the host would take it for its own hook's
                draft.say(works.hook_condition(side.hook_name, complete=True))
            await draft.set_finalizer(side.hook_finalizer, False)

    async def to_host(self, host: str | None, delivery: Delivery) -> None:
        """`host` is None if the add-on has none that can be used."""
        draft = self._draft
        await self._withdraw(but_from=host)
        if host is not None:
            side = Side(self._addon, self._cluster, host)
            await draft.set_finalizer(HOSTING_CLEANUP, True)
            if not self._host_hook_is_done() and await self._deliver(side, delivery):
                draft.say(works.hook_condition(side.hook_name, complete=True))
                await draft.save()  # so that a restart does not run it again
            if not self._host_hook_is_done() and (draft.holds(HOSTING_PRE_DELETE) or not draft.is_deleting):
                return
        await self.leave_host()

    async def leave_host(self) -> None:
        await self._withdraw(but_from=None)
        await self._draft.set_finalizer(HOSTING_PRE_DELETE, False)
        await self._draft.set_finalizer(HOSTING_CLEANUP, False)

    def _host_hook_is_done(self) -> bool:
        said = self._draft.condition(HOOK_COMPLETED)
        return self._draft.is_deleting and said is not None and said.status == "True"

    async def _withdraw(self, *, but_from: str | None) -> None:
        for work in self._ctx.list(ManifestWork, labels=hosted_works_of(self._addon, self._cluster)):
            if work.metadata.namespace != but_from:
                await self._ctx.delete(work)

    async def _deliver(self, side: Side, delivery: Delivery) -> bool:
        """Whether the add-on is being deleted, and this side's hooks have ended."""
        draft, parts = self._draft, delivery.parts
        if parts is not None or delivery.unconfigured:
            has_hooks = bool(parts and parts.hooks)
            await draft.set_finalizer(side.hook_finalizer, has_hooks, tidy=not has_hooks)
        is_kept = draft.holds(side.hook_finalizer) if draft.is_deleting else not self._cluster_is_leaving
        if not is_kept or (draft.is_collected and not side.host):
            return False
        if delivery.failure:
            draft.say(side.failed(delivery.failure))
        if parts is None:
            return False
        failures: list[Exception] = []
        if not parts.deployed:
            draft.say(side.nothing_to_apply())
        elif not side.host or draft.holds(HOSTING_CLEANUP):
            self._report(side, await self._deploy(side, parts.deployed, delivery.manifest_configs, failures))
        complete = False
        if draft.is_deleting:
            stored = self._ctx.get(ManifestWork, side.hook_name, namespace=side.namespace)
            work = await self._write(side, side.hook_name, works.hook_spec(parts.hooks), stored, failures)
            self._report(side, side.outcome([work] if work else []))
            complete = work is not None and works.is_complete(work, parts.hooks)
            if not complete:
                draft.say(works.hook_condition(side.hook_name, complete=False))
        for failure in failures:
            draft.say(side.failed(f"failed to apply manifestWork: {failure}"))
            self._setbacks.note(failure)
        return complete

    def _report(self, side: Side, outcome: Condition | None) -> None:
        said = self._draft.condition(side.condition)
        if outcome is not None:
            self._draft.say(outcome)
        elif said is not None and said.status == "False":
            self._draft.unsay(side.condition)

    async def _deploy(
        self, side: Side, manifests: Sequence[Json], configs: Sequence[Json], failures: list[Exception]
    ) -> Condition | None:
        stored = {work.metadata.name: work for work in deploy_works(self._ctx, side)}
        held = {key_of(each) for work in stored.values() for each in work.spec.workload.manifests}
        if not held.issuperset(map(key_of, manifests)):
            stored |= await self._unlabelled(side, stored)
        shares = split(
            manifests,
            {name: work.spec.workload.manifests for name, work in stored.items()},
            side.deploy_prefix,
            closed={name for name, work in stored.items() if work.metadata.deletion_timestamp},
        )
        option, written = delete_option(manifests), []
        for name, share in shares.items():
            if share:
                workload = Workload(manifests=tuple(share))
                spec = WorkSpec(workload=workload, manifest_configs=tuple(configs), delete_option=option)
                written.append(await self._write(side, name, spec, stored.get(name), failures))
        for name, share in shares.items():
            if not share:
                await self._write(side, name, None, stored[name], failures)
        return side.outcome(filter(None, written))

    async def _unlabelled(self, side: Side, known: Mapping[str, ManifestWork]) -> dict[str, ManifestWork]:
        """Works that have lost their label are not in the cache. Their manifests must not move either."""
        found: dict[str, ManifestWork] = {}
        number = 0
        while number <= len(known) + len(found):
            name = f"{side.deploy_prefix}{number}"
            if name not in known:
                with suppress(NotFound):
                    found[name] = await self._ctx.client.get(ManifestWork, name, namespace=side.namespace)
            number += 1
        return found

    async def _write(
        self,
        side: Side,
        name: str,
        spec: WorkSpec | None,
        stored: ManifestWork | None,
        failures: list[Exception],
    ) -> ManifestWork | None:
        """With no `spec`, deletes the work."""
        ctx, addon, blank = self._ctx, self._draft.addon, works.empty_work(side, name)
        try:
            if spec is None:
                await ctx.delete(stored or blank)
                return None
            stored = stored or await create_or_get(ctx, works.work_for(addon, side, spec, blank))
            return await change(ctx, stored, lambda work: works.work_for(addon, side, spec, work))
        except Conflict:
            raise  # a lost race is retried at once, and is no news
        except Exception as error:
            failures.append(error)
            return None


def deploy_works(ctx: Context, side: Side) -> list[ManifestWork]:
    labels = side.labels if side.host else works_of(side.addon)
    return list(filter(side.deploys, ctx.list(ManifestWork, namespace=side.namespace, labels=labels)))
