"""Finding, merging and checking kubeconfigs, with no server."""

import base64
import json
import os
import random
import traceback

import pytest
import yaml

from setpoint._client import config as pod
from setpoint._client.dialer import Dialer, proxy_from_environment
from setpoint._client.errors import ConfigError
from setpoint._client.kubeconfig import load_config
from tests.production.proxy import write_kubeconfig

SERVER = {"server": "https://127.0.0.1:6443"}
PLUGIN = {"apiVersion": "client.authentication.k8s.io/v1", "command": "login", "interactiveMode": "Never"}
TEXT = """\
apiVersion: v1
kind: Config
current-context: prod
contexts:
- name: prod
  context: {cluster: prod, user: zoë, namespace: shop}
clusters:
- name: prod
  cluster:
    server: https://127.0.0.1:6443
    certificate-authority-data: |
      Y2VydGlm
      aWNhdGU=
users:
- name: zoë
  user:
    token: hunter2-hunter2
preferences: {}
"""


@pytest.fixture(autouse=True)
def nowhere(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(pod, "SERVICE_ACCOUNT", tmp_path / "account")
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("KUBE", "POD_")):
            monkeypatch.delenv(name)


@pytest.fixture
def load(tmp_path):
    return lambda cluster=SERVER, **user: load_config(write_kubeconfig(tmp_path / "config", cluster, user))


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


