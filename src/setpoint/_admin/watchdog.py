"""Notices, from another thread, that the event loop has stopped turning, and finds who holds it."""

import asyncio
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, Self
from weakref import WeakKeyDictionary

from setpoint._admin.view import OperatorView
from setpoint._cache.lists import ListQuery
from setpoint._cache.topics import Topic
from setpoint._controller.controller import Controller
from setpoint._model.printable import logger_named
from setpoint._reconcile.keys import KeyState

log = logger_named("setpoint")

BLOCKED_SECONDS = 1.0
_TICK = 0.5

_PACKAGE = Path(__file__).parents[1]


class Watchdog:
    """Use as `with`, on the loop. `while_blocked` is called from the watchdog's thread at each tick."""

    def __init__(self, operator: OperatorView, while_blocked: Callable[[], None] = lambda: None) -> None:
        self.blocked: tuple[float, str] | None = None  # since when, and by whom
        self._while_blocked = while_blocked
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._by_worker = {each.spec.manager: each for each in operator.controllers}
        self._started_by: WeakKeyDictionary[asyncio.Future[Any], Controller] = WeakKeyDictionary()
        self._turned = time.monotonic()
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        if self._loop.get_task_factory() is None:
            self._loop.set_task_factory(self._make_task)
        threading.Thread(target=self._run, name="setpoint-watchdog", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        if self._loop.get_task_factory() == self._make_task:
            self._loop.set_task_factory(None)

    def _make_task(self, loop: asyncio.AbstractEventLoop, coro: Any, **options: Any) -> "asyncio.Task[Any]":
        """A task that a pass starts has none of the pass's frames, so note whose it is."""
        task = asyncio.Task(coro, loop=loop, **options)
        if owner := self._owner_of_task():
            self._started_by[task] = owner
        return task

    def _owner_of_task(self) -> Controller | None:
        task = asyncio.current_task(self._loop)
        return None if task is None else self._by_worker.get(task.get_name()) or self._started_by.get(task)

    def _turn(self) -> None:
        self._turned = time.monotonic()

    def _run(self) -> None:
        asked = 0.0
        while True:
            before, worked = time.monotonic(), time.process_time()
            if self._turned >= asked:
                asked = before
                with suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._turn)
            if self._stop.wait(_TICK):
                return
            now = time.monotonic()
            if now - before > _TICK + BLOCKED_SECONDS:
                # We did not run either: the process was stopped, or one call held the GIL all along.
                if time.process_time() - worked < (now - before) / 10:
                    log.warning("the whole process stood still for %.1f s", now - before - _TICK)
                    asked = 0.0
                else:
                    self._report(before)
            elif self._turned >= asked:
                if self.blocked is not None:
                    log.warning("the event loop turns again, after %.1f s", self._turned - self.blocked[0])
                    self.blocked = None
            elif now - asked >= BLOCKED_SECONDS:
                self._report(asked)
                self._while_blocked()

    def _report(self, since: float) -> None:
        frame = sys._current_frames().get(self._thread)
        if self.blocked is not None or frame is None:
            return
        stack = list(traceback.walk_stack(frame))  # innermost first
        owner = self._owner_of_task()
        names = [owner.name] if owner else _readers_in(frame for frame, _ in stack)
        code = next(((f.f_code, n) for f, n in stack if _is_authors(f.f_code.co_filename)), None)
        who = f"the controller {' or '.join(names)}" if names else "code outside any pass"
        where, line = code or (frame.f_code, frame.f_lineno)
        self.blocked = since, f"{who}, in {where.co_name} at {where.co_filename}:{line}"
        log.warning(
            "the event loop has been blocked for %.1f s by %s; move slow calls into asyncio.to_thread",
            time.monotonic() - since,
            self.blocked[1],
            extra={"setpoint": {"controller": names[0]} if len(names) == 1 else {}},
        )


def _is_authors(file: str) -> bool:
    import sysconfig  # slow to import

    if file.startswith((str(_PACKAGE / "operators"), str(_PACKAGE / "_demo"))):
        return True
    private, installed = str(_PACKAGE / "_"), map(sysconfig.get_path, ("stdlib", "purelib", "scripts"))
    return not file.startswith((private, *installed, "<"))


def _readers_in(frames: Iterable[FrameType]) -> list[str]:
    """A view, `wake_on` or `priority` also runs outside any pass, when the watch brings a change."""
    for frame in frames:
        held = frame.f_locals.get("self")
        if isinstance(held, Controller):
            return [held.name]
        if isinstance(held, (Topic, ListQuery)):
            topics: list[Topic] = [held] if isinstance(held, Topic) else list(held.topics.values())
            readers = [reader for topic in topics for reader in list(topic.subscribers())]
            return sorted({each.controller.spec.name for each in readers if isinstance(each, KeyState)})
    return []
