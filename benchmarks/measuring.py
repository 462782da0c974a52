"""Measures a controller from outside: its requests from the audit log, its CPU and memory from /proc."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import msgspec

from setpoint.testing import LocalCluster, _binaries

_USER = "contender"
ROOT = Path(__file__).parents[1]

Figures = dict[str, float]


class _Target(msgspec.Struct):
    resource: str = ""
    subresource: str = ""


class _Audited(msgspec.Struct, rename="camel"):
    verb: str
    object_ref: _Target | None = None


class Process:
    def __init__(self, process: "subprocess.Popen[bytes]", log: Path = Path(os.devnull)) -> None:
        self.process, self._log = process, log

    def cpu_seconds(self) -> float:
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.process.args!r} has ended:\n{self._log.read_text()[-2000:]}")
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> float:
        return self._mib("VmHWM:")

    def resident_mib(self) -> float:
        return self._mib("VmRSS:")

    def _mib(self, name: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(name)[2].split()[0]) / 1024

    async def rest(self) -> None:
        """Waits until it has used no CPU for a second."""
        used = -1.0
        while used != (used := self.cpu_seconds()):
            await asyncio.sleep(1)


class Rig:
    """A fresh cluster that records what the processes started here ask of it."""

    def __init__(self, cluster: LocalCluster, log: Path) -> None:
        self.cluster, self._log, self._offset = cluster, log, 0
        self._kubeconfig = cluster._kubeconfig_for(_USER, ("system:masters",))
        self._counts: Counter[tuple[str, str]] = Counter()

    def start(self, *arguments: str, source: Path = ROOT / "src") -> AbstractContextManager[Process]:
        """Runs `python ARGUMENTS` in the root of the repository, with the setpoint that is in `source`."""
        return self._run([sys.executable, *arguments], {"PYTHONPATH": f"{ROOT}{os.pathsep}{source}"})

    def start_controller_manager(self, *flags: str) -> AbstractContextManager[Process]:
        program = str(_binaries.find("kube-controller-manager"))
        return self._run([program, f"--kubeconfig={self._kubeconfig}", *flags], {})

    @contextmanager
    def _run(self, command: list[str], variables: dict[str, str]) -> Iterator[Process]:
        env = {**os.environ, "KUBECONFIG": str(self._kubeconfig), **variables}
        with (
            tempfile.NamedTemporaryFile() as log,
            subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, stderr=log) as process,
        ):
            try:
                yield Process(process, Path(log.name))
            finally:
                process.kill()

    def requests(self) -> Counter[tuple[str, str]]:
        """So far, by verb and resource. Lists, watches, discovery and Events are left out."""
        with self._log.open("rb") as log:
            log.seek(self._offset)
            text = log.read().rpartition(b"\n")[0]
        self._offset += len(text)
        for line in msgspec.json.Decoder(_Audited).decode_lines(text):
            if (
                (target := line.object_ref)
                and line.verb not in ("list", "watch")
                and target.resource != "events"
            ):
                self._counts[line.verb, f"{target.resource}/{target.subresource}".rstrip("/")] += 1
        return self._counts.copy()


@contextmanager
def rig() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder:
        policy, log = Path(folder, "policy.json"), Path(folder, "audit.log")
        rule = {"level": "Metadata", "users": [_USER], "omitStages": ["RequestReceived"]}
        policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}))
        flags = [f"--audit-policy-file={policy}", f"--audit-log-path={log}", "--audit-log-maxsize=100000"]
        with LocalCluster(apiserver_flags=flags) as cluster:
            yield Rig(cluster, log)


@contextmanager
def source_of(commit: str) -> Iterator[Path]:
    """The package as it was at that commit, with its bytecode."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(
            ["git", "archive", commit, "src"], cwd=ROOT, check=True, stdout=subprocess.PIPE
        )
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        yield Path(folder, "src")
