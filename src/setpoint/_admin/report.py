"""The journal as JSON, for `setpoint why`.

`gather` runs on the loop and only copies references. `spell_out` works out the diffs, on any thread.
"""

import asyncio
from datetime import UTC, datetime
from typing import Any

from setpoint._admin.denials import denials_of, reviewers_named
from setpoint._admin.lookup import names_of, parents_of, stores_named
from setpoint._admin.view import OperatorView, ShardsView
from setpoint._cache.causes import Cause, Signal
from setpoint._controller.controller import Controller
from setpoint._controller.shards import shard_of
from setpoint._journal.differences import differences_in
from setpoint._journal.journal import Record
from setpoint._journal.wording import address_text, cause_text, change_verb, subscription_text
from setpoint._model.errors import UsageError
from setpoint._reconcile.keys import KeyState

Report = dict[str, Any]


def gather(operator: OperatorView, loop: asyncio.AbstractEventLoop, kind: str, path: str) -> Report:
    """The keys of one object with their passes or, with no object, those that are failing or pending."""
    controllers = [each for each in operator.controllers if not kind or kind.lower() in _names(each)]
    whole = bool(path) or (bool(kind) and all(each.kind is None for each in controllers))
    states = [state for each in controllers for state in _find(each, path)] if path else []
    reviewers = reviewers_named(operator, kind)
    denials = denials_of(reviewers, path)
    children = {} if states or not path else _parents(operator, kind, path, must_exist=not reviewers)
    if children:
        states = list(children)
        controllers = [each for each in operator.controllers if any(s.controller is each for s in states)]
    elif not (controllers or reviewers) and kind:
        known = dict.fromkeys(each.kind.kind if each.kind else each.name for each in operator.controllers)
        raise UsageError(
            f"{operator.name} has no controller for {kind}; ask about one of: {', '.join(known)}"
        )
    elif path:
        if not (states or denials) and operator.sharder is not None:
            _refuse_if_elsewhere(operator, operator.sharder, controllers, path)
        if controllers and not (states or denials) and all(each.started for each in controllers):
            raise UsageError(
                f"{operator.name} knows no {kind} {path}: it does not exist, or is outside the controller's "
                "Scope; check the namespace and name"
            )
    else:
        states = [
            s
            for each in controllers
            for s in list(each.keys.values())
            if whole or s.problem or _unclaimed(each, s)
        ]
    owners = {state: each for each in controllers for state in states if state.controller is each}
    keys = [present(owners[state], state, loop) for state in states]
    if whole:
        for key, state in zip(keys, states, strict=True):
            key["passes"] = operator.journal.history(state)
            key["waitsOn"] = [topic.describe() for topic in state.topics]
            key["child"] = children.get(state)
    return {
        "operator": operator.name,
        "leading": operator.leading or bool(operator.sharder and operator.sharder.served),
        "shards": operator.sharder and {"count": operator.sharder.count, "served": operator.sharder.served},
        "unstarted": [each.name for each in controllers if not each.started],
        "brokenWatches": [
            {"kind": str(f), "error": str(f.error)}
            for cluster in (operator.cluster, *operator.fleet.clusters)
            for f in list(cluster.cache.informers.values())
            if f.is_broken
        ],
        "keys": keys,
        "denials": denials,
    }


def _refuse_if_elsewhere(
    operator: OperatorView, shards: ShardsView, controllers: list[Controller], path: str
) -> None:
    namespace, _, name = path.rpartition("/")
    for store in (store for each in controllers for store in each.stores):
        for key in list(store.entries):
            if key[1] == name and namespace in ("", key[0]):
                holder = shards.holder_of(shard := shard_of(key, shards.count)) or "no replica"
                raise UsageError(
                    f"{path} is in shard {shard} of {operator.name}, which {holder} holds; ask there"
                )


def spell_out(report: Report) -> Report:
    report["keys"].sort(key=lambda key: (key["controller"], key["namespace"] or "", key["name"] or ""))
    for key in report["keys"]:
        if "passes" in key:
            key["passes"] = [_pass(record) for record in key["passes"]]
            key["waitsOn"] = [subscription_text(each) for each in key["waitsOn"]]
    return report


def _names(controller: Controller) -> list[str]:
    kind = controller.kind
    return [controller.name.lower(), *(names_of(controller.access.cluster, kind) if kind else ())]


def _parents(operator: OperatorView, kind: str, path: str, *, must_exist: bool) -> dict[KeyState, str]:
    """The keys that write or own the object, each with the object's address. Empty for an unknown kind."""
    stores = stores_named(operator, kind)
    if parents := parents_of(operator, stores, path):
        return parents
    if must_exist and stores and not any(kind.lower() in _names(each) for each in operator.controllers):
        elsewhere = ", or its owner is in another replica's shard" if operator.sharder else ""
        raise UsageError(
            f"no key of {operator.name} writes or owns {stores[0].kind.kind} {path}: it is someone else's, "
            f"or does not exist{elsewhere}; check the namespace and name"
        )
    return {}


def _find(controller: Controller, path: str) -> list[KeyState]:
    namespace, _, name = path.rpartition("/")
    if state := controller.keys.get((namespace, name)):
        return [state]
    return [] if namespace else [state for state in list(controller.keys.values()) if state.key[1] == name]


def present(controller: Controller, state: KeyState, loop: asyncio.AbstractEventLoop) -> Report:
    """How a key is now."""
    outcome, reason = state.problem or ("", "")
    began, due = controller.active.get(state), getattr(state.timer, "when", None)
    return {
        "controller": controller.name,
        "kind": controller.kind.kind if controller.kind else None,
        "namespace": state.key[0] or None,
        "name": state.key[1] or None,
        "state": "ok" if not outcome else "pending" if outcome == "pending" else "failing",
        "reason": reason or None,
        "failures": state.failures,
        "fights": [
            {"object": address_text(at), "field": fight.field, "with": fight.rival, "repairs": fight.repairs}
            for at, fight in dict(state.fights or {}).items()
            if fight.rival
        ],
        "unclaimedFinalizers": _unclaimed(controller, state),
        "queued": state in controller.queue,
        "runningSeconds": began and round(controller.access.cluster.environment.monotonic() - began, 3),
        "timerSeconds": due and round(max(due() - loop.time(), 0), 3),
    }


def _unclaimed(controller: Controller, state: KeyState) -> list[str]:
    entry = state.store.entries.get(state.key) if state.store and controller.services.warned else None
    return controller.services.operator.unclaimed(entry.finalizers()) if entry else []


def _pass(record: Record) -> Report:
    return {
        "started": datetime.fromtimestamp(record.started, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
        "seconds": round(record.seconds, 6),
        "repeats": record.repeats,
        "outcome": record.outcome,
        "reason": record.reason or None,
        "causes": [_cause(cause) for cause in record.causes],
        "writes": [
            {"verb": each.verb, "object": address_text(each.address), "result": each.result}
            for each in record.writes
        ],
    }


def _cause(cause: Cause) -> Report:
    if isinstance(cause, Signal):
        return {"text": cause_text(cause), "object": None, "change": None, "fields": []}
    return {
        "text": cause_text(cause),
        "object": address_text(cause.change.address),
        "change": change_verb(cause.change),
        "fields": [each._asdict() for each in differences_in(cause)],
    }
