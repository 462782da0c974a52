"""Reads a busy watch in batches. Waking up for each event costs more CPU than the event does.

While events come faster than 100 a second, the watch is left unread for 40 ms at a time. A slower one, and
the first events of a burst, are never held back.
"""

from collections import deque

REST_SECONDS = 0.04
_EVENTS, _BUSY_SECONDS = 32, 0.32  # that many, within that time, make it busy
_BACKLOG_BYTES = 96 << 10  # in one batch: the socket's buffer may be full, and the server waiting


class Pace:
    def __init__(self) -> None:
        self._arrivals: deque[float] = deque(maxlen=_EVENTS)

    def should_rest(self, now: float, events: int, size: int) -> bool:
        """Call it for each batch."""
        arrivals = self._arrivals
        arrivals.extend([now] * events)
        return size < _BACKLOG_BYTES and len(arrivals) == _EVENTS and now - arrivals[0] < _BUSY_SECONDS
