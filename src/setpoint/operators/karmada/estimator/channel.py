"""One gRPC connection to an estimator."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc

from setpoint.operators.karmada.estimator.address import Address
from setpoint.operators.karmada.estimator.wire import Call, answer_in
from setpoint.operators.karmada.options import Options

CONNECT_SECONDS = 5.0

_READY = grpc.ChannelConnectivity.READY
_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.client_idle_timeout_ms", 2**31 - 1),  # never: a pass does not wait for a connection
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would inherit an old one's back-off
    ("grpc.service_config_disable_resolution", 1),
)


class Channel:
    def __init__(self, channel: grpc.aio.Channel) -> None:
        self._channel = channel

    async def ask(self, call: Call, seconds: float) -> int:
        """Raises `ConnectionError` or `ValueError` if no answer can be had in time."""
        if self._channel.get_state() != _READY:
            raise ConnectionError("the connection broke")
        method: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(call.method)
        # gRPC carries only printable ASCII there, and the estimator only logs it.
        about = call.about.encode("unicode_escape").decode()
        try:
            return answer_in(await method(call.message, timeout=seconds, metadata=(("object", about),)))
        except grpc.aio.AioRpcError as error:
            raise ConnectionError(f"{error.code().name}: {error.details()!r}") from None

    async def broken(self) -> None:
        await self._channel.wait_for_state_change(_READY)


@asynccontextmanager
async def connect(address: Address, options: Options) -> AsyncIterator[Channel]:
    """Raises `OSError` if the files cannot be read or the estimator does not answer."""
    ca, cert, key = options.tls_files
    settings = (*_OPTIONS, ("grpc.default_authority", str(address)))
    if ca:
        _context(ca, cert, key)  # grpcio would not say which file is wrong
    async with AsyncExitStack() as stack:
        if options.insecure_skip_estimator_verify:
            path = await stack.enter_async_context(_unverified(address, _context(None, cert, key)))
            channel = grpc.aio.insecure_channel(f"unix:{path}", settings)
        elif ca:
            files = [Path(name).read_bytes() if name else None for name in (ca, key, cert)]
            channel = grpc.aio.secure_channel(
                f"dns:///{address}", grpc.ssl_channel_credentials(*files), settings
            )
        else:
            channel = grpc.aio.insecure_channel(f"dns:///{address}", settings)
        await stack.enter_async_context(channel)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await channel.channel_ready()
        except TimeoutError:
            raise ConnectionError(f"no connection to {address} within {CONNECT_SECONDS:g} s") from None
        yield Channel(channel)


def _context(ca: str | None, cert: str | None, key: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    try:
        if ca:
            context.load_verify_locations(ca)
        else:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    except OSError as error:
        raise OSError(f"cannot read {ca}: {error}") from None
    try:
        if cert and key:
            context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise OSError(f"cannot read {cert} with {key}: {error}") from None
    return context


@asynccontextmanager
async def _unverified(address: Address, context: ssl.SSLContext) -> AsyncIterator[str]:
    """A private socket whose bytes go to the address over TLS, since grpcio always verifies a server."""
    relays: set[asyncio.Task[None]] = set()

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
                await writer.drain()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            answers, requests = await asyncio.open_connection(*address, ssl=context)
            await asyncio.gather(copy(reader, requests), copy(answers, writer))

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relays.add(task := asyncio.create_task(relay(reader, writer)))
        task.add_done_callback(relays.discard)

    with TemporaryDirectory() as folder:
        path = f"{folder}/grpc"
        with closing(await asyncio.start_unix_server(accept, path)):
            try:
                yield path
            finally:
                for task in relays:
                    task.cancel()
