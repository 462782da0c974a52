"""What an exception out of a pass means: waiting, a lost race or a failure, and when to try again."""

import logging
from collections.abc import Iterator

import msgspec

from setpoint._client.errors import Conflict, NotFound
from setpoint._journal.journal import Outcome
from setpoint._model.errors import DecodeError, SetpointError, UsageError
from setpoint._reconcile.passes import Pass
from setpoint._spec.outcomes import Pending, Requeue

_QUIET_CONFLICTS = 10


class Ending(msgspec.Struct, frozen=True):
    outcome: Outcome
    reason: str = ""
    delay: float | None = None  # the seconds until a timer should wake the key
    error: BaseException | None = None  # what ended it, Pending included

    @property
    def failed(self) -> bool:
        return self.outcome in ("error", "conflict")


DONE = Ending("done")


def ending_for(result: object) -> Ending:
    """For a function that has returned something other than None."""
    if not isinstance(result, Requeue):
        raise UsageError(
            f"the function returned a {type(result).__name__}; return None or Requeue(after=seconds)"
        )
    return Ending("requeue", f"after {result.after:g} s", result.after)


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
        return Ending("pending", why, after, waits[0])
    if isinstance(raised, DecodeError) and state.store is not None and pass_.obj is None and pass_.entry:
        log.error("gets no pass until it changes: %s", raised)
        return Ending("error", f"DecodeError: {raised}", None, raised)
    delay = backoff(pass_, state.failures)
    state.failures += 1
    state.failed_at = state.controller.access.cluster.environment.monotonic()
    # Losing a race, or the object itself, is no fault of the function's.
    harmless = (Pending, Conflict, NotFound) if pass_.object_has_gone() else (Pending, Conflict)
    error = next((error for error in errors if not isinstance(error, harmless)), None)
    if error is None:
        why = str(next(error for error in errors if not isinstance(error, Pending)))
        log.log(logging.WARNING if state.failures == _QUIET_CONFLICTS else logging.DEBUG, "conflict: %s", why)
        if state.failures < _QUIET_CONFLICTS:
            return Ending("conflict", why, min(delay, 0.05))
        return Ending("conflict", why, max(delay, state.controller.retries.reserve()))
    why = f"{type(error).__name__}: {error}"
    if any(error is each for each in pass_.source_errors):
        state.failed_at = None
        if state.problem != ("error", why):
            log.error("failed, and waits for a source to recover: %s", why)
        return Ending("error", why, None, error)
    delay = max(delay, state.controller.retries.reserve())
    is_new = state.problem != ("error", why) and not isinstance(error, SetpointError)
    log.error("failed, will retry in %.3g s: %s", delay, why, exc_info=is_new)
    return Ending("error", why, delay, error)


def backoff(pass_: Pass, earlier_tries: int) -> float:
    first, longest = pass_.spec.backoff
    return min(first * 2.0 ** min(earlier_tries, 64), longest)


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error
