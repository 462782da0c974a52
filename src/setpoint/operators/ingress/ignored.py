"""The fields of a spec that have no effect, so that each can be named in a Warning."""

from collections.abc import Iterator, Mapping

from setpoint import Json, Model
from setpoint.operators.ingress import api, go
from setpoint.operators.ingress.api import IngressControllerSpec, LoadBalancerParameters
from setpoint.operators.ingress.environment import dynamic_servers, is_dynamic
from setpoint.operators.ingress.load_balancer import INTERNAL
from setpoint.operators.ingress.platform import IBM_CLOUD, POWER_VS
from setpoint.operators.ingress.router import OVERRIDES, Router

Ignored = Iterator[tuple[str, str]]
"""Each field's path under `spec`, and the reason."""

_STRATEGY = "endpointPublishingStrategy"


def ignored_fields(router: Router, raw_spec: Json) -> list[str]:
    """A sentence for each. `raw_spec` is the spec as it is stored."""
    found = [*_recorded(router), *_tls(router.spec), *_logging(router.spec), *_others(router)]
    found += [*_overrides(router), *_unknown(raw_spec, router.spec, "")]
    return [f"spec.{path} has no effect: {why}" for path, why in found]


def _recorded(router: Router) -> Ignored:
    given, recorded = router.spec.endpoint_publishing_strategy, router.strategy.type
    if router.spec.domain and router.spec.domain != router.domain:
        yield "domain", f"{router.domain} is recorded, and never changes"
    if given is None:
        return
    if given.type != recorded:
        yield f"{_STRATEGY}.type", f"{recorded} is recorded, and never changes"
    for name, type, block in (
        ("hostNetwork", api.HOST_NETWORK, given.host_network),
        ("nodePort", api.NODE_PORT, given.node_port),
        ("private", api.PRIVATE, given.private),
        ("loadBalancer", api.LOAD_BALANCER, given.load_balancer),
    ):
        if block is not None and type != recorded:
            yield f"{_STRATEGY}.{name}", f"the strategy is {recorded}"
    if given.load_balancer and router.has_load_balancer:
        for path, why in _load_balancer(given.load_balancer, router.platform.type):
            yield f"{_STRATEGY}.loadBalancer.{path}", why


def _load_balancer(given: LoadBalancerParameters, platform: str) -> Ignored:
    if given.scope == "Internal" and platform not in INTERNAL:
        yield (
            "scope",
            f"the platform {platform} has no Internal load balancers, so this one is an ordinary one",
        )
    provider = given.provider_parameters
    if provider is None:
        return
    if provider.type != ("IBM" if platform in (IBM_CLOUD, POWER_VS) else platform):
        yield "providerParameters", f"they are for {provider.type}, and the platform is {platform}"
        return
    for name in ("aws", "gcp", "ibm", "openstack"):
        if getattr(provider, name) is not None and name != provider.type.lower():
            yield f"providerParameters.{name}", f"the type is {provider.type}"
    if provider.gcp and provider.gcp.client_access and given.scope != "Internal":
        yield "providerParameters.gcp.clientAccess", "it is for the scope Internal"
    if provider.ibm and provider.ibm.protocol == "PROXY" and platform == POWER_VS:
        yield "providerParameters.ibm.protocol", "PowerVS has no PROXY protocol"
    if given.aws.classic_load_balancer and given.aws.type == api.NLB:
        yield "providerParameters.aws.classicLoadBalancer", "the type is NLB"
    if given.aws.network_load_balancer and given.aws.type == api.CLASSIC:
        yield "providerParameters.aws.networkLoadBalancer", "the type is Classic"
    timeout = go.duration(given.classic.connection_idle_timeout or "0")
    if timeout is None or timeout < 0:
        yield "providerParameters.aws.classicLoadBalancer.connectionIdleTimeout", "write one like 90s"


def _tls(spec: IngressControllerSpec) -> Ignored:
    given = spec.client_tls or api.ClientTLS()
    # A Go client sends the block with both fields empty, having been asked for nothing.
    is_asked_for = given.client_certificate_policy or spec.client_ca_name or given.allowed_subject_patterns
    if is_asked_for and not spec.checks_clients:
        yield "clientTLS", "it needs both a clientCertificatePolicy and a clientCA.name"
    profile = spec.tls_security_profile
    for name in ("custom", "old", "intermediate", "modern"):
        if profile and getattr(profile, name) is not None and name != (profile.type or "").lower():
            yield f"tlsSecurityProfile.{name}", f"the type is not {name.capitalize()}"


