"""Runs a kubeconfig's credential plugin."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from datetime import datetime

import msgspec

from setpoint._client.config import ExecPlugin
from setpoint._client.errors import Unreachable

_TIMEOUT = 120.0  # long enough to log in through a browser


class Grant(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Reply(msgspec.Struct, rename="camel"):
    api_version: str = ""
    status: Grant | None = None


async def run_plugin(plugin: ExecPlugin) -> Grant:
    name = f"the credential plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not interactive:
        raise Unreachable(f"{name} needs a terminal; run in one, or change its interactiveMode")
    spec = {"interactive": interactive, **({"cluster": plugin.cluster_info} if plugin.cluster_info else {})}
    info = json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}, default=str)
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env={**os.environ, **plugin.env, "KUBERNETES_EXEC_INFO": info},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        cure = plugin.install_hint.strip() or "install it, or correct the kubeconfig's exec command"
        raise Unreachable(f"cannot run {name}: {error.strerror}; {cure}") from None
    try:
        async with asyncio.timeout(_TIMEOUT):
            output, _ = await process.communicate()
    except TimeoutError:
        raise Unreachable(f"{name} gave no answer in {_TIMEOUT:.0f} s; run it by hand to see why") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError, TimeoutError):
                process.kill()
                await asyncio.wait_for(process.wait(), 0.1)  # a child of its own may keep the pipe open
    if process.returncode:
        raise Unreachable(f"{name} exited with {process.returncode}; see its output above, and log in again")
    try:
        reply = msgspec.json.decode(output, type=_Reply)
    except ValueError:
        raise Unreachable(f"{name} did not print an ExecCredential; run it by hand to see why") from None
    if reply.api_version != plugin.api_version:
        raise Unreachable(
            f"{name} answered in {reply.api_version or 'no apiVersion'}, but the kubeconfig asks for "
            f"{plugin.api_version}; make the two agree"
        )
    grant = reply.status or Grant()
    if bool(grant.client_certificate_data) != bool(grant.client_key_data):
        raise Unreachable(f"{name} gave only one of a certificate and its key; it must give both")
    if not (grant.token or grant.client_certificate_data):
        raise Unreachable(f"{name} gave neither a token nor a certificate; log in again")
    return grant
