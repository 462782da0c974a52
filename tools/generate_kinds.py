"""Rewrites src/setpoint/kinds from what the local cluster's API server says of itself."""

import asyncio
import subprocess
import sys
from pathlib import Path

from setpoint._codegen.builtin import modules_for
from setpoint._codegen.server import stable_groups
from setpoint.testing import LocalCluster

FOLDER = Path(__file__).resolve().parents[1] / "src" / "setpoint" / "kinds"


async def generate(cluster: LocalCluster) -> dict[str, str]:
    async with cluster.client() as client:
        modules = modules_for(await stable_groups(client))
    return {name: formatted(source) for name, source in modules.items()}


def formatted(source: str) -> str:
    compact = "--config=format.skip-magic-trailing-comma=true"
    command = [sys.executable, "-m", "ruff", "format", "--quiet", compact, "-"]
    return subprocess.check_output(command, input=source, cwd=FOLDER, encoding="utf-8")


def main() -> None:
    with LocalCluster() as cluster:
        modules = asyncio.run(generate(cluster))
    for file in FOLDER.glob("*_v*.py"):
        if file.stem not in modules:
            file.unlink()
    for name, source in modules.items():
        (FOLDER / f"{name}.py").write_text(source, encoding="utf-8")
    print(f"wrote {len(modules)} modules to {FOLDER}")


if __name__ == "__main__":
    main()
