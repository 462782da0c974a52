"""The command line of `karmada-scheduler`: each field of `Options` is one of its flags."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from functools import cached_property
from re import fullmatch
from typing import Annotated, Any, Literal

from setpoint.operators.karmada.api import DEFAULT_SCHEDULER
from setpoint.operators.karmada.features import Features, features_of

_PROGRAM, _NAMESPACE = "karmada-scheduler", "karmada-system"
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LONGEST_NAME = 63 - len(".cluster-bindings")  # together they name a field manager
_BASE_DELAY, _MAX_DELAY = timedelta(milliseconds=5), timedelta(seconds=1000)
_VERBOSE = 4

IgnoredText = Annotated[str | None, "has no effect"]
IgnoredSwitch = Annotated[bool | None, "has no effect"]


@dataclass(frozen=True, kw_only=True)
class Ignored:
    """Flags of Go's libraries, which an installation may pass and which mean nothing here."""

    rate_limiter_qps: Annotated[float | None, "has no effect"] = None
    rate_limiter_bucket_size: Annotated[int | None, "has no effect"] = None
    profiling_bind_address: IgnoredText = None
    vmodule: IgnoredText = None
    log_flush_frequency: Annotated[timedelta | None, "has no effect"] = None
    log_file: IgnoredText = None
    log_file_max_size: Annotated[int | None, "has no effect"] = None
    log_dir: IgnoredText = None
    log_backtrace_at: IgnoredText = None
    stderrthreshold: IgnoredText = None
    alsologtostderrthreshold: IgnoredText = None
    log_text_info_buffer_size: IgnoredText = None
    log_json_info_buffer_size: IgnoredText = None
    enable_pprof: IgnoredSwitch = None
    logtostderr: IgnoredSwitch = None
    alsologtostderr: IgnoredSwitch = None
    add_dir_header: IgnoredSwitch = None
    one_output: IgnoredSwitch = None
    skip_headers: IgnoredSwitch = None
    skip_log_headers: IgnoredSwitch = None
    legacy_stderr_threshold_behavior: IgnoredSwitch = None
    log_text_split_stream: IgnoredSwitch = None
    log_json_split_stream: IgnoredSwitch = None

    @property
    def ignored_flags(self) -> list[str]:
        return [_flag(each.name) for each in fields(Ignored) if getattr(self, each.name) is not None]


