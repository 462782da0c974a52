"""A token bucket, as client-go's rate limiters use."""

from collections.abc import Callable


class TokenBucket:
    """Allows `burst` at once, and `rate` a second in the long run. Callers are served in order."""

    def __init__(self, rate: float, burst: float, clock: Callable[[], float]) -> None:
        self._rate, self._burst, self._clock = rate, burst, clock
        self._tokens, self._counted_at = float(burst), clock()

    def reserve(self) -> float:
        """Takes a token, and returns the seconds until it may be used."""
        now = self._clock()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._rate) - 1
        self._counted_at = now
        return max(0.0, -self._tokens / self._rate)
