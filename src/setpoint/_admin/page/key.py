"""One key: what it reads and writes, and its last passes."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from setpoint._admin import report
from setpoint._admin.page import nodes
from setpoint._admin.page.dependents import count_dependents
from setpoint._admin.page.nodes import Json, Query
from setpoint._admin.view import OperatorView
from setpoint._cache.causes import Address, Cause, Changed, Signal
from setpoint._cache.topics import Subscription, Topic
from setpoint._journal.differences import MISSING, Difference, between_values, differences_in
from setpoint._journal.journal import Record
from setpoint._journal.secrets import HIDDEN, HIDDEN_CHANGED
from setpoint._journal.wording import aspect_text, cause_text, change_verb, subscription_text
from setpoint._reconcile.keys import KeyState

_MOST_FIELDS, _MOST_CHARACTERS = 40, 400


def details(operator: OperatorView, loop: asyncio.AbstractEventLoop, query: Query) -> Json:
    state = nodes.find_key(operator, query)
    records = operator.journal.history(state)
    reads, writes = _picture(operator, state, records[-1] if records else None, nodes.most_nodes(query))
    return {
        **report.present(nodes.controller_of(state), state, loop),
        **nodes.key_json(state),
        "object": state.store and nodes.object_link((state.store.group_kind, state.key)),
        "reads": reads,
        "writes": writes,
        "passes": [_pass(record) for record in reversed(records)],
    }


def _picture(operator: OperatorView, state: KeyState, last: Record | None, most: int) -> tuple[Json, Json]:
    """An object is on the side of the writes if the key keeps a part of it, or its last pass wrote it."""
    causes, verbs = last.causes if last else (), dict[Address, list[str]]()
    for write in last.writes if last else ():
        verbs.setdefault(write.address, []).append(write.verb)
    objects: dict[Address, list[Subscription]] = {address: [] for address in verbs}
    for about in (topic.describe() for topic in state.topics):
        if about.type == "object" and about.kind is not None:
            objects.setdefault((about.kind, (about.namespace, about.name)), []).append(about)
    changed = {each.change.address for each in causes if isinstance(each, Changed)}

    def object_node(address: Address) -> Json:
        return {
            "type": "object",
            "link": nodes.object_link(address),
            "how": ", ".join(dict.fromkeys(verbs.get(address) or map(aspect_text, objects[address]))),
            "missing": any(not each.exists for each in objects[address]),
            "woke": address in changed,
            "others": count_dependents(operator, address, but=state),
        }

    def topic_node(name: str, topic: Topic) -> Json:
        return {
            "type": topic.describe().type,
            "title": subscription_text(topic.describe()),
            "link": {**nodes.key_link(state), "topic": name},
            "woke": any(each.topic is topic for each in causes),
            "others": sum(each is not state for each in list(topic.subscribers())),
        }

    reads, writes = list[Callable[[], Json]](), list[Callable[[], Json]]()  # only those shown are worked out
    for name, topic in nodes.topics_by_id(state).items():
        (writes if topic.describe().type == "children" else reads).append(partial(topic_node, name, topic))
    for address, abouts in objects.items():
        is_written = address in verbs or any(each.aspect in ("applied", "fields") for each in abouts)
        (writes if is_written else reads).append(partial(object_node, address))
    left, right = (
        {"nodes": [node() for node in side[:most]], "total": len(side)} for side in (reads, writes)
    )
    return left, right


def _pass(record: Record) -> Json:
    return {
        "started": record.started,
        "seconds": record.seconds,
        "repeats": record.repeats,
        "outcome": record.outcome,
        "reason": nodes.shortened(record.reason),
        "causes": [_cause(cause) for cause in record.causes],
        "writes": [
            {"verb": each.verb, "result": each.result, "object": nodes.object_link(each.address)}
            for each in record.writes
        ],
    }


def _cause(cause: Cause) -> Json:
    if isinstance(cause, Signal):
        fields = between_values(*cause.seen) if cause.seen else []
        about: Json = {"text": cause_text(Signal(cause.reason, cause.subject))}
    else:
        fields = differences_in(cause)
        about = {"object": nodes.object_link(cause.change.address), "text": change_verb(cause.change)}
    shown = [_field(each) for each in fields[:_MOST_FIELDS]]
    return {**about, "fields": shown, "moreFields": len(fields) - len(shown)}


def _field(difference: Difference) -> Json:
    def text(value: Any) -> str | None:
        if value is MISSING:
            return None
        shown = (
            value
            if value in (HIDDEN, HIDDEN_CHANGED)
            else json.dumps(value, ensure_ascii=False, default=repr)
        )
        return nodes.shortened(shown, _MOST_CHARACTERS)

    return {"field": difference.field or "value", "old": text(difference.old), "new": text(difference.new)}
