"""An operator whose keys never rest. Each pass computes for 5 ms, or waits 50 ms, and writes nothing."""

import asyncio
import time

from setpoint import Context, Operator, Requeue, Scope
from setpoint.kinds.core_v1 import ConfigMap


def operator(*, waiting: bool = False) -> Operator:
    made = Operator("busy")

    @made.controller(Scope(ConfigMap, namespace="default"), workers=4)
    async def work(ctx: Context, config: ConfigMap) -> Requeue:
        if waiting:
            await asyncio.sleep(0.05)
        else:
            until = time.thread_time() + 0.005
            while time.thread_time() < until:
                pass
        return Requeue(after=0)

    return made
