"""Each way to log in, against the real server, which says whom it took us for."""

import asyncio
import json
import shutil
import time
import traceback
from types import SimpleNamespace

import pytest
import uvloop

from setpoint import ApiError, Client, ObjectMeta
from setpoint._client import config as pod
from setpoint._client import credentials, exec_plugin
from setpoint._client.errors import Unreachable
from setpoint.kinds.core_v1 import ServiceAccount
from setpoint.testing._certificates import Authority
from tests.production.proxy import write_kubeconfig

V1 = "client.authentication.k8s.io/v1"


async def identity(client):
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return json.loads(await client._api.send("POST", path, json.dumps(review).encode()))["status"]["userInfo"]


async def who(client):
    return (await identity(client))["username"].rpartition(":")[2]


@pytest.fixture
def connect(cluster, tmp_path):
    def make(user, **settings):
        server = {"server": f"https://127.0.0.1:{cluster._port}"}
        server["certificate-authority"] = str(cluster._authority.certificate)
        return Client(kubeconfig=write_kubeconfig(tmp_path / "config", {**server, **settings}, user))

    return make


@pytest.fixture
def token_of(client, namespace):
    async def issue(name):
        await client.create(ServiceAccount(metadata=ObjectMeta(name=name, namespace=namespace)))
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return json.loads(await client._api.send("POST", path, b"{}"))["status"]["token"]

    return issue


@pytest.fixture
def later(monkeypatch):
    """Moves the clock of the credentials on by so many seconds."""
    clock = SimpleNamespace(ahead=0)
    clock.time, clock.monotonic = (
        (lambda: time.time() + clock.ahead),
        (lambda: time.monotonic() + clock.ahead),
    )
    for module in ("credentials", "transport"):
        monkeypatch.setattr(f"setpoint._client.{module}.time", clock)
    return lambda seconds: setattr(clock, "ahead", clock.ahead + seconds)


class Plugin:
    """A script that prints what the test last gave it, and notes each run."""

    def __init__(self, folder):
        self._folder, script = folder, folder / "login"
        script.write_text(
            f'#!/bin/sh\ncd "{folder}"\necho "$1 $OWN $INHERITED $KUBERNETES_EXEC_INFO" >> runs\n'
            "echo 'visit the login page' >&2\n. ./before\ncat reply\n"
        )
        script.chmod(0o700)
        self.spec = {"apiVersion": V1, "command": "./login", "interactiveMode": "IfAvailable"}

    def gives(self, reply=None, before="", **status):
        (self._folder / "before").write_text(before)
        (self._folder / "reply").write_text(reply or json.dumps({"apiVersion": V1, "status": status}))

    @property
    def runs(self):
        return (self._folder / "runs").read_text().splitlines()


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


async def test_a_token_file_is_read_again_each_minute(connect, token_of, tmp_path, later):
    file = tmp_path / "token"
    file.write_text("\ufeff" + await token_of("old") + "\r\n")
    async with connect({"tokenFile": "token"}) as client:
        assert await who(client) == "old"
        file.write_text("")  # halfway through a rotation
        later(60)
        assert await who(client) == "old"
        file.write_text(await token_of("new"))
        later(1)
        assert await who(client) == "new"


@pytest.mark.parametrize("watching", [False, True])
async def test_a_401_has_the_token_file_read_at_once(connect, token_of, tmp_path, watching):
    (tmp_path / "token").write_text("expired")
    async with connect({"tokenFile": "token"}) as client:
        with pytest.raises(ApiError, match="did not accept the credentials"):
            await (anext(client._api.transport.stream("/api", 30)) if watching else who(client))
        (tmp_path / "token").write_text(await token_of("new"))
        if watching:
            assert [lines async for lines in client._api.transport.stream("/api", 30)]
        assert await who(client) == "new"


async def test_a_pod_uses_its_mounted_token(cluster, token_of, tmp_path, monkeypatch):
    monkeypatch.setattr(pod, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster._port))
    (tmp_path / "token").write_text(await token_of("mounted"))
    shutil.copy(cluster._authority.certificate, tmp_path / "ca.crt")
    async with Client() as client:
        assert await who(client) == "mounted"


async def test_certificate_files_rotate(connect, cluster, tmp_path, later):
    old, new = (cluster._authority.issue(name, name) for name in ("old", "new"))
    files = {"client-certificate": shutil.copy(old[0], tmp_path), "client-key": shutil.copy(old[1], tmp_path)}
    async with connect(files) as client:
        assert await who(client) == "old"
        shutil.copy(new[0], files["client-certificate"])  # the key is still the old one
        later(60)
        assert await who(client) == "old"
        shutil.copy(new[1], files["client-key"])
        later(1)
        assert await who(client) == "new"  # so not on the pooled connection


async def test_the_authority_file_rotates(connect, cluster, token_of, tmp_path):
    file = Authority(tmp_path, "former").certificate
    async with connect({"token": await token_of("me")}, **{"certificate-authority": str(file)}) as client:
        with pytest.raises(Unreachable, match="its certificate is not trusted"):
            await who(client)
        file.write_bytes(cluster._authority.certificate.read_bytes().replace(b"\n", b"\r\n"))
        assert await who(client) == "me"


