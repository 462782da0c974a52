"""Finds, merges and checks kubeconfig files as kubectl does."""

import base64
import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from setpoint._client.config import Config, ExecPlugin, Pem, in_cluster
from setpoint._client.credentials import contents
from setpoint._client.errors import ConfigError
from setpoint._model.errors import UsageError
from setpoint._yaml.documents import MAX_DEPTH
from setpoint._yaml.text import text_of

_EXEC_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_LOCAL = ("certificate-authority", "client-certificate", "client-key", "tokenFile", "exec", "auth-provider")
_MAX_BYTES = 1 << 20
_TYPE_NAMES = {str: "text, so quote it", bool: "true or false", list: "a list", dict: "a mapping"}


class _Section:
    """A mapping in a kubeconfig, which knows its place for error messages. Values are never quoted."""

    def __init__(self, file: Path, place: str, data: object) -> None:
        self.file, self.place = file, place
        if not isinstance(data, dict | None):
            raise self.error("must be a mapping")
        self.data: dict[str, Any] = data or {}

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.file}: {self.place} {problem}")

    def get(self, key: str, expected: type = str) -> Any:
        value = self.data.get(key)
        if value is not None and not isinstance(value, expected):
            raise self.error(f"has a wrong {key}: it must be {_TYPE_NAMES[expected]}")
        return value or expected()

    def items(self, key: str) -> list["_Section"]:
        return [_Section(self.file, f"{key}[{at}]", item) for at, item in enumerate(self.get(key, list))]

    def path(self, key: str) -> Path | None:
        return self.file.parent / self.get(key) if self.get(key) else None

    def pem(self, key: str) -> Pem | None:
        inline, path = self.get(f"{key}-data"), self.path(key)
        if inline and path:
            raise self.error(f"has both {key} and {key}-data; remove one")
        if path and not os.path.isfile(path):
            raise self.error(f"has {key} {path}, which does not exist; correct the path")
        try:
            return base64.b64decode("".join(inline.split()), validate=True) if inline else path
        except ValueError:
            raise self.error(f"has {key}-data that is not base64; encode the PEM file again") from None


def _read(file: Path) -> _Section:
    try:
        return _parse(file.read_bytes(), file.absolute(), str(file))
    except OSError as error:
        raise ConfigError(f"cannot read the kubeconfig {file}: {error.strerror}; check the path") from None


def _parse(raw: bytes, path: Path, file: str) -> _Section:
    try:
        text = text_of(raw)
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not text; name a kubeconfig in YAML or JSON") from None
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        from setpoint._yaml.reading import yaml_values  # slow to import, and JSON needs none

        try:
            data = next(filter(None, yaml_values(text, "", MAX_DEPTH)), None)
        except UsageError as error:
            # Only the place: the rest of the message may quote a token.
            line = re.search(r"line \d+", str(error))
            where = f" at {line[0]}" if line else ""
            twice = " (a key stands twice)" if "stands twice" in str(error) else ""
            raise ConfigError(f"{file} is not valid YAML or JSON{where}{twice}; mend the file") from None
    return _Section(path, "the top level", data)


def load_config(explicit: str | os.PathLike[str] | None = None, context: str | None = None) -> Config:
    listed = os.environ.get("KUBECONFIG")
    # Not pathlib's home() and exists(): they raise for a pod's user with no home, or with someone else's.
    paths = listed.split(os.pathsep) if listed else [os.path.expanduser("~/.kube/config")]
    wanted = [Path(path) for path in paths if path]
    files = [_read(Path(explicit))] if explicit else [_read(path) for path in wanted if os.path.exists(path)]
    chosen = context or next(filter(None, (file.get("current-context") for file in files)), None)
    if not chosen and not explicit and (pod := in_cluster()):
        return pod
    if not files:
        raise ConfigError(
            f"no kubeconfig at {', '.join(map(str, wanted))}, and this is not a pod; "
            "set KUBECONFIG, pass --kubeconfig, or start a local cluster with `setpoint cluster`"
        )
    return _config(*_entries(files, chosen))


def config_from(raw: bytes, *, trusted: bool) -> Config:
    """From a kubeconfig's content alone. Nothing of this process's own configuration fills its gaps."""
    if len(raw) > _MAX_BYTES:
        raise ConfigError(f"the kubeconfig is over the limit of {_MAX_BYTES >> 20} MiB")
    file = _parse(raw, Path("the kubeconfig"), "the kubeconfig")
    contexts = file.items("contexts")
    chosen = file.get("current-context") or (contexts[0].get("name") if len(contexts) == 1 else None)
    cluster, user, namespace = _entries([file], chosen)
    for section in () if trusted else (cluster, user):
        if key := next((each for each in _LOCAL if section.data.get(each)), None):
            raise section.error(
                f"has {key}, which would use this machine's files or commands; embed the credentials, "
                "or pass trusted=True if only administrators can write this kubeconfig"
            )
    return _config(cluster, user, namespace)


