"""A finished plan as data that is fit to show: no Secret's values, and nothing that only the server keeps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from setpoint._journal.secrets import without_secrets
from setpoint._model.diff import same
from setpoint._plan.overlay import Overlay, Planned
from setpoint._plan.requests import Json, Place
from setpoint._spec.controller import DIGEST_PREFIX

Action = Literal["create", "update", "replace", "delete"]
ACTIONS: tuple[Action, ...] = ("create", "update", "replace", "delete")

_SERVERS = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")


@dataclass(frozen=True)
class Change:
    action: Action
    cluster: str  # empty for the operator's own
    place: Place
    kind: str
    before: Json | None
    after: Json | None
    by: tuple[str, ...]
    note: str = ""
    checked: bool = True


@dataclass(frozen=True)
class Problem:
    """A key whose pass did not come to its end."""

    key: str
    reason: str


@dataclass(frozen=True)
class Plan:
    operator: str
    passes: int
    changes: list[Change]
    pending: list[Problem]
    failed: list[Problem]


def changes_in(overlay: Overlay, cluster: str) -> Iterator[Change]:
    for place, held in overlay.items():
        if change := _change(cluster, place, held):
            yield change
    for call in overlay.calls:
        note = f"its subresource {call.subresource} is called"
        yield Change("update", cluster, call.place, call.place.plural, None, None, (call.by,), note)


def _change(cluster: str, place: Place, held: Planned) -> Change | None:
    stored, planned, note = held.stored, held.planned, ""
    if (either := planned or stored) is None:
        return None
    action: Action = "create" if stored is None else "replace" if held.is_new else "update"
    if planned is None or (_is_deleting(planned) and not (stored and _is_deleting(stored))):
        finalizers = planned and planned["metadata"].get("finalizers")
        action, planned = "delete", None
        note = f"it then waits for {', '.join(finalizers)}" if finalizers else ""
    before, after = _shown(stored, digests=False), _shown(planned, digests=False)
    if stored and planned and action == "update" and same(before, after):
        if same(_shown(stored, digests=True), _shown(planned, digests=True)):
            if _owners(stored) == _owners(planned):
                return None
            note = "only its managedFields change"
        else:
            note = "only the record of the apply changes: its digest, and managedFields"
    before, after = without_secrets(before, after)
    return Change(action, cluster, place, either["kind"], before, after, tuple(held.by), note, held.checked)


def _is_deleting(data: Json) -> bool:
    return "deletionTimestamp" in data["metadata"]


def _shown(data: Json | None, *, digests: bool) -> Json | None:
    if data is None:
        return None
    meta = {key: value for key, value in data["metadata"].items() if key not in _SERVERS}
    annotations = meta.pop("annotations", None) or {}
    if kept := {k: v for k, v in annotations.items() if digests or not k.startswith(DIGEST_PREFIX)}:
        meta["annotations"] = kept
    return {**data, "metadata": meta}


def _owners(data: Json) -> dict[object, object]:
    return {
        (each.get("manager"), each.get("operation"), each.get("subresource")): each.get("fieldsV1")
        for each in data["metadata"].get("managedFields") or ()
    }
