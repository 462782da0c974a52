"""The environment of the `router` container, which is how nearly every field of the spec reaches HAProxy.

The router pastes these values into HAProxy's configuration, so free text is quoted or escaped here.
"""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote_plus

from setpoint import LabelSelector
from setpoint.kinds.core_v1 import Service
from setpoint.operators.ingress import api, go, load_balancer, names, tls
from setpoint.operators.ingress.api import Header, IngressControllerSpec, Misconfigured
from setpoint.operators.ingress.platform import Platform
from setpoint.operators.ingress.router import Router

Env = Mapping[str, str | None]
"""None stands for a variable that is left out."""

HAPROXY = "/var/lib/haproxy"
CERTIFICATE_DIR = "/etc/pki/tls/private"
SERVICE_CA_DIR = "/var/run/configmaps/service-ca"
STATS_DIR = f"{HAPROXY}/conf/metrics-auth"
METRICS_DIR = "/etc/pki/tls/metrics-certs"
ERROR_PAGES_DIR = f"{HAPROXY}/conf/error_code_pages"
CLIENT_CA_DIR = "/etc/pki/tls/client-ca"
RSYSLOG_DIR = "/var/lib/rsyslog"
ADMIN_SOCKET = f"{HAPROXY}/run/admin.sock"

_HTTP2 = "ingress.operator.openshift.io/default-enable-http2"
_HARD_STOP = "ingress.operator.openshift.io/hard-stop-after"
_LONGEST_MS = 2**31 - 1  # HAProxy refuses a longer time
_UNIQUE_ID_FORMAT = "%{+X}o %ci:%cp_%fi:%fp_%Ts_%rt:%pid"
_FORWARDING = {"Replace": "replace", "IfNone": "if-none", "Never": "never"}
_ALWAYS = {
    "DEFAULT_CERTIFICATE_DIR": CERTIFICATE_DIR,
    "DEFAULT_DESTINATION_CA_PATH": f"{SERVICE_CA_DIR}/service-ca.crt",
    "STATS_USERNAME_FILE": f"{STATS_DIR}/statsUsername",
    "STATS_PASSWORD_FILE": f"{STATS_DIR}/statsPassword",
    "ROUTER_METRICS_TYPE": "haproxy",
    "ROUTER_METRICS_TLS_CERT_FILE": f"{METRICS_DIR}/tls.crt",
    "ROUTER_METRICS_TLS_KEY_FILE": f"{METRICS_DIR}/tls.key",
    "ROUTER_TCP_BALANCE_SCHEME": "source",
    "ROUTER_ENABLE_EXTERNAL_CERTIFICATE": "true",
    "ROUTER_HAPROXY_ADMIN_UNIX_SOCKET": ADMIN_SOCKET,
    "ROUTER_SERVICE_NAMESPACE": names.ROUTER_NAMESPACE,
}


def router_env(router: Router, ports: Mapping[str, int], balancer: Service | None) -> dict[str, str]:
    """`balancer` is the router's LoadBalancer Service, as it is stored."""
    spec = router.spec
    env = {
        **_ALWAYS,
        **_addresses(router, ports, balancer),
        **selector_env(spec),
        **_policies(spec),
        **_client_tls(spec),
        **_headers(spec.http_headers or api.HTTPHeaders()),
        **_responses(spec),
        **_annotated(router),
        **_network(router.platform),
        **_tuning(spec.tuning, behind_nlb=load_balancer.is_nlb(router, balancer)),
        **_overridden(router),
        **_logging(spec.access_logging),
        **tls.router_env(spec, router.platform, fips=router.settings.fips),
    }
    return {name: value for name, value in sorted(env.items()) if value is not None}


def _switch(on: object) -> str | None:
    return "true" if on else None