def _entries(files: list[_Section], chosen: str | None) -> tuple[_Section, _Section, str]:
    """The cluster, user and namespace of a context. The first file to define a name wins it."""
    named: dict[tuple[str, str], _Section] = {}
    for file in files:
        for sort in ("cluster", "user", "context"):
            for item in file.items(f"{sort}s"):
                name = item.get("name")
                named.setdefault((sort, name), _Section(file.file, f"{sort} {name!r}", item.data.get(sort)))
    source = ", ".join(str(file.file) for file in files)

    def find(sort: str, name: str | None) -> _Section:
        if name and (sort, name) in named:
            return named[sort, name]
        known = ", ".join(sorted(other for kind, other in named if kind == sort)) or "none"
        problem = f"no {sort} {name!r}" if name else f"no {sort} chosen"
        cure = "choose one with --context" if sort == "context" else f"correct the context's {sort}"
        raise ConfigError(f"{source} has {problem}; {cure} (it has: {known})")

    selected = find("context", chosen)
    cluster = find("cluster", selected.get("cluster"))
    user = find("user", selected.get("user")) if selected.get("user") else _Section(selected.file, "", None)
    return cluster, user, selected.get("namespace") or "default"


def _config(cluster: _Section, user: _Section, namespace: str) -> Config:
    server = cluster.get("server").strip()
    if not server:
        raise cluster.error("has no server; add `server: https://HOST:PORT`")
    authority, insecure = cluster.pem("certificate-authority"), cluster.get("insecure-skip-tls-verify", bool)
    if authority and insecure:
        raise cluster.error("has both a certificate authority and insecure-skip-tls-verify; remove one")
    certificate, key = user.pem("client-certificate"), user.pem("client-key")
    if bool(certificate) != bool(key):
        raise user.error("needs both client-certificate and client-key; add the missing one")
    if "://" not in server:
        server = f"{'https' if authority or certificate or insecure else 'http'}://{server}"
    scheme, _, rest = server.partition("://")
    server = f"{scheme.lower()}://{rest}"
    if not server.startswith(("http://", "https://")):
        raise cluster.error("has a server that is neither https:// nor http://; correct it")
    common: dict[str, Any] = {
        "server": server,
        "namespace": namespace,
        "proxy_url": cluster.get("proxy-url") or None,
        "compress": not cluster.data.get("disable-compression"),
    }
    if server.startswith("http://"):
        return Config(**common, impersonation=_impersonation(user))  # credentials never travel in the clear
    token, token_file = user.get("token").strip() or None, user.path("tokenFile")
    basic = (user.get("username"), user.get("password")) if user.get("username") else None
    if provider := user.get("auth-provider", dict):
        settings = _Section(user.file, user.place, provider.get("config"))
        token = token or (settings.get("id-token") if provider.get("name") == "oidc" else None)
        if not token:
            raise user.error("uses an auth-provider, which Kubernetes has retired; use its exec plugin")
    static = token or token_file or basic or certificate
    return Config(
        **common,
        authority=authority,
        insecure=insecure,
        tls_server_name=cluster.get("tls-server-name") or None,
        certificate=certificate,
        key=key,
        token=token,
        token_file=token_file,
        basic=basic,
        plugin=_plugin(cluster, user) if user.get("exec", dict) and not static else None,
        impersonation=_impersonation(user),
    )


def _impersonation(user: _Section) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", str(group)) for group in user.get("as-groups", list)]
    extras = _Section(user.file, f"{user.place}'s as-user-extra", user.get("as-user-extra", dict))
    for key in extras.data:
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", str(v)) for v in extras.get(key, list)]
    headers = [(name, value) for name, value in headers if value]
    if headers and not user.get("as"):
        raise user.error("impersonates a UID, groups or extras but no user; add `as`")
    return headers


def _plugin(cluster: _Section, user: _Section) -> ExecPlugin:
    spec = _Section(user.file, f"{user.place}'s exec", user.get("exec", dict))
    command, version, mode = spec.get("command"), spec.get("apiVersion"), spec.get("interactiveMode")
    if not command:
        raise spec.error("has no command; add one")
    if version not in _EXEC_VERSIONS:
        raise spec.error(f"needs apiVersion {' or '.join(_EXEC_VERSIONS)}")
    if mode not in ("Never", "IfAvailable", "Always") and (mode or version == _EXEC_VERSIONS[0]):
        raise spec.error("needs interactiveMode: Never, IfAvailable or Always")
    return ExecPlugin(
        api_version=version,
        command=str(spec.path("command")) if os.sep in command else command,
        args=tuple(map(str, spec.get("args", list))),
        env={item.get("name"): str(item.data.get("value", "")) for item in spec.items("env")},
        interactive_mode=mode or "IfAvailable",
        install_hint=spec.get("installHint"),
        cluster_info=_cluster_info(cluster) if spec.get("provideClusterInfo", bool) else None,
    )


def _cluster_info(cluster: _Section) -> dict[str, Any]:
    shared = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
    info = {key: cluster.data[key] for key in shared if cluster.data.get(key)}
    if authority := cluster.pem("certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(contents(authority) or b"").decode()
    for extension in cluster.items("extensions"):
        if extension.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.data.get("extension")
    return info
