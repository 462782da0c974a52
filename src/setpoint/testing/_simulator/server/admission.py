"""Puts webhooks in the path of a write.

The server is synchronous and a webhook is not. So a write stops at the first review that has no answer yet,
having changed nothing, and is served again once that is in. If the object has changed meanwhile, it is
reviewed afresh, as after a conflict on the real server.
"""

from base64 import b64decode
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from setpoint._model.resource import group_of
from setpoint._model.wire import parse
from setpoint._spec.webhook import WebhookSpec
from setpoint.testing._simulator.server.errors import Refusal
from setpoint.testing._simulator.server.json_patch import json_patched
from setpoint.testing._simulator.server.kinds import Kind
from setpoint.testing._simulator.server.ownership import Data
from setpoint.testing._simulator.server.storage import encode
from setpoint.testing._simulator.server.versions import converted


class Webhook(NamedTuple):
    spec: WebhookSpec
    call: Callable[[bytes], Awaitable[bytes | str]]  # gives the answer, or why there is none


class Unreviewed(Exception):
    def __init__(self, webhook: Webhook, body: bytes) -> None:
        self.webhook, self.body = webhook, body


class Admission:
    """Of one request, over all the times that it is served."""

    def __init__(self, webhooks: Sequence[Webhook], user: str, now: float, *, dry_run: bool = False) -> None:
        self.now, self.dry_run = now, dry_run
        self.answers: dict[tuple[Webhook, bytes], bytes | str] = {}
        self.warnings: dict[str, None] = {}
        self._webhooks, self._user = webhooks, user

    def mutated(self, kind: Kind, new: Data, old: Data | None) -> Data:
        return self._run(kind, "UPDATE" if old else "CREATE", new, old, mutating=True) or new

    def validate(self, kind: Kind, new: Data, old: Data | None) -> None:
        self._run(kind, "UPDATE" if old else "CREATE", new, old, mutating=False)

    def allow_deletion(self, kind: Kind, old: Data) -> None:
        for mutating in (True, False):
            self._run(kind, "DELETE", None, old, mutating=mutating)

    def _run(
        self, kind: Kind, operation: str, new: Data | None, old: Data | None, *, mutating: bool
    ) -> Data | None:
        for webhook in self._webhooks:
            spec = webhook.spec
            is_kind = (group_of(spec.kind.api_version), spec.kind.kind) == (
                group_of(kind.api_version),
                kind.name,
            )
            if not (is_kind and spec.mutating == mutating and operation in spec.operations):
                continue
            asked = kind.in_version(spec.kind.api_version)
            seen, before = (each and converted(each, asked, []) for each in (new, old))
            request = {"uid": "simulated", "operation": operation, "object": seen, "oldObject": before}
            user = {"username": self._user, "groups": ["system:authenticated"]}
            body = encode({"request": {**request, "userInfo": user, "dryRun": self.dry_run}})
            if (answer := self.answers.get((webhook, body))) is None:
                raise Unreviewed(webhook, body)
            if steps := self._verdict(spec, answer):
                new = converted(json_patched(seen, steps), kind, [])
        return new

    def _verdict(self, spec: WebhookSpec, answer: bytes | str) -> list[Any]:
        if isinstance(answer, str):
            if spec.failure_policy == "Ignore":
                return []
            why = f'Internal error occurred: failed calling webhook "{spec.name}": {answer}'
            raise Refusal(500, "InternalError", why)
        response = parse(answer)["response"]
        self.warnings.update(dict.fromkeys(response.get("warnings", ())))
        if not response["allowed"]:
            status = response["status"]
            why = f'admission webhook "{spec.name}" denied the request: {status["message"]}'
            refusal = Refusal(status["code"], status["reason"], why)
            refusal.status.update({"details": status["details"]} if "details" in status else {})
            raise refusal
        steps: list[Any] = parse(b64decode(response.get("patch", "")) or b"[]")
        return steps
