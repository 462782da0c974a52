"""One connection to a port on a Pod's own loopback, through the API server and the kubelet."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from setpoint._client.api import Api
from setpoint._client.endpoint import Endpoint
from setpoint._client.entry import Key
from setpoint._client.errors import Unreachable
from setpoint._client.transport import Channels

PODS = Endpoint("/api/v1", "pods", namespaced=True, has_status=True)

_DATA, _ERRORS = 0, 1  # the two channels of the first port; each begins with that port's number
_NUMBER_BYTES = 2


@asynccontextmanager
async def forwarded(api: Api, pod: Key, port: int) -> AsyncIterator[socket.socket]:
    """A blocking socket, for use in another thread. No port is opened here, so nobody else can use it.

    If the kubelet says why the connection failed, that is raised in place of whatever the block raises.
    """
    async with api.channels(f"{PODS.item(pod)}/portforward?ports={port}") as channels:
        near, far = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=far)
        complaint = bytearray()
        relays = [
            asyncio.create_task(each) for each in (_up(reader, channels), _down(channels, writer, complaint))
        ]
        try:
            yield near
        except Exception:
            if complaint:
                raise Unreachable(complaint.decode(errors="replace")) from None
            raise
        finally:
            for relay in relays:
                relay.cancel()
            await asyncio.wait(relays)
            writer.close()
            near.close()


async def _up(reader: asyncio.StreamReader, channels: Channels) -> None:
    with suppress(OSError):  # the other direction ends too, and says why
        while data := await reader.read(32 << 10):
            await channels.send(_DATA, data)


async def _down(channels: Channels, writer: asyncio.StreamWriter, complaint: bytearray) -> None:
    to_skip = {_DATA: _NUMBER_BYTES, _ERRORS: _NUMBER_BYTES}
    try:
        while not complaint and (message := await channels.receive()):
            channel, data = message
            skipped = to_skip.get(channel, len(data))
            data, to_skip[channel] = data[skipped:], max(skipped - len(data), 0)
            if channel == _DATA:
                writer.write(data)
                await writer.drain()
            elif channel == _ERRORS:
                complaint += data
    except OSError as error:
        complaint += str(error).encode()
    finally:
        writer.close()
