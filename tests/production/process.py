"""`setpoint run` as a process of its own."""

import asyncio
import os
import re
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from setpoint.testing import eventually

ROOT = Path(__file__).parents[2]


def environment(kubeconfig):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("KUBERNETES_")}
    return {**kept, "KUBECONFIG": str(kubeconfig)}


def fetch(port, path, *, headers=None, source="127.0.0.1"):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30, source_address=(source, 0))) as server:
        server.request("GET", path, headers=headers or {})
        response = server.getresponse()
        return response.status, response.read().decode()


class Process:
    """`constants` shortens the runtime's private durations, as in {"_manager.leader.LEASE_SECONDS": 4}."""

    def __init__(self, log, kubeconfig, arguments, constants):
        lines = [
            f"import setpoint.{name.rpartition('.')[0]}; setpoint.{name}; setpoint.{name} = {value}"
            for name, value in constants
        ]
        program = "\n".join([*lines, "import sys, setpoint._cli.main as m; sys.exit(m.main())"])
        self._log = log
        with log.open("wb") as output:
            self.child = subprocess.Popen(
                [sys.executable, "-c", program, "run", *map(str, arguments)],
                cwd=ROOT,
                env=environment(kubeconfig),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    @property
    def log(self):
        return self._log.read_text()

    async def says(self, pattern):
        await eventually(lambda: self.child.poll() is not None or re.search(pattern, self.log), timeout=60)
        found = re.search(pattern, self.log)
        assert found, self.log
        return found

    async def ends(self):
        await eventually(lambda: self.child.poll() is not None, timeout=60)
        return self.child.returncode

    async def port(self):
        return int((await self.says(r"the journal on 127.0.0.1:(\d+)"))[1])

    async def get(self, path, **options):
        return await asyncio.to_thread(fetch, await self.port(), path, **options)

    def kill(self):
        self.child.kill()
        self.child.wait()
