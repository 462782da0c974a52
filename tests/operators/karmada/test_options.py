import argparse
import sys
from datetime import timedelta

import pytest

from setpoint._cli import programs, target
from setpoint._cli.programs import karmada_scheduler
from setpoint.operators.karmada.options import Options

TIMINGS = {"lease_duration": 15, "renew_deadline": 10, "retry_period": 2}


def test_an_installers_flags_bring_karmadas_defaults():
    assert Options(metrics_bind_address="[::1]:80", scheduler_name="mine", v=4).run_defaults() == {
        "leader_elect": True,
        "lease_name": "karmada-scheduler",
        "lease_namespace": "karmada-system",
        **TIMINGS,
        "metrics": "[::1]:80",
        "probes": ":10351",
        "lenient_healthz": True,
        "verbose": True,
    }
    quiet = Options(
        metrics_bind_address="0", health_probe_bind_address="0", leader_elect=False, kube_api_qps=5
    )
    assert quiet.run_defaults() == {"leader_elect": False, "lenient_healthz": True, "qps": 5, "burst": 60}


def test_without_them_the_released_command_lines_keep_their_meaning():
    held = {"lease_name": "karmada-scheduler", "former_lease_name": "default-scheduler", **TIMINGS}
    assert Options().run_defaults() == held
    beside = Options(scheduler_name="mine", leader_elect=True)
    assert beside.run_defaults() == {"leader_elect": True, "lease_name": "mine", **TIMINGS}


def test_the_program_has_karmadas_defaults_with_no_flag(monkeypatch):
    started = []
    monkeypatch.setattr(sys, "argv", ["karmada-scheduler", "--logtostderr", "--log-file", "x", "-v", "2"])
    monkeypatch.setattr(
        programs, "main", lambda line: started.append(target.parse(argparse.ArgumentParser(), line[1:]))
    )
    karmada_scheduler.main()
    defaults = started[0].operator._spec.defaults
    assert (defaults["leader_elect"], defaults["metrics"], defaults["probes"]) == (True, ":8080", ":10351")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"scheduler_name": ""}, "--scheduler-name is empty"),
        ({"scheduler_estimator_port": 65536}, "--scheduler-estimator-port must be"),
        ({"scheduler_estimator_timeout": timedelta(seconds=-1)}, "must not be negative"),
        ({"metrics_bind_address": ":65536"}, "--metrics-bind-address is ':65536'"),
        ({"health_probe_bind_address": "8080"}, "write HOST:PORT"),
        (
            {"leader_elect_lease_duration": timedelta(seconds=5)},
            "must be above --leader-elect-renew-deadline",
        ),
        ({"kube_api_burst": 0}, "must be above 0"),
    ],
)
def test_a_bad_value_is_named(flags, message):
    with pytest.raises(ValueError, match=message):
        Options(**flags).run_defaults()


def test_the_rate_limiter_counts_only_without_the_priority_queue():
    delay = {"rate_limiter_max_delay": timedelta(seconds=3)}
    assert Options(**delay).backoff == (1, 10)
    assert Options(**delay, feature_gates={"PriorityBasedScheduling": False}).backoff == (0.005, 3)
