"""No controller at all: the same writes on 8 connections. It prints how long they alone took."""

import asyncio
import json
import time

import uvloop

from benchmarks.contenders.writes import WIDGETS, writes_for
from setpoint import Client


async def main() -> None:
    async with Client() as client:
        send = client._api.send
        work = iter([writes_for(widget) for widget in json.loads(await send("GET", WIDGETS))["items"]])

        async def connection() -> None:
            for writes in work:
                for write in writes:
                    await send("PATCH", *write)

        began = time.perf_counter()
        await asyncio.gather(*(connection() for _ in range(8)))
        print(time.perf_counter() - began)


if __name__ == "__main__":
    uvloop.run(main())
