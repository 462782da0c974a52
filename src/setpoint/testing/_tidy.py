"""Removes what a test created, so that the next test's operator does not find it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from setpoint._client.api import MERGE, Api
from setpoint._client.client import Client
from setpoint._client.connection import Response
from setpoint._client.entry import entry_from
from setpoint._client.errors import ApiError, NotFound
from setpoint._client.transport import Fence, Transport
from setpoint._model.wire import parse

# With no controller manager a deleted namespace would hang for ever, and its name with it.
_KEPT = ("/api/v1/namespaces", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")


class _Noting:
    def __init__(self, inner: Transport) -> None:
        self.created: dict[str, None] = {}
        self.where, self.stream, self.close = inner.where, inner.stream, inner.close
        self.drop_idle, self.channels, self._inner = inner.drop_idle, inner.channels, inner
        self.for_metadata = inner.for_metadata

    async def request(
        self, method: str, path: str, body: bytes, content_type: str, timeout: float, fence: Fence | None
    ) -> Response:
        response = await self._inner.request(method, path, body, content_type, timeout, fence)
        if response.status == 201 and not path.endswith("/eviction"):
            path = path.partition("?")[0]
            item = f"{path}/{entry_from(response.body).key[1]}" if method == "POST" else path
            if item.rpartition("/")[0] not in _KEPT:
                self.created[item] = None
        return response


@asynccontextmanager
async def tidying(client: Client) -> AsyncIterator[None]:
    api = Api(client._api.transport)
    client._api.transport = noting = _Noting(api.transport)
    try:
        yield
    finally:
        await asyncio.gather(*(_remove(api, path) for path in noting.created))


async def _remove(api: Api, path: str) -> None:
    try:
        await _delete(api, path)
    except ApiError as error:  # some kinds, such as reviews, are never stored
        # Its operator has stopped, but the stored version needs no conversion.
        if "conversion webhook" in error.message:
            _, root, group, _, rest = path.split("/", 4)
            for each in parse(await api.send("GET", f"/{root}/{group}"))["versions"]:
                with suppress(ApiError):
                    await _delete(api, f"/{root}/{each['groupVersion']}/{rest}")


async def _delete(api: Api, path: str) -> None:
    if b'"deletionTimestamp"' in await api.send("DELETE", f"{path}?gracePeriodSeconds=0"):
        with suppress(NotFound):
            await api.send("PATCH", path, b'{"metadata":{"finalizers":null}}', MERGE)
