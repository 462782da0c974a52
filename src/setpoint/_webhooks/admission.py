"""Answers one validator's or mutator's AdmissionReviews.

A failed call lets a write through under the policy Ignore. So whatever goes wrong in the author's function is
a denial, and only a malformed request or running out of time fails the call.
"""

import asyncio
import logging
import traceback
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from setpoint._client.api import Api
from setpoint._client.scrubbing import Scrubber
from setpoint._cluster.access import Access
from setpoint._cluster.cluster import Cluster
from setpoint._model.blanks import json_for
from setpoint._model.diff import rebase
from setpoint._model.errors import DecodeError, UsageError
from setpoint._model.printable import logger_named, printable
from setpoint._model.resource import Resource, is_secret, path_of
from setpoint._model.rough_json import decode_around, masked
from setpoint._model.wire import decoder_for, parse
from setpoint._reconcile.logs import Adapter, KeyLogger
from setpoint._reconcile.readers import Services
from setpoint._spec.outcomes import CacheSyncing, Pending
from setpoint._spec.webhook import Denied, WebhookSpec
from setpoint._webhooks import messages
from setpoint._webhooks.json_patch import json_patch
from setpoint._webhooks.messages import NULL, AdmissionRequest, Unanswerable
from setpoint._webhooks.reach import Home, Reach
from setpoint._webhooks.review import Review, ReviewReader

MAX_DENIALS = 100  # that each webhook remembers, for `why`
_MAX_REMEMBERED = 1000  # characters of one
_SPARE_SECONDS = 0.05  # to say why there is no verdict, before the server stops listening
_UNGUARDED = ("finalizers", "managedFields", "resourceVersion", "generation")


class Denial(NamedTuple):
    time: float  # by the wall clock
    namespace: str
    name: str
    operation: str
    user: str
    dry_run: bool
    message: str


class _Names(msgspec.Struct, rename="camel"):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None


class _Named(msgspec.Struct):
    metadata: _Names | None = None


_decode_names = msgspec.json.Decoder(_Named).decode
_decode_members = msgspec.json.Decoder(dict[str, Raw]).decode


