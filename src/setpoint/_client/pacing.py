"""Reads a busy watch in batches. Waking up for each event costs more CPU than the event does.

While events come faster than 100 a second, the watch is read every 40 ms. If they are no more than the
process's own writes, they are most likely echoes of what the cache has already, and it is read every 80 ms.
A slower watch, and the first events of a burst, are never held back.

Rests that gather too little end the batching, and that doubles the burst that it takes to begin again. So a
client that waits for each answer before its next edit is rarely kept waiting, however fast it goes.
"""

_PERIOD, _ECHO_PERIOD = 0.04, 0.08
_EARLY_SECONDS = 0.002  # by which a timer may fire before its time
_TELLING_SECONDS = 0.03  # a shorter time says little about the rate
_LULL_SECONDS = 0.32  # the longest that batching outlasts, as when the server collects garbage
_BUSY_RATE = 100
_SMALLEST_BURST, _LARGEST_BURST = 16, 1024  # in events beyond those that `_BUSY_RATE` accounts for
_BACKLOG_BYTES = 96 << 10  # in one batch: the socket's buffer may be full, and the server waiting


class Pace:
    def __init__(self) -> None:
        self._is_busy = False
        self._burst, self._enough = 0.0, _SMALLEST_BURST
        self._read_at = self._rest = 0.0
        self._writes = 0

    def rest_after(self, now: float, events: int, size: int, writes: int) -> float:
        """The seconds to leave the watch unread after a batch. `writes` counts all those made so far.

        Rests end at multiples of the period, so that one wake-up serves all busy watches.
        """
        self._count(events, now - self._read_at)
        period = _ECHO_PERIOD if events <= writes - self._writes else _PERIOD
        self._read_at, self._writes, self._rest = now, writes, 0.0
        if self._is_busy and size < _BACKLOG_BYTES:
            self._rest = period - (now + _EARLY_SECONDS) % period + _EARLY_SECONDS
        return self._rest

    def _count(self, events: int, seconds: float) -> None:
        left = max(0.0, self._burst - seconds * _BUSY_RATE)
        self._burst = left + events
        if not self._is_busy:
            if self._burst >= self._enough:
                self._is_busy, self._burst = True, 0.0
        elif seconds > _TELLING_SECONDS:
            if events >= max(self._rest, _TELLING_SECONDS) * _BUSY_RATE:
                self._enough, self._burst = _SMALLEST_BURST, min(self._burst, _LULL_SECONDS * _BUSY_RATE)
            elif not left:
                self._is_busy, self._enough = False, min(2 * self._enough, _LARGEST_BURST)
