"""What an exception out of a pass means: waiting, a lost race or a failure, and when to try again."""

import logging
from collections.abc import Iterator

from setpoint._client.errors import Conflict, NotFound
from setpoint._model.errors import DecodeError, SetpointError
from setpoint._runtime.logs import KeyLogger
from setpoint._runtime.outcomes import Pending
from setpoint._runtime.passes import Pass

_QUIET_CONFLICTS = 10

Ending = tuple[str, str, float | None]
"""Outcome, reason, and the seconds until a timer should wake the key."""


def judge(run: Pass, raised: BaseException) -> Ending:
    """Also logs the failure, and counts it against the key."""
    state, log = run.state, KeyLogger(run.state)
    errors = list(_leaves(raised))
    waits = [error for error in errors if isinstance(error, Pending)]
    if len(waits) == len(errors):
        why = str(waits[0].why)
        if state.trouble != ("pending", why):
            log.info("pending: %s", why)
        return "pending", why, min((each.after for each in waits if each.after is not None), default=None)
    if isinstance(raised, DecodeError) and run.controller.store is not None and run.obj is None:
        log.error("gets no pass until it changes: %s", raised)
        return "error", f"DecodeError: {raised}", None
    first, longest = run.controller.declaration.backoff
    delay = min(first * 2 ** min(state.failures, 64), longest)
    state.failures += 1
    # Losing a race, or the object itself, is no fault of the function's.
    harmless = (Pending, Conflict, NotFound) if run.object_has_gone() else (Pending, Conflict)
    error = next((error for error in errors if not isinstance(error, harmless)), None)
    if error is None:
        why = str(next(error for error in errors if not isinstance(error, Pending)))
        log.log(logging.WARNING if state.failures == _QUIET_CONFLICTS else logging.DEBUG, "conflict: %s", why)
        return "conflict", why, delay if state.failures >= _QUIET_CONFLICTS else min(delay, 0.05)
    why = f"{type(error).__name__}: {error}"
    is_news = state.trouble != ("error", why) and not isinstance(error, SetpointError)
    log.error("failed, will retry in %.3g s: %s", delay, why, exc_info=is_news)
    return "error", why, delay


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error
