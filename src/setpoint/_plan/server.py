"""The real API server as a plan may use it: reads as they are, and every write as a dry run."""

import secrets
import time
import uuid
from typing import NamedTuple

from setpoint._client.api import JSON
from setpoint._client.bodies import SERVER_METADATA
from setpoint._client.connection import Response
from setpoint._client.errors import error_from
from setpoint._client.scrubbing import Scrubber, is_about_secrets
from setpoint._client.transport import Transport
from setpoint._model.wire import encode, parse
from setpoint._plan.requests import Json, Place, Request

_SECONDS = 35.0
_STAND_IN_NAMESPACE = "default"


class Refused(Exception):
    """Carries a refusal up to the transport, which gives it to the caller as the server's answer."""

    def __init__(self, response: Response) -> None:
        self.response, self.code = response, response.status

    @classmethod
    def because(cls, code: int, reason: str, message: str) -> "Refused":
        return cls(
            Response(code, encode({"kind": "Status", "code": code, "reason": reason, "message": message}))
        )


class Made(NamedTuple):
    data: Json
    checked: bool  # by the server; if not, `data` is only what was sent


class DryRunServer:
    """`send` is the only way out for a plan's writes."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self.warnings: list[str] = []  # for the next answer to carry

    async def send(self, request: Request) -> Json:
        """The answer. Raises `Refused` or `Unreachable`."""
        if request.method != "GET":
            request = request._replace(query={**request.query, "dryRun": "All"})
        if request.method == "DELETE":  # the server ignores the query of a delete that has a body
            options = {**parse(request.body or b"{}"), "dryRun": ["All"]}
            request = request._replace(body=encode(options), content_type=JSON)
        method, path, body = request.method, request.path, request.body
        response = await self._transport.request(method, path, body, request.content_type, _SECONDS, None)
        if is_about_secrets(path):  # this body may hold more of the Secret than the caller's did
            Scrubber(body).scrub(response)
        self.warnings += response.warnings
        if response.status >= 300:
            raise Refused(response)
        answer: Json = parse(response.body)
        return answer

    async def get(self, place: Place) -> Json | None:
        try:
            return await self.send(Request("GET", place))
        except Refused as refusal:
            if refusal.code != 404:
                raise
            return None

    async def create(self, request: Request, data: Json, *, name_taken: bool, no_namespace: bool) -> Made:
        """A create, or an apply that creates, of what only the plan has made room for.

        The server is asked under another name if it still stores a predecessor, and in another namespace if
        it lacks this one. Then only a refusal of the object's own fields counts.
        """
        real, meta = request.place, {k: v for k, v in data["metadata"].items() if k not in SERVER_METADATA}
        name = f"{real.name[:40].rstrip('-.')}-{secrets.token_hex(4)}" if name_taken else real.name
        place = real._replace(name=name, namespace=_STAND_IN_NAMESPACE if no_namespace else real.namespace)
        naming = {"name": name, **({"namespace": place.namespace} if place.namespace else {})}
        body = encode({**data, "metadata": {**meta, **naming}})
        if request.is_apply:
            asked = request._replace(place=place, body=body)
        else:
            asked = Request("POST", place.collection, "", request.manager_only, body, JSON)
        try:
            answer = await self.send(asked)
        except Refused as refusal:
            if place != real and not _is_about_the_fields(refusal):
                return Made(_as_if_created({**data, "metadata": meta}), checked=False)
            refusal.response.body = refusal.response.body.replace(name.encode(), real.name.encode())
            raise
        if name_taken:  # a default may repeat the name, as a Job's labels do
            answer = parse(encode(answer).replace(name.encode(), encode(real.name)[1:-1]))
        if no_namespace:
            answer["metadata"]["namespace"] = real.namespace
        return Made(answer, checked=True)


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def _as_if_created(data: Json) -> Json:
    given = {"uid": str(uuid.uuid4()), "creationTimestamp": timestamp()}
    return {**data, "metadata": {**data["metadata"], **given}}


def _is_about_the_fields(refusal: Refused) -> bool:
    """Not about the stand-in's name or namespace, nor about a port or address that the predecessor holds."""
    problems = error_from(refusal.code, refusal.response.body)._fields
    return refusal.code == 422 and any(
        not field.startswith("metadata.name") and "already allocated" not in text for field, text in problems
    )