FORMS = {
    "as it is": TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "BOM": "\ufeff" + TEXT,
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "markers": f"# production\n---\n{TEXT}...\n",
    "JSON": json.dumps(yaml.safe_load(TEXT)),
    "JSON, BOM, tabs, CRLF": "\ufeff" + json.dumps(yaml.safe_load(TEXT), indent="\t").replace("\n", "\r\n"),
    "names that Python would take for a date and a number": TEXT.replace("prod", "2030-01-01").replace(
        "zoë", "1:30"
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(tmp_path, form):
    expected = pod.Config("https://127.0.0.1:6443", "shop", b"certificate", token="hunter2-hunter2")
    assert load_config(write(tmp_path / "config", FORMS[form])) == expected


def test_the_order_of_places(tmp_path, monkeypatch):
    def named(path, namespace):
        return write(tmp_path / path, TEXT.replace("shop", namespace))

    with pytest.raises(ConfigError, match=r"no kubeconfig at .*\.kube/config"):
        load_config()
    named(".kube/config", "home")
    assert load_config().namespace == "home"
    listed = [
        "",
        str(tmp_path / "missing"),
        str(write(tmp_path / "empty", "")),
        str(named("listed", "listed")),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(listed))
    assert load_config().namespace == "listed"
    assert load_config(named("explicit", "explicit")).namespace == "explicit"
    with pytest.raises(ConfigError, match=r"cannot read the kubeconfig .*missing"):
        load_config(tmp_path / "missing")
    write(tmp_path / "empty", "{[")
    with pytest.raises(ConfigError, match="empty is not valid"):
        load_config()


def test_the_first_definition_wins_whole_and_paths_follow_their_file(tmp_path, monkeypatch):
    first = write(tmp_path / "one/config", "users: [{name: zoë, user: {tokenFile: secrets/token}}]")
    other = "contexts: [{name: other, context: {cluster: prod}}]\ncurrent-context: other"
    files = [first, write(tmp_path / "two/config", TEXT), write(tmp_path / "three/config", other)]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    config = load_config()
    assert (config.namespace, config.token, config.token_file) == (
        "shop",
        None,
        tmp_path / "one/secrets/token",
    )
    assert load_config(context="other").namespace == "default"
    with pytest.raises(ConfigError, match=r"no context 'typo'.*it has: other, prod"):
        load_config(context="typo")


def test_a_plugins_command_is_a_path_only_if_it_has_a_separator(load, tmp_path):
    assert load(exec=PLUGIN).plugin.command == "login"
    assert load(exec={**PLUGIN, "command": "bin/login"}).plugin.command == str(tmp_path / "bin/login")
    assert load(exec=PLUGIN, token="static").plugin is None


def test_a_server_with_no_scheme_and_one_without_tls(load):
    assert load({"server": "127.0.0.1:1", "insecure-skip-tls-verify": True}).server == "https://127.0.0.1:1"
    plain = load({"server": "127.0.0.1:1"}, token="secret", exec=PLUGIN)
    assert (plain.server, plain.token, plain.plugin) == ("http://127.0.0.1:1", None, None)


@pytest.mark.parametrize(
    ("cluster", "user", "said"),
    [
        ({}, {}, "cluster 'test' has no server"),
        ({"server": "ftp://host"}, {}, "neither https:// nor http://"),
        ({**SERVER, "certificate-authority": "a", "certificate-authority-data": "YQ=="}, {}, "has both"),
        ({**SERVER, "certificate-authority-data": "YQ==", "insecure-skip-tls-verify": True}, {}, "has both"),
        ({**SERVER, "certificate-authority": "gone.crt"}, {}, "gone.crt, which does not exist"),
        ({**SERVER, "insecure-skip-tls-verify": "false"}, {}, "must be true or false"),
        (SERVER, {"client-key-data": "YQ=="}, "needs both client-certificate and client-key"),
        (SERVER, {"client-key-data": "-----BEGIN"}, "not base64"),
        (SERVER, {"token": 12345}, "wrong token: it must be text"),
        (SERVER, {"as-groups": ["admins"]}, "add `as`"),
        (SERVER, {"auth-provider": {"name": "gcp"}}, "use its exec plugin"),
        (SERVER, {"exec": {**PLUGIN, "interactiveMode": None}}, "needs interactiveMode"),
        (
            SERVER,
            {"exec": {**PLUGIN, "apiVersion": "client.authentication.k8s.io/v1alpha1"}},
            "needs apiVersion",
        ),
    ],
)
def test_mistakes_name_the_file_and_the_field(load, tmp_path, cluster, user, said):
    with pytest.raises(ConfigError) as raised:
        load(cluster, **user)
    assert said in str(raised.value) and str(tmp_path / "config") in str(raised.value)


def test_no_damage_gives_a_crash_or_shows_the_token(tmp_path):
    chance, refused = random.Random(1), 0
    damage = [*"\"'{}[]:,&*!|>%@`\t\n\0", ": ", "- ", "\ufeff", "\n  token: hunter2-hunter2\n", " null", " 1"]
    for _ in range(300):
        text = chance.choice([TEXT, FORMS["JSON"]])
        at = chance.choice([chance.randrange(len(text)), text.index("hunter2")])
        path = write(
            tmp_path / "config", text[:at] + chance.choice(damage) + text[at + chance.randrange(2) :]
        )
        try:
            config = load_config(path)
            shown = repr(config) + Dialer(config).where
        except ConfigError as error:
            shown, refused = "".join(traceback.format_exception(error)), refused + 1
        assert "unter2" not in shown
    assert 50 < refused < 300


@pytest.mark.parametrize(
    ("host", "server"), [("127.0.0.1", "https://127.0.0.1:443"), ("::1", "https://[::1]:443")]
)
def test_inside_a_pod(tmp_path, monkeypatch, host, server):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    with pytest.raises(ConfigError, match="automountServiceAccountToken"):
        load_config()
    token = write(tmp_path / "account/token", "token")
    assert load_config() == pod.Config(server, "default", tmp_path / "account/ca.crt", token_file=token)
    write(tmp_path / "account/namespace", "mounted\n")
    assert load_config().namespace == "mounted"
    monkeypatch.setenv("POD_NAMESPACE", "given")
    assert load_config().namespace == "given"
    write(tmp_path / ".kube/config", TEXT)
    assert load_config().namespace == "shop"


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_proxied"),
    [
        ("", "api.example.test", True),
        ("", "localhost", False),
        ("", "127.0.0.2", False),
        ("", "::1", False),
        ("*", "api.example.test", False),
        ("other, EXAMPLE.test", "api.example.test", False),
        ("ample.test", "api.example.test", True),
        (".example.test", "example.test", True),
        ("*.example.test", "api.example.test", False),
        ("example.test:443", "example.test", False),
        ("example.test:6443", "example.test", True),
        ("192.0.2.0/24", "192.0.2.9", False),
        ("192.0.2.0/29", "192.0.2.9", True),
        ("192.0.2.0/24,2001:db8::/32", "2001:db8::1", False),
        ("[2001:db8::1]:443", "2001:db8::1", False),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, host, is_proxied):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_from_environment("https", host, 443) == ("127.0.0.1:3128" if is_proxied else None)
    assert proxy_from_environment("http", host, 80) is None


def test_proxy_url_beats_the_environment_and_its_password_never_shows(load, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:1")
    cluster = {"server": "https://you:hunter2@api.example.test"}
    assert Dialer(load(cluster)).where == "https://api.example.test (through the proxy 127.0.0.1:1)"
    assert Dialer(load({**cluster, "proxy-url": "socks5://127.0.0.1:2"})).where.endswith("127.0.0.1:2)")
    with pytest.raises(ConfigError) as raised:
        Dialer(load({**cluster, "proxy-url": "http://me:hunter2@127.0.0.1:port"}))
    assert "hunter2" not in "".join(traceback.format_exception_only(raised.value))


def test_a_plugin_can_ask_for_the_clusters_details(load, tmp_path):
    write(tmp_path / "ca.crt", "authority")
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": 7}}
    cluster = {**SERVER, "certificate-authority": "ca.crt", "extensions": [extension]}
    assert load(cluster, exec=PLUGIN).plugin.cluster_info is None
    assert load(cluster, exec={**PLUGIN, "provideClusterInfo": True}).plugin.cluster_info == {
        **SERVER,
        "certificate-authority-data": base64.b64encode(b"authority").decode(),
        "config": {"audience": 7},
    }
