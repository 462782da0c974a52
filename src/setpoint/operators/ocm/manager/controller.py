"""The add-on manager's controllers: `setpoint run addon-manager`.

They need no right that the cluster-manager operator does not grant. It grants no `patch` on
ManagedClusterAddOns, roles, bindings and ServiceAccounts, and nothing on Secrets.
"""

from collections.abc import AsyncIterator, Mapping
from typing import Any

from setpoint import Context, LabelSelector, LabelSelectorRequirement, Operator, Requeue, Scope, replace
from setpoint.kinds.certificates_v1 import CertificateSigningRequest
from setpoint.kinds.core_v1 import Secret
from setpoint.kinds.rbac_v1 import PolicyRule, RoleBinding
from setpoint.operators.ocm.addon import _requests as requests
from setpoint.operators.ocm.addon import _serving as serving
from setpoint.operators.ocm.api import (
    ADDON_NAME,
    CONFIG_SPEC_HASH,
    AddOnDeploymentConfig,
    ClusterManagementAddOn,
    ManagedCluster,
    ManagedClusterAddOn,
    ManifestWork,
    Placement,
    PlacementDecision,
)
from setpoint.operators.ocm.common import BACKOFF, hosted_works_of, owned_by, works_of
from setpoint.operators.ocm.keeping import WITHOUT_PATCH
from setpoint.operators.ocm.manager import annotations, installing, tokens
from setpoint.operators.ocm.manager.installing import Memory, as_owner, is_managed, report
from setpoint.operators.ocm.manager.progressing import host_of, inputs_of, progressed, work_of
from setpoint.operators.ocm.templates import bindings
from setpoint.operators.ocm.templates.api import AddOnTemplate
from setpoint.operators.ocm.templates.definition import (
    Templates,
    concerns_templates,
    is_served,
    is_template_addon,
)

OF_AN_ADDON = LabelSelector(match_expressions=(LabelSelectorRequirement(key=ADDON_NAME, operator="Exists"),))

ADDONS = Scope(ManagedClusterAddOn, verbs=WITHOUT_PATCH, subresources=["finalizers"])
WORKS = Scope(ManifestWork, labels=OF_AN_ADDON)
CONFIGS = (Scope(AddOnTemplate, optional=True), Scope(AddOnDeploymentConfig, optional=True))
HUB_BINDINGS = Scope(RoleBinding, labels=bindings.MARK, verbs=WITHOUT_PATCH)
TOKEN_PARTS = [Scope(kind, labels=tokens.MARK, verbs=WITHOUT_PATCH) for kind in tokens.KINDS]
AUTHORITIES = Scope(
    Secret, cache=False, verbs=()
)  # a template's author grants `get` on the one that it names
RULES = (
    PolicyRule(api_groups=("certificates.k8s.io",), resources=("signers",), verbs=("approve", "sign")),
    PolicyRule(api_groups=("",), resources=("serviceaccounts/token",), verbs=("create", "subscribe")),
)

# Go's manager holds `manager-lock`. Earlier releases of this one held the Lease named after the operator.
LEASES = {"lease_name": "manager-lock", "former_lease_name": "addon-manager"}


def addon_manager(defaults: Mapping[str, Any] = {}) -> Operator:
    """`defaults` are those of `Operator`."""
    manager = Operator("addon-manager", rules=RULES, defaults={**LEASES, **defaults})
    _add_rollouts(manager)
    _add_templates(manager)
    _add_tokens(manager)
    return manager


