"""Replaces the operator's process on each save. None of the operator's code runs here, so none can end it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from watchfiles import Change, DefaultFilter, watch

from setpoint._cli.dev.orders import NEW_KINDS, Orders, say
from setpoint._cli.dev.project import Project
from setpoint._cli.dev.samples import stamp_of
from setpoint.testing._cluster import LocalCluster

_SETPOINT = Path(__file__).resolve().parents[2]
_STOP_SECONDS = 5.5
_SPARE_AFTER_SECONDS = 1.0  # so that it does not slow the start of the one before
_WRONG_FLAG = 2


class _Worker:
    """A process that imports setpoint at once, and the operator only when it gets its orders."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            # Its own session, so that Ctrl-C reaches only us. -P, since operator.py may be in this folder.
            command = [sys.executable, "-P", "-m", "setpoint._cli.dev.worker", str(theirs.fileno())]
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True)

    def begin(self, orders: Orders) -> None:
        with suppress(OSError):  # it has ended, which the supervisor will see
            self._socket.sendall(json.dumps(orders).encode() + b"\n")

    def has_new_kinds(self) -> bool:
        with suppress(OSError):
            return NEW_KINDS in self._socket.recv(64, socket.MSG_DONTWAIT)
        return False

    def stop(self) -> None:
        self._socket.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_STOP_SECONDS)
        finally:
            with suppress(ProcessLookupError):  # and whatever it has started
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


def supervise(project: Project, orders: Orders, cluster: LocalCluster | None) -> int:
    """Runs until it is interrupted. It returns only if the first start shows a flag to be wrong."""
    samples, is_no_litter = {Path(each).resolve() for each in orders.samples}, DefaultFilter()

    def counts(change: Change, path: str) -> bool:
        inside = str(Path(path).relative_to(project.root))
        return is_no_litter(change, inside) and project.has(Path(path)) and Path(path) not in samples

    saves = watch(
        project.root,
        watch_filter=counts,
        step=30,
        rust_timeout=100,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    workers: dict[str, _Worker] = {}
    starts, began, stamps = 0, 0.0, dict[str, object]()
    try:
        for changes in saves:
            paths = sorted({Path(path) for _, path in changes})
            names = [str(path.relative_to(project.root)) for path in paths]
            if "running" not in workers:  # a sample's CRD may be what ended it
                names += [file for file, stamp in stamps.items() if stamp != stamp_of(file)]
            if names or not starts:
                if names:
                    say(f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)} changed; restarting")
                stamps = {file: stamp_of(file) for file in orders.samples}
                is_stale = any(path.is_relative_to(_SETPOINT) for path in paths)
                for role in workers.keys() & ({"running", "spare"} if is_stale else {"running"}):
                    workers.pop(role).stop()
                workers["running"] = workers.pop("spare") if "spare" in workers else _Worker()
                workers["running"].begin(orders)
                starts, began = starts + 1, time.monotonic()
            if "spare" not in workers and time.monotonic() - began > _SPARE_AFTER_SECONDS:
                workers["spare"] = _Worker()
            if (running := workers.get("running")) is None:
                continue
            if running.has_new_kinds() and cluster is not None:
                cluster._restart_controller_manager()
            if (status := running.process.poll()) is not None:
                workers.pop("running").stop()
                if status == _WRONG_FLAG and starts == 1:
                    return status
                say("The operator is not running. Save a file to start it again.")
    finally:
        for worker in workers.values():
            worker.stop()
    return 0
