"""/readyz, /healthz, /metrics, and who may read the journal."""

import argparse
import asyncio
import socket
from email.message import Message

import pytest
from prometheus_client.parser import text_string_to_metric_families

from setpoint import Operator, Pending, Scope, untyped
from setpoint._admin import probes
from setpoint._admin.routes import is_local
from setpoint._cli.address import address
from setpoint._client import watcher
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.testing import eventually
from tests.production import subjects
from tests.production.inside import observed
from tests.production.proxy import error_event, hang, reset, status

SECRET_WATCH = r"GET .*/secrets\?watch"


async def answers(run, path, code):
    async def check():
        found, text = await run.get(path)
        return found == code and text

    return await eventually(check)


async def samples(run):
    families = text_string_to_metric_families((await run.get("/metrics"))[1])
    return [sample for family in families for sample in family.samples]


async def test_readyz_waits_for_every_cache(proxy, proxied, desk):
    release = asyncio.Event()

    async def held(proxy, request):
        await release.wait()
        return await proxy.forward(request)

    proxy.on(r"GET .*/secrets\?limit", held)
    await desk.ask("nothing")
    async with observed(subjects.operator(desk.namespace), proxied) as run:
        await eventually(desk.done_by)
        assert await run.get("/readyz") == (
            500,
            f"Secret (namespace={desk.namespace}) has not been listed yet\n",
        )
        assert await run.get("/healthz") == (200, "ok")
        release.set()
        assert await answers(run, "/readyz", 200) == "ok"
        assert (await run.get("/elsewhere"))[0] == 404


@pytest.mark.parametrize(
    "fault", [reset, error_event(status(500, "ConversionFailed"))], ids=["never opens", "opens and fails"]
)
async def test_healthz_names_a_watch_that_stays_broken(proxy, proxied, desk, monkeypatch, fault, caplog):
    caplog.set_level("INFO", "setpoint")
    monkeypatch.setattr(watcher, "_LONGEST_DELAY", 0.05)
    monkeypatch.setattr(watcher, "WATCH_SECONDS", (2, 2))
    rule = proxy.on(SECRET_WATCH, fault, times=float("inf"))
    async with observed(subjects.operator(desk.namespace), proxied) as run:
        await eventually(lambda: rule.hits > 2)
        assert await run.get("/healthz") == (200, "ok")  # not for long enough yet
        monkeypatch.setattr(probes, "BROKEN_SECONDS", 0.6)  # which is many tries
        text = await answers(run, "/healthz", 500)
        assert text.startswith(f"the watch of Secret (namespace={desk.namespace}) has been broken for ")
        broken = {
            s.labels["kind"]: s.value for s in await samples(run) if s.name == "setpoint_watch_broken_seconds"
        }
        assert broken["Secret"] >= 0.6
        assert '"brokenWatches": [{"kind": "Secret' in (await run.get("/journal"))[1]
        assert caplog.text.count("watching Secret") <= 1  # it does not flap
        proxy.mend()
        await answers(run, "/healthz", 200)


async def test_healthz_notices_a_list_that_hangs_after_a_410(proxy, proxied, desk, monkeypatch):
    async def expire(proxy, request):
        proxy.on(r"GET .*/secrets\?limit", hang)
        return await error_event(status(410, "Expired"))(proxy, request)

    monkeypatch.setattr(probes, "BROKEN_SECONDS", 0.2)
    proxy.on(SECRET_WATCH, expire)
    async with observed(subjects.operator(desk.namespace), proxied) as run:
        assert "the watch of Secret" in await answers(run, "/healthz", 500)


async def test_a_missing_crd_is_unready_but_healthy(client, monkeypatch):
    monkeypatch.setattr(probes, "BROKEN_SECONDS", 0)
    operator = Operator("patient")

    @operator.controller(untyped("absent.example.test/v1", "Ghost"))
    async def haunt(ctx, ghost): ...

    async with observed(operator, client) as run:
        await eventually(run._troubles)
        code, text = await run.get("/readyz")
        assert code == 500 and "Ghost" in text and "install its CRD" in text
        assert await run.get("/healthz") == (200, "ok")


