"""`condition=`: the runtime's report of each pass, in the status of the pass's object."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from setpoint._client import bodies
from setpoint._client.entry import Entry
from setpoint._client.errors import ApiError, Conflict, NotFound
from setpoint._model.frozen import freeze
from setpoint._model.resource import Resource, Untyped, declares
from setpoint._model.wire import from_dict, to_json
from setpoint._reconcile.failures import Ending
from setpoint._reconcile.passes import Pass
from setpoint._reconcile.writes.target import GUARDED_TRIES, Target, target_at
from setpoint._spec.operator import OperatorSpec
from setpoint._spec.outcomes import CacheSyncing, Pending

MESSAGE_SECONDS = 10.0  # between two writes that change only the message
_MESSAGE_BYTES = 4096


class Verdict(NamedTuple):
    status: str
    reason: str
    message: str


def verdict_on(ending: Ending) -> Verdict | None:
    error = ending.error
    if ending.outcome == "conflict" or isinstance(error, CacheSyncing):
        return None
    if error is None:
        return Verdict("True", "Reconciled", "")
    if isinstance(error, Pending):
        reason, text = error.reason, ending.reason
    else:  # tenants read the status, and another exception's text may hold anything
        reason, text = "Error", error.message if isinstance(error, ApiError) else type(error).__name__
    return Verdict("False", reason, text.encode(errors="replace")[:_MESSAGE_BYTES].decode(errors="ignore"))


async def report(pass_: Pass, verdict: Verdict) -> float | None:
    """Returns the seconds until a new message may be written, if it has to wait."""
    state, seen = pass_.state, pass_.entry
    assert pass_.spec.own is not None and seen is not None
    target = target_at(pass_, state.controller.access, "set_condition", pass_.spec.own._kind, state.key)
    with await target.in_turn():
        # A generation that the pass's own writes began is one that it has seen.
        latest = pass_.after_own_writes(target.address, str(seen.version)) or seen
        generation = latest.parsed()["metadata"].get("generation")
        for tries_left in reversed(range(GUARDED_TRIES)):
            if target.base is None or target.base.uid != seen.uid:
                break
            try:
                return await _write(target, target.base, verdict, generation)
            except (Conflict, NotFound):
                if not tries_left:
                    raise
    return None


async def _write(target: Target[Any], base: Entry, verdict: Verdict, generation: int | None) -> float | None:
    state, kind, environment = target.pass_.state, target.kind, target.cluster.environment
    stored, name = base.parsed(), target.pass_.spec.condition
    held = stored.get("status") or {}
    conditions = list(held.get("conditions") or ())
    at = next((at for at, each in enumerate(conditions) if each.get("type") == name), len(conditions))
    old = conditions[at] if at < len(conditions) else {}
    new = {**old, "type": name, **verdict._asdict()}
    if old.get("status") != verdict.status or "lastTransitionTime" not in old:
        new["lastTransitionTime"] = f"{datetime.fromtimestamp(environment.wall(), UTC):%Y-%m-%dT%H:%M:%SZ}"
    if generation is not None:
        new["observedGeneration"] = generation
    new = {
        key: value for key, value in new.items() if key in old or declares(kind, "status", "conditions", key)
    }
    wanted = dict(held)
    if generation is not None and declares(kind, "status", "observedGeneration"):
        # Another controller of this object may have seen a later generation already.
        reported = held.get("observedGeneration")
        is_ahead = isinstance(reported, int) and generation < reported <= stored["metadata"]["generation"]
        wanted["observedGeneration"] = reported if is_ahead else generation
    if wanted == held and {**old, "message": ""} == {**new, "message": ""}:
        if (old.get("message") or "") == new.get("message", ""):
            return None
        since = (
            MESSAGE_SECONDS if state.condition_at is None else environment.monotonic() - state.condition_at
        )
        if since < MESSAGE_SECONDS:
            return MESSAGE_SECONDS - since
    wanted["conditions"] = [*conditions[:at], new, *conditions[at + 1 :]]
    if patch := bodies.guarded_patch({"status": held}, {"status": wanted}, base.version):
        await target.cluster.api.write_status(kind, base.version, lambda suffix: target.patch(patch, suffix))
        state.condition_at = environment.monotonic()
    return None


def with_managed_parts(operator: OperatorSpec, obj: Resource, status: Any) -> Any:
    """`status`, with what any `condition=` on this kind sets left as `obj` has it."""
    types = operator.conditions.get((obj.api_version, obj.kind))
    if not types:
        return status
    old = bodies.status_of(obj)
    held, wanted = to_json(old) or {}, to_json(status) or {}
    conditions = [each for each in wanted.get("conditions") or () if each.get("type") not in types]
    for at, each in enumerate(held.get("conditions") or ()):
        if each.get("type") in types:
            conditions.insert(at, each)
    kept = {"conditions": conditions, "observedGeneration": held.get("observedGeneration")}
    result = {key: value for key, value in {**wanted, **kept}.items() if key not in kept or value}
    if result == wanted:
        return status
    return freeze(result) if isinstance(obj, Untyped) else from_dict(type(status or old), result)
