"""The time from a save to the new code's first pass, under `setpoint dev`: `python -m benchmarks.dev`."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SAVES, PAUSE_SECONDS = 9, 4
SETPOINT = [sys.executable, "-m", "setpoint"]


def main(folder: Path) -> None:
    subprocess.run([*SETPOINT, "init", folder], check=True, stdout=subprocess.DEVNULL)
    code = folder / "hello/controller.py"
    original, seconds = code.read_text(), []
    command = [*SETPOINT, "dev", "hello.controller:operator", "--apply", "greeting.yaml"]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as dev:

        def wait_for(words: str) -> None:
            assert dev.stdout is not None and any(words in line for line in dev.stdout)

        try:
            wait_for("applied Greeting")
            for save in range(SAVES):
                time.sleep(PAUSE_SECONDS)
                began = time.monotonic()
                says = f"    print('pass of save {save}', flush=True)\n    await ctx.set_status("
                code.write_text(original.replace("    await ctx.set_status(", says))
                wait_for(f"pass of save {save}")
                seconds.append(time.monotonic() - began)
        finally:
            dev.terminate()
    print(f"median {statistics.median(seconds):.2f} s, from {min(seconds):.2f} to {max(seconds):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as parent:
        main(Path(parent) / "hello")