def _logging(spec: IngressControllerSpec) -> Ignored:
    access = spec.access_logging
    if access is None:
        return
    destination = access.destination
    if destination.type == "Syslog" and destination.syslog is None:
        yield "logging.access", "a destination of type Syslog needs destination.syslog"
    for name in ("container", "syslog"):
        if getattr(destination, name) is not None and name != destination.type.lower():
            yield f"logging.access.destination.{name}", f"the type is {destination.type}"
    for cookie in access.http_capture_cookies[:1]:
        name, value = (
            ("name", cookie.name) if cookie.match_type == "Prefix" else ("namePrefix", cookie.name_prefix)
        )
        if value:
            yield f"logging.access.httpCaptureCookies[0].{name}", f"the matchType is {cookie.match_type}"
    if len(access.http_capture_cookies) > 1:
        yield "logging.access.httpCaptureCookies[1]", "only one cookie can be captured"


def _others(router: Router) -> Ignored:
    spec = router.spec
    unique_id = spec.http_headers.unique_id if spec.http_headers else None
    if unique_id and unique_id.format and not unique_id.name:
        yield "httpHeaders.uniqueId.format", "it needs uniqueId.name"
    if 0 < (go.duration(spec.tuning.health_check_interval or "0") or 0) < go.SECOND:
        yield "tuningOptions.healthCheckInterval", "it must be at least 1s"
    for name, wire_name in _fields(spec.tuning):
        value = getattr(spec.tuning, name)
        if name.endswith(("timeout", "delay")) and (go.duration(value or "0") or 0) < 0:
            yield f"tuningOptions.{wire_name}", "it is negative"
    if spec.haproxy_version and not router.settings.haproxy_images:
        yield "haproxyVersion", "the operator runs without --haproxy-image"


def _overrides(router: Router) -> Ignored:
    given = router.spec.unsupported_config_overrides
    for key in given if isinstance(given, Mapping) else ():
        if key not in OVERRIDES:
            yield f"unsupportedConfigOverrides.{_plain(key)}", f"the known keys are {', '.join(OVERRIDES)}"
    try:
        overrides = {key: value for key, value in router.overrides().items() if value}
    except api.Misconfigured:
        return  # which has its own Warning
    for key, value in overrides.items():
        path = f"unsupportedConfigOverrides.{key}"
        if key == "loadBalancingAlgorithm":
            if value not in ("leastconn", "random"):
                yield path, "it is neither leastconn nor random"
        elif key == "maxDynamicServers":
            if not is_dynamic(router) or dynamic_servers(value) is None:
                yield path, "it must be a positive integer, and the configuration dynamic"
        elif key == "localWithFallback":
            if router.strategy.type not in (api.NODE_PORT, api.LOAD_BALANCER):
                yield path, "the strategy has no external Service"
            elif router.has_load_balancer and router.platform.type in (IBM_CLOUD, POWER_VS):
                yield path, f"a load balancer on {router.platform.type} has the traffic policy Cluster"
        elif go.boolean(value) is None:
            yield path, "it is neither true nor false"


def _unknown(raw: Json, known: object, above: str) -> Ignored:
    if isinstance(known, Model) and isinstance(raw, Mapping):
        attributes = {wire_name: name for name, wire_name in _fields(known)}
        for key, value in raw.items():
            path = f"{above}.{_plain(key)}".removeprefix(".")
            if key in attributes:
                yield from _unknown(value, getattr(known, attributes[key]), path)
            elif value is not None:
                yield path, "this operator does not know the field"
    elif isinstance(known, tuple) and isinstance(raw, tuple | list):
        for place, (item, model) in enumerate(zip(raw, known, strict=False)):
            yield from _unknown(item, model, f"{above}[{place}]")


def _fields(model: Model) -> Iterator[tuple[str, str]]:
    """Each field's name in Python and on the wire."""
    return zip(model.__struct_fields__, model.__struct_encode_fields__, strict=True)


def _plain(key: str) -> str:
    return key if key.isprintable() else go.quoted(key)
