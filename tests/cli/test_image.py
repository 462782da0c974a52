"""The repository's Dockerfile, with no container engine: its steps run with a folder standing in for `/`."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
STEPS = re.findall(r"^(COPY|RUN) (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""), re.M)
STARTED = {
    "bin/karmada-scheduler": [],
    "addon": ["manager"],
    "usr/bin/ingress-operator": ["start"],
    "manager": [],
}


def test_every_program_has_its_path_and_every_extra_exists():
    commands = " ".join(command for _, command in STEPS)
    links = dict(re.findall(r"ln -s /opt/setpoint/bin/(\S+) /(\S+)", commands))
    assert set(links.values()) == set(STARTED)
    assert set(links) >= set(PROJECT["scripts"]) - {"setpoint"}
    assert set(re.search(r"'\.\[(.*)\]'", commands)[1].split(",")) <= set(PROJECT["optional-dependencies"])


@pytest.mark.skipif("SETPOINT_IMAGE" not in os.environ, reason="it installs packages; set SETPOINT_IMAGE=1")
def test_each_program_starts_from_its_installers_path(tmp_path):
    for folder in ("build", "bin", "usr/bin"):
        (tmp_path / folder).mkdir(parents=True)
    for verb, step in STEPS:
        if verb == "RUN":
            command = re.sub(r"(?<!\S)/", f"{tmp_path}/", step).replace("python ", f"{sys.executable} ")
            subprocess.run(command, shell=True, check=True, cwd=tmp_path / "build")
        elif not step.startswith("--from"):
            for name in step.split()[:-1]:
                copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
                copy(ROOT / name, tmp_path / "build" / name)
    shutil.rmtree(tmp_path / "build")
    installed = [path for path in STARTED if (tmp_path / path).exists()]
    assert len(installed) == len(PROJECT["scripts"]) - 1
    for path in installed:
        done = subprocess.run([tmp_path / path, *STARTED[path], "--help"], capture_output=True, text=True)
        assert (done.returncode, "usage:" in done.stdout) == (0, True), done.stderr
