"""A controller's figures, as plain numbers. They become metrics only when scraped."""

from bisect import bisect_left

# controller-runtime's bounds, so that its dashboards and alerts find theirs. One set serves all
# histograms: those of its reconcile time, and the powers of ten of its work queue.
BUCKETS = (
    *(1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 0.001, 0.005, 0.01, 0.025, 0.05),
    *(0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9),
    *(1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9),
    *(10, 15, 20, 25, 30, 40, 50, 60, 100, 1000),
)
_BOUNDS = tuple(map(float, BUCKETS))  # a float is slow to compare with an int


class Histogram:
    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS) + 1)
        self.sum = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(_BOUNDS, seconds)] += 1
        self.sum += seconds


class Stats:
    def __init__(self) -> None:
        self.outcomes = dict.fromkeys(("done", "requeue", "pending", "conflict", "error"), 0)
        self.writes = dict.fromkeys(("sent", "skipped", "failed"), 0)
        self.adds = self.retries = self.timers = self.timeouts = self.fights = 0
        self.pass_seconds = Histogram()
        self.wait_seconds = Histogram()
