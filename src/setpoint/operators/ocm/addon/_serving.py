"""One pass for one cluster's add-on: hashes, registration, rendering, the works, and health."""

import re
from collections.abc import Sequence

from setpoint import Condition, Conflict, Context, Json, Pending, replace
from setpoint.operators.ocm.addon import _health as health
from setpoint.operators.ocm.addon import _registration as registration
from setpoint.operators.ocm.addon._configs import Unconfigured, Unresolved
from setpoint.operators.ocm.addon._definition import Definition
from setpoint.operators.ocm.addon._deploying import Delivery, Deploying, deploy_works
from setpoint.operators.ocm.addon._draft import Draft
from setpoint.operators.ocm.addon._hashes import hashed_addon, hashed_management
from setpoint.operators.ocm.addon._manifests import checked, located, parts_of
from setpoint.operators.ocm.addon._works import Side
from setpoint.operators.ocm.api import (
    HOSTING_PRE_DELETE,
    ClusterManagementAddOn,
    ConfigKind,
    HealthCheck,
    ManagedCluster,
    ManagedClusterAddOn,
)
from setpoint.operators.ocm.common import Malformed
from setpoint.operators.ocm.setbacks import Setbacks

_NOT_RENDERED = "failed to get manifest from agent interface"
_VALIDITY = "HostingClusterValidity"


async def hash_configs(ctx: Context, definition: Definition, cma: ClusterManagementAddOn) -> None:
    hashed = hashed_management(cma.status, definition.kinds, lambda each: definition.version(ctx, each))
    await ctx.set_status(cma, hashed)


async def serve(ctx: Context, definition: Definition, addon: ManagedClusterAddOn) -> None:
    """A part that fails or waits does not hold back those that can do without it."""
    draft, setbacks = Draft(ctx, addon), Setbacks()
    with setbacks.noted(but=Conflict):
        await _Serving(ctx, definition, draft, setbacks).run()
    await draft.save()
    setbacks.raise_any()


def read_cluster(ctx: Context, name: str) -> ManagedCluster | None:
    """The name may come from a label or an annotation, and so be none that a cluster can have."""
    is_name = re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name)
    return ctx.get(ManagedCluster, name, view=_steady) if is_name else None


