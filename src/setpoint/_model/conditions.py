"""Status conditions."""

from collections.abc import Iterable
from datetime import datetime
from typing import TypeVar

from setpoint._model.base import Model
from setpoint._model.replace import replace


class Condition(Model):
    """One aspect of an object's state. `status` is "True", "False" or "Unknown"."""

    type: str
    status: str
    reason: str | None = None
    message: str | None = None
    observed_generation: int | None = None
    last_transition_time: datetime | None = None


_MESSAGE_BYTES = 32768

C = TypeVar("C", bound=Condition)


def with_condition(conditions: Iterable[C], new: C, now: datetime) -> tuple[C, ...]:
    """`conditions` with `new` in place of the one of its type, or at the end.

    The transition time moves only when the status flips, so restating a condition changes nothing. A message
    is cut to the 32 KiB that Kubernetes allows.
    """
    if new.message and len(text := new.message.encode(errors="replace")) > _MESSAGE_BYTES:
        new = replace(new, message=text[:_MESSAGE_BYTES].decode(errors="ignore"))
    result = list(conditions)
    at = next((i for i, old in enumerate(result) if old.type == new.type), len(result))
    since = result[at].last_transition_time if at < len(result) and result[at].status == new.status else None
    result[at : at + 1] = [replace(new, last_transition_time=since or new.last_transition_time or now)]
    return tuple(result)


def find_condition(conditions: Iterable[C] | None, type: str) -> C | None:
    """The condition of that type, if there is one."""
    return next((each for each in conditions or () if each.type == type), None)
