"""The ways in which a pass can end, other than by returning None or failing."""

import math
import re
from dataclasses import dataclass

from setpoint._model.errors import UsageError

_REASON = r"[A-Za-z]([A-Za-z0-9_,:]{0,1022}[A-Za-z0-9_])?"


def _check_delay(after: object, what: str) -> None:
    if not isinstance(after, (int, float)) or not math.isfinite(after):
        raise UsageError(f"{what} takes seconds, not {after!r}; for a timedelta, pass .total_seconds()")


@dataclass(frozen=True)
class Requeue:
    """Return this to run again in `after` seconds, or sooner if something that the pass read changes."""

    after: float

    def __post_init__(self) -> None:
        _check_delay(self.after, "Requeue(after=)")


class Pending(BaseException):
    """Raise this when something is not known yet.

    The pass ends with no error and no back-off. It runs again when something that it read changes, or
    in `after` seconds. It is no `Exception`, so that `except Exception` lets it through. `reason` is for
    the controller's `condition=`.
    """

    def __init__(self, why: str, *, after: float | None = None, reason: str = "Pending") -> None:
        if after is not None:
            _check_delay(after, "Pending(after=)")
        if not (isinstance(reason, str) and re.fullmatch(_REASON, reason)):
            raise UsageError(f"Pending(reason=) takes one word such as WaitingForSecret, not {reason!r}")
        super().__init__(why)
        self.why, self.after, self.reason = why, after, reason


class CacheSyncing(Pending):
    """A cache is not ready to be read. That says nothing about the object, so its condition stays."""
