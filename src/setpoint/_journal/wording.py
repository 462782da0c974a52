"""Puts causes and subscriptions into words, for logs, `why` and the simulator's timeline."""

import json
from typing import Any

from setpoint._cache.causes import Address, Cause, Change, Reason, Signal
from setpoint._cache.topics import Subscription
from setpoint._journal.differences import MISSING, Difference, between_values, differences_in
from setpoint._journal.secrets import HIDDEN, HIDDEN_CHANGED
from setpoint._model.resource import path_of

_MAX_FIELDS, _MAX_TEXT = 24, 120

_REASONS = {
    Reason.STARTED: "the operator started",
    Reason.TAKEN_OVER: "this replica took it over",
    Reason.CREATED: "it was created",
    Reason.CREATED_AGAIN: "it was created again",
    Reason.RETRY: "the last pass failed",
    Reason.TIMER: "its timer ran out",
    Reason.EARLIER_READ_CHANGED: "something that an earlier pass read changed",
    Reason.CONTENDED_WRITE: "{} kept changing while it was being written",
    Reason.RELEASED: "{} let go of an object",
    Reason.LEFT_SCOPE: "it may have left the controller's Scope",
    Reason.KIND_STATE: "{}",
    Reason.LIST_READY: "a large list of {} is ready",
    Reason.SOURCE_CHANGED: "the source {} changed",
    Reason.INVALIDATED: "the last pass invalidated a source that it had read",
    Reason.TOO_MANY: "more changes than are kept",
    Reason.TOO_LARGE: "{} (too large to keep)",
    Reason.SIMULATOR: "the simulator woke it",
}
_ASPECTS = {
    "whole": "any change",
    "existence": "whether it exists",
    "finalizer": "the finalizer {}",
    "fields": "{}",
    "applied": "the applied fields",
    "view": "through {}",
}


def address_text(address: Address) -> str:
    kind, key = address
    return f"{kind.kind} {path_of(*key)}{_in_cluster(kind.cluster)}"


def change_verb(change: Change) -> str:
    old, new = change.old, change.new
    return "created" if not old else "deleted" if not new else "changed" if old.uid == new.uid else "replaced"


def cause_text(cause: Cause) -> str:
    if isinstance(cause, Signal):
        text = _REASONS[cause.reason].format(cause.subject)
        return text + (_differences_text(between_values(*cause.seen)) if cause.seen else "")
    what = f"{address_text(cause.change.address)} {change_verb(cause.change)}"
    return what + _differences_text(differences_in(cause))


def subscription_text(about: Subscription) -> str:
    if about.type == "source":
        return f"the source {about.name}({', '.join(about.details)})"
    if about.type == "cluster":
        return f"the connection to the cluster {about.name}"
    if about.kind is None:
        return f"{about.name} (which applies the same object)"
    if about.type == "kind":
        return f"whether {about.kind.kind} is served{_in_cluster(about.kind.cluster)}"
    if about.type == "children":
        return f"any new {about.kind.kind} that it owns{_in_cluster(about.kind.cluster)} (to prune)"
    aspect = aspect_text(about)
    if about.type == "object":
        name = address_text((about.kind, (about.namespace, about.name)))
        return f"{name} ({aspect if about.exists else 'does not exist'})"
    parts = [
        f"every {about.kind.kind}{_in_cluster(about.kind.cluster)}",
        about.namespace and f"in {about.namespace}",
        about.labels and f"with {about.labels}",
        about.indexed_under and f"indexed under {about.indexed_under}",
        f"({aspect})" if about.details else "",
    ]
    return " ".join(filter(None, parts))


def aspect_text(about: Subscription) -> str:
    """Which changes wake the subscriber."""
    details = ", ".join("a view" if each == "<lambda>" else each for each in about.details)
    return _ASPECTS[about.aspect].format(details)


def _in_cluster(name: str) -> str:
    return name and f" in the cluster {name}"


def _differences_text(found: list[Difference]) -> str:
    parts = [f"{field or 'value'}: {_show(old)} -> {_show(new)}" for field, old, new in found[:_MAX_FIELDS]]
    if len(found) > _MAX_FIELDS:
        parts.append(f"{len(found) - _MAX_FIELDS} more")
    return f" ({'; '.join(parts)})" if parts else ""


def _show(value: Any) -> str:
    if value is MISSING or value is HIDDEN or value is HIDDEN_CHANGED:
        return str(value)
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_TEXT else text[: _MAX_TEXT - 3] + "..."
