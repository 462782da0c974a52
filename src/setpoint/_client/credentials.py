"""Keeps the token and certificates current as files rotate and plugins' grants expire."""

import asyncio
import base64
import math
import os
import ssl
import time
from pathlib import Path

from setpoint._client.config import Config, ExecPlugin, Pem
from setpoint._client.errors import Unreachable
from setpoint._client.exec_plugin import Grant, run_plugin
from setpoint._client.tls import tls_context
from setpoint._model.printable import logger_named
from setpoint._yaml.text import text_of

log = logger_named("setpoint")

REREAD_SECONDS = 60.0
_PLUGIN_PAUSE = 1.0


def contents(source: Pem | None) -> bytes | None:
    if not isinstance(source, Path):
        return source
    try:
        return text_of(source.read_bytes(), errors="replace").encode()
    except OSError as error:
        raise Unreachable(f"cannot read {source}: {error.strerror}; check the path and its rights") from None


def header(name: str, value: str) -> bytes:
    if not value.isprintable():
        raise Unreachable(f"the value for {name} holds a line break or control character; remove it")
    return f"{name}: {value}\r\n".encode()


class Credentials:
    """`headers` and `tls` are good while `time.time() < good_until`; after that, await `refresh`."""

    def __init__(self, config: Config) -> None:
        self.headers = b""
        self.tls: ssl.SSLContext | None = None
        self.good_until = 0.0
        self.edition = 0
        self._config = config
        self._lock = asyncio.Lock()
        self._grant: Grant | None = None
        self._secret = b""
        self._plugin_failure = -math.inf, ""  # when, and how
        self._material: tuple[bytes | None, bytes | None] | None = None

    def refused(self, edition: int) -> None:
        """The server answered 401. Many requests may say so at once; only the first counts."""
        if edition == self.edition:
            self.good_until, self._grant = 0.0, None

    async def refresh(self) -> None:
        async with self._lock:
            if time.time() < self.good_until:
                return
            plugin = self._config.plugin
            if plugin and (self._grant is None or time.time() >= self._expiry()):
                self._grant = await self._ask(plugin)
            good_for = REREAD_SECONDS
            try:
                self._load()
            except Unreachable as error:
                if not self.edition:
                    raise
                good_for = 1.0  # probably caught halfway through a rotation
                log.warning("keeping the credentials in use: %s", error)
            self.good_until = min(time.time() + good_for, max(self._expiry(), time.time() + 1))
            self.edition += 1

    def scrub(self, body: bytes) -> bytes:
        """A gateway's error page may quote the request's headers, and the page ends up in the log."""
        return body.replace(self._secret, b"<hidden>") if len(self._secret) >= 8 else body

    async def _ask(self, plugin: ExecPlugin) -> Grant:
        when, how = self._plugin_failure
        if time.monotonic() - when < _PLUGIN_PAUSE:  # or each request in the queue would run it again
            raise Unreachable(how)
        try:
            return await run_plugin(plugin)
        except Unreachable as error:
            self._plugin_failure = time.monotonic(), str(error)
            raise

    def _expiry(self) -> float:
        moment = self._grant.expiration_timestamp if self._grant else None
        return moment.timestamp() if moment else math.inf

    def _load(self) -> None:
        config, grant = self._config, self._grant or Grant()
        token = grant.token or config.token
        if config.token_file and not (token and not os.path.exists(config.token_file)):
            token = (contents(config.token_file) or b"").decode().strip()
            if not token:
                raise Unreachable(f"the token file {config.token_file} is empty; put a token in it")
        headers = [header(name, value) for name, value in config.impersonation]
        if token:
            headers.append(header("Authorization", f"Bearer {token}"))
        elif config.basic:
            token = base64.b64encode(":".join(config.basic).encode()).decode()
            headers.append(header("Authorization", f"Basic {token}"))
        self.headers, self._secret = b"".join(headers), (token or "").encode()
        if config.server.startswith("https://"):
            certificate = (grant.client_certificate_data or "").encode() or contents(config.certificate)
            key = (grant.client_key_data or "").encode() or contents(config.key)
            material = contents(config.authority), certificate + b"\n" + key if certificate and key else None
            if material != self._material:
                self.tls, self._material = tls_context(*material, insecure=config.insecure), material