class _Serving:
    def __init__(self, ctx: Context, definition: Definition, draft: Draft, setbacks: Setbacks) -> None:
        self.ctx, self.definition, self.draft, self.setbacks = ctx, definition, draft, setbacks
        self.name, self.cluster_name = draft.addon.metadata.name, draft.addon.metadata.namespace or ""
        self.manifests: Sequence[Json] | None = None

    async def run(self) -> None:
        ctx, definition, draft = self.ctx, self.definition, self.draft
        if ctx.exists(ClusterManagementAddOn, self.name):
            draft.set_status(
                hashed_addon(draft.addon, definition.kinds, lambda r: definition.version(ctx, r))
            )
        if not definition.is_ready(ctx, draft.addon):
            return
        cluster = read_cluster(ctx, self.cluster_name)
        leaving = cluster is None or cluster.metadata.deletion_timestamp is not None
        deploying = Deploying(ctx, draft, self.setbacks, cluster_is_leaving=leaving)
        if cluster is None:
            if definition.host and draft.is_deleting and not draft.holds(HOSTING_PRE_DELETE):
                await deploying.leave_host()
            raise Pending(f"ManagedCluster {self.cluster_name} does not exist")
        with self.setbacks.noted(but=Conflict):
            await self.register(cluster)
        if draft.condition(registration.REGISTRATION) is None:
            return
        await self.save()  # the managed cluster must know the agent before its manifests arrive
        host = definition.host(cluster, draft.addon) if definition.host else None
        with self.setbacks.noted(but=Conflict):
            await self.deploy(deploying, cluster, host)
        self.probe(cluster, host)

    async def save(self) -> None:
        if mode := health.mode_of(self.definition.prober):
            self.draft.set(health_check=HealthCheck(mode=mode))
        await self.draft.save()

    async def register(self, cluster: ManagedCluster) -> None:
        ctx, definition, draft = self.ctx, self.definition, self.draft
        if not registration.is_adopted(draft.addon):
            if draft.condition(registration.REGISTRATION) is None:
                raise Pending(f"ClusterManagementAddOn {self.name} does not own it yet")
            return
        if draft.is_collected:
            return
        draft.set(
            supported_configs=[ConfigKind(group=group, resource=each) for group, each in definition.kinds]
        )
        before = registration.subjects_in(draft.addon.status.registrations)
        try:
            agent = definition.agent(ctx, cluster, draft.addon)
            if agent is None:
                draft.say(registration.NOT_NEEDED)
                return
            wanted = registration.registrations_for(draft.addon, agent.registrations)
            subjects = registration.subjects_in(wanted)
            permitted = await definition.permit(ctx, cluster, draft.addon, subjects)
            draft.set(registrations=wanted, namespace=agent.namespace)
            draft.say(registration.REGISTERED if permitted else registration.NO_SUBJECT)
            if subjects != before:  # a binding that clusters share follows what is stored
                await self.save()
                await definition.permit(ctx, cluster, draft.addon, subjects)
        except Conflict:
            raise
        except Malformed as error:
            draft.say(registration.not_permitted(error))
            raise self.waiting_for_edit(error) from None
        except Exception as error:
            draft.say(registration.not_permitted(error))
            raise

    async def deploy(self, deploying: Deploying, cluster: ManagedCluster, host: str | None) -> None:
        own, hosting = await self.render(cluster, hosted=host is not None)
        if self.definition.host:
            # First, since it may have to read that its hook is done before the other side says "not yet".
            await deploying.to_host(self.usable(host), hosting)
        await deploying.to_own_cluster(own)

    async def render(self, cluster: ManagedCluster, *, hosted: bool) -> tuple[Delivery, Delivery]:
        """For the add-on's own cluster, and for its host."""
        definition, stage = self.definition, _NOT_RENDERED
        setback: Pending | Exception
        try:
            rendering = await definition.render(self.ctx, cluster, self.draft.addon)
            self.manifests = manifests = checked(rendering.manifests)
            configs = health.manifest_configs(definition.prober, manifests, rendering.manifest_configs)
            stage = "failed to build manifestwork"
            own, hosting = located(manifests, hosted=hosted) if definition.host else (manifests, [])
            return Delivery(parts_of(own), configs), Delivery(parts_of(hosting), configs)
        except Unconfigured as pending:
            setback, delivery = pending, Delivery(unconfigured=True)
        except Unresolved as pending:
            setback, delivery = pending, Delivery(failure=f"{stage}: {pending.why}")
        except Pending as pending:
            setback, delivery = pending, Delivery()
        except Malformed as error:
            setback, delivery = self.waiting_for_edit(error), Delivery(failure=f"{stage}: {error}")
        except Exception as error:
            setback, delivery = error, Delivery(failure=f"{stage}: {type(error).__name__}: {error}")
        self.setbacks.note(setback)
        return delivery, delivery

    def usable(self, host: str | None) -> str | None:
        """The host, if works can go there. Reports on it."""
        if host is None:
            self.draft.unsay(_VALIDITY)
            self.draft.unsay("HostingManifestApplied")
            return None
        found = read_cluster(self.ctx, host)
        reason, words = ("HostingClusterValid", "is a") if found else ("HostingClusterInvalid", "is not a")
        message = f"hosting cluster {host} {words} managed cluster of the hub"
        self.draft.say(Condition(type=_VALIDITY, status=str(bool(found)), reason=reason, message=message))
        return host if found and not found.metadata.deletion_timestamp else None

    def probe(self, cluster: ManagedCluster, host: str | None) -> None:
        is_nowhere = host is not None and read_cluster(self.ctx, host) is None
        works = [] if is_nowhere else deploy_works(self.ctx, Side(self.name, self.cluster_name, host))
        prober, addon = self.definition.prober, self.draft.addon
        if verdict := health.availability(prober, cluster, addon, works, self.manifests):
            self.draft.say(verdict)

    def waiting_for_edit(self, error: Malformed) -> Pending:
        problem = "; ".join([str(error), *getattr(error, "__notes__", ())])
        self.ctx.event("Malformed", problem, warning=True)
        return Pending(problem)


def _steady(cluster: ManagedCluster) -> ManagedCluster:
    """Without what changes whenever the cluster reports in."""
    conditions = [Condition(type=each.type, status=each.status) for each in cluster.status.conditions]
    return replace(
        cluster,
        metadata=replace(cluster.metadata, resource_version=None, generation=None),
        status=replace(cluster.status, conditions=conditions),
    )
