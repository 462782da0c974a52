"""A real etcd and kube-apiserver on loopback, thrown away afterwards."""

import base64
import http.client
import json
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

from setpoint._client.client import Client
from setpoint.testing import _binaries
from setpoint.testing._binaries import ClusterError

_START_SECONDS = 180.0


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class LocalCluster:
    """A control plane with no nodes: `with LocalCluster() as cluster`.

    `controller_manager=True` adds garbage collection and namespace removal. `apiserver_flags` are
    passed to kube-apiserver.
    """

    kubeconfig: Path
    """An administrator's kubeconfig, readable only by you."""

    def __init__(self, *, controller_manager: bool = False, apiserver_flags: Sequence[str] = ()) -> None:
        self._controller_manager = controller_manager
        self._apiserver_flags = tuple(apiserver_flags)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def client(self) -> Client:
        """A new administrator's client."""
        return Client(kubeconfig=self.kubeconfig)

    def __enter__(self) -> Self:
        extra = ["kube-controller-manager"] if self._controller_manager else []
        self._programs = {name: _binaries.find(name) for name in ["etcd", "kube-apiserver", *extra]}
        self._folder = Path(tempfile.mkdtemp(prefix="setpoint-cluster-"))
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("_reaper.py")), str(self._folder)],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        try:
            self._make_credentials()
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            for name in reversed(list(self._processes)):
                self._kill(name)
        finally:
            self._reaper.communicate()

    def _make_credentials(self) -> None:
        try:
            from setpoint.testing._certificates import Authority, write_key
        except ImportError:
            raise ClusterError(
                "a local cluster needs cryptography; install setpoint's `cluster` extra"
            ) from None
        self._authority = Authority(self._folder)
        self._serving = self._authority.issue("apiserver", "kube-apiserver")
        self._admin = self._authority.issue("admin", "admin", ("system:masters",))
        # etcd has an authority of its own, or any user of the cluster could go round the API server.
        self._etcd_authority = Authority(self._folder, "etcd-ca")
        self._etcd_identity = self._etcd_authority.issue("etcd", "etcd")
        write_key(self._folder / "accounts.key")

    def _start(self) -> None:
        for attempts_left in (2, 1, 0):
            self._port, self._etcd_port, peer_port = _free_ports(3)
            try:
                self._start_etcd(peer_port)
                self._start_apiserver()
                break
            except ClusterError as error:
                if not attempts_left or "address already in use" not in str(error):
                    raise
                for name in list(self._processes):  # someone took a port before we could
                    self._kill(name)
        self.kubeconfig = self._write_kubeconfig("admin", self._admin)
        if self._controller_manager:
            self._restart_controller_manager()

    def _restart_controller_manager(self) -> None:
        """Its garbage collector looks for new kinds as it starts, and after that only every 30 s."""
        if "kube-controller-manager" in self._processes:
            self._kill("kube-controller-manager")
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--controllers=garbagecollector,namespace",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
        )

    def _start_etcd(self, peer_port: int) -> None:
        clients, peers = f"https://127.0.0.1:{self._etcd_port}", f"https://127.0.0.1:{peer_port}"
        certificate, key = self._etcd_identity
        tls = [f"cert-file={certificate}", f"key-file={key}", "client-cert-auth"]
        tls.append(f"trusted-ca-file={self._etcd_authority.certificate}")
        self._spawn(
            "etcd",
            f"--data-dir={self._folder}/etcd-{peer_port}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
            *(f"--{side}{flag}" for side in ("", "peer-") for flag in tls),
        )

    def _start_apiserver(self) -> None:
        self._spawn(
            "kube-apiserver",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # which would refuse a loopback address
            f"--secure-port={self._port}",
            f"--cert-dir={self._folder}",
            f"--tls-cert-file={self._serving[0]}",
            f"--tls-private-key-file={self._serving[1]}",
            f"--client-ca-file={self._authority.certificate}",
            f"--etcd-servers=https://127.0.0.1:{self._etcd_port}",
            f"--etcd-cafile={self._etcd_authority.certificate}",
            f"--etcd-certfile={self._etcd_identity[0]}",
            f"--etcd-keyfile={self._etcd_identity[1]}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._folder}/accounts.key",
            f"--service-account-signing-key-file={self._folder}/accounts.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--disable-admission-plugins=ServiceAccount",  # nothing here makes default accounts
            *self._apiserver_flags,
        )
        deadline = time.monotonic() + _START_SECONDS
        while not (self._answers("/readyz") and self._answers("/api/v1/namespaces/default")):
            ended = [name for name, process in self._processes.items() if process.poll() is not None]
            if ended or time.monotonic() > deadline:
                name = ended[0] if ended else "kube-apiserver"
                lines = (self._folder / f"{name}.log").read_text(errors="replace").splitlines()
                raise ClusterError(
                    f"{self._programs[name]} did not start. It said:\n" + "\n".join(lines[-8:])
                )
            time.sleep(0.1)

    def _answers(self, path: str) -> bool:
        tls = ssl.create_default_context(cafile=self._authority.certificate)
        tls.load_cert_chain(*self._admin)
        try:
            with closing(
                http.client.HTTPSConnection("127.0.0.1", self._port, timeout=2, context=tls)
            ) as server:
                server.request("GET", path)
                return server.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False

    def _kubeconfig_for(self, user: str, groups: tuple[str, ...] = ()) -> Path:
        """A kubeconfig for someone with only the rights that RBAC grants."""
        file = "user-" + user.replace(":", "-")
        return self._write_kubeconfig(file, self._authority.issue(file, user, groups))

    def _write_kubeconfig(self, file: str, identity: tuple[Path, Path]) -> Path:
        from setpoint.testing._certificates import write_private

        authority, certificate, key = (
            base64.b64encode(path.read_bytes()).decode() for path in (self._authority.certificate, *identity)
        )
        cluster = {"server": f"https://127.0.0.1:{self._port}", "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": file}}],
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [
                {"name": file, "user": {"client-certificate-data": certificate, "client-key-data": key}}
            ],
        }
        return write_private(self._folder / f"{file}.kubeconfig", json.dumps(config, indent=2).encode())

    def _spawn(self, name: str, *flags: str) -> None:
        with open(self._folder / f"{name}.log", "wb") as output:
            try:
                # Its own session, so that Ctrl-C reaches only us and we can stop things in order.
                process = subprocess.Popen(
                    [self._programs[name], *flags],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise ClusterError(
                    f"cannot run {self._programs[name]}: {error.strerror}; replace it"
                ) from None
        self._processes[name] = process
        self._tell_reaper(f"+{process.pid}")

    def _kill(self, name: str) -> None:
        process = self._processes.pop(name)
        process.kill()  # there is no data to save
        process.wait()
        self._tell_reaper(f"-{process.pid}")

    def _tell_reaper(self, line: str) -> None:
        assert self._reaper.stdin is not None
        self._reaper.stdin.write(f"{line}\n".encode())
