"""`setpoint init`."""

import json
import os
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
import yaml

from setpoint._cli.main import main
from tests.codegen.checks import check_with_tools


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def installed_from(monkeypatch, noted):
    class Distribution:
        def read_text(self, name):
            return noted and json.dumps(noted)

    monkeypatch.setattr(metadata, "distribution", lambda name: Distribution())


def requirements(folder):
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    return project["dependencies"] + project["optional-dependencies"]["test"]


@pytest.mark.slow
def test_the_project_passes_its_own_test(tmp_path):
    assert main(["init", "my-greeter"]) == 0
    folder = tmp_path / "my-greeter"
    assert not [file for file in folder.rglob("*") if file.is_file() and "{{" in file.read_text()]
    assert 'CMD ["setpoint", "run", "my_greeter.controller:operator"]' in (folder / "Dockerfile").read_text()
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}

    def run(*command):
        done = subprocess.run(
            [sys.executable, "-m", *command], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "1 passed" in run("pytest", "-q")
    check_with_tools(folder)
    text = run("setpoint", "manifests", "my_greeter.controller:operator", "--deploy-image=a")
    (crd,) = (each for each in yaml.safe_load_all(text) if each["kind"] == "CustomResourceDefinition")
    assert (
        yaml.safe_load((folder / "greeting.yaml").read_text())["apiVersion"]
        == f"{crd['spec']['group']}/v1alpha1"
    )


GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}}


@pytest.mark.parametrize(
    ("noted", "source"),
    [
        ({"url": "file:///my%20code/setpoint", "dir_info": {"editable": True}}, "file:///my%20code/setpoint"),
        (
            {"url": "file:///setpoint-1-py3-none-any.whl", "archive_info": {}},
            "file:///setpoint-1-py3-none-any.whl",
        ),
        ({"url": "ssh://git@example.test/a.git", **GIT}, "git+ssh://git@example.test/a.git@abc123"),
        ({"url": "https://me:token@example.test/a", **GIT}, "git+https://example.test/a@abc123"),
        ({"url": "file:///a", "subdirectory": "b", **GIT}, "git+file://localhost/a@abc123#subdirectory=b"),
        ({"url": 'file:///a"b'}, "file:///a%22b"),
    ],
)
def test_it_depends_on_where_setpoint_came_from(tmp_path, monkeypatch, noted, source):
    installed_from(monkeypatch, noted)
    assert main(["init", "a"]) == 0
    assert requirements(tmp_path / "a") == [f"setpoint @ {source}", f"setpoint[testing] @ {source}"]


def test_it_never_falls_back_on_the_bare_name(tmp_path, monkeypatch, capsys):
    installed_from(monkeypatch, None)
    assert main(["init", "a"]) == 1
    assert main(["init", "a", "--source", "setpoint"]) == 1
    assert capsys.readouterr().err.count("--source") == 2 and not (tmp_path / "a").exists()
    assert main(["init", "a", "--source", "."]) == 0
    assert requirements(tmp_path / "a")[0] == f"setpoint @ {tmp_path.as_uri()}"


@pytest.mark.parametrize(("name", "package"), [("operator", "operator_operator"), ("deep/My_App", "my_app")])
def test_the_package_can_be_imported(tmp_path, name, package):
    assert main(["init", name]) == 0
    assert (tmp_path / name / package / "controller.py").is_file()


@pytest.mark.parametrize("name", ["1st", "a b", "a-", "x" * 41, "setpoint"])
def test_a_bad_name_is_refused(tmp_path, capsys, name):
    assert main(["init", name]) == 1
    assert name in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_nothing_is_overwritten(tmp_path, capsys):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "Dockerfile").write_text("mine")
    assert main(["init", "a"]) == 1
    assert "Dockerfile exists" in capsys.readouterr().err
    assert [file.read_text() for file in (tmp_path / "a").iterdir()] == ["mine"]
