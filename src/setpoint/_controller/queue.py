"""The work queue: the order in which waiting keys get a worker."""

import asyncio
from collections import deque
from heapq import heapify, heappop, heappush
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


class Queue(Generic[K]):
    """Holds each key once. Higher priorities go first; among equals, a key woken by a change goes before
    the backlog of the initial list, which still gets every fourth turn.
    """

    def __init__(self) -> None:
        self._fresh: list[tuple[Any, int, K]] = []
        self._backlog: list[tuple[Any, int, K]] = []
        self._tickets: dict[K, tuple[Any, int, K]] = {}  # a heap item that is not here is void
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
        # The backlog counts downwards: what is added last, the most recently changed, goes first.
        ticket = self._tickets[key] = (rank, -self._serial if backlog else self._serial, key)
        heappush(self._backlog if backlog else self._fresh, ticket)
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
        for heap in (fresh, backlog):
            while heap and tickets.get(heap[0][2]) is not heap[0]:
                heappop(heap)
        if fresh and backlog:
            if fresh[0][0] == backlog[0][0]:
                self._turn += 1
                heap = fresh if self._turn % _BACKLOG_TURN else backlog
            else:
                heap = fresh if fresh[0][0] < backlog[0][0] else backlog
        elif not (heap := fresh or backlog):
            tickets.clear()  # gives back the room that a burst took
            return None
        key = heappop(heap)[2]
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
            for heap in (self._fresh, self._backlog):
                heap[:] = [ticket for ticket in heap if self._tickets.get(ticket[2]) is ticket]
                heapify(heap)
