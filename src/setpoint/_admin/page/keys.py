"""The list of keys: one page of those that match, trouble first."""

from heapq import nsmallest
from operator import attrgetter

from setpoint._admin.page.nodes import STATES, Json, Query, key_json, state_of
from setpoint._admin.view import OperatorView
from setpoint._controller.controller import Controller
from setpoint._reconcile.keys import KeyState

PAGE_SIZE = 50


def search(operator: OperatorView, query: Query) -> Json:
    """Each word of `q` must be in a key's controller, kind, namespace/name or reason."""
    words, by_state = query.get("q", "").lower().split(), {state: list[KeyState]() for state in STATES}
    for controller in operator.controllers:
        if query.get("controller") in (None, controller.name):
            for state in _matching(controller, words):
                by_state[state_of(state)].append(state)
    chosen = [states for name, states in by_state.items() if query.get("state") in (None, name)]
    total, asked = sum(map(len, chosen)), query.get("page", "")
    pages = max(-(-total // PAGE_SIZE), 1)
    page = min(max(int(asked[:9]), 1), pages) if asked.isdecimal() else 1
    shown: list[KeyState] = []
    for states in chosen:
        shown += nsmallest(page * PAGE_SIZE - len(shown), states, key=attrgetter("key"))
    return {
        "keys": [key_json(state) for state in shown[(page - 1) * PAGE_SIZE :]],
        "counts": {name: len(states) for name, states in by_state.items()},
        "controllers": [each.name for each in operator.controllers],
        "total": total,
        "page": page,
        "pages": pages,
    }


def _matching(controller: Controller, words: list[str]) -> list[KeyState]:
    common = f"{controller.name} {controller.kind.kind if controller.kind else ''}".lower()
    states = list(controller.keys.values())
    for word in words:
        if word not in common:
            states = [
                state
                for state in states
                if word in f"{state.key[0]}/{state.key[1]}".lower()
                or ((problem := state.problem) and word in problem[1].lower())
            ]
    return states
