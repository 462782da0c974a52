"""The journal as JSON, for `setpoint why`.

`gather` runs on the loop and only copies references. `spell_out` works out the diffs, on any thread.
"""

import asyncio
from datetime import UTC, datetime
from typing import Any

from setpoint._cache.topics import Cause
from setpoint._model.errors import UsageError
from setpoint._model.resource import group_of, path_of
from setpoint._runtime.controller import Controller
from setpoint._runtime.explain import cause_text, explain
from setpoint._runtime.journal import Record
from setpoint._runtime.keys import KeyState
from setpoint._runtime.runtime import Runtime

Report = dict[str, Any]


def gather(runtime: Runtime, loop: asyncio.AbstractEventLoop, kind: str, path: str) -> Report:
    """The keys of one object with their passes or, with no object, those that are failing or pending."""
    controllers = _controllers(runtime, kind)
    whole = bool(path) or (bool(kind) and all(each.store is None for each in controllers))
    if path:
        states = [state for each in controllers for state in _find(each, path)]
        if not states and all(each.started for each in controllers):
            raise UsageError(
                f"{runtime.name} knows no {kind} {path}: it does not exist, or is outside the controller's "
                "Scope; check the namespace and name"
            )
    else:
        states = [s for each in controllers for s in list(each.keys.values()) if whole or s.trouble]
    keys = [_key(state, loop) for state in states]
    if whole:
        for key, state in zip(keys, states, strict=True):
            key["passes"] = runtime.journal.records.get(state, ())
            key["waitsOn"] = [topic.describe() for topic in state.topics]
    return {
        "operator": runtime.name,
        "leading": runtime.leading,
        "unstarted": [each.name for each in controllers if not each.started],
        "brokenWatches": [
            {"kind": str(f), "error": str(f.error)} for f in runtime.cache.feeds.values() if f.error
        ],
        "keys": keys,
    }


def spell_out(report: Report) -> Report:
    report["keys"].sort(key=lambda key: (key["controller"], key["namespace"] or "", key["name"] or ""))
    for key in report["keys"]:
        if "passes" in key:
            key["passes"] = [_pass(record) for record in key["passes"]]
    return report


def _names(controller: Controller) -> list[str]:
    if controller.store is None:
        return [controller.name.lower()]
    kind = controller.store.kind
    known = controller.runtime.api.discovered(kind)
    words = [kind.kind.lower(), *([known.plural] if known else [])]
    return [controller.name.lower(), *words, *(f"{word}.{group_of(kind.api_version)}" for word in words)]


def _controllers(runtime: Runtime, kind: str) -> list[Controller]:
    found = [each for each in runtime.controllers if not kind or kind.lower() in _names(each)]
    if not found:
        known = dict.fromkeys(
            each.store.kind.kind if each.store else each.name for each in runtime.controllers
        )
        raise UsageError(f"{runtime.name} has no controller for {kind}; ask about one of: {', '.join(known)}")
    return found


def _find(controller: Controller, path: str) -> list[KeyState]:
    namespace, _, name = path.rpartition("/")
    if state := controller.keys.get((namespace, name)):
        return [state]
    return [] if namespace else [state for state in list(controller.keys.values()) if state.key[1] == name]


def _key(state: KeyState, loop: asyncio.AbstractEventLoop) -> Report:
    controller, (outcome, reason) = state.controller, state.trouble or ("", "")
    began, due = controller.active.get(state), getattr(state.timer, "when", None)
    return {
        "controller": controller.name,
        "kind": controller.store.kind.kind if controller.store else None,
        "namespace": state.key[0] or None,
        "name": state.key[1] or None,
        "state": "ok" if not outcome else "pending" if outcome == "pending" else "failing",
        "reason": reason or None,
        "failures": state.failures,
        "queued": state in controller.queue,
        "runningSeconds": began and round(controller.runtime.api.environment.monotonic() - began, 3),
        "timerSeconds": due and round(max(due() - loop.time(), 0), 3),
    }


def _pass(record: Record) -> Report:
    return {
        "started": datetime.fromtimestamp(record.started, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
        "seconds": round(record.seconds, 6),
        "outcome": record.outcome,
        "reason": record.reason or None,
        "causes": [_cause(cause) for cause in record.causes],
        "writes": [
            {"verb": each.verb, "object": f"{each.kind} {path_of(*each.key)}", "result": each.result}
            for each in record.writes
        ],
    }


def _cause(cause: Cause | str) -> Report:
    if isinstance(cause, str):
        return {"text": cause, "object": None, "change": None, "fields": []}
    subject, what, differences = explain(cause)
    fields = [each._asdict() for each in differences]
    return {"text": cause_text(cause), "object": subject, "change": what, "fields": fields}
