"""Opens connections to the API server, directly or through a proxy."""

import asyncio
import base64
import ipaddress
import os
import socket
import ssl
import string
from functools import cached_property
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit

from setpoint._client.config import Config
from setpoint._client.connection import Connection
from setpoint._client.credentials import contents
from setpoint._client.errors import ConfigError
from setpoint._client.tls import tls_context

CONNECT_SECONDS = 10.0
_NEXT_ADDRESS_SECONDS = 0.25  # RFC 8305
_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name) or ""


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _exempts(rule: str, host: str, port: int) -> bool:
    address = _address(host)
    try:
        return address in ipaddress.ip_network(rule, strict=False) if address else _names(rule, host, port)
    except ValueError:
        return _names(rule, host, port)


def _names(rule: str, host: str, port: int) -> bool:
    name = rule.removesuffix(f":{port}").strip("[]").removeprefix("*")
    return rule == "*" or (bool(name) and (host == name or host.endswith("." + name.removeprefix("."))))


def proxy_from_environment(scheme: str, host: str, port: int) -> str | None:
    """As in Go: loopback is never proxied, and NO_PROXY takes domains, addresses and CIDR ranges."""
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return None
    rules = [rule.strip().lower() for rule in _variable("no_proxy").split(",") if rule.strip()]
    if any(_exempts(rule, host, port) for rule in rules):
        return None
    return _variable(f"{scheme}_proxy") or None


def _split(url: str, what: str) -> tuple[SplitResult, str, int]:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.hostname and parts.scheme in _PORTS:
            return parts, parts.hostname, parts.port or _PORTS[parts.scheme]
    except ValueError:
        pass
    # The URL is not shown, as it may hold a password.
    raise ConfigError(f"the URL of {what} is malformed; write it as SCHEME://HOST:PORT")


async def _connect(host: str, port: int) -> Connection:
    """Tries a name's addresses side by side, so that a silent one does not hide the others."""
    loop = asyncio.get_running_loop()
    if _address(host):
        return (await loop.create_connection(Connection, host, port))[1]
    from aiohappyeyeballs import start_connection  # uvloop lacks asyncio's happy_eyeballs_delay

    addresses = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    sock = await start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
    return (await loop.create_connection(Connection, sock=sock))[1]


async def _secured(outer: Connection, tls: ssl.SSLContext, name: str) -> Connection:
    inner = Connection()
    inner.socket = outer.socket  # for a handshake that fails
    inner.wire = outer.wire or outer.socket
    try:
        inner.socket = await asyncio.get_running_loop().start_tls(
            outer.socket, inner, tls, server_hostname=name
        )
    except BaseException:
        outer.close()
        raise
    outer.hand_over()
    return inner


class Dialer:
    def __init__(self, config: Config) -> None:
        server, self._host, self._port = _split(config.server, "the API server")
        self._config = config
        self._name = (config.tls_server_name or self._host).removesuffix(".")  # as RFC 6066 and Go do
        self.authority = server.netloc.rpartition("@")[2]
        self.prefix = self.server_path = server.path.rstrip("/")
        self.where = f"{server.scheme}://{self.authority}{self.prefix}"
        self._scheme, self._origin = server.scheme, f"{server.scheme}://{self.authority}"
        self.headers = b""
        self._proxy_headers = b""
        url = config.proxy_url or proxy_from_environment(server.scheme, self._host, self._port)
        self._proxy = _split(url, "the proxy") if url else None
        if self._proxy is None:
            return
        proxy, host, port = self._proxy
        if proxy.username:
            pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}".encode()
            self._proxy_headers = b"Proxy-Authorization: Basic " + base64.b64encode(pair) + b"\r\n"
        if server.scheme == "http" and proxy.scheme.startswith("http"):  # relayed, not tunnelled
            self.prefix, self.headers = self.where, self._proxy_headers
        self.where += f" (through the proxy {host}:{port})"

    def target_for(self, location: str, target: str) -> str | None:
        """The request target for a redirect from `target`, or None if that leads to another server."""
        try:
            url = urlsplit(urljoin(urljoin(self._origin, target), location))
            if (url.scheme, url.hostname) != (self._scheme, self._host):
                return None
            if (_PORTS[url.scheme] if url.port is None else url.port) != self._port:
                return None
        except ValueError:
            return None
        path = quote((url.path or "/") + f"?{url.query}" * bool(url.query), safe=string.punctuation)
        return path if target.startswith("/") else self._origin + path

    async def dial(self, tls: ssl.SSLContext | None) -> Connection:
        if self._proxy is None:
            made = await _connect(self._host, self._port)
        elif self._proxy[0].scheme.startswith("socks"):
            sock = await self._through_socks(*self._proxy)
            _, made = await asyncio.get_running_loop().create_connection(Connection, sock=sock)
        else:
            proxy, host, port = self._proxy
            outer = self._proxy_tls if proxy.scheme == "https" else None
            made = await _connect(host, port)
            if outer is not None:
                made = await _secured(made, outer, host.removesuffix("."))
            if tls is not None:
                await self._tunnel(made)
        if tls is not None:
            made = await _secured(made, tls, self._name)
        made.tls = tls
        if raw := made.socket.get_extra_info("socket"):
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return made

    @cached_property
    def _proxy_tls(self) -> ssl.SSLContext:
        """kubectl checks an https proxy against the cluster's authority, and most tools the system's."""
        context = tls_context(contents(self._config.authority), None, insecure=self._config.insecure)
        context.load_default_certs()
        return context

    async def _through_socks(self, proxy: SplitResult, host: str, port: int) -> socket.socket:
        from python_socks import ProxyError, ProxyType
        from python_socks.async_.asyncio import Proxy

        user, password = (unquote(part) if part else None for part in (proxy.username, proxy.password))
        try:
            sock: socket.socket = await Proxy(
                ProxyType.SOCKS5, host, port, user, password, rdns=True
            ).connect(self._host, self._port)
        except (ProxyError, EOFError) as error:
            raise ConnectionError(f"the proxy refused: {error}") from None
        return sock

    async def _tunnel(self, outer: Connection) -> None:
        target = (f"[{self._host}]" if ":" in self._host else self._host).encode() + b":%d" % self._port
        try:
            request = b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (target, target, self._proxy_headers)
            await outer.ask(request, CONNECT_SECONDS, streaming=True)
            while not outer.status and outer.failure is None:
                await outer.progress()
            if outer.status != 200:
                raise outer.failure or ConnectionError(f"the proxy answered HTTP {outer.status}")
        except BaseException:
            outer.close()
            raise
