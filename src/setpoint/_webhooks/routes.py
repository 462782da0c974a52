"""One path on the webhooks' port: what answers there, and the figures of its calls."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from setpoint._journal.stats import Histogram
from setpoint._webhooks.messages import Unanswerable


class Route:
    def __init__(self, answer: Callable[[bytes], Awaitable[bytes]], clock: Callable[[], float]) -> None:
        self.answer, self._clock = answer, clock
        self.in_flight = 0
        self.statuses = Counter({200: 0, 500: 0})
        self.seconds = Histogram()

    @contextmanager
    def call(self) -> Iterator[None]:
        began, status = self._clock(), 500
        self.in_flight += 1
        try:
            yield
            status = 200
        except Unanswerable as error:
            status = error.status
            raise
        finally:
            self.in_flight -= 1
            self.statuses[status] += 1
            self.seconds.observe(self._clock() - began)
