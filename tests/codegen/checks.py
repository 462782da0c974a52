"""What generated source must pass."""

import subprocess
import sys
import types
from pathlib import Path

from setpoint import Resource

ROOT = Path(__file__).parents[2]


def load(source, monkeypatch):
    module = types.ModuleType("generated")
    monkeypatch.setitem(sys.modules, "generated", module)
    exec(compile(source, "generated.py", "exec"), vars(module))
    return module


def kinds_in(module):
    classes = [each for each in vars(module).values() if isinstance(each, type)]
    return [each for each in classes if issubclass(each, Resource) and each is not Resource]


def check_with_tools(folder):
    """ruff as it comes and as this project sets it, and mypy --strict."""
    for command in (
        ["ruff", "check", "--no-cache", "--isolated", "--extend-select=E,F,W,I", "."],
        ["ruff", "format", "--no-cache", "--isolated", "--diff", "."],
        ["ruff", "check", "--no-cache", f"--config={ROOT / 'pyproject.toml'}", "--ignore=I", "."],
        ["mypy", "--strict", f"--cache-dir={folder.parent / 'mypy'}", "."],
    ):
        done = subprocess.run([sys.executable, "-m", *command], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[:4000] + done.stderr


def crd(properties, *, kind="Widget", group="models.example.test", versions=None, **root):
    schema = {"openAPIV3Schema": {"type": "object", "properties": properties, **root}}
    plural = f"{kind.lower()}s"
    versions = versions or {"v1": {"storage": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": name, "served": True, "storage": False, "schema": schema, **more}
                for name, more in versions.items()
            ],
        },
    }


def obj(properties, **more):
    return {"type": "object", "properties": properties, **more}
