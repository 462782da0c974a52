"""What a plan's writes would have made of one cluster. Reads see it on top of what is stored."""

import asyncio
import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

from setpoint._client.entry import entry_from
from setpoint._controller.once import running_key
from setpoint._model.field_selectors import has_fields
from setpoint._model.rough_json import decode_around
from setpoint._model.selectors import as_selector
from setpoint._model.wire import encode, parse
from setpoint._plan.requests import Json, Place, Request

_FIRST_VERSION = 1 << 62  # above any that etcd will reach, so no watch event displaces a planned object
_FIELD_TERM = re.compile(r"([^=,]+)=((?:[^\\,]|\\.)*)")


@dataclass
class Planned:
    """One object that the plan has written. None stands for absent."""

    stored: Json | None
    planned: Json | None
    by: dict[str, None] = field(default_factory=dict)  # the keys whose passes wrote it
    checked: bool = True  # the server has judged each write
    has_own_status: bool = False  # written through the subresource, so no other write changes it

    @property
    def is_new(self) -> bool:
        """The server knows nothing of the planned object, though it may store a predecessor."""
        return self.planned is not None and (
            self.stored is None or self.stored["metadata"].get("uid") != self.planned["metadata"].get("uid")
        )


@dataclass
class Call:
    """A write to a subresource that stands for no object, such as a Pod's binding."""

    place: Place
    subresource: str
    by: str


class Overlay:
    """Each planned state gets a resource version of its own, so guards and caches work as they always do."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.turns: defaultdict[Place, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._kinds: defaultdict[tuple[str, str], dict[Place, Planned]] = defaultdict(dict)
        self._versions = count(_FIRST_VERSION)

    def get(self, place: Place) -> Planned | None:
        return self._kinds[place.root, place.plural].get(place)

    def items(self) -> list[tuple[Place, Planned]]:
        return [item for held in self._kinds.values() for item in held.items()]

    def put(self, place: Place, stored: Json | None, planned: Json | None, checked: bool = True) -> Planned:
        """`stored` counts only for the first write to an object."""
        held = self._kinds[place.root, place.plural].setdefault(place, Planned(stored, None))
        if planned is not None:
            version = str(next(self._versions))
            planned = {**planned, "metadata": {**planned["metadata"], "resourceVersion": version}}
        held.planned, held.checked = planned, held.checked and checked
        held.by[_writer()] = None
        return held

    def note_call(self, request: Request) -> None:
        self.calls.append(Call(request.place, request.subresource, _writer()))

    def over_list(self, request: Request, body: bytes) -> bytes:
        """One page of a list. The planned objects are taken out of each page, and added to the last."""
        asked = request.place
        planned = {
            (place.namespace, place.name): each.planned
            for place, each in self._kinds[asked.root, asked.plural].items()
            if asked.namespace in ("", place.namespace)
        }
        if not planned:
            return body
        page = decode_around(parse, body)
        items = [each for each in page.get("items") or () if entry_from(encode(each)).key not in planned]
        if not page["metadata"].get("continue"):
            items += [each for each in planned.values() if each is not None and _selects(request, each)]
        return encode({**page, "items": items})


def _writer() -> str:
    state = running_key.get()
    return "outside any pass" if state is None else str(state)


def _selects(request: Request, data: Json) -> bool:
    labels = as_selector(request.query.get("labelSelector") or None)
    terms = _FIELD_TERM.findall(request.query.get("fieldSelector", ""))
    fields = tuple((path, re.sub(r"\\(.)", r"\1", value)) for path, value in terms)
    has_labels = labels is None or labels.matches(data["metadata"].get("labels") or {})
    return has_labels and has_fields(data["kind"], data, fields)
