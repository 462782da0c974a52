"""No controller at all: the same writes on 8 connections."""

import asyncio
import json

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

        await asyncio.gather(*(connection() for _ in range(8)))
        await asyncio.Event().wait()  # to be measured


if __name__ == "__main__":
    uvloop.run(main())
