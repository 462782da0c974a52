"""Works out what each write of a plan would come to, and notes that in the overlay.

The first write to an object is the server's own dry run. The server has not stored it, so a later write is
done here, to the planned object; the server then dry-runs the whole change, and has the last word on it.
"""

from contextlib import suppress
from typing import Any

from setpoint._client.api import JSON, JSON_PATCH, MERGE
from setpoint._client.bodies import Patch, guarded_patch, put_body
from setpoint._client.entry import entry_from
from setpoint._model.diff import NullValue, merge_patch, patched, same
from setpoint._model.resource import group_of, untyped
from setpoint._model.wire import encode, parse
from setpoint._plan.merging import reapplied, with_fields_taken
from setpoint._plan.overlay import Overlay, Planned
from setpoint._plan.requests import Json, Place, Request
from setpoint._plan.server import DryRunServer, Made, Refused, timestamp

_TRIES = 4  # while someone else keeps changing the stored object
_KEPT = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields")
_REVIEW_GROUPS = ("authentication.k8s.io", "authorization.k8s.io")
_COLLECTORS_FINALIZERS = {"Orphan": "orphan", "Foreground": "foregroundDeletion"}


class Writes:
    """Each method returns what the server would answer, or raises `Refused`."""

    def __init__(self, server: DryRunServer, overlay: Overlay) -> None:
        self._server, self._overlay = server, overlay

    async def write(self, request: Request) -> Json:
        if request.method == "POST" and not request.subresource:
            name = parse(request.body).get("metadata", {}).get("name")
            if not name or group_of(request.place.api_version) in _REVIEW_GROUPS:
                return await self._server.send(request)  # a question, which stores nothing
            request = request._replace(place=request.place._replace(name=name))
        async with self._overlay.turns[request.place]:
            held = self._overlay.get(request.place)
            if request.method == "POST":
                return await (self._call if request.subresource else self._create)(request, held)
            if request.method == "DELETE":
                return await self._delete(request, held)
            if request.subresource == "scale":
                return await self._scale(request, held)
            if held is None:
                return await self._first(request)
            if held.planned is None and request.is_apply:
                return await self._create(request, held)
            return await self._later(request, held)

    async def _first(self, request: Request) -> Json:
        for _ in range(_TRIES):
            if (stored := await self._server.get(request.place)) is None and request.is_apply:
                return await self._create(request, None)
            answer = await self._server.send(request)
            if stored is not None and _version(stored) == _version(answer):
                return self._note(request, stored, stored, answer)
        raise _conflict(request.place)

    async def _create(self, request: Request, held: Planned | None) -> Json:
        place, data = request.place, parse(request.body)
        if held is not None and held.planned is not None:
            raise Refused.because(409, "AlreadyExists", f'{place.plural} "{place.name}" already exists')
        if request.is_apply and data["metadata"].get("uid"):
            raise _conflict(place)
        if request.is_apply and held is None and not self._lacks_namespace(place):
            made = Made(await self._server.send(request), True)  # with its guard, should the object appear
            if _version(made.data) != _version(data):  # a dry run that creates repeats the guard
                raise _conflict(place)
        else:
            made = await self._made(request, data, held)
        return _present(place, self._overlay.put(place, None, *made))

    async def _later(self, request: Request, held: Planned) -> Json:
        planned, checked = _present(request.place, held), True
        if request.is_apply:
            wanted, checked = await self._applied(request, held)
        else:
            wanted = _edited(planned, request)
            _check_guards(request.place, planned, wanted["metadata"])
        if request.subresource in ("status", "approval"):
            wanted = _with_status(planned, wanted)
        elif held.has_own_status:
            wanted = _with_status(wanted, planned)
        wanted = _with_metadata(wanted, planned, "resourceVersion")
        wanted = with_fields_taken(
            planned, wanted, request.query["fieldManager"] if request.is_apply else None
        )
        if same(wanted, planned):
            return planned
        result = await (self._judge_new if held.is_new else self._judge)(request, held, wanted)
        held.checked &= checked
        return self._note(request, held.stored, planned, result)

    async def _applied(self, request: Request, held: Planned) -> Made:
        planned, data = _present(request.place, held), parse(request.body)
        _check_guards(request.place, planned, data["metadata"])
        data = _with_metadata(data, {"metadata": {}}, "uid", "resourceVersion")
        made = None
        if not held.is_new:
            with suppress(Refused):  # an earlier write of the plan may have removed what is in the way
                made = Made(await self._server.send(request._replace(body=encode(data))), True)
        if made is None:
            with suppress(Refused):  # it may be valid only with what it is merged into
                made = await self._made(request, data, held)
        if made is None or not made.checked:
            return Made(patched(planned, data), False)
        return Made(reapplied(planned, made.data, request.query["fieldManager"]), True)

    async def _judge(self, request: Request, held: Planned, wanted: Json) -> Json:
        """Dry-runs the whole way from the stored object to `wanted`."""
        for _ in range(_TRIES):
            stored = held.stored
            assert stored is not None
            goal = _with_metadata(wanted, stored, "resourceVersion", *_KEPT)
            if request.method == "PUT":
                body: Patch | None = Patch(encode(goal), JSON)
            else:
                body = guarded_patch(stored, goal, entry_from(encode(stored)).version)
            if body is None:
                return wanted
            try:
                changed = Request(*request[:3], request.manager_only, body.body, body.content_type)
                answer = await self._server.send(changed)
            except Refused as refusal:
                if (
                    refusal.code != 409
                    or (wanted_now := await self._rebase(request.place, held, wanted)) is None
                ):
                    raise
                wanted = wanted_now
                continue
            if request.subresource in ("status", "approval"):
                return _with_status(wanted, answer)
            return _with_metadata(
                _with_status(answer, wanted) if held.has_own_status else answer, wanted, *_KEPT
            )
        raise _conflict(request.place)

    async def _rebase(self, place: Place, held: Planned, wanted: Json) -> Json | None:
        """Carries the plan's changes over to what is stored now, so that nobody else's pass for ours."""
        old, new = held.stored, await self._server.get(place)
        if old is None or new is None or old["metadata"].get("uid") != new["metadata"].get("uid"):
            return None
        try:
            so_far, in_all = merge_patch(old, _present(place, held)), merge_patch(old, wanted)
        except NullValue:
            return None
        held.stored, held.planned = new, patched(new, so_far)
        rebased: Json = patched(new, in_all)
        return rebased

    async def _judge_new(self, request: Request, held: Planned, wanted: Json) -> Json:
        """Dry-runs the creation of `wanted`. The server has no way to judge a subresource of it."""
        if request.subresource:
            held.checked = False
            return wanted
        create = request._replace(content_type=JSON)
        try:
            made = await self._made(create, wanted, held)
        except Refused as refusal:
            try:
                await self._made(create, _present(request.place, held), held)
            except Refused:  # for what the server itself filled in, and so not for this write
                held.checked = False
                return wanted
            raise refusal
        held.checked &= made.checked
        return _with_metadata(_with_status(made.data, wanted), wanted, *_KEPT)

    async def _delete(self, request: Request, held: Planned | None) -> Json:
        place, options = request.place, parse(request.body or b"{}")
        if held is not None:
            _check_guards(place, _present(place, held), options.pop("preconditions", {}))
        stored = held.stored if held else await self._server.get(place)
        answer: Json = {}
        if held is None or not held.is_new:
            answer = await self._server.send(request._replace(body=encode(options)))
        if (current := held.planned if held else stored) is None:
            raise _conflict(place)
        meta = current["metadata"]
        finalizers = [*(meta.get("finalizers") or ())]
        if (finalizer := _COLLECTORS_FINALIZERS.get(options.get("propagationPolicy"))) not in (
            None,
            *finalizers,
        ):
            finalizers.append(finalizer)
        grace = (answer.get("metadata") or {}).get("deletionGracePeriodSeconds") or 0
        if not (finalizers or grace or place[:2] == ("/api/v1", "namespaces")):
            self._overlay.put(place, stored, None)
            return {"kind": "Status", "status": "Success"}
        marks: Json = {"deletionTimestamp": meta.get("deletionTimestamp") or timestamp()}
        marks.update(deletionGracePeriodSeconds=grace, finalizers=finalizers or None)
        return _present(place, self._overlay.put(place, stored, patched(current, {"metadata": marks})))

    async def _scale(self, request: Request, held: Planned | None) -> Json:
        place, changes = request.place, parse(request.body)
        if held is not None:
            _check_guards(place, _present(place, held), changes.get("metadata") or {})
            changes = _with_metadata({"metadata": {}, **changes}, {"metadata": {}}, "uid", "resourceVersion")
        stored = held.stored if held else await self._server.get(place)
        is_new = held is not None and held.is_new
        scale = changes if is_new else await self._server.send(request._replace(body=encode(changes)))
        if (current := held.planned if held else stored) is None:
            raise _conflict(place)
        if "replicas" in (changes.get("spec") or {}) or request.method == "PUT":
            form: Any = (scale.get("spec") or {}).get("replicas") or 0
            for step in reversed((await self._replicas_path(place)).split(".")[1:]):
                form = {step: form}
            current = self._note(request, stored, current, patched(current, form), checked=not is_new)
        return _with_metadata(scale, current, "resourceVersion")

    async def _replicas_path(self, place: Place) -> str:
        group, _, version = place.api_version.rpartition("/")
        definition = None
        if "." in group_of(place.api_version):
            crds = Place("/apis/apiextensions.k8s.io/v1", "customresourcedefinitions")
            definition = await self._server.get(crds._replace(name=f"{place.plural}.{group}"))
        for each in definition["spec"]["versions"] if definition else ():
            if each["name"] == version and (scale := (each.get("subresources") or {}).get("scale")):
                return str(scale["specReplicasPath"])
        return ".spec.replicas"

    async def _call(self, request: Request, held: Planned | None) -> Json:
        """A POST to a subresource. A token is only handed out, and an eviction is a deletion."""
        if held is not None:
            _present(request.place, held)
        answer = parse(request.body) if held and held.is_new else await self._server.send(request)
        if request.subresource == "eviction":
            stored = held.stored if held else await self._server.get(request.place)
            self._overlay.put(request.place, stored, None)
        elif request.subresource != "token":
            self._overlay.note_call(request)
        return answer

    async def _made(self, request: Request, data: Json, held: Planned | None) -> Made:
        taken, homeless = bool(held and held.stored), self._lacks_namespace(request.place)
        return await self._server.create(request, data, name_taken=taken, no_namespace=homeless)

    def _lacks_namespace(self, place: Place) -> bool:
        held = self._overlay.get(Place("/api/v1", "namespaces", "", place.namespace))
        return held is not None and held.is_new

    def _note(
        self, request: Request, stored: Json | None, old: Json, new: Json, checked: bool = True
    ) -> Json:
        """A write that changes nothing keeps the version, as on the server."""
        if same(_with_metadata(new, old, "resourceVersion"), old):
            return old
        held = self._overlay.put(request.place, stored, new, checked)
        held.has_own_status |= request.subresource in ("status", "approval")
        answer = _present(request.place, held)
        if entry_from(encode(answer)).ends_deletion() and request.place[:2] != ("/api/v1", "namespaces"):
            held.planned = None
        return answer


