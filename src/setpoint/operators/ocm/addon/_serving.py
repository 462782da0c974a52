"""One pass for one cluster's add-on: hashes, registration, the work, and health."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from setpoint import (
    AlreadyExists,
    Condition,
    Conflict,
    Context,
    Json,
    NotFound,
    Pending,
    Resource,
    replace,
    untyped,
)
from setpoint.operators.ocm.addon import _configs as configs
from setpoint.operators.ocm.addon import _works as works
from setpoint.operators.ocm.addon._hashes import Version, hashed_addon, version_of
from setpoint.operators.ocm.addon._health import with_health
from setpoint.operators.ocm.addon._registration import is_adopted, registered, subject_for
from setpoint.operators.ocm.addon._values import Values, install_namespace, values_for
from setpoint.operators.ocm.api import (
    ClusterManagementAddOn,
    ConfigKind,
    HealthCheck,
    ManagedCluster,
    ManagedClusterAddOn,
    ManifestWork,
    Reference,
    WorkSpec,
)
from setpoint.operators.ocm.common import Kind, Malformed, find, kind_of, works_of

Render = Callable[[ManagedCluster, ManagedClusterAddOn, Values], Iterable[works.Manifest]]


@dataclass(frozen=True)
class Definition:
    """What an add-on's author supplies."""

    name: str
    render: Render
    kinds: Mapping[Kind, type[Resource]]
    defaults: Mapping[str, Json]
    images: Mapping[str, str]
    config_check: bool
    agent_name: str

    def version(self, ctx: Context, reference: Reference) -> Version | None:
        model = self.kinds[kind_of(reference)]
        whole = untyped(model.api_version, model.kind, namespaced=model.namespaced, plural=model.plural)
        return configs.read(ctx, whole, reference, version_of)


class Serving:
    """Each part adds to `status`. What has been added is written, however the pass ends."""

    def __init__(self, ctx: Context, definition: Definition, addon: ManagedClusterAddOn) -> None:
        self.ctx, self.definition, self.addon, self.status = ctx, definition, addon, addon.status
        self.name, self.cluster_name = addon.metadata.name, addon.metadata.namespace or ""
        self.cluster = ctx.get(ManagedCluster, self.cluster_name, view=_steady)
        self.rendered: WorkSpec | None = None

    async def run(self) -> None:
        try:
            self.hash()
            if self.cluster is None:
                raise Pending(f"ManagedCluster {self.cluster_name} does not exist")
            self.register()
            await self.save()  # the managed cluster must know the agent before its manifests arrive
            await self.deploy(self.cluster)
        except (Exception, Pending):
            await self.finish()
            raise
        await self.finish()

    def hash(self) -> None:
        ctx, definition = self.ctx, self.definition
        if ctx.get(ClusterManagementAddOn, self.name, view=_exists):
            self.status = hashed_addon(
                self.addon, definition.kinds, lambda each: definition.version(ctx, each)
            )

    def register(self) -> None:
        definition = self.definition
        if not is_adopted(self.addon):
            if not self.is_registered():
                raise Pending(f"ClusterManagementAddOn {self.name} does not own it yet")
            return
        supported = [ConfigKind(group=group, resource=resource) for group, resource in definition.kinds]
        self.status = replace(self.status, supported_configs=supported)
        addon = replace(self.addon, status=self.status)
        try:
            config = configs.deployment_config(self.ctx, addon, check=definition.config_check)
        except configs.Unresolved:
            if self.is_registered():
                return  # deploying meets the same answer, and reports it
            raise
        subject = subject_for(self.cluster_name, self.name, definition.agent_name)
        self.status = registered(self.status, install_namespace(config, addon), subject, self.ctx.now())

    async def deploy(self, cluster: ManagedCluster) -> None:
        if cluster.metadata.deletion_timestamp or self.addon.metadata.deletion_timestamp:
            with suppress(Exception):
                self.rendered = self.render(cluster)  # for health alone
            return
        try:
            self.rendered = self.render(cluster)
        except configs.Unresolved as unresolved:
            self.fail(f"failed to get manifest from agent interface: {unresolved.why}")
            raise
        except Malformed as error:
            self.fail(f"failed to get manifest from agent interface: {error}")
            self.ctx.event("Malformed", str(error), warning=True)
            raise Pending(str(error)) from None  # only an edit can mend it
        except Exception as error:
            self.fail(f"failed to get manifest from agent interface: {type(error).__name__}: {error}")
            raise
        try:
            work = await self.write_work(self.rendered)
        except Conflict:
            raise  # a lost race is retried at once, and is no news
        except Exception as error:
            self.fail(f"failed to apply manifestWork: {error}")
            raise
        self.status = works.with_applied(self.status, work, self.ctx.now())

    def render(self, cluster: ManagedCluster) -> WorkSpec:
        definition, addon = self.definition, self.addon
        config = configs.deployment_config(self.ctx, addon, check=definition.config_check)
        values = Values(values_for(config, cluster, addon, definition.defaults, definition.images))
        values._read = self.read_configs
        return works.spec_for(definition.render(cluster, addon, values))

    def read_configs(self, model: type[Any]) -> tuple[Any, ...]:
        if configs.config_kind(model) not in self.definition.kinds:
            raise TypeError(f"{self.name} does not support {model.kind}; add it to configs=[...]")
        return tuple(
            configs.resolve(self.ctx, model, each) for each in configs.references_to(model, self.addon)
        )

    async def write_work(self, spec: WorkSpec) -> ManifestWork:
        ctx, namespace, stored = self.ctx, self.cluster_name, self.read_work()
        if stored is None:
            try:
                stored = await ctx.create(works.work_for(self.addon, spec, None), owner=None)
            except AlreadyExists:  # without our label, it is not in the cache
                stored = await ctx.client.get(ManifestWork, works.work_name(self.name), namespace=namespace)
        if (wanted := works.work_for(self.addon, spec, stored)) != stored:
            try:
                stored = await ctx.update(stored, wanted)
            except NotFound as error:
                raise Conflict(error.message) from None
        for work in ctx.list(ManifestWork, namespace=namespace, labels=works_of(self.name)):
            if works.is_leftover(work.metadata.name, self.name):
                await ctx.delete(work)
        return stored

    def read_work(self) -> ManifestWork | None:
        return self.ctx.get(ManifestWork, works.work_name(self.name), namespace=self.cluster_name)

    async def finish(self) -> None:
        if self.cluster is not None and self.is_registered():
            work, now = self.read_work(), self.ctx.now()
            self.status = with_health(self.status, self.name, self.cluster, work, self.rendered, now)
        await self.save()

    async def save(self) -> None:
        if self.cluster is not None and self.is_registered():
            self.status = replace(self.status, health_check=HealthCheck(mode="Customized"))
        self.addon = await self.ctx.set_status(self.addon, self.status)
        self.status = self.addon.status

    def fail(self, message: str) -> None:
        self.status = works.with_failure(self.status, message, self.ctx.now())

    def is_registered(self) -> bool:
        return find(self.status.conditions, "RegistrationApplied") is not None


def _exists(cma: ClusterManagementAddOn) -> bool:
    """All the add-ons share it, and each step of a rollout rewrites it."""
    return True


def _steady(cluster: ManagedCluster) -> ManagedCluster:
    """Without what changes whenever the cluster reports in."""
    conditions = [Condition(type=each.type, status=each.status) for each in cluster.status.conditions]
    return replace(
        cluster,
        metadata=replace(cluster.metadata, resource_version=None, generation=None),
        status=replace(cluster.status, conditions=conditions),
    )