async def test_tls_server_name_and_insecure(connect, token_of):
    user = {"token": await token_of("me")}
    async with connect(user, **{"tls-server-name": "localhost"}) as client:
        assert await who(client) == "me"
    async with connect(user, **{"tls-server-name": "wrong.example.test"}) as client:
        with pytest.raises(Unreachable, match=r"not valid for 'wrong.example.test'.*tls-server-name"):
            await who(client)
    async with connect(user, **{"certificate-authority": None, "insecure-skip-tls-verify": True}) as client:
        assert await who(client) == "me"


async def test_impersonation(connect, cluster):
    admin = dict(zip(("client-certificate", "client-key"), map(str, cluster._admin), strict=True))
    extra = {"example.test/team": ["a", "b"]}
    async with connect(
        {**admin, "as": "zoë", "as-uid": "7", "as-groups": ["x", "y"], "as-user-extra": extra}
    ) as client:
        groups = ["x", "y", "system:authenticated"]
        assert await identity(client) == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}


@pytest.mark.parametrize("loop", [asyncio, uvloop], ids=["asyncio", "uvloop"])
async def test_a_plugin_runs_once_with_its_environment(connect, plugin, token_of, monkeypatch, capfd, loop):
    async def many():
        async with connect({"exec": spec}) as client:
            return await asyncio.gather(*(who(client) for _ in range(10)))

    monkeypatch.setenv("INHERITED", "inherited")
    plugin.gives(token=await token_of("me"))
    spec = {
        **plugin.spec,
        "args": ["argument"],
        "env": [{"name": "OWN", "value": "own"}],
        "provideClusterInfo": True,
    }
    assert await asyncio.to_thread(loop.run, many()) == ["me"] * 10
    [run] = plugin.runs
    *words, info = run.split(" ", 3)
    assert words == ["argument", "own", "inherited"]
    info = json.loads(info)
    assert (info["apiVersion"], info["kind"], info["spec"]["interactive"]) == (V1, "ExecCredential", False)
    assert info["spec"]["cluster"].keys() == {"server", "certificate-authority-data"}
    assert "visit the login page" in capfd.readouterr().err


async def test_a_plugins_grant_lasts_until_it_expires(connect, plugin, token_of, later):
    expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 900))
    plugin.gives(token=await token_of("old"), expirationTimestamp=expiry)
    async with connect({"exec": plugin.spec}) as client:
        assert await who(client) == "old"
        plugin.gives(token=await token_of("new"))
        for seconds, name in ((800, "old"), (100, "new"), (100_000, "new")):
            later(seconds)
            assert await who(client) == name
    assert len(plugin.runs) == 2


async def test_many_401s_run_the_plugin_once(connect, plugin, token_of):
    plugin.gives(token="revoked")
    async with connect({"exec": plugin.spec}) as client:
        held = client._api.transport._credentials
        await held.refresh()
        revoked = held.edition
        plugin.gives(token=await token_of("new"))
        assert await asyncio.gather(*(who(client) for _ in range(10))) == ["new"] * 10
        held.refused(revoked)  # a straggler's answer, after the plugin has run
        assert await who(client) == "new"
    assert len(plugin.runs) == 2


async def test_a_plugin_may_give_certificates(connect, plugin, cluster, later):
    async with connect({"exec": plugin.spec}) as client:
        for name in ("old", "new"):
            certificate, key = (file.read_text() for file in cluster._authority.issue(name, name))
            expired = "2020-01-01T00:00:00Z"
            plugin.gives(clientCertificateData=certificate, clientKeyData=key, expirationTimestamp=expired)
            later(1)
            assert await who(client) == name


async def test_a_failing_plugin_is_not_run_by_every_request(connect, plugin, token_of, later, monkeypatch):
    monkeypatch.setattr(credentials, "_PLUGIN_PAUSE", 1000)
    plugin.gives(before="exit 3")
    async with connect({"exec": plugin.spec}) as client:
        errors = await asyncio.gather(*(who(client) for _ in range(10)), return_exceptions=True)
        assert all("exited with 3" in str(error) for error in errors) and len(plugin.runs) == 1
        plugin.gives(token=await token_of("me"))
        later(1000)
        assert await who(client) == "me"


SECRET = "hunter2-hunter2"


@pytest.mark.parametrize(
    ("spec", "reply", "said"),
    [
        ({"command": "no-such-login", "installHint": "get it from IT"}, {}, "get it from IT"),
        ({"interactiveMode": "Always"}, {}, "needs a terminal"),
        ({}, {"reply": f"token: {SECRET}"}, "did not print an ExecCredential"),
        ({}, {"token": SECRET, "expirationTimestamp": SECRET}, "did not print an ExecCredential"),
        ({"apiVersion": V1 + "beta1"}, {"token": SECRET}, "make the two agree"),
        ({}, {}, "neither a token nor a certificate"),
        ({}, {"clientKeyData": SECRET}, "only one of a certificate and its key"),
        ({}, {"clientKeyData": SECRET, "clientCertificateData": SECRET}, "not a matching PEM pair"),
        ({}, {"token": f"{SECRET}\r\nHost: other"}, "line break"),
        ({}, {"before": "exec sleep 1000"}, "gave no answer"),
    ],
)
async def test_a_plugins_mistakes_are_named_and_show_no_credentials(
    connect, plugin, monkeypatch, spec, reply, said
):
    if said == "gave no answer":
        monkeypatch.setattr(exec_plugin, "_TIMEOUT", 0.1)
    plugin.gives(**reply)
    async with connect({"exec": {**plugin.spec, **spec}}) as client:
        with pytest.raises(Unreachable, match=said) as raised:
            await who(client)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
