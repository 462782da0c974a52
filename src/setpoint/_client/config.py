"""Where the API server is and who we are, and how that is found inside a pod."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from setpoint._client.errors import ConfigError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

Pem = bytes | Path
"""Given inline, or in a file that may be rotated."""


class _Unshown(Struct, frozen=True):
    """A Struct's own repr would show the credentials."""

    __repr__ = object.__repr__
    __rich_repr__ = None  # type: ignore[assignment]


class ExecPlugin(_Unshown, frozen=True):
    api_version: str
    command: str
    args: tuple[str, ...]
    env: Mapping[str, str]
    interactive_mode: str
    install_hint: str
    cluster_info: Mapping[str, Any] | None


class Config(_Unshown, frozen=True):
    server: str
    namespace: str = "default"
    authority: Pem | None = None
    insecure: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = None
    compress: bool = True
    certificate: Pem | None = None
    key: Pem | None = None
    token: str | None = None
    token_file: Path | None = None
    basic: tuple[str, str] | None = None
    plugin: ExecPlugin | None = None
    impersonation: list[tuple[str, str]] = []


def in_cluster() -> Config | None:
    """The pod's own configuration, or None outside a pod."""
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port):
        return None
    if not (SERVICE_ACCOUNT / "token").exists():
        raise ConfigError(
            f"this looks like a pod, but {SERVICE_ACCOUNT}/token is missing; "
            "set automountServiceAccountToken: true, or pass --kubeconfig"
        )
    mounted = SERVICE_ACCOUNT / "namespace"
    namespace = os.environ.get("POD_NAMESPACE") or (mounted.read_text().strip() if mounted.exists() else "")
    return Config(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        namespace=namespace or "default",
        authority=SERVICE_ACCOUNT / "ca.crt",
        token_file=SERVICE_ACCOUNT / "token",
    )
