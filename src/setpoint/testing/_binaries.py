"""Finds the real programs that tests and demos run against, installing them once if need be."""

import asyncio
import fcntl
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from setpoint._model.errors import SetpointError

KUBERNETES = "1.34"


class ClusterError(SetpointError):
    """The local cluster, or a program that runs beside it, cannot be had."""


class Bundle(NamedTuple):
    """Packages of conda-forge that are installed together, into a folder of the user's cache."""

    title: str
    packages: tuple[str, ...]
    by_hand: str
    """What to do instead of installing them."""
    refuses_root: bool = False
    """If so, root installs it where the user that it then runs as can read it."""

    def prefix(self) -> Path:
        from platformdirs import site_cache_path, user_cache_path

        cache = site_cache_path if self.refuses_root and os.geteuid() == 0 else user_cache_path
        return cache("setpoint") / self.title.lower().replace(" ", "-")


CONTROL_PLANE = Bundle(
    f"Kubernetes {KUBERNETES}",
    (f"kubernetes-server {KUBERNETES}.*", f"kubernetes-client {KUBERNETES}.*", "etcd"),
    "put etcd and kube-apiserver on PATH, or in a folder named by KUBEBUILDER_ASSETS",
)
HELM = Bundle("Helm 3", ("kubernetes-helm 3.*",), "put helm on PATH")
POSTGRES = Bundle("PostgreSQL", ("postgresql >=15",), "put postgres on PATH", refuses_root=True)


def look_for(program: str, bundle: Bundle = CONTROL_PLANE) -> Path | None:
    """In KUBEBUILDER_ASSETS, then on PATH, then among what was installed earlier."""
    places = [os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH")]
    if (bundle.prefix() / "complete").exists():
        places.append(str(bundle.prefix() / "bin"))
    found = shutil.which(program, path=os.pathsep.join(filter(None, places)))
    return Path(found).absolute() if found else None


def find(program: str, bundle: Bundle = CONTROL_PLANE) -> Path:
    """As `look_for`, but installs the bundle if the program is nowhere."""
    if look_for(program, bundle) is None:
        _install(program, bundle)
    found = look_for(program, bundle)
    if found is None:
        raise ClusterError(
            f"{program} is missing from {bundle.prefix()}; delete that folder, or {bundle.by_hand}"
        )
    return found


def _install(program: str, bundle: Bundle) -> None:
    try:
        import rattler
    except ImportError:
        raise ClusterError(
            f"{program} was not found; install setpoint's `cluster` extra, which fetches it, "
            f"or {bundle.by_hand}"
        ) from None
    prefix = bundle.prefix()

    async def fetch() -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], bundle.packages, virtual_packages=system)
        await rattler.install(records, prefix, show_progress=True)

    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with open(prefix.parent / "install.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # parallel test workers all arrive here at once
            if not (prefix / "complete").exists():
                print(f"Installing {bundle.title} from conda-forge into {prefix}, once.", file=sys.stderr)
                with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
                    thread.submit(asyncio.run, fetch()).result()
                (prefix / "complete").touch()
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ClusterError(
            f"{program} was not found, and installing it from conda-forge failed ({reason}); "
            f"check the network, or {bundle.by_hand}"
        ) from None
