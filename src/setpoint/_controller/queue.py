"""The work queue: the order in which waiting keys get a worker."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from typing import Any, Generic, TypeVar

K = TypeVar("K")

_BACKLOG_TURN = 4


class Descending:
    """Makes a higher priority sort first."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: Any) -> bool:
        return not (self < other or other < self)

    def __lt__(self, other: "Descending") -> bool:
        try:
            return bool(other.value < self.value)
        except TypeError:  # None, for an object whose priority could not be had, goes last
            return other.value is None and self.value is not None


Ticket = tuple[Descending | None, int, K]


class Queue(Generic[K]):
    """Holds each key once. A key woken by a change goes before the backlog of the initial list, which still
    gets every fourth turn. Of the backlog, what was added last, the most recently changed, goes first.
    """

    def __init__(self) -> None:
        # The next ticket of each is at its start.
        self._fresh: Any = deque()
        self._backlog: Any = deque()
        self._tickets: dict[K, Ticket[K]] = {}  # one that is not here is void
        self._add_fresh, self._add_to_backlog = self._fresh.append, self._backlog.appendleft
        self._take: Callable[[Any], Ticket[K]] = deque.popleft
        self._idle: deque[asyncio.Future[None]] = deque()
        self._serial = self._turn = 0

    def __len__(self) -> int:
        return len(self._tickets)

    def __contains__(self, key: K) -> bool:
        return key in self._tickets

    def add(self, key: K, rank: Descending | None = None, *, backlog: bool = False) -> None:
        held = self._tickets.get(key)
        if held is not None and held[1] > 0 and held[0] == rank:
            return
        self._serial += 1
        ticket = self._tickets[key] = (rank, -self._serial if backlog else self._serial, key)
        (self._add_to_backlog if backlog else self._add_fresh)(ticket)
        if held is not None:
            self._compact()
        while self._idle:
            if not (worker := self._idle.popleft()).done():
                worker.set_result(None)
                break

    def discard(self, key: K) -> None:
        if self._tickets.pop(key, None) is not None:
            self._compact()

    def pop(self) -> K | None:
        fresh, backlog, tickets = self._fresh, self._backlog, self._tickets
        if len(fresh) + len(backlog) > len(tickets):
            for line in (fresh, backlog):
                while line and tickets.get(line[0][2]) is not line[0]:
                    self._take(line)
        if fresh and backlog:
            if fresh[0][0] == backlog[0][0]:
                self._turn += 1
                line = fresh if self._turn % _BACKLOG_TURN else backlog
            else:
                line = fresh if fresh[0][0] < backlog[0][0] else backlog
        elif not (line := fresh or backlog):
            tickets.clear()  # gives back the room that a burst took
            return None
        key = self._take(line)[2]
        del tickets[key]
        return key

    def arrival(self) -> "asyncio.Future[None]":
        """Resolves when there may be something to pop."""
        self._idle.append(asyncio.get_running_loop().create_future())
        return self._idle[-1]

    def release_workers(self) -> None:
        while self._idle:
            if not (worker := self._idle.popleft()).done():
                worker.set_result(None)

    def _compact(self) -> None:
        if len(self._fresh) + len(self._backlog) > 2 * len(self._tickets) + 64:
            for line in (self._fresh, self._backlog):
                kept: list[Any] = [ticket for ticket in line if self._tickets.get(ticket[2]) is ticket]
                line.clear()
                line.extend(sorted(kept))  # a sorted list is a heap


class RankedQueue(Queue[K]):
    """Higher priorities go first, and equal ones as in any queue. That takes heaps, which cost more."""

    def __init__(self) -> None:
        super().__init__()
        self._fresh, self._backlog, self._take = [], [], heappop
        self._add_fresh, self._add_to_backlog = (
            partial(heappush, line) for line in (self._fresh, self._backlog)
        )
