"""Turns an author's description of an add-on into an Operator."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from inspect import iscoroutinefunction, signature
from types import MappingProxyType
from typing import Literal
from weakref import WeakValueDictionary

from setpoint import Context, Json, Operator, ReadContext, Resource, Scope
from setpoint.kinds.certificates_v1 import CertificateSigningRequest
from setpoint.kinds.rbac_v1 import ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding
from setpoint.operators.ocm.addon import _requests as requests
from setpoint.operators.ocm.addon import _serving as serving
from setpoint.operators.ocm.addon._authored import (
    Approver,
    Authored,
    Permissions,
    ReadChart,
    Registrations,
    Render,
    Signer,
    annotated_host,
)
from setpoint.operators.ocm.addon._certificates import HUB_SIGNER
from setpoint.operators.ocm.addon._charts import Chart, Release, render_chart
from setpoint.operators.ocm.addon._configs import config_kind
from setpoint.operators.ocm.addon._definition import Host
from setpoint.operators.ocm.addon._health import Prober, WorkProber, check_config
from setpoint.operators.ocm.addon._values import Layers, Source, Values
from setpoint.operators.ocm.api import (
    ADDON_NAME,
    AddOnDeploymentConfig,
    ClusterManagementAddOn,
    ManagedCluster,
    ManagedClusterAddOn,
    ManifestWork,
)
from setpoint.operators.ocm.common import BACKOFF, Malformed
from setpoint.operators.ocm.keeping import WITHOUT_PATCH


def addon_operator(
    name: str,
    manifests: Render | Chart,
    *,
    configs: Iterable[type[Resource]] = (AddOnDeploymentConfig,),
    defaults: Mapping[str, Json] = MappingProxyType({}),
    images: Mapping[str, str] = MappingProxyType({}),
    sources: Sequence[Source] = ("config", "images"),
    config_check: bool = True,
    agent_name: str | None = None,
    registrations: Registrations | Literal["default"] | None = "default",
    permissions: Permissions | None = None,
    cluster_roles: bool = False,
    approvers: Sequence[Approver] = (),
    signer: Signer | None = None,
    health: Prober = "deployments",
    manifest_configs: Sequence[Mapping[str, Json]] = (),
    hosted: bool | Host = False,
    rules: Iterable[PolicyRule] = (),
) -> Operator:
    """The Operator, named `<name>-addon`, that puts the add-on `name` on each cluster that should have it.

    `manifests` is a `Chart`, or a function `(cluster, addon, values)` that gives one cluster's objects as
    Resources or dicts. It and the other functions run again whenever one of their arguments changes, and
    should depend on nothing else.

    - `configs`: the supported kinds of config.
    - `defaults`, `images`, `sources`: the values. `images` maps a value's name, or dotted path, to an image.
      A source is "config", "images", "annotation" or a function `(cluster, addon)`; later ones win.
    - `config_check`: deploy nothing until the add-on manager has marked the add-on Configured.
    - `agent_name`: the end of the agent's user name on the hub; by default `name`.
    - `registrations(cluster, addon)`: the agent's credentials; None for an add-on that needs none.
    - `permissions(cluster, addon)`: the agent's Roles and RoleBindings on the hub.
    - `cluster_roles`: lets `permissions` give ClusterRoles and ClusterRoleBindings too.
    - `approvers`: each is "default" or a function `(cluster, addon, csr)`, and all must agree.
    - `signer(cluster, addon, csr)`: the certificate for an approved request to a custom signer.
    - `health`: "deployments", "workloads", "lease", "none", a `WorkProber`, or None.
    - `manifest_configs`: further entries for the works' `manifestConfigs`.
    - `hosted`: True for hosted mode, or a function `(cluster, addon)` that names the host or gives None.
    - `rules`: further rights for `setpoint manifests`, such as those that `permissions` hands on.
    """
    models = list(configs) if isinstance(configs, Iterable) else [None]
    if not all(isinstance(each, type) and issubclass(each, Resource) for each in models):
        raise TypeError("configs= takes a list of kinds, as in configs=[AddOnDeploymentConfig, ConfigMap]")
    if not (isinstance(images, Mapping) and all(isinstance(each, str) for each in images.values())):
        raise TypeError('images= maps the name of a value to an image, as in images={"Image": "agent:1.0"}')
    if not isinstance(manifests, Chart):
        _check_function(f"the add-on {name}", manifests, "manifests(cluster, addon, values)")
    _check_list("sources=", sources, "source(cluster, addon)", ("config", "images", "annotation"))
    _check_list("approvers=", approvers, "approver(cluster, addon, csr)", ("default",))
    _check_function("registrations=", registrations, "registrations(cluster, addon)", ("default", None))
    _check_function("permissions=", permissions, "permissions(cluster, addon)", (None,))
    _check_function("hosted=", hosted, "host(cluster, addon)", (True, False))
    if not iscoroutinefunction(signer):
        _check_function("signer=", signer, "signer(cluster, addon, csr)", (None,))
    if not isinstance(health, WorkProber) and health not in (
        "deployments",
        "workloads",
        "lease",
        "none",
        None,
    ):
        raise TypeError('health= is "deployments", "workloads", "lease", "none", a WorkProber or None')
    for each in manifest_configs:
        check_config(each, "each of manifest_configs=")
    if images and "images" not in sources:
        raise TypeError('images= has no effect unless sources= lists "images"')
    if registrations is None and (permissions or approvers or signer):
        raise TypeError("permissions=, approvers= and signer= have no effect with registrations=None")
    if cluster_roles and not permissions:
        raise TypeError("cluster_roles= has no effect without permissions=")

    operator = Operator(f"{name}-addon", rules=[*rules, *_signer_rules(approvers, signer)])
    is_chart = isinstance(manifests, Chart)
    cluster_wide = (ClusterRole, ClusterRoleBinding) if cluster_roles else ()
    definition = Authored(
        function=None if isinstance(manifests, Chart) else manifests,
        chart=_reader(operator, manifests) if isinstance(manifests, Chart) else None,
        kinds={config_kind(each): each for each in models if each},
        layers=Layers(Values(defaults), dict(images), tuple(sources), is_chart, registrations is not None),
        config_check=config_check,
        agent_name=agent_name or name,
        registrations=registrations,
        permissions=permissions,
        permission_kinds=(Role, RoleBinding, *cluster_wide) if permissions else (),
        approvers=tuple(approvers),
        signer=signer,
        prober=health,
        manifest_configs=tuple(manifest_configs),
        host=hosted if callable(hosted) else annotated_host if hosted else None,
    )
    _add_controllers(operator, name, definition)
    return operator


def _add_controllers(operator: Operator, name: str, definition: Authored) -> None:
    management, addons = Scope(ClusterManagementAddOn, name=name), Scope(ManagedClusterAddOn, name=name)
    kinds, labels = definition.kinds.values(), {ADDON_NAME: name}
    granted = [Scope(each, labels=labels, verbs=WITHOUT_PATCH[:-1]) for each in definition.permission_kinds]

    @operator.controller(management, reads=kinds, name="hash")
    async def hash_configs(ctx: Context, cma: ClusterManagementAddOn) -> None:
        await serving.hash_configs(ctx, definition, cma)

    @operator.controller(
        addons,
        reads=[management, ManagedCluster, AddOnDeploymentConfig, *kinds],
        writes=[Scope(ManifestWork, labels=labels), *granted],
        backoff=BACKOFF,
    )
    async def serve(ctx: Context, addon: ManagedClusterAddOn) -> None:
        await serving.serve(ctx, definition, addon)

    if definition.approvers or definition.signer:

        @operator.controller(requests.scope(labels), reads=[addons, ManagedCluster], backoff=BACKOFF)
        async def certify(ctx: Context, csr: CertificateSigningRequest) -> None:
            await requests.answer(ctx, definition, csr)


@dataclass(frozen=True)
class _Rendered:
    manifests: tuple[Json, ...] = ()
    problem: str | None = None


def _reader(operator: Operator, chart: Chart) -> ReadChart:
    """A source keeps what helm gave for as long as a cluster asks with the same inputs."""
    # The retry of a pass that failed, or lost a race, calls its sources anew. Helm need not run for that.
    kept: WeakValueDictionary[Release, _Rendered] = WeakValueDictionary()

    @operator.source(workers=4)
    async def helm(ctx: ReadContext, release: Release) -> _Rendered:
        if (rendered := kept.get(release)) is None:
            try:
                rendered = _Rendered(await asyncio.to_thread(render_chart, chart, release))
            except Malformed as error:
                rendered = _Rendered(problem=str(error))  # another try with these inputs would end alike
            kept[release] = rendered
        return rendered

    async def read(ctx: Context, release: Release) -> Sequence[Json]:
        rendered = await ctx.read(helm, release)
        if rendered.problem:
            raise Malformed(rendered.problem)
        return rendered.manifests

    return read


def _signer_rules(approvers: Sequence[Approver], signer: Signer | None) -> list[PolicyRule]:
    """The names of an add-on's own signers are known only in a pass, so those rights name none."""
    only_the_hubs = (HUB_SIGNER,) if "default" in approvers else ()
    return [
        PolicyRule(
            api_groups=("certificates.k8s.io",), resources=("signers",), resource_names=names, verbs=(verb,)
        )
        for verb, names, is_needed in (("approve", only_the_hubs, approvers), ("sign", (), signer))
        if is_needed
    ]


def _check_list(option: str, given: object, call: str, words: Sequence[str]) -> None:
    if not isinstance(given, (list, tuple)):
        raise TypeError(f'{option} takes a list, as in {option}["{words[0]}"]')
    for each in given:
        _check_function(f"each of {option}", each, call, words)


def _check_function(what: str, given: object, call: str, others: Sequence[object] = ()) -> None:
    if given in others:
        return
    try:
        if callable(given) and not iscoroutinefunction(given):
            signature(given).bind(*call.split(","))
            return
    except (TypeError, ValueError):
        pass
    instead = f", or one of {', '.join(map(repr, others))}" if others else ""
    raise TypeError(f"{what} needs a plain function: def {call}{instead}")
