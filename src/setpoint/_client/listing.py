"""Consistent lists, a page at a time."""

from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from setpoint._client.api import Api
from setpoint._client.entry import Entry, entry_from, version_of
from setpoint._client.errors import ApiError
from setpoint._model.errors import UsageError
from setpoint._model.field_selectors import Fields, has_fields, selector_text
from setpoint._model.resource import Resource
from setpoint._model.rough_json import Unmasker, decode_around
from setpoint._model.selectors import LabelSelector
from setpoint._model.wire import parse

FIRST_PAGE = 100  # it comes from etcd; the server's cache can serve the rest, once it has caught up
_SMALLEST_PAGE_BYTES, _LARGEST_PAGE_BYTES = 1 << 20, 8 << 20

Prepare = Callable[[list[Entry], int], list[Entry]]
"""Gives what to keep of a page's objects. The number says how many the list has at least."""


class Selection(NamedTuple):
    """Which objects to list or watch."""

    kind: type[Resource]
    namespace: str | None = None
    name: str | None = None
    labels: LabelSelector | None = None
    fields: Fields = ()

    def hides(self, entry: Entry) -> bool:
        """Whether its label or field selector leaves the object out."""
        if self.labels is not None and not self.labels.matches(entry.labels()):
            return True
        if not self.fields:
            return False
        return not has_fields(self.kind.kind, decode_around(parse, entry.raw), self.fields)

    async def path(self, api: Api, **parameters: object) -> str:
        if self.labels is not None:
            parameters["labelSelector"] = str(self.labels)
        if fields := (*([("metadata.name", self.name)] if self.name else []), *self.fields):
            parameters["fieldSelector"] = selector_text(fields)
        if not (endpoint := await api.endpoint(self.kind)).is_stored:
            name = self.kind.__name__
            raise UsageError(
                f"{self.kind.kind} is not stored, so it cannot be listed or cached; make one with "
                f"client.create, and in a controller list Scope({name}, cache=False) in writes"
            )
        return f"{endpoint.collection(self.namespace)}?{urlencode(parameters)}"


class Snapshot(NamedTuple):
    entries: list[Entry]
    version: int


class _PageMetadata(msgspec.Struct):
    version: str = msgspec.field(name="resourceVersion", default="")
    token: str | None = msgspec.field(name="continue", default=None)
    remaining: int | None = msgspec.field(name="remainingItemCount", default=None)


class _Page(msgspec.Struct):
    metadata: _PageMetadata
    items: list[msgspec.Raw] | None = None


_decode_page = msgspec.json.Decoder(_Page).decode


def _split(body: bytes) -> tuple[_Page, list[bytes]]:
    try:
        page = _decode_page(body)
        return page, list(map(bytes, page.items or ()))
    except (ValueError, RecursionError):
        unmasker = Unmasker(body)
        page = _decode_page(unmasker.text)
        return page, [unmasker.original(bytes(item)) for item in page.items or ()]


async def take_snapshot(api: Api, selection: Selection, prepare: Prepare | None = None) -> Snapshot:
    entries: list[Entry] = []
    total_bytes = 0
    paging: dict[str, object] = {"limit": FIRST_PAGE}
    while True:
        try:
            body = await api.send("GET", await selection.path(api, **paging), timeout=65.0)
        except ApiError as error:
            if error.code != 410 or "continue" not in paging:
                raise
            entries, paging = [], {}  # the token expired; one big page cannot
            continue
        page, items = _split(body)
        among = len(entries) + len(items) + (page.metadata.remaining or 0)
        entries += prepare(list(map(entry_from, items)), among) if prepare else map(entry_from, items)
        if not page.metadata.token:
            return Snapshot(entries, version_of(page.metadata.version))
        # etcd counts all that remains for every page, so small pages make a long list quadratic. Large ones
        # would outweigh a packed cache.
        total_bytes += len(body)
        page_bytes = min(max(total_bytes // 24, _SMALLEST_PAGE_BYTES), _LARGEST_PAGE_BYTES)
        limit = max(2, page_bytes * len(items) // len(body)) if items else FIRST_PAGE
        paging = {"limit": limit, "continue": page.metadata.token}
        del body, page, items


async def current_version(api: Api, selection: Selection) -> int:
    """How far the server has come. It asks without the labels, which could make it search the whole kind."""
    page, _ = _split(await api.send("GET", await selection._replace(labels=None).path(api, limit=1)))
    return version_of(page.metadata.version)
