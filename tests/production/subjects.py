"""An operator for tests of a whole process. Each ConfigMap's `do` says how its pass should behave."""

import asyncio
import multiprocessing
import os
import re
import signal
import sqlite3
import time
import warnings
from contextlib import suppress

from setpoint import ObjectMeta, Operator, Pending, Requeue, Scope
from setpoint.kinds.core_v1 import ConfigMap, Secret

ENDLESS_QUERY = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"


async def block_in_a_task(seconds):
    time.sleep(seconds)


def end_by_signal():
    signal.raise_signal(signal.SIGTERM)


def slow_view(config):
    time.sleep(float(config.data.get("slow", 0)))
    return config.data.get("slow")


async def misbehave(ctx, namespace, do, seconds):
    match do:
        case "await":
            await asyncio.sleep(seconds)
        case "block":
            time.sleep(seconds)
        case "block in a task":
            await asyncio.gather(block_in_a_task(seconds))
        case "block in C":
            sqlite3.connect(":memory:").execute(ENDLESS_QUERY)
        case "hold the GIL":
            re.fullmatch("(a+)+b", "a" * 64)
        case "thread":
            await asyncio.to_thread(time.sleep, seconds)
        case "ignore cancellation":
            while True:
                with suppress(asyncio.CancelledError):
                    await asyncio.sleep(seconds)
        case "end a forked worker":
            worker = multiprocessing.get_context("fork").Process(target=end_by_signal, daemon=True)
            worker.start()
            await asyncio.to_thread(worker.join)
            ctx.log.info("the worker ended with %d", worker.exitcode)
        case "view":
            ctx.get(ConfigMap, "viewed", namespace=namespace, view=slow_view)
        case "warn":
            warnings.warn("mind the gap", stacklevel=1)
            ctx.log.info("%d parcels", 3, extra={"depot": "north"})
        case "fail":
            raise ValueError("out of stock")
        case "pend":
            raise Pending("no courier yet")


def operator(namespace, defaults: dict | None = None):
    made = Operator("subject", defaults=defaults)

    @made.controller(Scope(ConfigMap, namespace=namespace), backoff=(100, 100))
    async def obey(ctx, config):
        if do := config.data.get("do"):
            ctx.log.info("doing: %s", do)
            await misbehave(ctx, namespace, do, float(config.data.get("seconds", 1000)))
            await ctx.patch(config, {"metadata": {"annotations": {"done-by": str(os.getpid())}}})
        return Requeue(after=1000) if do == "requeue" else None

    @made.singleton(reads=[Scope(Secret, namespace=namespace)])
    async def bystander(ctx):
        ctx.list(Secret)

    return made


class Desk:
    """Hands the operator its work."""

    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace
        self.arguments = "tests.production.subjects:operator", "--namespace", namespace

    async def ask(self, do, name="job", **more):
        meta = ObjectMeta(name=name, namespace=self.namespace)
        data = {key: str(value) for key, value in {"do": do, **more}.items()}
        await self.client.apply(ConfigMap(metadata=meta, data=data))

    async def done_by(self, name="job"):
        config = await self.client.get(ConfigMap, name, namespace=self.namespace)
        return int(config.metadata.annotations.get("done-by", 0))


def brief(namespace: str) -> Operator:
    """The same, with a Lease that runs out within seconds."""
    return operator(namespace, {"lease_duration": 4, "renew_deadline": 3, "retry_period": 0.2})
