"""What an exception out of a pass means: waiting, a lost race or a failure, and when to try again."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from setpoint._client.errors import Conflict, NotFound
from setpoint._journal.journal import Outcome
from setpoint._model.errors import DecodeError, SetpointError
from setpoint._reconcile.passes import Pass
from setpoint._spec.outcomes import Pending

_QUIET_CONFLICTS = 10


class Ending(NamedTuple):
    outcome: Outcome
    reason: str = ""
    delay: float | None = None  # the seconds until a timer should wake the key

    @property
    def failed(self) -> bool:
        return self.outcome in ("error", "conflict")


def classify(pass_: Pass, raised: BaseException) -> Ending:
    """Also logs the failure, and counts it against the key."""
    state, log = pass_.state, pass_.state.log
    errors = list(_leaves(raised))
    waits = [error for error in errors if isinstance(error, Pending)]
    if len(waits) == len(errors):
        why = str(waits[0].why)
        if state.problem != ("pending", why):
            log.info("pending: %s", why)
        after = min((each.after for each in waits if each.after is not None), default=None)
        return Ending("pending", why, after)
    if isinstance(raised, DecodeError) and state.store is not None and pass_.obj is None:
        log.error("gets no pass until it changes: %s", raised)
        return Ending("error", f"DecodeError: {raised}")
    first, longest = pass_.spec.backoff
    delay = min(first * 2 ** min(state.failures, 64), longest)
    state.failures += 1
    # Losing a race, or the object itself, is no fault of the function's.
    harmless = (Pending, Conflict, NotFound) if pass_.object_has_gone() else (Pending, Conflict)
    error = next((error for error in errors if not isinstance(error, harmless)), None)
    if error is None:
        why = str(next(error for error in errors if not isinstance(error, Pending)))
        log.log(logging.WARNING if state.failures == _QUIET_CONFLICTS else logging.DEBUG, "conflict: %s", why)
        return Ending("conflict", why, delay if state.failures >= _QUIET_CONFLICTS else min(delay, 0.05))
    why = f"{type(error).__name__}: {error}"
    is_new = state.problem != ("error", why) and not isinstance(error, SetpointError)
    log.error("failed, will retry in %.3g s: %s", delay, why, exc_info=is_new)
    return Ending("error", why, delay)


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error