def _present(place: Place, held: Planned) -> Json:
    if held.planned is None:
        raise not_found(place)
    return held.planned


def not_found(place: Place) -> Refused:
    return Refused.because(404, "NotFound", f'{place.plural} "{place.name}" not found')


def _conflict(place: Place) -> Refused:
    return Refused.because(409, "Conflict", f'{place.plural} "{place.name}" has been modified')


def _check_guards(place: Place, planned: Json, guards: Json) -> None:
    for name in ("uid", "resourceVersion"):
        if guards.get(name) not in (None, planned["metadata"].get(name)):
            raise _conflict(place)


def _edited(planned: Json, request: Request) -> Json:
    if request.content_type == JSON_PATCH:
        kind = untyped(planned["apiVersion"], planned["kind"])
        body = put_body(kind, encode(planned), Patch(request.body, JSON_PATCH)).body
    else:
        body = request.body
    result: Json = patched(planned, parse(body)) if request.content_type == MERGE else parse(body)
    return result


def _version(data: Json) -> str:
    return str(data["metadata"].get("resourceVersion") or "")


def _with_status(data: Json, source: Json) -> Json:
    rest = {key: value for key, value in data.items() if key != "status"}
    return {**rest, "status": source["status"]} if "status" in source else rest


def _with_metadata(data: Json, source: Json, *names: str) -> Json:
    """`data`, with those fields of its metadata as `source` has them, or lacks them."""
    meta = {key: value for key, value in data["metadata"].items() if key not in names}
    meta.update({name: source["metadata"][name] for name in names if name in source["metadata"]})
    return {**data, "metadata": meta}
