"""An operator whose passes keep a record, outside the cluster, of when and where they ran."""

import asyncio
import os
import time
from pathlib import Path

from setpoint import Operator, Scope
from setpoint.kinds.core_v1 import ConfigMap


def operator(namespace: str, record: Path) -> Operator:
    made = Operator("sharded", defaults={"lease_duration": 6, "renew_deadline": 4.5, "retry_period": 0.3})

    def note(*words):
        with record.open("a") as file:
            print(os.getpid(), time.monotonic(), *words, file=file)

    @made.controller(Scope(ConfigMap, namespace=namespace))
    async def count(ctx, config):
        name, passes = config.metadata.name, int(config.data.get("passes", 0))
        note(name, "begin", passes)
        try:
            await asyncio.sleep(0.05)
            await ctx.patch(config, {"data": {"passes": str(passes + 1), "seen": config.data["ask"]}})
            note(name, "wrote", passes + 1)
        finally:
            note(name, "end", 0)

    return made
