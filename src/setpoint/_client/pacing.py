"""Reads a busy watch in batches. Waking up for each event costs more CPU than the event does.

While events come faster than 100 a second, the watch is read every 40 ms. If they are no more than the
process's own writes, they are most likely echoes of what the cache has already, and it is read every 80 ms.
A slower watch, and the first events of a burst, are never held back.
"""

from collections import deque

_PERIOD, _ECHO_PERIOD = 0.04, 0.08
_EARLY_SECONDS = 0.002  # by which a timer may fire before its time
_EVENTS, _BUSY_SECONDS = 32, 0.32  # that many, within that time, make it busy
_BACKLOG_BYTES = 96 << 10  # in one batch: the socket's buffer may be full, and the server waiting


class Pace:
    def __init__(self) -> None:
        self._arrivals: deque[float] = deque(maxlen=_EVENTS)
        self._writes = 0

    def rest_after(self, now: float, events: int, size: int, writes: int) -> float:
        """The seconds to leave the watch unread after a batch. `writes` counts all those made so far.

        Rests end at multiples of the period, so that one wake-up serves all busy watches.
        """
        arrivals, is_echo, self._writes = self._arrivals, events <= writes - self._writes, writes
        arrivals.extend([now] * events)
        if size >= _BACKLOG_BYTES or len(arrivals) < _EVENTS or now - arrivals[0] >= _BUSY_SECONDS:
            return 0.0
        period = _ECHO_PERIOD if is_echo else _PERIOD
        return period - (now + _EARLY_SECONDS) % period + _EARLY_SECONDS