class Reviewer:
    def __init__(self, spec: WebhookSpec, cluster: Cluster, api: Api, services: Services, home: Home) -> None:
        self.spec, self.reach = spec, Reach(spec, home)
        self.access = Access(str(spec), cluster, spec.reads)
        self.denials: deque[Denial] = deque(maxlen=MAX_DENIALS)
        self.results: Counter[str] = Counter()  # allowed, denied, error or timeout
        self._api, self._services, self._decode = api, services, decoder_for(spec.kind)
        self._logger = logger_named(f"setpoint.{services.operator.name}.{spec.short_name}")

    async def answer(self, body: bytes) -> bytes:
        """Raises `Unanswerable`."""
        spec, request = self.spec, messages.admission_request(body)
        raw = bytes(request.old_object if request.operation == "DELETE" else request.object)
        try:
            names = decode_around(_decode_names, raw).metadata or _Names()
            namespace = (names.namespace or request.namespace or "") if spec.kind.namespaced else ""
            if not self._is_asked(request, namespace, names.name or ""):
                return messages.allowed(request.uid, [], [])
        except (ValueError, RecursionError, AttributeError, TypeError):
            raise Unanswerable(400, "the AdmissionReview does not hold an object") from None
        name = names.name or names.generate_name or ""
        about = {"webhook": spec.short_name, "kind": spec.kind.kind, "namespace": namespace, "name": name}
        log = KeyLogger(
            self._logger, f"{request.operation} {spec.kind.kind} {path_of(namespace, name)}", about
        )
        hide = _hider(request) if is_secret(spec.kind) else None
        reader, limit = ReviewReader.new(self._services, log), asyncio.timeout(spec.timeout - _SPARE_SECONDS)
        try:
            async with limit:
                patch = await self._review(reader, request, raw)
        except BaseException as raised:
            if limit.expired():
                self.results["timeout"] += 1
                log.warning("%s took longer than its timeout of %d s", spec, spec.timeout)
                raise Unanswerable(504, f"{spec} took longer than {spec.timeout} s") from None
            if isinstance(raised, (KeyboardInterrupt, GeneratorExit)) or _is_cancellation(raised):
                raise
            denial = self._denial_for(raised, log, hide)
        else:
            self.results["allowed"] += 1
            return messages.allowed(request.uid, _one_line_each(reader.warnings, hide), patch)
        finally:
            reader.close()
        text, user = messages.denial_text(denial)[:_MAX_REMEMBERED], request.user_info.username[:253]
        log.debug("denied: %s", text)
        now, dry_run = self.access.cluster.environment.wall(), bool(request.dry_run)
        self.denials.append(Denial(now, namespace[:63], name[:253], request.operation, user, dry_run, text))
        return messages.denied(
            request.uid, _one_line_each(reader.warnings, hide), denial, spec.kind.kind, name
        )

    def _is_asked(self, request: AdmissionRequest, namespace: str, name: str) -> bool:
        """A configuration that someone else registered may send more than the webhook is for."""
        spec, reach = self.spec, self.reach
        if (
            request.sub_resource
            or request.operation not in spec.operations
            or not reach.covers(namespace, name)
        ):
            return False
        if request.kind is not None and request.kind.kind not in ("", spec.kind.kind):
            raise Unanswerable(
                400, f"{spec} is for the kind {spec.kind.kind}; mend its configuration's rules"
            )
        if reach.is_filtered:
            objects = (bytes(each) for each in (request.object, request.old_object) if each != NULL)
            if not any(reach.selects(decode_around(parse, each)) for each in objects):
                return False
        return request.operation != "UPDATE" or _guarded(request.object) != _guarded(request.old_object)

    async def _review(self, reader: ReviewReader, request: AdmissionRequest, raw: bytes) -> list[Any]:
        spec = self.spec
        try:
            new = self._decode(raw)
        except DecodeError as error:
            raise Denied(str(error)) from None
        old = new if request.operation == "DELETE" else self._fitting(request.old_object)
        await self.access.wait_for_sync()
        context = Review(reader, self.access, self._api, request)
        while True:
            try:
                result = await spec.function(context, new, old)
                break
            except BaseException as raised:
                if not isinstance(_first_leaf(raised), CacheSyncing):
                    raise
            reader.warnings.clear()
            await reader.changed()
        if result is None:
            return []
        if not spec.mutating:
            raise UsageError(f"{spec} returned a value; raise Denied to refuse, and return None to allow")
        if type(result) is not type(new):
            raise UsageError(f"{spec} returned a {type(result).__name__}; return replace(new, ...), or None")
        if result is new or request.operation == "DELETE":  # which takes no patch
            return []
        held = parse(raw)
        return list(json_patch(held, rebase(new, result, held, partial(json_for, spec.kind))))

    def _fitting(self, raw: Raw) -> Resource | None:
        try:
            return None if raw == NULL else self._decode(bytes(raw))
        except DecodeError:
            return None

    def _denial_for(self, raised: BaseException, log: Adapter, hide: Callable[[str], str] | None) -> Denied:
        """Of an error, the writer gets only the type: its text may hold anything that we can read."""
        error = _first_leaf(raised)
        if isinstance(error, (Denied, Pending)):
            self.results["denied"] += 1
            said = error if isinstance(error, Denied) else Denied(f"cannot be checked yet: {error.why}")
            message = said.message.encode(errors="replace").decode()
            if hide is None:
                return Denied(message, field=said.field, code=said.code)
            return Denied(hide(message), field=said.field and hide(said.field), code=said.code)
        self.results["error"] += 1
        what = type(error).__name__
        if hide is None:
            log.error("%s failed, so the write is denied: %s: %s", self.spec, what, error, exc_info=error)
        elif log.isEnabledFor(logging.ERROR):
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{frame.filename}, line {frame.lineno}"
            log.error("%s failed, so the write is denied: %s at %s", self.spec, what, where)
        return Denied(f"{self.spec} failed with {what}; the operator's log says more")


def _is_cancellation(raised: BaseException) -> bool:
    """Of this task, as when the caller hangs up; not of one that the function awaited."""
    task = asyncio.current_task()
    return isinstance(raised, asyncio.CancelledError) and task is not None and task.cancelling() > 0


def _first_leaf(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):  # out of a TaskGroup
        error = error.exceptions[0]
    return error


def _guarded(raw: Raw) -> object:
    """An object without its finalizers. The server writes equal values as equal bytes."""
    if raw == NULL:
        return None
    members = decode_around(_decode_members, bytes(raw))
    metadata = _decode_members(members.pop("metadata", Raw(b"{}")))
    return members, {key: value for key, value in metadata.items() if key not in _UNGUARDED}


def _hider(request: AdmissionRequest) -> Callable[[str], str]:
    """Takes the values of the Secret under review out of a text."""
    return lambda text: Scrubber(masked(b"[%b,%b]" % (request.object, request.old_object))).text(text)


def _one_line_each(warnings: list[str], hide: Callable[[str], str] | None) -> list[str]:
    """The server drops a warning that has a line break or another control character."""
    return [printable(" ".join((hide(each) if hide else each).split())) for each in warnings]
