"""The transport of a plan. The runtime above it cannot tell that nothing is stored."""

from collections.abc import AsyncGenerator
from typing import NoReturn

from setpoint._client.config import Config
from setpoint._client.connection import Response
from setpoint._client.transport import Fence, HttpTransport, Transport
from setpoint._model.errors import UsageError
from setpoint._model.wire import encode
from setpoint._plan.overlay import Overlay
from setpoint._plan.requests import Request, request_from
from setpoint._plan.server import DryRunServer, Refused
from setpoint._plan.writes import Writes, not_found

_EVENTS = (("/api/v1", "events"), ("/apis/events.k8s.io/v1", "events"))


class DryRunTransport:
    """No write gets past it but as a dry run, and no Event at all. A get or list shows the plan's writes."""

    def __init__(self, inner: Transport, overlay: Overlay) -> None:
        self.where, self._inner, self._overlay = inner.where, inner, overlay

    async def request(
        self, method: str, path: str, body: bytes, content_type: str, timeout: float, fence: Fence | None
    ) -> Response:
        request = request_from(method, path, body, content_type)
        if method == "GET":
            return await self._read(request, path, timeout)
        if request is None or request.subresource == "proxy":  # which is passed on, and knows no dry run
            raise UsageError(f"a plan cannot hold back {method} {path}, and so does not send it")
        if request.place[:2] in _EVENTS and method == "POST":
            return Response(201, body)
        server = DryRunServer(self._inner)
        try:
            if "dryRun" in request.query:  # the runtime's own question, whose answer nobody reads back
                answer = await server.send(self._as_stored(request))
            elif request.place[:2] in _EVENTS:
                return Response(200, body)
            else:
                answer = await Writes(server, self._overlay).write(request)
        except Refused as refusal:
            return refusal.response
        return Response(200, encode(answer), warnings=tuple(server.warnings))

    async def _read(self, request: Request | None, path: str, timeout: float) -> Response:
        held = None if request is None or request.subresource else self._overlay.get(request.place)
        if request is not None and held is not None:
            return (
                not_found(request.place).response
                if held.planned is None
                else Response(200, encode(held.planned))
            )
        response = await self._inner.request("GET", path, b"", "", timeout, None)
        if request is not None and not request.place.name and response.status == 200:
            response.body = self._overlay.over_list(request, response.body)
        return response

    def _as_stored(self, request: Request) -> Request:
        """With the stored object's version for a guard, in place of the planned one's."""
        held = self._overlay.get(request.place)
        if held is None or held.planned is None or held.stored is None:
            return request
        planned, stored = (
            encode(each["metadata"]["resourceVersion"]) for each in (held.planned, held.stored)
        )
        return request._replace(body=request.body.replace(planned, stored))

    def stream(self, path: str, timeout: float) -> AsyncGenerator[list[bytes], None]:
        return self._inner.stream(path, timeout)

    def channels(self, path: str, fence: Fence | None) -> NoReturn:
        raise UsageError("a command in a container has no dry run; check ctx.dry_run before exec")

    def for_metadata(self) -> Transport:
        return self._inner.for_metadata()  # only informers use it

    def drop_idle(self) -> None:
        self._inner.drop_idle()

    def close(self) -> None:
        self._inner.close()


class Overlays(dict[str, Overlay]):
    """By server, so that all the clients of one cluster see the same plan."""

    def connect(self, config: Config) -> Transport:
        inner = HttpTransport(config)
        return DryRunTransport(inner, self.setdefault(inner.where, Overlay()))