async def test_metrics(cluster, client, desk):
    for do in ("nothing", "requeue", "fail", "pend"):
        await desk.ask(do, name=do)
    await desk.ask("await", name="slow")
    operator = subjects.operator(desk.namespace)

    @operator.singleton(writes=[Scope(ConfigMap, namespace=desk.namespace)])
    async def timed(ctx):
        await ctx.patch(ctx.get(ConfigMap, "fail", namespace=desk.namespace), {"data": {"do": "fail"}})
        raise Pending("later", after=1000)

    async with cluster.client() as own, observed(operator, own) as run:
        await eventually(lambda: run.passes() == 6)
        found = await samples(run)
        run._task.cancel()  # the second cancellation, on leaving, does not wait for the slow pass
        await asyncio.sleep(0)

    def value(metric, /, **labels):
        [sample] = [each for each in found if each.name == metric and each.labels == labels]
        return sample.value

    results = ("success", "requeue_after", "requeue", "error")
    total = "controller_runtime_reconcile_total"
    assert [value(total, controller="obey", result=each) for each in results] == [2, 1, 0, 1]
    assert [value(total, controller="timed", result=each) for each in results] == [0, 1, 0, 0]
    expected = {
        "controller_runtime_reconcile_errors_total": 1,
        "controller_runtime_reconcile_time_seconds_count": 4,
        "controller_runtime_active_workers": 1,
        "controller_runtime_max_concurrent_reconciles": 8,
        "setpoint_pending_keys": 1,
        "setpoint_failing_keys": 1,
    }
    assert {name: value(name, controller="obey") for name in expected} == expected
    queue = {"controller": "obey", "name": "obey"}
    expected = {"depth": 0, "adds_total": 5, "retries_total": 1, "queue_duration_seconds_count": 5}
    assert {name: value(f"workqueue_{name}", **queue) for name in expected} == expected
    assert value("workqueue_work_duration_seconds_bucket", **queue, le="+Inf") == 4
    assert value("workqueue_longest_running_processor_seconds", **queue) > 0
    assert value("workqueue_unfinished_work_seconds", **queue) > 0
    assert value("setpoint_writes_total", controller="obey", result="sent") == 2
    assert value("setpoint_writes_total", controller="timed", result="skipped") == 1
    assert (
        value("rest_client_requests_total", code="200", method="PATCH", host=f"127.0.0.1:{cluster._port}")
        == 2
    )
    cache = {"api_version": "v1", "kind": "ConfigMap", "scope": f"namespace={desk.namespace}"}
    assert value("setpoint_cache_objects", **cache) == 5


async def test_the_journal_is_refused_to_relayed_callers_but_the_probes_are_not(client, desk):
    async with observed(subjects.operator(desk.namespace), client) as run:
        assert (await run.get("/journal"))[0] == 200
        for headers in ({"X-Forwarded-For": "192.0.2.1"}, {"Host": "rebound.example.test:8080"}):
            code, text = await run.get("/journal", headers=headers)
            assert code == 403 and "port-forward" in text
            assert (await run.get("/healthz", headers=headers))[0] == 200


@pytest.mark.parametrize("peer", ["10.0.0.7", "::ffff:10.0.0.7", "fd00::7", "127.0.0.6", "::ffff:127.0.0.6"])
def test_callers_from_elsewhere_are_not_local(peer):
    headers = Message()
    headers["Host"] = "localhost:8080"
    assert not is_local(peer, headers)
    assert all(is_local(each, headers) for each in ("127.0.0.1", "::1", "::ffff:127.0.0.1"))


async def test_a_caller_that_says_nothing_holds_up_nobody(client, desk):
    async with observed(subjects.operator(desk.namespace), client) as run:
        with socket.create_connection(("127.0.0.1", run.port)):
            assert await run.get("/healthz") == (200, "ok")


def test_addresses():
    texts = ":80", "localhost:80", "[::1]:80", "http://127.0.0.1:80/"
    assert [address(text) for text in texts] == [("", 80), ("localhost", 80), ("::1", 80), ("127.0.0.1", 80)]
    for text in ("80", "host", "host:", "host:65536", "host:-1", "::1", "host:²"):
        with pytest.raises(argparse.ArgumentTypeError, match="HOST:PORT"):
            address(text)
