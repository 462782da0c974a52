"""`setpoint init`."""

import argparse
import json
import keyword
import re
import shlex
import sys
from collections.abc import Sequence
from importlib import metadata, resources
from pathlib import Path
from urllib.parse import quote, urlsplit

from setpoint._model.errors import UsageError

_FILES = {
    "README.md": "README.md",
    "pyproject.toml": "pyproject.toml",
    "Dockerfile": "Dockerfile",
    ".dockerignore": "dockerignore",
    ".gitignore": "gitignore",
    "greeting.yaml": "greeting.yaml",
    "{{package}}/api.py": "api.py",
    "{{package}}/controller.py": "controller.py",
    "tests/test_controller.py": "test_controller.py",
}
_LONGEST_NAME = 40  # the operator's and a controller's name share the 63 characters of a finalizer
_IN_USE = ("setpoint", "msgspec", "pytest", "uvloop", "httptools", "platformdirs", "cryptography", "pip")
_FOLDERS_IN_USE = ("test", "tests", "wheels", "yaml")


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="setpoint init", description="Lay out a small working operator, with a test and a Dockerfile."
    )
    parser.add_argument("name", metavar="NAME", help="the folder to make, which names the operator")
    parser.add_argument(
        "--source", help="the URL or path of setpoint to depend on; default: where this one came from"
    )
    options = parser.parse_args(arguments)
    folder = Path(options.name)
    files = _files(_checked(folder.resolve().name), _given(options.source) if options.source else _origin())
    try:
        if taken := [
            str(folder / path) for path in files if (folder / path).is_symlink() or (folder / path).exists()
        ]:
            raise UsageError(f"{taken[0]} exists, and nothing was written; choose another NAME")
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
    print(f"Wrote {folder}. Next:\n\n  cd {shlex.quote(str(folder))}")
    print("  python3 -m venv .venv && . .venv/bin/activate\n  pip install -e '.[test]'\n  pytest")
    package = next(path for path in files if path.endswith("/controller.py")).partition("/")[0]
    print(f"  setpoint dev {package}.controller:operator --apply greeting.yaml")
    return 0


def _checked(name: str) -> str:
    """The name as Kubernetes can take it."""
    plain = name.lower().replace("_", "-")
    if len(plain) > _LONGEST_NAME or not re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", plain):
        raise UsageError(
            f"{name!r} cannot name an operator; use up to {_LONGEST_NAME} letters, digits and dashes, "
            "beginning with a letter"
        )
    if plain in _IN_USE:
        raise UsageError(f"{name} is the name of a package that the project needs; try {plain}-operator")
    return plain


def _files(name: str, source: str) -> dict[str, str]:
    package = name.replace("-", "_")
    if keyword.iskeyword(package) or package in sys.stdlib_module_names or package in _FOLDERS_IN_USE:
        package += "_operator"
    values = {
        "name": name,
        "package": package,
        "source": source,
        "quoted_requirement": shlex.quote(f"setpoint @ {source}"),
    }

    def fill(text: str) -> str:
        return re.sub(r"\{\{(\w+)\}\}", lambda found: values[found[1]], text)

    templates = resources.files("setpoint._codegen") / "project"
    files = {fill(path): fill((templates / f"{each}.in").read_text("utf-8")) for path, each in _FILES.items()}
    return {**files, f"{package}/__init__.py": ""}


def _given(source: str) -> str:
    if "://" in source:
        return _shareable(source)
    if not Path(source).exists():
        raise UsageError(f"--source {source} is neither a URL nor a path; name setpoint's checkout or wheel")
    return Path(source).resolve().as_uri()


def _origin() -> str:
    """Where this setpoint was installed from, as the installer noted it (PEP 610)."""
    try:
        noted = json.loads(metadata.distribution("setpoint").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        noted = {}
    if "url" not in noted:
        raise UsageError(
            "cannot tell where setpoint was installed from, and it is on no public index; "
            "pass --source with its git URL (git+https://...), its checkout or its wheel"
        )
    url: str = noted["url"]
    if vcs := noted.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if "subdirectory" in noted:
        url += f"#subdirectory={noted['subdirectory']}"
    return _shareable(url)


def _shareable(url: str) -> str:
    """Fit to commit: without a password or token, and with nothing that would end a string."""
    user, at, _ = urlsplit(url).netloc.rpartition("@")
    is_login_name = urlsplit(url).scheme.endswith("ssh") and ":" not in user
    if at and not is_login_name:
        url = url.replace(f"{user}@", "", 1)
    url = url.replace("+file:///", "+file://localhost/", 1)  # older pips refuse a git URL with no host
    return quote(url, safe="%/:@+#=&?~[]")
