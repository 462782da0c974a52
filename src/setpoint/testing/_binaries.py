"""Finds etcd and the Kubernetes programs, installing them once if need be."""

import asyncio
import fcntl
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setpoint._model.errors import SetpointError

KUBERNETES = "1.34"
_PACKAGES = [f"kubernetes-server {KUBERNETES}.*", f"kubernetes-client {KUBERNETES}.*", "etcd"]
_BY_HAND = "put etcd and kube-apiserver on PATH, or in a folder named by KUBEBUILDER_ASSETS"


class ClusterError(SetpointError):
    """The local cluster cannot be had."""


def _prefix() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("setpoint") / f"kubernetes-{KUBERNETES}"


def look_for(program: str) -> Path | None:
    """In KUBEBUILDER_ASSETS, then on PATH, then among what was installed earlier."""
    places = [os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH")]
    if (_prefix() / "complete").exists():
        places.append(str(_prefix() / "bin"))
    found = shutil.which(program, path=os.pathsep.join(filter(None, places)))
    return Path(found).absolute() if found else None


def find(program: str) -> Path:
    if look_for(program) is None:
        _install(program)
    found = look_for(program)
    if found is None:
        raise ClusterError(f"{program} is missing from {_prefix()}; delete that folder, or {_BY_HAND}")
    return found


def _install(program: str) -> None:
    try:
        import rattler
    except ImportError:
        raise ClusterError(
            f"{program} was not found; install setpoint's `cluster` extra, which fetches it, or {_BY_HAND}"
        ) from None
    prefix = _prefix()

    async def fetch() -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], _PACKAGES, virtual_packages=system)
        await rattler.install(records, prefix, show_progress=True)

    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with open(prefix.parent / "install.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # parallel test workers all arrive here at once
            if not (prefix / "complete").exists():
                print(
                    f"Installing Kubernetes {KUBERNETES} from conda-forge into {prefix}, once.",
                    file=sys.stderr,
                )
                with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
                    thread.submit(asyncio.run, fetch()).result()
                (prefix / "complete").touch()
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ClusterError(
            f"{program} was not found, and installing it from conda-forge failed ({reason}); "
            f"check the network, or {_BY_HAND}"
        ) from None
