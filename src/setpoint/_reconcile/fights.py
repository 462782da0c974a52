"""Notices that a key keeps undoing another writer's change of one field, and slows that down."""

from contextlib import suppress
from typing import Any

from setpoint._cache.causes import Address, Cause, Change, Changed
from setpoint._cache.lenses import Lens
from setpoint._client.entry import Entry
from setpoint._journal.differences import between_versions
from setpoint._journal.wording import address_text
from setpoint._model.diff import same
from setpoint._model.errors import DecodeError
from setpoint._reconcile.keys import Fight, KeyState
from setpoint._reconcile.passes import Pass

FREE_REPAIRS = 10  # of one field in quick succession, before they slow down
_QUICK_SECONDS, _FIRST_DELAY, _LONGEST_DELAY = 10.0, 0.05, 30.0
_EXISTENCE = "the existence"


def note_write(pass_: Pass, address: Address, lens: Lens, written: Entry | None) -> None:
    """Counts the write as a repair if it undid a change that woke the pass."""
    for cause in reversed(pass_.woken_by):
        if type(cause) is Changed and cause.change.address == address:
            with suppress(DecodeError):
                if lens.differs(cause.change.old, cause.change.new) and (
                    field := _undone(cause.change, written)
                ):
                    _count(pass_, cause.change, field)
                    return


def delay_for(state: KeyState, cause: Cause, now: float) -> float:
    """How long a wake-up must wait, if it is the other side's next move in a fight."""
    fight = state.fights.get(cause.change.address) if state.fights and isinstance(cause, Changed) else None
    if fight is None or not isinstance(cause, Changed) or fight.repaired_at + fight.delay <= now:
        return 0.0
    with suppress(DecodeError):
        if fight.field in _changed_fields(cause.change.old, cause.change.new):
            return fight.repaired_at + fight.delay - now
    return 0.0


def forget_old_fights(state: KeyState, now: float) -> None:
    state.fights = {at: fight for at, fight in (state.fights or {}).items() if _goes_on(fight, now)} or None


def _goes_on(fight: Fight, now: float) -> bool:
    return now < fight.repaired_at + fight.delay + _QUICK_SECONDS


def _changed_fields(old: Entry | None, new: Entry | None) -> dict[str, tuple[Any, Any]]:
    if old is None or new is None:
        return {} if old is new else {_EXISTENCE: (old is not None, new is not None)}
    return {field: (before, after) for field, before, after in between_versions(old, new)}


def _undone(change: Change, written: Entry | None) -> str | None:
    ours = _changed_fields(change.new, written)
    for field, (before, _) in _changed_fields(change.old, change.new).items():
        if field in ours and same(ours[field][1], before):
            return field
    return None


def _count(pass_: Pass, change: Change, field: str) -> None:
    state, now = pass_.state, pass_.state.controller.access.cluster.environment.monotonic()
    state.fights = fights = state.fights or {}
    fight = fights.get(change.address)
    if fight is None or fight.field != field or not _goes_on(fight, now):
        fight = fights[change.address] = Fight(field)
    fight.repairs, fight.repaired_at = fight.repairs + 1, now
    if fight.repairs >= FREE_REPAIRS:
        fight.delay = min(_FIRST_DELAY * 1.5 ** min(fight.repairs - FREE_REPAIRS, 64), _LONGEST_DELAY)
    if fight.repairs == FREE_REPAIRS:
        fight.rival = _rival(change, pass_.spec.manager)
        state.controller.stats.fights += 1
        pass_.log.warning(
            "%s keeps changing %s of %s, which has been put back %d times; the repairs will slow down",
            *(fight.rival, field, address_text(change.address), fight.repairs),
        )


def _rival(change: Change, ours: str) -> str:
    """The field manager whose record the change has touched. Removing a field leaves no such trace."""
    old, new = (
        (entry.parsed()["metadata"].get("managedFields") or []) if entry else []
        for entry in (change.old, change.new)
    )
    names = [record.get("manager") for record in new if record not in old and record.get("manager") != ours]
    return f"the field manager {names[-1]}" if names else "another writer"