@dataclass(frozen=True, kw_only=True)
class Options(Ignored):
    """Karmada's scheduler, with the flags of karmada-scheduler. It elects a leader and opens ports as that
    program does once a bind address or a --leader-elect-* flag is given.
    """

    master: Annotated[str, "replaces the kubeconfig's server"] = ""
    scheduler_name: Annotated[str, "takes the bindings with this spec.schedulerName"] = DEFAULT_SCHEDULER
    metrics_bind_address: Annotated[str | None, "Karmada's default is :8080; 0 is off"] = None
    health_probe_bind_address: Annotated[str | None, "Karmada's default is :10351; 0 is off"] = None
    leader_elect: Annotated[bool | None, "Karmada's default is true"] = None
    leader_elect_resource_name: Annotated[str | None, f"default: {_PROGRAM}"] = None
    leader_elect_resource_namespace: Annotated[str | None, f"Karmada's default is {_NAMESPACE}"] = None
    leader_elect_lease_duration: Annotated[timedelta | None, "default: 15s"] = None
    leader_elect_renew_deadline: Annotated[timedelta | None, "default: 10s"] = None
    leader_elect_retry_period: Annotated[timedelta | None, "default: 2s"] = None
    enable_scheduler_estimator: bool = False
    disable_scheduler_estimator_in_pull_mode: bool = False
    insecure_skip_estimator_verify: bool = False
    scheduler_estimator_service_namespace: str = _NAMESPACE
    scheduler_estimator_service_prefix: str = "karmada-scheduler-estimator"
    scheduler_estimator_port: int = 10352
    scheduler_estimator_timeout: timedelta = timedelta(seconds=3)
    scheduler_estimator_ca_file: str = ""
    scheduler_estimator_cert_file: str = ""
    scheduler_estimator_key_file: str = ""
    enable_empty_workload_propagation: bool = False
    plugins: Annotated[tuple[str, ...] | None, "as in *,-TaintToleration; default: *"] = None
    feature_gates: Annotated[Mapping[str, bool] | None, "as in WorkloadAffinity=true"] = None
    rate_limiter_base_delay: timedelta = _BASE_DELAY
    rate_limiter_max_delay: timedelta = _MAX_DELAY
    kube_api_qps: Annotated[float | None, "default: no limit, or 40 beside --kube-api-burst"] = None
    kube_api_burst: Annotated[int | None, "default: 60 beside --kube-api-qps"] = None
    v: Annotated[int, f"from {_VERBOSE} on, log the cause of each pass"] = 0
    logging_format: Literal["text", "json"] | None = None

    def __post_init__(self) -> None:
        if not self.scheduler_name:
            raise ValueError("--scheduler-name is empty; give a name, or leave the flag out")
        if not 0 <= self.scheduler_estimator_port < 2**16:
            raise ValueError("--scheduler-estimator-port must be from 0 to 65535")
        if self.scheduler_estimator_timeout < timedelta():
            raise ValueError("--scheduler-estimator-timeout must not be negative")
        if self.v < 0:
            raise ValueError("--v must not be negative")

    @cached_property
    def features(self) -> Features:
        return features_of(
            self.feature_gates or {}, self.plugins, empty_workloads=self.enable_empty_workload_propagation
        )

    @property
    def operator_name(self) -> str:
        """It begins the field managers, so it is the scheduler's name only where that can name one."""
        name = self.scheduler_name
        return name if len(name) <= _LONGEST_NAME and fullmatch(rf"{_LABEL}(\.{_LABEL})*", name) else _PROGRAM

    @property
    def tls_files(self) -> tuple[str | None, str | None, str | None]:
        """The estimators' CA, and our certificate and key, which count only together."""
        cert, key = self.scheduler_estimator_cert_file, self.scheduler_estimator_key_file
        ca = self.scheduler_estimator_ca_file or None
        return (ca, cert, key) if cert and key else (ca, None, None)

    @property
    def backoff(self) -> tuple[float, float]:
        if self.features.priority_queue:
            return 1, 10
        first, longest = (
            (given if given > timedelta() else default).total_seconds()
            for given, default in (
                (self.rate_limiter_base_delay, _BASE_DELAY),
                (self.rate_limiter_max_delay, _MAX_DELAY),
            )
        )
        return min(first, longest), longest

    @property
    def is_installed(self) -> bool:
        """Whether the flags are an installer's, which expects Karmada's defaults and not setpoint's."""
        return any(
            getattr(self, each.name) is not None
            for each in fields(self)
            if each.name.startswith("leader_elect_") or each.name in _ADDRESSES
        )

    def run_defaults(self) -> dict[str, Any]:
        """These flags as the keywords of `Operator.run`."""
        defaults = {
            **self._election(),
            **self._addresses(),
            **self._rate(),
            "lenient_healthz": self.is_installed or None,  # installers probe it for liveness
            "server": self.master or None,
            "log_format": self.logging_format,
            "verbose": self.v >= _VERBOSE or None,
        }
        return {name: value for name, value in defaults.items() if value is not None}

    def _election(self) -> dict[str, Any]:
        installed, elect = self.is_installed, self.leader_elect
        # Under setpoint's defaults, a scheduler of another name runs beside Karmada's and not in its place.
        beside = not installed and self.scheduler_name != DEFAULT_SCHEDULER
        name = self.leader_elect_resource_name or (self.operator_name if beside else _PROGRAM)
        # Release db8b15e, which no installer's flags could start, took a Lease named after the scheduler.
        was_released = not installed and self.scheduler_name == self.operator_name != name
        duration, deadline, period = (
            default if given is None else given.total_seconds()
            for given, default in (
                (self.leader_elect_lease_duration, 15),
                (self.leader_elect_renew_deadline, 10),
                (self.leader_elect_retry_period, 2),
            )
        )
        if elect is False:
            return {"leader_elect": False}
        if not duration > deadline > 1.2 * period > 0:
            raise ValueError(
                "--leader-elect-lease-duration must be above --leader-elect-renew-deadline, and that above "
                "1.2 times --leader-elect-retry-period, and that above 0"
            )
        return {
            "leader_elect": elect or installed or None,
            "lease_name": name,
            "former_lease_name": self.scheduler_name if was_released else None,
            "lease_namespace": self.leader_elect_resource_namespace or (_NAMESPACE if installed else None),
            "lease_duration": duration,
            "renew_deadline": deadline,
            "retry_period": period,
        }

    def _addresses(self) -> dict[str, str]:
        addresses = {}
        for name, (keyword, default) in _ADDRESSES.items() if self.is_installed else ():
            given = default if getattr(self, name) is None else getattr(self, name)
            if given in ("0", ""):
                continue
            match = fullmatch(r"(?:\[[^\]]*\]|[^:]*):([0-9]{1,5})", given)
            if not match or int(match[1]) >= 2**16:
                raise ValueError(
                    f"{_flag(name)} is {given!r}; write HOST:PORT with a port up to 65535, or 0 for none"
                )
            addresses[keyword] = given
        return addresses

    def _rate(self) -> dict[str, float]:
        if self.kube_api_qps is None and self.kube_api_burst is None:
            return {}
        qps = 40 if self.kube_api_qps is None else self.kube_api_qps
        burst = 60 if self.kube_api_burst is None else self.kube_api_burst
        if qps < 0:  # which is no limit, as in client-go
            return {}
        if not (qps > 0 and burst > 0):
            raise ValueError("--kube-api-qps and --kube-api-burst must be above 0; a qps of -1 is no limit")
        return {"qps": qps, "burst": burst}


_ADDRESSES = {"metrics_bind_address": ("metrics", ":8080"), "health_probe_bind_address": ("probes", ":10351")}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