def _add_rollouts(manager: Operator) -> None:
    @manager.lifespan
    async def memory() -> AsyncIterator[Memory]:
        yield Memory()

    # One controller, so that an add-on is never installed and rolled out at the same time. The back-off is
    # short because it stands in for the rollout's timers while some cluster's write keeps failing.
    @manager.controller(
        ClusterManagementAddOn,
        reads=[ManagedCluster, Placement, PlacementDecision],
        writes=[ADDONS],
        backoff=(0.005, 5),
    )
    async def manage(ctx: Context, cma: ClusterManagementAddOn) -> Requeue | None:
        return await installing.manage(ctx, cma, ctx.use(memory))

    @manager.controller(
        ADDONS, reads=[ClusterManagementAddOn], wake_on=lambda addon: addon.metadata.owner_references
    )
    async def adopt(ctx: Context, addon: ManagedClusterAddOn) -> None:
        if owner := ctx.get(ClusterManagementAddOn, addon.metadata.name, view=as_owner):
            await ctx.update(addon, replace(addon, metadata=owned_by(addon.metadata, owner)))

    @manager.controller(ADDONS, reads=[ClusterManagementAddOn, WORKS], wake_on=inputs_of)
    async def progress(ctx: Context, addon: ManagedClusterAddOn) -> None:
        name, cluster = addon.metadata.name, addon.metadata.namespace or ""
        if not ctx.get(ClusterManagementAddOn, name, view=is_managed):
            return
        works = list(ctx.list(ManifestWork, namespace=cluster, labels=works_of(name), view=work_of))
        if host := host_of(addon):
            hosted = ctx.list(ManifestWork, labels=hosted_works_of(name, cluster), view=work_of)
            works += [work for work in hosted if work.namespace == host]
        for work in works:
            if work.hashes is None:
                problem = f"the annotation {CONFIG_SPEC_HASH} of ManifestWork {work.namespace}/{work.name}"
                report(ctx, f"{problem} is not a JSON object of hashes; correct or remove it")
        status = progressed(addon, works, ctx.now())
        if status != addon.status:
            await ctx.set_status(addon, status)

    @manager.controller(
        ADDONS, reads=[ClusterManagementAddOn, ManagedCluster], wake_on=lambda addon: addon.metadata.uid
    )
    async def annotate(ctx: Context, addon: ManagedClusterAddOn) -> None:
        await annotations.follow_cluster(ctx, addon, ctx.use(memory).annotations)
        ctx.use(memory).tidy_annotations(ctx)


def _add_templates(manager: Operator) -> None:
    templates = Templates()

    @manager.controller(ClusterManagementAddOn, reads=CONFIGS, name="hash")
    async def hash_configs(ctx: Context, cma: ClusterManagementAddOn) -> None:
        if is_template_addon(cma):
            await serving.hash_configs(ctx, templates, cma)

    @manager.controller(
        ADDONS,
        reads=[ClusterManagementAddOn, ManagedCluster, *CONFIGS],
        writes=[WORKS, HUB_BINDINGS],
        wake_on=concerns_templates,
        backoff=BACKOFF,
    )
    async def serve(ctx: Context, addon: ManagedClusterAddOn) -> None:
        if is_served(ctx, addon):
            await serving.serve(ctx, templates, addon)

    @manager.controller(HUB_BINDINGS, reads=[ManagedClusterAddOn, *CONFIGS], backoff=BACKOFF)
    async def share(ctx: Context, binding: RoleBinding) -> None:
        await bindings.share(ctx, binding)

    @manager.controller(
        requests.scope(OF_AN_ADDON),
        reads=[ClusterManagementAddOn, ManagedClusterAddOn, ManagedCluster, AUTHORITIES, *CONFIGS],
        backoff=BACKOFF,
    )
    async def certify(ctx: Context, csr: CertificateSigningRequest) -> None:
        await requests.answer(ctx, templates, csr)


def _add_tokens(manager: Operator) -> None:
    provide = manager.controller(
        ADDONS, writes=TOKEN_PARTS, wake_on=tokens.inputs_of, backoff=BACKOFF, name="token"
    )
    provide(tokens.provide)
    for kind, scope in zip(tokens.KINDS, TOKEN_PARTS, strict=True):
        remove = manager.controller(scope, reads=[ManagedClusterAddOn], name=f"token_{kind.plural}")
        remove(tokens.remove_if_unused)


operator = addon_manager()
