"""What the canary's Pods run: it answers on each port, and says which one was reached."""

import logging
import ssl
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from aiohttp import web

from setpoint.operators.ingress.canary import BODY, PORT_HEADER

log = logging.getLogger("setpoint.ingress.canary")

_VERSIONS = {
    "VersionTLS10": ssl.TLSVersion.TLSv1_2,  # Python serves nothing older
    "VersionTLS11": ssl.TLSVersion.TLSv1_2,
    "VersionTLS12": ssl.TLSVersion.TLSv1_2,
    "VersionTLS13": ssl.TLSVersion.TLSv1_3,
}
# By preference. Every client has the first, also under FIPS.
_CURVES = {"secp256r1": "prime256v1", "X25519": "X25519", "secp384r1": "secp384r1", "secp521r1": "secp521r1"}


def tls_context(env: Mapping[str, str]) -> ssl.SSLContext:
    """From the variables that the DaemonSet sets. Raises `ValueError`, naming the one at fault."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(env["TLS_CERT"], env["TLS_KEY"], password="")
    except (KeyError, OSError) as error:
        raise ValueError(
            f"TLS_CERT and TLS_KEY must name a certificate and its key, in PEM: {error}"
        ) from None
    version = env.get("TLS_MIN_VERSION") or "VersionTLS12"
    if version not in _VERSIONS:
        raise ValueError(f"TLS_MIN_VERSION is {version!r}; use one of {', '.join(_VERSIONS)}")
    context.minimum_version = _VERSIONS[version]
    if ciphers := env.get("TLS_CIPHERS"):
        _limit_ciphers(context, ciphers.split(","))
    if groups := env.get("TLS_GROUPS"):
        curve = next((name for group, name in _CURVES.items() if group in groups.split(",")), None)
        if curve is None:
            raise ValueError(f"TLS_GROUPS is {groups!r}; add one of {', '.join(_CURVES)}")
        context.set_ecdh_curve(curve)  # Python can name only one
    return context


def _limit_ciphers(context: ssl.SSLContext, ciphers: list[str]) -> None:
    if older := [each for each in ciphers if not each.startswith("TLS_")]:
        try:
            context.set_ciphers(":".join(older))
        except ssl.SSLError:
            raise ValueError(f"TLS_CIPHERS has none that OpenSSL knows: {','.join(older)}") from None
    else:
        context.minimum_version = ssl.TLSVersion.TLSv1_3
    suites = [each["name"] for each in context.get_ciphers() if each["protocol"] == "TLSv1.3"]
    if extra := [each for each in suites if each not in ciphers]:
        log.warning("TLS_CIPHERS leaves out %s, but Python cannot turn TLS 1.3 suites off", ", ".join(extra))


async def _answer(request: web.BaseRequest) -> web.Response:
    address = request.get_extra_info("sockname")
    return web.Response(text=f"{BODY}\n", headers={PORT_HEADER: str(address[1])} if address else {})


@asynccontextmanager
async def serving(
    host: str | None, ports: Iterable[int], context: ssl.SSLContext
) -> AsyncIterator[list[int]]:
    """Yields the ports that were bound. With no `host`, on every address."""
    runner = web.ServerRunner(web.Server(_answer, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        for port in ports:
            await web.TCPSite(runner, host, port, ssl_context=context).start()
        yield list(dict.fromkeys(address[1] for address in runner.addresses))
    finally:
        await runner.cleanup()
