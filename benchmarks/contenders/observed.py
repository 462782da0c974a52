"""The ReplicaSet controller, which also notes its loop's longest stall, and lists again on SIGUSR1.

`python -m benchmarks.contenders.observed FILE` keeps that stall, in seconds, in the file.
"""

import asyncio
import gc
import signal
import sys
import time
from pathlib import Path

from benchmarks.contenders.replica_sets import operator
from setpoint import Client
from setpoint._cli.main import GC_THRESHOLDS
from setpoint._cli.run import until_stopped
from setpoint._manager.manager import Hooks, Manager
from setpoint._spec.operator import OperatorSpec
from setpoint._spec.options import Options

_TICK = 0.05


async def _note_stalls(file: Path) -> None:
    longest = 0.0
    while True:
        began = time.monotonic()
        await asyncio.sleep(_TICK)
        if (late := time.monotonic() - began - _TICK) > longest:
            longest = late
            with file.open("a") as stalls:
                print(longest, file=stalls)


async def _start(spec: OperatorSpec, options: Options, hooks: Hooks) -> None:
    async with Client._connect(None, None, None) as client, asyncio.TaskGroup() as tasks:
        manager = Manager(spec, client, options, hooks)
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, manager.cluster.cache.relist)
        tasks.create_task(_note_stalls(Path(sys.argv[1])))
        await manager.run()


if __name__ == "__main__":
    gc.set_threshold(*GC_THRESHOLDS)
    until_stopped(operator, Options(), _start)
