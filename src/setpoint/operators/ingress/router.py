"""A Router: an admitted IngressController, together with all else that its objects depend on."""

from collections.abc import Mapping
from typing import NamedTuple

from setpoint.operators.ingress import names
from setpoint.operators.ingress.api import (
    LOAD_BALANCER,
    IngressController,
    IngressControllerSpec,
    LoadBalancerParameters,
    Misconfigured,
    PublishingStrategy,
)
from setpoint.operators.ingress.platform import Platform
from setpoint.operators.ingress.settings import Settings

OVERRIDES = (
    "loadBalancingAlgorithm",
    "dynamicConfigManager",
    "maxDynamicServers",
    "contStats",
    "mutualTLSHeaderFilter",
    "localWithFallback",
)
_DEFAULT_HAPROXY = "unsupported.ingress.openshift.io/default-haproxy-version"


class Router(NamedTuple):
    name: str
    annotations: Mapping[str, str]
    spec: IngressControllerSpec
    domain: str  # as recorded in the status
    strategy: PublishingStrategy  # likewise
    platform: Platform
    settings: Settings

    @property
    def has_load_balancer(self) -> bool:
        return self.strategy.type == LOAD_BALANCER

    @property
    def load_balancer(self) -> LoadBalancerParameters:
        return self.strategy.load_balancer or LoadBalancerParameters()

    @property
    def haproxy_version(self) -> str | None:
        """None if HAProxy comes from the router's own image."""
        if not self.settings.haproxy_images:
            return None
        chosen = self.spec.haproxy_version or self.platform.annotations.get(_DEFAULT_HAPROXY)
        return chosen or self.settings.default_haproxy_version

    def haproxy_image(self) -> str:
        version, images = self.haproxy_version, self.settings.haproxy_images
        if version is None:
            return self.settings.image
        if version not in images:
            field = "spec.haproxyVersion"
            if not self.spec.haproxy_version:
                field += f" is unset, and the ingress config's annotation {_DEFAULT_HAPROXY}"
            raise Misconfigured(f"{field} is {version!r}, which has no image; use {' or '.join(images)}")
        return images[version]

    def overrides(self) -> dict[str, str]:
        """The known keys of `unsupportedConfigOverrides`."""
        given = self.spec.unsupported_config_overrides
        if given is None:
            return {}
        if not isinstance(given, Mapping):
            raise Misconfigured("spec.unsupportedConfigOverrides must be an object")
        known = {key: given[key] for key in OVERRIDES if given.get(key) is not None}
        for key, value in known.items():
            if not isinstance(value, str):
                raise Misconfigured(
                    f"spec.unsupportedConfigOverrides.{key} must be a string; put it in quotes"
                )
        return known


def router_of(ic: IngressController, platform: Platform, settings: Settings) -> Router:
    """For an IngressController whose admission has recorded a domain and a strategy."""
    status, meta = ic.status, ic.metadata
    assert status and status.domain and status.endpoint_publishing_strategy
    strategy = status.endpoint_publishing_strategy
    return Router(meta.name, meta.annotations, ic.spec, status.domain, strategy, platform, settings)


def effective_secret(name: str, spec: IngressControllerSpec) -> str:
    """The Secret with the certificate that the router serves by default."""
    return (spec.default_certificate and spec.default_certificate.name) or names.generated_certificate(name)