def _addresses(router: Router, ports: Mapping[str, int], balancer: Service | None) -> Env:
    strategy = router.strategy
    on_host = strategy.type == api.HOST_NETWORK
    parameters = {
        api.HOST_NETWORK: strategy.host_network,
        api.NODE_PORT: strategy.node_port,
        api.PRIVATE: strategy.private,
    }.get(strategy.type)
    proxied = parameters.protocol == "PROXY" if parameters else load_balancer.sends_proxy(router, balancer)
    return {
        "ROUTER_SERVICE_NAME": router.name,
        "ROUTER_DOMAIN": router.domain,
        "ROUTER_CANONICAL_HOSTNAME": f"router-{router.name}.{router.domain}",
        "STATS_PORT": str(ports["metrics"]),
        "ROUTER_SERVICE_HTTP_PORT": str(ports["http"]) if on_host else None,
        "ROUTER_SERVICE_HTTPS_PORT": str(ports["https"]) if on_host else None,
        "ROUTER_USE_PROXY_PROTOCOL": _switch(proxied),
    }


def selector_env(spec: IngressControllerSpec) -> Env:
    return {
        "ROUTE_LABELS": _selector_text(spec.route_selector, "routeSelector"),
        "NAMESPACE_LABELS": _selector_text(spec.namespace_selector, "namespaceSelector"),
    }


def _selector_text(selector: LabelSelector | None, field: str) -> str | None:
    """As Go writes it. `str(selector)` means the same, but shortens `a in (x)` to `a=x`."""
    if selector is None:
        return None
    try:
        str(selector)
    except ValueError as error:
        raise Misconfigured(f"spec.{field} is invalid: {error}") from None
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    terms = [(key, f"{key}={value}") for key, value in selector.match_labels.items()]
    terms += [
        (term.key, forms[term.operator].format(term.key, ",".join(sorted(term.values))))
        for term in selector.match_expressions
    ]
    return ",".join(text for _, text in sorted(terms, key=lambda term: term[0]))


def _policies(spec: IngressControllerSpec) -> Env:
    admission = spec.route_admission or api.RouteAdmission()
    shared = admission.namespace_ownership == "InterNamespaceAllowed"
    return {
        "ROUTER_DISABLE_NAMESPACE_OWNERSHIP_CHECK": _switch(shared) or "false",
        "ROUTER_ALLOW_WILDCARD_ROUTES": _switch(admission.wildcard_policy == "WildcardsAllowed") or "false",
        "ROUTER_HTTP_IGNORE_PROBES": _switch(spec.http_empty_requests_policy == "Ignore"),
        "ROUTER_IDLE_CLOSE_ON_RESPONSE": _switch(spec.idle_connection_termination_policy == "Deferred"),
        "ROUTER_ABORT_ON_CLOSE": _switch(spec.closed_client_connection_policy == "Abort"),
    }


def _client_tls(spec: IngressControllerSpec) -> Env:
    given = spec.client_tls
    if given is None or not given.client_certificate_policy:
        return {}
    env = {
        "ROUTER_MUTUAL_TLS_AUTH": "optional" if given.client_certificate_policy == "Optional" else "required"
    }
    if spec.checks_clients:
        env["ROUTER_MUTUAL_TLS_AUTH_CA"] = f"{CLIENT_CA_DIR}/ca-bundle.pem"
        if given.allowed_subject_patterns:
            env["ROUTER_MUTUAL_TLS_AUTH_FILTER"] = f"(?:{'|'.join(given.allowed_subject_patterns)})"
    return env


def _headers(given: api.HTTPHeaders) -> Env:
    actions = given.actions or api.HeaderActions()
    env = {
        "ROUTER_SET_FORWARDED_HEADERS": _FORWARDING.get(given.forwarded_header_policy or "", "append"),
        "ROUTER_H1_CASE_ADJUST": ",".join(given.header_name_case_adjustments) or None,
        "ROUTER_HTTP_REQUEST_HEADERS": ",".join(map(_action, actions.request)) or None,
        "ROUTER_HTTP_RESPONSE_HEADERS": ",".join(map(_action, actions.response)) or None,
    }
    if given.unique_id and given.unique_id.name:
        env["ROUTER_UNIQUE_ID_HEADER_NAME"] = given.unique_id.name
        env["ROUTER_UNIQUE_ID_FORMAT"] = go.quoted(given.unique_id.format or _UNIQUE_ID_FORMAT)
    return env


def _action(header: Header) -> str:
    action = header.action
    if action.type != "Set":
        return f"{quote_plus(header.name)}:Delete"
    if action.set is None:
        raise Misconfigured(f"spec.httpHeaders.actions sets {header.name!r}, but has no set.value for it")
    return f"{quote_plus(header.name)}:{quote_plus(action.set.value)}:Set"


