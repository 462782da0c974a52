"""Starting, stopping, and a blocked event loop, in a whole process."""

import asyncio
import json
import signal
import socket

import pytest

from setpoint._cli import stopping
from setpoint._manager import leader, manager
from setpoint.testing import eventually
from tests.production.proxy import answer, hang, write_kubeconfig

HASTY = {"_cli.stopping.EXIT_SECONDS": 1, "_manager.manager._PASS_SECONDS": 0.1}
WATCHFUL = {"_admin.watchdog.BLOCKED_SECONDS": 0.4, "_admin.watchdog._TICK": 0.1}


async def complaint(process):
    assert await process.ends() == 1
    assert "Traceback" not in process.log
    last = process.log.splitlines()[-1]
    assert last.startswith("setpoint: ")
    return last


async def test_no_kubeconfig(start, desk, tmp_path):
    assert "no kubeconfig at" in await complaint(start(*desk.arguments, kubeconfig=tmp_path / "none"))


async def test_a_server_that_cannot_be_reached(start, desk, tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{unanswered.getsockname()[1]}"
        config = write_kubeconfig(tmp_path / "config", {"server": server}, {})
        said = await complaint(start(*desk.arguments, "--leader-elect", kubeconfig=config))
    assert f"cannot reach the API server at {server}: Connection refused" in said


async def test_a_server_that_is_something_else(start, desk, proxy, tmp_path):
    proxy.on("", answer(404, "<html>Not found</html>"), times=100)
    process = start(*desk.arguments, kubeconfig=proxy.kubeconfig(tmp_path / "config"))
    assert "is not a Kubernetes API server" in await complaint(process)


async def test_credentials_that_are_refused(start, desk, cluster, tmp_path):
    server = json.loads(cluster.kubeconfig.read_text())["clusters"][0]["cluster"]
    config = write_kubeconfig(tmp_path / "config", server, {"token": "an-expired-token"})
    process = start(*desk.arguments, "-v", kubeconfig=config)
    assert "did not accept the credentials" in await complaint(process)
    assert "an-expired-token" not in process.log


async def test_missing_rights_name_the_verb_and_resource(start, desk, cluster):
    config = cluster._kubeconfig_for("nobody")
    said = await complaint(
        start(*desk.arguments, kubeconfig=config, constants={"_cache.informer.REFUSAL_SECONDS": 0.1})
    )
    assert 'cannot list resource "configmaps"' in said or 'cannot list resource "secrets"' in said
    assert "RBAC" in said


async def test_a_port_in_use(start, desk):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        said = await complaint(start(*desk.arguments, "--http", address))
    assert f"cannot listen on {address}: Address already in use" in said


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--http", "8080"], "is not HOST:PORT"), (["--lease-namespace", "a"], "without --leader-elect")],
)
async def test_wrong_flags(start, desk, flags, said):
    process = start(*desk.arguments, *flags)
    assert await process.ends() == 2
    assert said in process.log


def test_the_steps_of_stopping_fit_in_five_seconds():
    steps = manager._PASS_SECONDS + manager._EVENT_SECONDS + manager._CANCEL_SECONDS + leader._RELEASE_SECONDS
    assert steps < stopping.EXIT_SECONDS < 5
    assert manager._LEADERS_PASS_SECONDS + manager._EVENT_SECONDS < 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_a_signal_lets_the_pass_finish(start, desk, number):
    await desk.ask("await", seconds=0.5)
    process = start(*desk.arguments)
    await process.says("doing")
    process.child.send_signal(number)
    assert await process.ends() == 0
    assert await desk.done_by() == process.child.pid
    assert "the journal on" not in process.log  # no port unless asked


@pytest.mark.parametrize(
    "do", ["await", "block", "block in C", "hold the GIL", "thread", "ignore cancellation"]
)
async def test_sigterm_ends_the_process_whatever_a_pass_does(start, desk, do):
    await desk.ask(do)
    process = start(*desk.arguments, constants=HASTY)
    await process.says("doing")
    await asyncio.sleep(0.1)  # mostly into the call; the outcome is the same if not
    process.child.terminate()
    assert await process.ends() == 0
    assert "Traceback" not in process.log


async def test_a_signal_to_a_forked_worker_is_not_ours(start, desk):
    await desk.ask("end a forked worker")
    process = start(*desk.arguments, constants={"_cli.stopping.EXIT_SECONDS": 0})
    await process.says("the worker ended with -15")
    await eventually(desk.done_by)
    assert process.child.poll() is None


async def test_sigterm_before_the_caches_are_filled(start, desk, proxy, tmp_path):
    rule = proxy.on("GET .*/configmaps", hang)
    process = start(*desk.arguments, kubeconfig=proxy.kubeconfig(tmp_path / "config"))
    await eventually(lambda: rule.hits)
    process.child.terminate()
    assert await process.ends() == 0
    assert "WARNING" not in process.log


@pytest.mark.parametrize(
    ("do", "function"),
    [("block", "misbehave"), ("block in a task", "block_in_a_task"), ("view", "slow_view")],
)
async def test_a_blocked_loop_is_logged_with_the_controller_and_fails_healthz(start, desk, do, function):
    await desk.ask(do)
    constants = {**WATCHFUL, "_admin.probes.BROKEN_SECONDS": 0}
    process = start(
        *desk.arguments, "--http", "127.0.0.1:0", constants={**constants, "_admin.routes._LOOP_SECONDS": 0.05}
    )
    if do == "view":
        await eventually(desk.done_by)
        await desk.ask("", name="viewed", slow=1000)  # the watch runs the view, outside any pass
    culprit = rf"by the controller obey, in {function} at \S+subjects.py:\d+"
    await process.says(r"the event loop has been blocked for [\d.]+ s " + culprit)
    code, text = await process.get("/healthz")
    assert code == 500 and "by the controller obey" in text
    assert "controller_runtime_active_workers" in (await process.get("/metrics"))[1]
    assert (await process.get("/journal?kind=ConfigMap&name=job"))[0] == 200


async def test_a_loop_that_turns_again_is_healthy(start, desk):
    await desk.ask("block", seconds=1.5)
    constants = {**WATCHFUL, "_admin.probes.BROKEN_SECONDS": 0}
    process = start(*desk.arguments, "--http", "127.0.0.1:0", constants=constants)
    await process.says("the event loop turns again")

    async def is_healthy():
        return await process.get("/healthz") == (200, "ok")

    await eventually(is_healthy)
