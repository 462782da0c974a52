"""What the add-on library is told about every template add-on."""

import os
from datetime import timedelta

from setpoint import Context, find_condition
from setpoint.kinds import rbac_v1
from setpoint.kinds.certificates_v1 import CertificateSigningRequest
from setpoint.kinds.core_v1 import Secret
from setpoint.operators.ocm.addon._certificates import HUB_SIGNER, authority_of, issue, refusal
from setpoint.operators.ocm.addon._configs import Unresolved, config_kind
from setpoint.operators.ocm.addon._definition import Agent, Definition, Rendering
from setpoint.operators.ocm.addon._registration import REGISTRATION, CustomSigner, KubeClient, usual_client
from setpoint.operators.ocm.api import (
    AddOnDeploymentConfig,
    ClusterManagementAddOn,
    ManagedCluster,
    ManagedClusterAddOn,
)
from setpoint.operators.ocm.common import Malformed, kind_of
from setpoint.operators.ocm.templates import bindings
from setpoint.operators.ocm.templates.api import AddOnTemplate, RegistrationSpec, SignerSubjectSpec
from setpoint.operators.ocm.templates.reading import (
    find_template,
    read_config,
    read_template,
    template_reference,
)
from setpoint.operators.ocm.templates.rendering import rendered

LIFETIME = timedelta(hours=24)
HUB_NAMESPACE = "open-cluster-management-hub"


def is_template_addon(cma: ClusterManagementAddOn) -> bool:
    return any(kind_of(each) == config_kind(AddOnTemplate) for each in cma.spec.default_configs)


def is_served(ctx: Context, addon: ManagedClusterAddOn) -> bool:
    """Uninstalling deletes the ClusterManagementAddOn first, and the hooks have yet to run then."""
    if not addon.status.config_references:
        return False
    by_template = ctx.get(ClusterManagementAddOn, addon.metadata.name, view=is_template_addon)
    return template_reference(addon) is not None if by_template is None else by_template


def concerns_templates(addon: ManagedClusterAddOn) -> object:
    """Without a template, at most its configs are hashed, and no other change of it matters."""
    return addon if template_reference(addon) else (addon.spec.configs, addon.status.config_references)


class Templates(Definition):
    kinds = {config_kind(each): each for each in (AddOnTemplate, AddOnDeploymentConfig)}
    prober = "workloads"
    host = None

    def is_ready(self, ctx: Context, addon: ManagedClusterAddOn) -> bool:
        reference = template_reference(addon)
        if reference is None or not is_served(ctx, addon):
            return False
        if reference.desired_config.spec_hash:
            return True
        name, exists = reference.desired_config.name, find_template(ctx, reference) is not None
        is_gone = reference.last_observed_generation and not exists
        if is_gone and find_condition(addon.status.conditions, REGISTRATION):
            return True  # one that is deleted loses its hash too, and is reported whichever is seen first
        raise Unresolved(f"AddOnTemplate {name} {'has no spec hash yet' if exists else 'does not exist'}")

    def agent(self, ctx: Context, cluster: ManagedCluster, addon: ManagedClusterAddOn) -> Agent:
        config = read_config(ctx, addon)
        try:
            template = read_template(ctx, addon)
        except Unresolved as gone:
            raise Malformed(gone.why) from None
        usual = usual_client(addon, _agent_name(addon))
        registrations = filter(None, (_registration(each, usual) for each in template.registrations))
        return Agent(config.spec.agent_install_namespace or template.namespace, list(registrations))

    async def permit(
        self,
        ctx: Context,
        cluster: ManagedCluster,
        addon: ManagedClusterAddOn,
        subjects: tuple[rbac_v1.Subject, ...],
    ) -> bool:
        return await bindings.permit(ctx, read_template(ctx, addon), addon, subjects)

    async def render(self, ctx: Context, cluster: ManagedCluster, addon: ManagedClusterAddOn) -> Rendering:
        config, template = read_config(ctx, addon), read_template(ctx, addon)
        return Rendering(rendered(template, config, cluster, addon.metadata.name), template.manifest_configs)

    def approves(
        self,
        ctx: Context,
        cluster: ManagedCluster,
        addon: ManagedClusterAddOn,
        csr: CertificateSigningRequest,
    ) -> bool:
        registration = _deciding(ctx, addon, csr)
        if registration is None:
            why: str | None = "the add-on's template does not name its signer"
        elif csr.spec.signer_name.startswith("kubernetes.io/"):
            # Also where a template calls it a custom signer: the hub trusts what these issue.
            why = refusal(addon, _agent_name(addon), csr)
        else:
            why = None
        if why:
            ctx.log.info("not approved: %s", why)
        return why is None

    async def sign(
        self,
        ctx: Context,
        cluster: ManagedCluster,
        addon: ManagedClusterAddOn,
        csr: CertificateSigningRequest,
    ) -> bytes | None:
        registration = _deciding(ctx, addon, csr)
        if registration is None or registration.custom_signer is None:
            return None
        named = registration.custom_signer.signing_ca
        namespace = named.namespace or os.environ.get("POD_NAMESPACE") or HUB_NAMESPACE
        data = (await ctx.client.get(Secret, named.name, namespace=namespace)).data
        try:
            authority = authority_of(data.get("tls.crt", b""), data.get("tls.key", b""))
            return issue(authority, csr.spec.request, LIFETIME, ctx.now())
        except ValueError as error:
            where = f"tls.crt and tls.key of Secret {namespace}/{named.name}"
            raise ValueError(f"cannot sign with {where}: {error}") from None


def _agent_name(addon: ManagedClusterAddOn) -> str:
    return f"{addon.metadata.name}-agent"


def _registration(spec: RegistrationSpec, usual: KubeClient) -> KubeClient | CustomSigner | None:
    if spec.type == "KubeClient":
        return usual
    if spec.custom_signer is None:
        return None  # the rendering reports it
    subject = spec.custom_signer.subject or SignerSubjectSpec(user=usual.user, groups=usual.groups)
    return CustomSigner(
        signer_name=spec.custom_signer.signer_name,
        user=subject.user,
        groups=subject.groups,
        organization_units=subject.organization_unit,
    )


def _deciding(
    ctx: Context, addon: ManagedClusterAddOn, csr: CertificateSigningRequest
) -> RegistrationSpec | None:
    """The first registration of the add-on's template that has the request's signer."""
    for each in read_template(ctx, addon).registrations:
        signer = (
            HUB_SIGNER if each.type == "KubeClient" else each.custom_signer and each.custom_signer.signer_name
        )
        if signer == csr.spec.signer_name:
            return each
    return None
