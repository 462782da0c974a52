"""The metrics that OpenShift's alerts and telemetry ask for, under the Go operator's names."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prometheus_client import Gauge, Histogram

from setpoint.operators.ingress import api
from setpoint.operators.ingress.api import IngressController, LoadBalancerParameters
from setpoint.operators.ingress.canary.check import Outcome

_CONDITIONS = Gauge("ingress_controller_conditions", "1 if the condition is True.", ["name", "condition"])
_ROUTES = Gauge(
    "route_metrics_controller_routes_per_shard", "The Routes that a shard serves.", ["shard_name"]
)
_NLB = Gauge("ingress_controller_aws_nlb_active", "1 if the load balancer is an NLB.", ["name"])
_HAIRPIN = Gauge(
    "ingress_controller_aws_nlb_hairpin_risk", "1 for an internal NLB with no protocol recorded.", ["name"]
)
_REACHABLE = Gauge("ingress_canary_route_reachable", "1 if the last check passed.", ["host"])
_DURATION = Histogram(
    "ingress_canary_check_duration",
    "The milliseconds that a passed check took.",
    ["host"],
    buckets=(25, 50, 100, 200, 400, 800, 1600),
)
# These two only rise. As Counters they would get the suffix _total, which the alerts do not have.
_WRONG_PORT = Gauge("ingress_canary_endpoint_wrong_port_echo", "Checks that reached the wrong port.")
_DNS_ERRORS = Gauge("ingress_canary_route_DNS_error", "Checks that failed to resolve.", ["host", "dnsServer"])


class Sample(NamedTuple):
    name: str
    conditions: tuple[tuple[str, bool], ...]
    is_nlb: bool
    risks_hairpin: bool


def sample_of(ic: IngressController) -> Sample | None:
    if ic.metadata.deletion_timestamp:
        return None
    strategy = ic.status.endpoint_publishing_strategy if ic.status else None
    balancer = strategy.load_balancer if strategy and strategy.type == api.LOAD_BALANCER else None
    balancer = balancer or LoadBalancerParameters()
    is_nlb = balancer.aws.type == api.NLB
    return Sample(
        ic.metadata.name,
        tuple(
            (each.type, each.status == "True")
            for each in ic.conditions
            if each.type in ("Available", "Degraded")
        ),
        is_nlb,
        is_nlb and balancer.scope == "Internal" and not balancer.nlb.protocol,
    )


def show_controllers(samples: Sequence[Sample]) -> None:
    _show(_CONDITIONS, {(each.name, type): holds for each in samples for type, holds in each.conditions})
    _show(_NLB, {(each.name,): each.is_nlb for each in samples})
    _show(_HAIRPIN, {(each.name,): each.risks_hairpin for each in samples})


def show_routes(counts: Mapping[str, int]) -> None:
    _show(_ROUTES, {(name,): count for name, count in counts.items()})


def show_check(host: str, outcome: Outcome) -> None:
    _show(_REACHABLE, {(host,): outcome.error is None})
    if outcome.error is None:
        _DURATION.labels(host).observe(outcome.milliseconds)
    elif outcome.cause == "port":
        _WRONG_PORT.inc()
    elif outcome.cause == "dns":
        _DNS_ERRORS.labels(host, "").inc()  # the system's resolver does not say which server it asked


def _show(gauge: Gauge, values: Mapping[tuple[str, ...], float]) -> None:
    """Exactly these series. Clearing the gauge first would let a scrape find it empty."""
    for labels, value in values.items():
        gauge.labels(*labels).set(value)
    for family in gauge.collect():
        for stale in {tuple(each.labels.values()) for each in family.samples} - values.keys():
            gauge.remove(*stale)
