"""Finds an add-on's template and deployment config, in the form that rendering needs."""

from typing import NamedTuple

from setpoint import Context, Json, from_dict
from setpoint.operators.ocm.addon import _configs as configs
from setpoint.operators.ocm.addon._gojson import go_json
from setpoint.operators.ocm.addon._values import DEFAULT_NAMESPACE
from setpoint.operators.ocm.api import (
    AddOnDeploymentConfig,
    AddOnReference,
    DeploymentConfigSpec,
    ManagedClusterAddOn,
    Reference,
)
from setpoint.operators.ocm.templates.api import AddOnTemplate, RegistrationSpec, TemplateSpec


class Template(NamedTuple):
    """Worked out once for all the clusters that have it."""

    name: str
    texts: tuple[str, ...]
    """The manifests, as JSON with variables in it."""
    namespace: str
    manifest_configs: tuple[Json, ...]
    registrations: tuple[RegistrationSpec, ...]
    has_registration: bool
    """An empty list counts."""


class Config(NamedTuple):
    """A deployment config. For two of its fields, empty means something else than absent."""

    spec: DeploymentConfigSpec = DeploymentConfigSpec()
    has_registries: bool = False
    has_node_selector: bool = False


def template_reference(addon: ManagedClusterAddOn) -> AddOnReference | None:
    return next(iter(configs.references_to(AddOnTemplate, addon)), None)


def find_template(ctx: Context, reference: Reference | None) -> Template | None:
    return configs.read(ctx, configs.whole(AddOnTemplate), reference, template_of) if reference else None


def read_template(ctx: Context, addon: ManagedClusterAddOn) -> Template:
    """Its present content. Raises `Unresolved` if it is gone."""
    reference = template_reference(addon)
    template = find_template(ctx, reference)
    if template is None:
        raise configs.Unresolved(
            f"AddOnTemplate {reference and reference.desired_config.name} does not exist"
        )
    return template


def read_config(ctx: Context, addon: ManagedClusterAddOn) -> Config:
    spec = configs.deployment_config(ctx, addon, check=True)
    for reference in configs.references_to(AddOnDeploymentConfig, addon)[:1]:
        given = configs.read(ctx, configs.whole(AddOnDeploymentConfig), reference, _given_fields)
        return Config(spec, *(given or ()))
    return Config()


def template_of(whole: Json) -> Template:
    given = whole.body.get("spec") or {}
    spec = from_dict(TemplateSpec, given)
    manifests = spec.agent_spec.workload.manifests
    return Template(
        whole.metadata.name,
        tuple(map(go_json, manifests)),
        _agent_namespace(manifests) or DEFAULT_NAMESPACE,
        spec.agent_spec.manifest_configs,
        spec.registration,
        given.get("registration") is not None,
    )


def workload_resource(manifest: Json) -> str | None:
    """`deployments` or `daemonsets`, if the manifest is one of those."""
    is_of_apps = str(manifest.get("apiVersion")).startswith("apps/")
    kind = manifest.get("kind")
    return f"{kind.lower()}s" if is_of_apps and kind in ("Deployment", "DaemonSet") else None


def _agent_namespace(manifests: tuple[Json, ...]) -> str | None:
    of_daemon_set = None
    for manifest in filter(workload_resource, manifests):
        namespace: str | None = (manifest.get("metadata") or {}).get("namespace")
        if manifest["kind"] == "Deployment":
            return namespace or of_daemon_set
        of_daemon_set = of_daemon_set or namespace
    return of_daemon_set


def _given_fields(whole: Json) -> tuple[bool, bool]:
    spec = whole.body.get("spec") or {}
    return spec.get("registries") is not None, (spec.get("nodePlacement") or {}).get(
        "nodeSelector"
    ) is not None
