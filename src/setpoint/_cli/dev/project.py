"""The code that `setpoint dev` runs: which files are part of it, and its own kubeconfig path and port."""

import fcntl
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from setpoint._cli import target
from setpoint._model.errors import UsageError
from setpoint._spec.options import HostPort

_PORTS = range(20000, 30000)  # below those that the kernel hands out


class Project:
    """Making one imports none of the code, which may be broken."""

    def __init__(self, name: str) -> None:
        source, _ = target.split(name)
        code = Path(source).resolve() if source.endswith(".py") else _top_module(source)
        if not code.exists():
            raise UsageError(f"there is no file {source}; check the path")
        folder, here = code if code.is_dir() else code.parent, Path.cwd()
        while (folder.parent / "__init__.py").exists() and folder != folder.parent:
            folder = folder.parent
        self._package = folder if (folder / "__init__.py").exists() else None
        self.root = here if self._package and folder.is_relative_to(here) else folder
        self._digest = sha256(os.fsencode(f"{code} {source if code.is_dir() else ''}")).hexdigest()[:8]

    def has(self, path: Path) -> bool:
        """Python under the root, and any file of the package, such as a template."""
        if "site-packages" in path.relative_to(self.root).parts or path.is_dir():
            return False
        in_package = self._package is not None and path.is_relative_to(self._package)
        return path.suffix == ".py" or (in_package and path.suffix not in ("", ".log", ".out"))

    def address(self, asked: HostPort | None) -> HostPort:
        """A free one. Each restart uses it again, and so does the next `setpoint dev`, if it can."""
        own = HostPort("127.0.0.1", _PORTS[int(self._digest, 16) % len(_PORTS)])
        try:
            return _tried(asked or own)
        except OSError as error:
            if asked is not None:
                raise UsageError(
                    f"cannot listen on {asked}: {error.strerror}; give --http another address"
                ) from None
            return _tried(own._replace(port=0))

    @contextmanager
    def kubeconfig_link(self) -> Iterator[Path]:
        """A path that is the same in each run. As a link, it leaves no credentials behind after a kill."""
        folder = user_cache_path("setpoint") / "dev" / f"{self.root.name}-{self._digest}"
        folder.mkdir(parents=True, exist_ok=True)
        link, lock = folder / "kubeconfig", os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"another `setpoint dev` runs this operator, on {link}; stop that first"
            ) from None
        try:
            link.unlink(missing_ok=True)
            yield link
        finally:
            link.unlink(missing_ok=True)
            if not any(folder.iterdir()):
                folder.rmdir()
            os.close(lock)


def _top_module(name: str) -> Path:
    """The file or folder of a dotted name's first part."""
    sys.path.append(str(Path.cwd()))
    spec = find_spec(name.partition(".")[0])
    places = spec and [*(spec.submodule_search_locations or ()), *filter(None, [spec.origin])]
    if not places:
        raise UsageError(f"there is no module {name}; install it, or run from the folder that holds it")
    return Path(places[0]).resolve()


def _tried(address: HostPort) -> HostPort:
    with socket.create_server(
        address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET
    ) as free:
        return address._replace(port=free.getsockname()[1])
