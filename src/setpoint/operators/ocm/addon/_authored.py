"""The definition of an add-on that its author describes to `addon_operator`."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any, Literal

from setpoint import Context, Json, Resource
from setpoint.kinds import rbac_v1
from setpoint.kinds.certificates_v1 import CertificateSigningRequest
from setpoint.operators.ocm.addon import _configs as configs
from setpoint.operators.ocm.addon._certificates import refusal
from setpoint.operators.ocm.addon._charts import Release
from setpoint.operators.ocm.addon._definition import Agent, Definition, Host, Rendering
from setpoint.operators.ocm.addon._health import Prober
from setpoint.operators.ocm.addon._manifests import Manifest
from setpoint.operators.ocm.addon._permissions import Permission, grant
from setpoint.operators.ocm.addon._registration import CustomSigner, KubeClient, usual_client
from setpoint.operators.ocm.addon._serving import read_cluster
from setpoint.operators.ocm.addon._values import Layers, Values, install_namespace
from setpoint.operators.ocm.api import HOSTING_CLUSTER, ManagedCluster, ManagedClusterAddOn
from setpoint.operators.ocm.common import Kind, Malformed

Render = Callable[[ManagedCluster, ManagedClusterAddOn, Values], Iterable[Manifest]]
Registrations = Callable[[ManagedCluster, ManagedClusterAddOn], Iterable[KubeClient | CustomSigner]]
Permissions = Callable[[ManagedCluster, ManagedClusterAddOn], Iterable[Permission]]
Approver = (
    Literal["default"] | Callable[[ManagedCluster, ManagedClusterAddOn, CertificateSigningRequest], bool]
)
Signer = Callable[[ManagedCluster, ManagedClusterAddOn, CertificateSigningRequest], bytes | Awaitable[bytes]]
ReadChart = Callable[[Context, Release], Awaitable[Sequence[Json]]]


def annotated_host(cluster: ManagedCluster, addon: ManagedClusterAddOn) -> str | None:
    return addon.metadata.annotations.get(HOSTING_CLUSTER)


@dataclass(kw_only=True)
class Authored(Definition):
    """It has either a `function` or a `chart`."""

    function: Render | None
    chart: ReadChart | None
    kinds: Mapping[Kind, type[Resource]]
    layers: Layers
    config_check: bool
    agent_name: str
    registrations: Registrations | Literal["default"] | None
    permissions: Permissions | None
    permission_kinds: tuple[type[Resource], ...]
    approvers: Sequence[Approver]
    signer: Signer | None
    prober: Prober
    manifest_configs: Sequence[Json]
    host: Host | None

    def agent(self, ctx: Context, cluster: ManagedCluster, addon: ManagedClusterAddOn) -> Agent | None:
        if self.registrations is None:
            return None
        namespace = install_namespace(configs.deployment_config(ctx, addon, check=self.config_check), addon)
        if self.registrations == "default":
            return Agent(namespace, [usual_client(addon, self.agent_name)])
        wanted = list(self.registrations(cluster, addon))
        if not all(isinstance(each, (KubeClient, CustomSigner)) for each in wanted):
            raise Malformed("registrations= must give a list of KubeClient(...) and CustomSigner(...)")
        return Agent(namespace, wanted)

    async def permit(
        self,
        ctx: Context,
        cluster: ManagedCluster,
        addon: ManagedClusterAddOn,
        subjects: tuple[rbac_v1.Subject, ...],
    ) -> bool:
        wanted = list(self.permissions(cluster, addon)) if self.permissions else []
        for each in wanted:
            if not isinstance(each, self.permission_kinds):
                raise Malformed(
                    f"permissions= gave a {type(each).__name__}; give Roles and RoleBindings or, with "
                    "cluster_roles=True, ClusterRoles and ClusterRoleBindings too"
                )
        return all([await grant(ctx, addon, each, subjects) for each in wanted])

    async def render(self, ctx: Context, cluster: ManagedCluster, addon: ManagedClusterAddOn) -> Rendering:
        config = configs.deployment_config(ctx, addon, check=self.config_check)
        host = (self.host or annotated_host)(cluster, addon)
        hosting = read_cluster(ctx, host) if host and self.chart else None
        version = hosting.status.version.kubernetes if hosting else ""
        given = self.layers.values(config, cluster, addon, hosted=host is not None, host_version=version)
        if self.chart:
            namespace = install_namespace(config, addon)
            release = Release.of(addon.metadata.name, namespace, cluster.status.version.kubernetes, given)
            return Rendering(await self.chart(ctx, release), self.manifest_configs)
        assert self.function is not None
        values = Values(given)
        values._read = lambda model: self._read_configs(ctx, addon, model)
        return Rendering(self.function(cluster, addon, values), self.manifest_configs)

    def approves(
        self,
        ctx: Context,
        cluster: ManagedCluster,
        addon: ManagedClusterAddOn,
        csr: CertificateSigningRequest,
    ) -> bool:
        for approver in self.approvers:
            if approver == "default":
                why = refusal(addon, self.agent_name, csr)
            else:  # nothing but True agrees, so that a mistake such as a coroutine approves nothing
                why = None if approver(cluster, addon, csr) is True else "an approver does not agree"
            if why:
                ctx.log.info("not approved: %s", why)
                return False
        return bool(self.approvers)

    async def sign(
        self,
        ctx: Context,
        cluster: ManagedCluster,
        addon: ManagedClusterAddOn,
        csr: CertificateSigningRequest,
    ) -> bytes | None:
        if self.signer is None:
            return None
        answer = self.signer(cluster, addon, csr)
        certificate = await answer if isawaitable(answer) else answer
        if not (isinstance(certificate, bytes) and certificate):
            raise ValueError("the add-on's signer gave no certificate; it must return one in PEM, as bytes")
        return certificate

    def _read_configs(self, ctx: Context, addon: ManagedClusterAddOn, model: type[Any]) -> tuple[Any, ...]:
        if configs.config_kind(model) not in self.kinds:
            raise TypeError(f"{addon.metadata.name} does not support {model.kind}; add it to configs=[...]")
        return tuple(configs.resolve(ctx, model, each) for each in configs.references_to(model, addon))
