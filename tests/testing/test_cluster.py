import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from setpoint import Client, ObjectMeta, OwnerReference
from setpoint.kinds.core_v1 import ConfigMap, Namespace
from setpoint.testing import _binaries, eventually


def processes_using(folder):
    found = []
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [command_line] * (str(folder).encode() in command_line.read_bytes())
        except OSError:
            continue
    return found


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*flags):
        command, env = (
            [sys.executable, "-m", "setpoint", "cluster", *flags],
            {**os.environ, "TMPDIR": str(tmp_path)},
        )
        started.append(
            subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


async def test_it_collects_garbage_keeps_credentials_private_and_goes_with_ctrl_c(start, tmp_path):
    process = start("--controller-manager")
    kubeconfig = Path(next(line for line in process.stdout if "KUBECONFIG" in line).strip().partition("=")[2])
    assert "kubectl get" in process.stdout.readline()
    assert [path.stat().st_mode & 0o077 for path in (kubeconfig, kubeconfig.parent)] == [0, 0]
    async with Client(kubeconfig=kubeconfig) as client:
        doomed = await client.create(Namespace(metadata=ObjectMeta(name="doomed")))
        owner = OwnerReference(api_version="v1", kind="Namespace", name="doomed", uid=doomed.metadata.uid)
        await client.create(
            ConfigMap(metadata=ObjectMeta(name="c", namespace="default", owner_references=[owner]))
        )
        await client.delete(doomed)

        async def collected():
            assert not await client.list(ConfigMap, namespace="default")

        await eventually(collected, timeout=120)
    process.send_signal(signal.SIGINT)
    assert (process.wait(), process.stderr.read()) == (0, "")
    assert (list(tmp_path.iterdir()), processes_using(tmp_path)) == ([], [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
async def test_nothing_outlives_it_if_it_is_stopped_while_starting(start, tmp_path, number):
    process = start()
    await eventually(lambda: len(processes_using(tmp_path)) == 3)
    process.send_signal(number)
    await eventually(lambda: not list(tmp_path.iterdir()) and not processes_using(tmp_path))


def test_where_binaries_come_from(tmp_path, monkeypatch):
    for folder in ("assets", "path"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "etcd").touch(0o755)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path / "assets"))
    assert _binaries.find("etcd") == tmp_path / "assets/etcd"
    monkeypatch.delenv("KUBEBUILDER_ASSETS")
    assert _binaries.find("etcd") == tmp_path / "path/etcd"
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(_binaries.ClusterError, match=r"kube-apiserver was not found.*`cluster` extra.*PATH"):
        _binaries.find("kube-apiserver")
