"""Reads the configs that an add-on's references name."""

from collections.abc import Callable
from typing import Any, TypeVar

from setpoint import Context, ObjectMeta, Pending, Resource, replace, untyped
from setpoint.operators.ocm.api import (
    AddOnDeploymentConfig,
    AddOnReference,
    DeploymentConfigSpec,
    ManagedClusterAddOn,
    Reference,
)
from setpoint.operators.ocm.common import Kind, kind_of, status_of

R = TypeVar("R", bound=Resource)
V = TypeVar("V")


class Unconfigured(Pending):
    """Which configs the add-on has is not known yet."""


class Unresolved(Pending):
    """The config is known, but cannot be used yet."""


def config_kind(model: type[Resource]) -> Kind:
    return model.api_version.rpartition("/")[0], model.plural


def whole(model: type[Resource]) -> type[Any]:
    """The same kind, with the fields that the model leaves out."""
    return untyped(model.api_version, model.kind, namespaced=model.namespaced, plural=model.plural)


def deployment_config(ctx: Context, addon: ManagedClusterAddOn, *, check: bool) -> DeploymentConfigSpec:
    """The one look-up behind the install namespace, the values and the images.

    An empty spec stands for "use the defaults". Where the answer is not known yet it raises `Pending`, so
    that no caller can take the one for the other (addon-framework#381).
    """
    if check and status_of(addon.status.conditions, "Configured") != "True":
        raise Unconfigured("the add-on manager has not marked it Configured yet")
    references = references_to(AddOnDeploymentConfig, addon)
    return resolve(ctx, AddOnDeploymentConfig, references[0]).spec if references else DeploymentConfigSpec()


def references_to(model: type[Resource], addon: ManagedClusterAddOn) -> list[AddOnReference]:
    return [each for each in addon.status.config_references if kind_of(each) == config_kind(model)]


def resolve(ctx: Context, model: type[R], reference: Reference) -> R:
    """The config's present content, which may be newer than the reference's hash."""
    desired = reference.desired_config
    name = f"{model.kind} {desired.namespace}{'/' if desired.namespace else ''}{desired.name}"
    config = read(ctx, model, reference, content_of)
    if config is None:
        raise Unresolved(f"{name} does not exist")
    if not desired.spec_hash:
        raise Unresolved(f"{name} has no spec hash yet")
    return config


def read(ctx: Context, model: type[R], reference: Reference, view: Callable[[R], V]) -> V | None:
    desired = reference.desired_config
    if not desired.name or model.namespaced != bool(desired.namespace):
        return None  # no object can answer to that
    return ctx.get(model, desired.name, namespace=desired.namespace or None, view=view)


def content_of(config: R) -> R:
    """Without its metadata, so that a new label does not wake every cluster's add-on."""
    meta = config.metadata
    return replace(config, metadata=ObjectMeta(name=meta.name, namespace=meta.namespace))
