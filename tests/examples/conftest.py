import pytest

from setpoint._cli.main import main
from tests.codegen.checks import ROOT
from tests.codegen.installed import Installed


@pytest.fixture
def install(cluster, client, capsys, monkeypatch):
    """Applies what `setpoint manifests` prints. Each test gets an account and roles of its own."""
    monkeypatch.chdir(ROOT)

    def install(target, home, *flags):
        capsys.readouterr()
        given = ["--deploy-image=example.test/operator:1", f"--deploy-namespace={home}-system", *flags]
        assert main(["manifests", target, *given]) == 0
        return Installed(cluster, capsys.readouterr().out).authorized(client)

    return install
