"""How the page names keys and objects, both in its answers and in its links."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, cast

from setpoint._admin.view import OperatorView
from setpoint._cache.causes import Address
from setpoint._cache.topics import Topic
from setpoint._controller.controller import Controller
from setpoint._controller.shards import shard_of
from setpoint._journal.wording import subscription_text
from setpoint._model.errors import UsageError
from setpoint._model.resource import path_of
from setpoint._reconcile.keys import KeyState

Json = dict[str, Any]
Query = Mapping[str, str]

STATES = ("failing", "pending", "queued", "ok")  # trouble first
_MOST_CHARACTERS = 2000


def state_of(state: KeyState) -> str:
    """A key in a pass counts as queued: it has work to do."""
    if (problem := state.problem) is not None:
        return "pending" if problem[0] == "pending" else "failing"
    return "ok" if state.causes is None and state.running is None else "queued"


def most_nodes(query: Query) -> int:
    """On one side of a picture."""
    return 300 if "all" in query else 7


def key_link(state: KeyState) -> Json:
    return {"controller": state.controller.spec.name, "namespace": state.key[0], "name": state.key[1]}


def key_json(state: KeyState) -> Json:
    problem = state.problem
    return {
        **key_link(state),
        "kind": state.store.kind.kind if state.store else "",
        "state": state_of(state),
        "reason": shortened(problem[1]) if problem else "",
        "failures": state.failures,
    }


def object_link(address: Address) -> Json:
    kind, (namespace, name) = address
    return {
        "cluster": kind.cluster,
        "group": kind.group,
        "kind": kind.kind,
        "namespace": namespace,
        "name": name,
    }


def topics_by_id(state: KeyState) -> dict[str, Topic]:
    """Those that are no single object. An ID comes from what it is about, so a link outlasts a restart."""
    found: dict[str, Topic] = {}
    counts: dict[str, int] = {}  # the hidden arguments of a source all read alike
    for topic in state.topics:
        if (about := topic.describe()).type == "object":
            continue
        text = subscription_text(about)
        counts[text] = counts.get(text, 0) + 1
        found[sha256(f"{counts[text]} {text}".encode(errors="replace")).hexdigest()[:10]] = topic
    return found


def find_key(operator: OperatorView, query: Query) -> KeyState:
    name, key = query.get("controller", ""), (query.get("namespace", ""), query.get("name", ""))
    controller = next((each for each in operator.controllers if each.name == name), None)
    if controller is None:
        raise UsageError(f"{operator.name} has no controller {name}.")
    if (state := controller.keys.get(key)) is not None:
        return state
    what = f"{controller.kind.kind} {path_of(*key)}" if controller.kind else name
    if (shards := operator.sharder) and any(key in store.entries for store in controller.stores):
        shard = shard_of(key, shards.count)
        raise UsageError(
            f"{what} is in shard {shard}, which {shards.holder_of(shard) or 'no replica'} holds."
        )
    if not controller.started or (controller.kind is None and not operator.leading):
        raise UsageError(f"{name} does not run on this replica now.")
    raise UsageError(f"{what} does not exist, or is outside the Scope of {name}.")


def controller_of(state: KeyState) -> Controller:
    return cast(Controller, state.controller)


def shortened(text: str, most: int = _MOST_CHARACTERS) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
