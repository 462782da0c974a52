"""Ends the process on time, whatever a pass does to the event loop."""

import asyncio
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from setpoint._model.printable import logger_named

log = logger_named("setpoint")

SIGNALS = (signal.SIGTERM, signal.SIGINT)
EXIT_SECONDS = 4.6


def exit_now(status: int, why: str) -> NoReturn:
    def last_words() -> None:
        log.log(logging.ERROR if status else logging.WARNING, why)
        sys.stdout.flush()

    # Whatever is stuck may hold the log's lock, or be a full pipe.
    speaker = threading.Thread(target=last_words, daemon=True)
    speaker.start()
    speaker.join(0.1)
    os._exit(status)


def _leave_signals_alone() -> None:
    """A signal to a forked worker, as from `Pool.terminate`, must end that worker and not us."""
    signal.set_wakeup_fd(-1)
    for number in SIGNALS:
        signal.signal(number, signal.SIG_DFL)


class Stopper:
    """A signal calls `stop` on the loop, and starts a countdown that needs no help from the loop."""

    def __init__(self) -> None:
        self.status = 0
        self._signalled = False

    def listen(self, stop: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()

        def heard(number: int, frame: object) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(stop)
            if not self._signalled:
                self._signalled = True
                # For a call that keeps the GIL from our thread but lets handlers run, as `re` does.
                signal.signal(signal.SIGALRM, lambda *_: self._give_up())
                signal.setitimer(signal.ITIMER_REAL, EXIT_SECONDS)

        for number in SIGNALS:
            signal.signal(number, heard)
        # A handler waits for a C call to return, but the wake-up byte is written at once.
        reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        loops_own = signal.set_wakeup_fd(self._writer.fileno())
        os.register_at_fork(after_in_child=_leave_signals_alone)
        threading.Thread(
            target=self._wait, args=(reader, loops_own), name="setpoint-stop", daemon=True
        ).start()

    def fail(self) -> None:
        """The run is over. Tasks and threads that will not end get a second."""
        self.status = 1
        timer = threading.Timer(1.0, self._give_up)
        timer.daemon = True
        timer.start()

    def close(self) -> None:
        """Python drops its handlers as it exits, and a late signal would then change the status."""
        for number in SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)

    def _wait(self, reader: socket.socket, loops_own: int) -> None:
        while numbers := reader.recv(64):
            with suppress(OSError):
                os.write(loops_own, numbers)  # the operator's own signal handlers still work
            if any(number in SIGNALS for number in numbers):
                time.sleep(EXIT_SECONDS)
                self._give_up()

    def _give_up(self) -> NoReturn:
        exit_now(self.status, "exiting without waiting for a pass or thread that does not end")
