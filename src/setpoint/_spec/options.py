"""How an operator is run: the keywords of `Operator.run`, which `defaults=` and `setpoint run` also set."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

from msgspec import Struct

from setpoint._model.errors import UsageError
from setpoint._model.names import DNS_LABEL
from setpoint._model.selectors import as_selector
from setpoint._spec.signatures import is_positive

MAX_SHARDS = 256  # each has a Lease to renew


class RunOptions(TypedDict, total=False):
    """None leaves a keyword to its default."""

    kubeconfig: str | os.PathLike[str] | None
    context: str | None
    server: str | None
    qps: float | None
    burst: int | None
    watch_namespaces: Sequence[str] | None
    watch_label_selector: str | None
    shards: int | None
    leader_elect: bool | None
    lease_name: str | None
    lease_namespace: str | None
    former_lease_name: str | None
    lease_duration: float | None
    renew_deadline: float | None
    retry_period: float | None
    http: str | None
    probes: str | None
    metrics: str | None
    lenient_healthz: bool | None
    metrics_auth: bool | None
    tls: bool | None
    tls_cert_dir: str | os.PathLike[str] | None
    tls_min_version: str | None
    tls_ciphers: Sequence[str] | None
    webhooks: str | None
    webhook_cert_dir: str | os.PathLike[str] | None
    webhook_service: str | None
    log_format: Literal["text", "json"] | None
    verbose: bool | None


class HostPort(NamedTuple):
    host: str  # empty for every interface
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def host_port(text: str) -> HostPort:
    host, colon, port = str(text).removeprefix("http://").rstrip("/").rpartition(":")
    bare_ipv6 = ":" in host and not host.startswith("[")
    if not (colon and port.isascii() and port.isdigit() and int(port) < 65536) or bare_ipv6:
        raise UsageError(f"{text!r} is not HOST:PORT, as in 127.0.0.1:8080, [::1]:8080 or :8080")
    return HostPort(host.strip("[]"), int(port))


def namespace_name(text: str) -> str:
    if not (isinstance(text, str) and re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text)):
        raise UsageError(
            f"{text!r} cannot name a namespace; use up to 63 lower-case letters, digits and dashes"
        )
    return text


class Options(Struct, frozen=True):
    """`RunOptions` with their defaults, checked."""

    kubeconfig: str | os.PathLike[str] | None = None
    context: str | None = None
    server: str | None = None
    qps: float | None = None
    burst: int | None = None
    watch_namespaces: Sequence[str] = ()
    watch_label_selector: str = ""
    shards: int | None = None
    leader_elect: bool = False
    lease_name: str | None = None
    lease_namespace: str | None = None
    former_lease_name: str | None = None
    lease_duration: float = 15
    renew_deadline: float = 10
    retry_period: float = 2
    http: str | None = None
    probes: str | None = None
    metrics: str | None = None
    lenient_healthz: bool = False
    metrics_auth: bool = False
    tls: bool = False
    tls_cert_dir: str | os.PathLike[str] | None = None
    tls_min_version: str = "1.2"
    tls_ciphers: Sequence[str] = ()
    webhooks: str | None = None
    webhook_cert_dir: str | os.PathLike[str] | None = None
    webhook_service: str | None = None
    log_format: str | None = None
    verbose: bool = False

    def __post_init__(self) -> None:
        for address in (self.http, self.probes, self.metrics, self.webhooks):
            if address is not None:
                host_port(address)
        if isinstance(self.watch_namespaces, str):
            raise UsageError(f"watch_namespaces takes a list, as in [{self.watch_namespaces!r}]")
        for namespace in self.watch_namespaces:
            namespace_name(namespace)
        as_selector(self.watch_label_selector)
        if self.webhook_service is not None:
            if not re.fullmatch(f"{DNS_LABEL}/{DNS_LABEL}", self.webhook_service):
                raise UsageError(f"the webhooks' Service is {self.webhook_service!r}; give NAMESPACE/NAME")
            if self.webhook_cert_dir is not None:
                raise UsageError(
                    "give the webhooks a Service to make a certificate for, or a folder with one"
                )
        if self.shards is not None and not (type(self.shards) is int and 1 <= self.shards <= MAX_SHARDS):
            raise UsageError(f"shards is {self.shards!r}; give a whole number from 1 to {MAX_SHARDS}")
        for name in ("qps", "burst", "lease_duration", "renew_deadline", "retry_period"):
            value = getattr(self, name)
            if value is not None and not is_positive(value):
                raise UsageError(f"{name} is {value!r}; give a number above 0")
        if not self.lease_duration > self.renew_deadline > 1.2 * self.retry_period:
            raise UsageError(
                f"the Lease's duration ({self.lease_duration:g} s) must be above its renew deadline "
                f"({self.renew_deadline:g} s), and that above 1.2 times its retry period "
                f"({self.retry_period:g} s)"
            )
        if self.tls_min_version not in ("1.2", "1.3"):
            raise UsageError(f'tls_min_version is {self.tls_min_version!r}; give "1.2" or "1.3"')
        if self.log_format not in (None, "text", "json"):
            raise UsageError(f'log_format is {self.log_format!r}; give "text" or "json"')


# A keyword that is given to `run` without any of its companions would be ignored, so it is refused.
_NEEDS = {
    **dict.fromkeys(
        (
            *("lease_name", "lease_namespace", "former_lease_name"),
            *("lease_duration", "renew_deadline", "retry_period", "shards"),
        ),
        ("leader_elect",),
    ),
    **dict.fromkeys(("tls_cert_dir", "tls_min_version", "tls_ciphers"), ("tls",)),
    "tls": ("http", "probes", "metrics"),
    "lenient_healthz": ("http", "probes"),
    "metrics_auth": ("http", "metrics"),
    "burst": ("qps",),
    **dict.fromkeys(("webhook_cert_dir", "webhook_service"), ("webhooks",)),
}


def check_keywords(keywords: Mapping[str, Any]) -> None:
    known = Options.__struct_fields__
    for name in keywords:
        if name not in known:
            from difflib import get_close_matches  # slow to import

            close = get_close_matches(str(name), known, 1)
            cure = f"did you mean {close[0]}?" if close else f"it takes {', '.join(known)}"
            raise UsageError(f"run has no option {name}; {cure}")


def options_from(defaults: Mapping[str, Any], given: Mapping[str, Any], *, as_flags: bool = False) -> Options:
    """What is given wins over the operator's defaults. `as_flags` words errors for a command line."""
    check_keywords(given)
    chosen = {name: value for name, value in (*defaults.items(), *given.items()) if value is not None}
    if not chosen.get("leader_elect") and not given.get("shards"):
        chosen.pop("shards", None)
    if given.get("webhook_service") and not given.get("webhook_cert_dir"):
        chosen.pop("webhook_cert_dir", None)
    options = Options(**chosen)

    def spell(name: str) -> str:
        return "--" + name.replace("_", "-") if as_flags else f"{name}="

    for name, companions in _NEEDS.items():
        if given.get(name) and not any(getattr(options, each) for each in companions):
            raise UsageError(f"{spell(name)} has no effect without {spell(companions[0])}; add that")
    return options
