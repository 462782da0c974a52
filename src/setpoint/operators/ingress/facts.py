"""Short ways to state and to merge conditions, which every status of this operator is made of."""

from collections.abc import Iterable
from datetime import datetime

from setpoint import Condition, find_condition, with_condition


def fact(type: str, holds: bool | None, reason: str, message: str | None = None) -> Condition:
    status = "Unknown" if holds is None else str(holds)
    return Condition(type=type, status=status, reason=reason, message=message)


def is_true(conditions: Iterable[Condition], type: str) -> bool:
    found = find_condition(conditions, type)
    return found is not None and found.status == "True"


def merged(stored: tuple[Condition, ...], new: Iterable[Condition], now: datetime) -> tuple[Condition, ...]:
    for condition in new:
        stored = with_condition(stored, condition, now)
    return stored
