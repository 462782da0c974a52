"""Turns an add-on's definition into an Operator."""

from collections.abc import Iterable, Mapping
from inspect import iscoroutinefunction, signature
from types import MappingProxyType

from setpoint import Context, Json, Operator, Resource, Scope
from setpoint.operators.ocm.addon._configs import config_kind
from setpoint.operators.ocm.addon._hashes import hashed_management
from setpoint.operators.ocm.addon._serving import Definition, Render, Serving
from setpoint.operators.ocm.addon._values import Values
from setpoint.operators.ocm.api import (
    ADDON_NAME,
    AddOnDeploymentConfig,
    ClusterManagementAddOn,
    ManagedCluster,
    ManagedClusterAddOn,
    ManifestWork,
)


def addon_operator(
    name: str,
    manifests: Render,
    *,
    configs: Iterable[type[Resource]] = (AddOnDeploymentConfig,),
    defaults: Mapping[str, Json] = MappingProxyType({}),
    images: Mapping[str, str] = MappingProxyType({}),
    config_check: bool = True,
    agent_name: str | None = None,
) -> Operator:
    """The Operator, named `<name>-addon`, that puts the add-on `name` on each cluster that should have it.

    `manifests(cluster, addon, values)` gives one cluster's objects, as Resources or dicts. It runs again
    whenever one of its arguments changes, and should depend on nothing else.

    `configs` are the supported kinds of config. `defaults` are the lowest layer of the values. `images`
    maps a value's name, or dotted path, to an image; the value is that image after the mirrors of the
    deployment config or the cluster. With `config_check`, nothing is deployed until the add-on manager has
    marked the add-on Configured; turn it off for a self-managed add-on, which never is. `agent_name`
    (by default `name`) ends the agent's user name on the hub.
    """
    if not _takes_three(manifests) or iscoroutinefunction(manifests):
        raise TypeError(f"the add-on {name} needs a plain function: def manifests(cluster, addon, values)")
    models = list(configs) if isinstance(configs, Iterable) else [None]
    if not all(isinstance(each, type) and issubclass(each, Resource) for each in models):
        raise TypeError("configs= takes a list of kinds, as in configs=[AddOnDeploymentConfig, ConfigMap]")
    if not (isinstance(images, Mapping) and all(isinstance(each, str) for each in images.values())):
        raise TypeError('images= maps the name of a value to an image, as in images={"Image": "agent:1.0"}')
    kinds = {config_kind(each): each for each in models if each}
    definition = Definition(
        name, manifests, kinds, Values(defaults), dict(images), config_check, agent_name or name
    )
    operator = Operator(f"{name}-addon")
    management = Scope(ClusterManagementAddOn, name=name)

    @operator.controller(management, reads=kinds.values(), name="hash")
    async def hash_configs(ctx: Context, cma: ClusterManagementAddOn) -> None:
        await ctx.set_status(
            cma, hashed_management(cma.status, kinds, lambda each: definition.version(ctx, each))
        )

    @operator.controller(
        Scope(ManagedClusterAddOn, name=name),
        reads=[management, ManagedCluster, AddOnDeploymentConfig, *kinds.values()],
        writes=[Scope(ManifestWork, labels={ADDON_NAME: name})],
    )
    async def serve(ctx: Context, addon: ManagedClusterAddOn) -> None:
        await Serving(ctx, definition, addon).run()

    return operator


def _takes_three(function: Render) -> bool:
    try:
        signature(function).bind("cluster", "addon", "values")
    except (TypeError, ValueError):
        return False
    return True