def _responses(spec: IngressControllerSpec) -> Env:
    env = {}
    if spec.http_compression and spec.http_compression.mime_types:
        env["ROUTER_ENABLE_COMPRESSION"] = "true"
        env["ROUTER_COMPRESSION_MIME"] = " ".join(map(_mime_type, spec.http_compression.mime_types))
    if spec.error_pages_name:
        env |= {f"ROUTER_ERRORFILE_{n}": f"{ERROR_PAGES_DIR}/error-page-{n}.http" for n in (503, 404)}
    return env


def _mime_type(text: str) -> str:
    return (go.quoted(text) if any(each in text for each in ' \\"') else text).replace("'", "\\'")


def _annotated(router: Router) -> Env:
    own, cluster = router.annotations, router.platform.annotations
    http2 = go.boolean(own.get(_HTTP2, cluster.get(_HTTP2)))
    return {
        "ROUTER_DISABLE_HTTP2": "false" if http2 else "true",
        "ROUTER_HARD_STOP_AFTER": hard_stop(own.get(_HARD_STOP, ""))
        or hard_stop(cluster.get(_HARD_STOP, "")),
    }


def hard_stop(text: str) -> str | None:
    length = int(text[:-1]) * 24 * go.HOUR if re.fullmatch("[0-9]{1,18}d", text) else go.duration(text)
    if length is None:
        return None
    return f"{_LONGEST_MS}ms" if length > _LONGEST_MS * go.MILLISECOND else text


def _network(platform: Platform) -> Env:
    is_v6 = [":" in cidr for cidr in platform.cidrs]
    proxy = platform.proxy
    proxies = {"HTTP_PROXY": proxy.http_proxy, "HTTPS_PROXY": proxy.https_proxy, "NO_PROXY": proxy.no_proxy}
    return {
        "ROUTER_IP_V4_V6_MODE": ("v6" if all(is_v6) else "v4v6") if any(is_v6) else None,
        **{spelled: value or None for name, value in proxies.items() for spelled in (name, name.lower())},
    }


def _tuning(given: api.TuningOptions, *, behind_nlb: bool) -> Env:
    def timeout(text: str | None, field: str, least: int = 1) -> str | None:
        length = _duration(text, field)
        return haproxy_time(length) if length >= least else None

    def count(number: int | None) -> str | None:
        return str(number) if number and number > 0 else None

    reload = _duration(given.reload_interval, "reloadInterval") or 5 * go.SECOND
    # An NLB drops a connection that is idle for 350 s, and tells neither end.
    tunnel = timeout(given.tunnel_timeout, "tunnelTimeout") or ("349s" if behind_nlb else None)
    return {
        "ROUTER_THREADS": count(given.thread_count) or "4",
        "ROUTER_DEFAULT_CLIENT_TIMEOUT": timeout(given.client_timeout, "clientTimeout"),
        "ROUTER_CLIENT_FIN_TIMEOUT": timeout(given.client_fin_timeout, "clientFinTimeout"),
        "ROUTER_DEFAULT_SERVER_TIMEOUT": timeout(given.server_timeout, "serverTimeout"),
        "ROUTER_DEFAULT_SERVER_FIN_TIMEOUT": timeout(given.server_fin_timeout, "serverFinTimeout"),
        "ROUTER_DEFAULT_CONNECT_TIMEOUT": timeout(given.connect_timeout, "connectTimeout"),
        "ROUTER_SLOWLORIS_HTTP_KEEPALIVE": timeout(given.http_keep_alive_timeout, "httpKeepAliveTimeout"),
        "ROUTER_INSPECT_DELAY": timeout(given.tls_inspect_delay, "tlsInspectDelay"),
        "ROUTER_DEFAULT_TUNNEL_TIMEOUT": tunnel,
        "ROUTER_BACKEND_CHECK_INTERVAL": timeout(
            given.health_check_interval, "healthCheckInterval", go.SECOND
        ),
        "RELOAD_INTERVAL": haproxy_time(min(max(reload, go.SECOND), 120 * go.SECOND)),
        "ROUTER_MAX_CONNECTIONS": "auto" if given.max_connections == -1 else count(given.max_connections),
        "ROUTER_BUF_SIZE": count(given.header_buffer_bytes),
        "ROUTER_MAX_REWRITE_SIZE": count(given.header_buffer_max_rewrite_bytes),
    }


