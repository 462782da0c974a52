"""Karmada's metrics, under Karmada's names, so that its dashboards and alerts keep working."""

import platform
import sys
from importlib.metadata import version

from prometheus_client import Counter, Gauge, Histogram

_BUCKETS = [0.001 * 2**power for power in range(15)]
_BY_PASS = ("result", "schedule_type")

ATTEMPTS = Counter("karmada_scheduler_schedule_attempts_total", "Passes, by how they ended.", _BY_PASS)
PASS_SECONDS = Histogram(
    "karmada_scheduler_e2e_scheduling_duration_seconds", "A pass with its writes.", _BY_PASS, buckets=_BUCKETS
)
STEP_SECONDS = Histogram(
    "karmada_scheduler_scheduling_algorithm_duration_seconds",
    "One step of an attempt.",
    ("schedule_step",),
    buckets=_BUCKETS,
)
INCOMING = Counter(
    "karmada_scheduler_queue_incoming_bindings_total", "Reasons to examine a binding.", ("event",)
)

_BUILD = {
    "git_version": f"setpoint-{version('setpoint')}",
    **dict.fromkeys(("git_commit", "git_short_commit", "git_tree_state", "build_date"), "unknown"),
    "go_version": "none",
    "compiler": f"{sys.implementation.name}-{platform.python_version()}",
    "platform": f"{sys.platform}/{platform.machine()}",
}
Gauge("karmada_build_info", "Always 1; the labels say which program this is.", _BUILD).labels(**_BUILD).set(1)


def count_pass(schedule_type: str, seconds: float, *, scheduled: bool) -> None:
    labels = "scheduled" if scheduled else "error", schedule_type
    ATTEMPTS.labels(*labels).inc()
    PASS_SECONDS.labels(*labels).observe(seconds)
