"""A controller's figures, as plain numbers. They become metrics only when scraped."""

from bisect import bisect_left
from collections import Counter

BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)


class Histogram:
    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS) + 1)
        self.sum = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS, seconds)] += 1
        self.sum += seconds


class Stats:
    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()  # by the outcome of a journal record
        self.writes: Counter[str] = Counter()  # by the result of a journal write
        self.adds = self.retries = self.timers = self.timeouts = 0
        self.pass_seconds = Histogram()
        self.wait_seconds = Histogram()
