"""Consistent lists, a page at a time."""

from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from setpoint._client.api import Api
from setpoint._client.entry import Entry, entry_from, version_of
from setpoint._client.errors import ApiError
from setpoint._model.resource import Resource
from setpoint._model.selectors import LabelSelector

FIRST_PAGE = 100  # it comes from etcd; the server's cache can serve the rest, once it has caught up
_PAGE_BYTES = 8 << 20


class Selection(NamedTuple):
    """Which objects to list or watch."""

    kind: type[Resource]
    namespace: str | None = None
    name: str | None = None
    labels: LabelSelector | None = None

    async def path(self, api: Api, **parameters: object) -> str:
        if self.labels is not None:
            parameters["labelSelector"] = str(self.labels)
        if self.name is not None:
            name = self.name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
            parameters["fieldSelector"] = f"metadata.name={name}"
        return f"{(await api.endpoint(self.kind)).collection(self.namespace)}?{urlencode(parameters)}"


class Snapshot(NamedTuple):
    entries: list[Entry]
    version: int


class _PageMetadata(msgspec.Struct):
    version: str = msgspec.field(name="resourceVersion", default="")
    token: str | None = msgspec.field(name="continue", default=None)


class _Page(msgspec.Struct):
    metadata: _PageMetadata
    items: list[msgspec.Raw] | None = None


_decode_page = msgspec.json.Decoder(_Page).decode


async def take_snapshot(api: Api, selection: Selection) -> Snapshot:
    entries: list[Entry] = []
    paging: dict[str, object] = {"limit": FIRST_PAGE}
    while True:
        try:
            body = await api.send("GET", await selection.path(api, **paging), timeout=65.0)
        except ApiError as error:
            if error.code != 410 or "continue" not in paging:
                raise
            entries, paging = [], {}  # the token expired; one big page cannot
            continue
        page = _decode_page(body)
        items = page.items or []
        entries += [entry_from(bytes(item)) for item in items]
        if not page.metadata.token:
            return Snapshot(entries, version_of(page.metadata.version))
        # etcd counts all that remains for every page, so small pages make a long list quadratic.
        limit = max(FIRST_PAGE, _PAGE_BYTES * len(items) // len(body))
        paging = {"limit": limit, "continue": page.metadata.token}
