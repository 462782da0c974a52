"""`setpoint run ingress`: its flags, and the controllers that it is made of."""

import logging
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

from setpoint import Operator
from setpoint.operators.ingress import names, shared
from setpoint.operators.ingress.settings import DEPRECATED_HAPROXY_VERSIONS, settings_from

log = logging.getLogger("setpoint.ingress")

_UNUSED = "accepted for the Go operator's sake, and unused"
# An account may grant only what it holds. OpenShift also wants `custom-host` of one that sets a subdomain.
_RULES = [
    *shared.ROUTER_RULES,
    *shared.MONITORING_RULES,
    shared.rule("route.openshift.io", "routes/custom-host", "create update"),
]


def operator(
    *,
    image: Annotated[str, "the router's image"],
    release_version: Annotated[str, "reported as the operator's version"] = "unknown",
    namespace: Annotated[str, "where the IngressControllers are"] = names.OPERATOR_NAMESPACE,
    haproxy_image: Annotated[tuple[str, ...], "VERSION=IMAGE; repeats"] = (),
    default_haproxy_version: Annotated[str | None, "required with --haproxy-image"] = None,
    deprecated_haproxy_version: Annotated[
        tuple[str, ...], "blocks upgrades; repeats"
    ] = DEPRECATED_HAPROXY_VERSIONS,
    canary_image: Annotated[str | None, "turns the canary on"] = None,
    metrics_bind_addr: Annotated[str | None, "as --http"] = None,
    metrics_cert_dir: Annotated[Path | None, "serve metrics over TLS, to authorized callers"] = None,
    shutdown_file: Annotated[str | None, _UNUSED] = None,
    gateway_api_operator_catalog: Annotated[str | None, _UNUSED] = None,
    gateway_api_operator_channel: Annotated[str | None, _UNUSED] = None,
    gateway_api_operator_version: Annotated[str | None, _UNUSED] = None,
    istio_version: Annotated[str | None, _UNUSED] = None,
) -> Operator:
    """OpenShift's ingress operator, without Gateway API and without calls to a cloud's DNS."""
    settings = settings_from(
        image=image,
        namespace=namespace,
        release_version=release_version,
        canary_image=canary_image,
        haproxy_image=haproxy_image,
        default_haproxy_version=default_haproxy_version,
        deprecated_haproxy_version=deprecated_haproxy_version,
    )
    # These need the `ingress` extra, whose absence the settings have just reported.
    from setpoint.operators.ingress import outside
    from setpoint.operators.ingress.controllers import (
        admission,
        canary,
        certificates,
        cluster,
        dns,
        router,
        routes,
    )

    defaults: dict[str, Any] = {"http": metrics_bind_addr} if metrics_bind_addr else {}
    if metrics_cert_dir:
        defaults.setdefault("http", names.METRICS_ADDRESS)
        defaults |= {"tls": True, "tls_cert_dir": metrics_cert_dir, "metrics_auth": True}
    made = Operator("ingress", rules=_RULES, defaults=defaults)
    made.lifespan(outside.keys)
    made.lifespan(outside.network)
    for topic in (admission, router, certificates, dns, routes, cluster):
        topic.add_to(made, settings)
    if settings.canary_image:
        canary.add_to(made, settings, settings.canary_image)

    no_gateways = "this operator has no Gateway API"
    unused = {
        "--shutdown-file": shutdown_file and "no cloud is called, so no trust bundle is loaded",
        "--gateway-api-operator-catalog": gateway_api_operator_catalog and no_gateways,
        "--gateway-api-operator-channel": gateway_api_operator_channel and no_gateways,
        "--gateway-api-operator-version": gateway_api_operator_version and no_gateways,
        "--istio-version": istio_version and no_gateways,
    }

    @made.lifespan
    async def unused_flags() -> AsyncIterator[None]:
        for flag, why in unused.items():
            if why:
                log.warning("%s has no effect: %s", flag, why)
        yield

    return made
