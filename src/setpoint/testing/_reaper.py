"""Run as a script beside a local cluster, to clear it away even if its owner is killed outright.

It reads `+PID` and `-PID` lines. When the pipe closes, it ends those still listed and removes the folder.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress


def main(folder: str) -> None:
    running: set[int] = set()
    for line in sys.stdin:
        (running.add if line[0] == "+" else running.discard)(int(line[1:]))
    for pid in running:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    if running:
        time.sleep(0.2)  # so that nothing writes into the folder as it goes
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
