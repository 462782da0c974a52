"""What the operator does besides talking to the API server. Each is a lifespan, so a test can replace it."""

import asyncio
import socket
from collections.abc import AsyncIterator

from setpoint.operators.ingress import certificates
from setpoint.operators.ingress.canary import check


class Keys:
    """Fresh RSA keys, made in a thread and ahead of need, so certificates follow their routers at once."""

    def __init__(self) -> None:
        self._spare: asyncio.Queue[certificates.Key] = asyncio.Queue(maxsize=1)

    async def take(self) -> certificates.Key:
        return await self._spare.get()

    async def keep_making(self) -> None:
        while True:
            await self._spare.put(await asyncio.to_thread(certificates.new_key))


class Network:
    async def probe(self, host: str, port: int | str | None) -> check.Outcome:
        return await check.probe(host, port)

    async def resolve(self, host: str) -> tuple[str, ...]:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        return tuple(sorted({str(address[0]) for *_, address in found}))


async def keys() -> AsyncIterator[Keys]:
    made = Keys()
    async with asyncio.TaskGroup() as group:
        maker = group.create_task(made.keep_making())
        yield made
        maker.cancel()


async def network() -> AsyncIterator[Network]:
    yield Network()