def _duration(text: str | None, field: str) -> int:
    length = go.duration(text or "0")
    if length is None:
        raise Misconfigured(f"spec.tuningOptions.{field} is {text!r}; write a duration like 90s or 1h30m")
    return length


def haproxy_time(nanoseconds: int) -> str:
    if nanoseconds > _LONGEST_MS * go.MILLISECOND:
        return f"{_LONGEST_MS}ms"
    whole = nanoseconds - nanoseconds % go.MICROSECOND
    for name, unit in (("h", go.HOUR), ("m", go.MINUTE), ("s", go.SECOND), ("ms", go.MILLISECOND)):
        if whole and whole % unit == 0:
            return f"{whole // unit}{name}"
    return f"{whole // go.MICROSECOND}us"


def is_dynamic(router: Router) -> bool:
    """Whether the router changes HAProxy's servers through its socket, without a reload."""
    forced = go.boolean(router.overrides().get("dynamicConfigManager"))
    return router.spec.tuning.configuration_management == "Dynamic" if forced is None else forced


def dynamic_servers(text: str) -> int | None:
    return (int(text) or None) if re.fullmatch(r"\+?[0-9]{1,18}", text) else None


def _overridden(router: Router) -> Env:
    given = router.overrides()
    least_connections = given.get("loadBalancingAlgorithm") == "leastconn"
    unfiltered = go.boolean(given.get("mutualTLSHeaderFilter")) is False
    env = {
        "ROUTER_LOAD_BALANCE_ALGORITHM": "leastconn" if least_connections else "random",
        "ROUTER_HAPROXY_CONTSTATS": _switch(go.boolean(given.get("contStats"))),
        "ROUTER_MUTUAL_TLS_HEADER_FILTER": "false" if unfiltered else None,
    }
    if is_dynamic(router):
        env["ROUTER_HAPROXY_CONFIG_MANAGER"] = "true"
        env["ROUTER_BLUEPRINT_ROUTE_POOL_SIZE"] = "0"
        env["ROUTER_MAX_DYNAMIC_SERVERS"] = str(dynamic_servers(given.get("maxDynamicServers", "")) or 1)
    return env


def _logging(access: api.AccessLogging | None) -> Env:
    destination = _log_destination(access.destination) if access else {}
    if access is None or not destination:
        return {}
    headers = access.http_capture_headers or api.CapturedHeaders()
    return {
        **destination,
        "ROUTER_LOG_LEVEL": "info",
        "ROUTER_SYSLOG_FORMAT": go.quoted(access.http_log_format) if access.http_log_format else None,
        "ROUTER_CAPTURE_HTTP_REQUEST_HEADERS": _captured(headers.request),
        "ROUTER_CAPTURE_HTTP_RESPONSE_HEADERS": _captured(headers.response),
        "ROUTER_CAPTURE_HTTP_COOKIE": next(map(_cookie, access.http_capture_cookies), None),
        "ROUTER_DONT_LOG_NULL": _switch(access.log_empty_requests == "Ignore"),
    }


def _log_destination(given: api.LogDestination) -> Env:
    if given.type == "Container":
        return {
            "ROUTER_SYSLOG_ADDRESS": f"{RSYSLOG_DIR}/rsyslog.sock",
            "ROUTER_LOG_MAX_LENGTH": str(given.container.max_length) if given.container else None,
        }
    syslog = given.syslog
    if syslog is None:
        return {}
    host = f"[{syslog.address}]" if ":" in syslog.address else syslog.address
    return {
        "ROUTER_SYSLOG_ADDRESS": f"{host}:{syslog.port}",
        "ROUTER_LOG_MAX_LENGTH": str(syslog.max_length),
        "ROUTER_LOG_FACILITY": syslog.facility or None,
    }


def _captured(headers: Iterable[api.CapturedHeader]) -> str | None:
    return ",".join(f"{each.name}:{each.max_length}" for each in headers) or None


def _cookie(given: api.CapturedCookie) -> str:
    start = f"{given.name or ''}=" if given.match_type == "Exact" else given.name_prefix or ""
    return f"{start}:{given.max_length}"
