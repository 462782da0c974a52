"""Client: typed requests straight to the API server."""

import os
import subprocess
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any, ClassVar, Literal, Self, TypeVar
from urllib.parse import quote

from msgspec import structs

from setpoint._client import bodies, pods
from setpoint._client.api import APPLY, JSON, MERGE, Api
from setpoint._client.apply_body import APPLY_QUERY
from setpoint._client.config import Config
from setpoint._client.emptying import emptying_patch, may_empty
from setpoint._client.endpoint import check_namespace, checked_key
from setpoint._client.entry import Entry, Key, entry_from, key_of
from setpoint._client.errors import ApiError, Conflict, NotFound
from setpoint._client.kubeconfig import load_config
from setpoint._client.listing import Selection, Snapshot, take_snapshot
from setpoint._client.transport import HttpTransport, Transport
from setpoint._client.watcher import Connected, Failed, Listed, list_and_watch
from setpoint._model.errors import DecodeError, UsageError
from setpoint._model.resource import Resource, describe, require_kind
from setpoint._model.selectors import Labels, as_selector
from setpoint._model.wire import decoder_for, encode

R = TypeVar("R", bound=Resource)
Permit = Callable[[type[Resource], bool], frozenset[str] | None]
"""Raises unless the kind may be read, or written. Gives the verbs to keep to, or None for any."""
EventType = Literal["ADDED", "MODIFIED", "DELETED"]


def _any_kind(kind: type[Resource], writing: bool) -> None:
    require_kind(kind, "the client")


class Client:
    """Uncached access to a cluster: `async with Client() as client`.

    It finds its configuration as kubectl does. A refusal raises an `ApiError`; no answer raises a
    `ConnectionError`.
    """

    _transport_for: ClassVar[Callable[[Config], Transport]] = HttpTransport  # a plan puts its own here

    def __init__(
        self, *, kubeconfig: str | os.PathLike[str] | None = None, context: str | None = None
    ) -> None:
        self._open(load_config(kubeconfig, context))

    @classmethod
    def _connect(
        cls, kubeconfig: str | os.PathLike[str] | None, context: str | None, server: str | None
    ) -> Self:
        """`server` takes the place of the configured one."""
        client, config = cls.__new__(cls), load_config(kubeconfig, context)
        if server is not None:
            config = structs.replace(config, server=server if "://" in server else f"https://{server}")
        client._open(config)
        return client

    def _open(self, config: Config) -> None:
        self._api = Api(Client._transport_for(config))
        self._namespace = config.namespace
        self._permit: Permit = _any_kind
        self._borrowed = False

    @classmethod
    def _over(cls, api: Api, permit: Permit = _any_kind) -> Self:
        """A client that borrows someone else's connections."""
        client = cls.__new__(cls)
        client._api, client._namespace, client._permit, client._borrowed = api, "default", permit, True
        return client

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if not self._borrowed:
            self._api.transport.close()

    async def get(self, kind: type[R], name: str, *, namespace: str | None = None) -> R:
        """The object. Raises `NotFound` if there is none."""
        self._permit(kind, False)
        key = checked_key(kind, name, namespace)
        return decoder_for(kind)(await self._api.send("GET", (await self._api.endpoint(kind)).item(key)))

    async def list(
        self, kind: type[R], *, namespace: str | None = None, labels: Labels | None = None
    ) -> tuple[R, ...]:
        """The objects, in every namespace unless one is given, sorted by namespace and name."""
        snapshot = await take_snapshot(self._api, self._selection(kind, namespace, labels))
        return tuple(entry.model(kind) for entry in sorted(snapshot.entries, key=lambda entry: entry.key))

    async def watch(
        self, kind: type[R], *, namespace: str | None = None, labels: Labels | None = None
    ) -> AsyncGenerator[tuple[EventType, R], None]:
        """`("ADDED", obj)` for each object that exists, then every change, for ever.

        It resumes after a break; what happened meanwhile may come as one change per object.
        """
        known: dict[Key, Entry] | None = None
        async with aclosing(list_and_watch(self._api, self._selection(kind, namespace, labels))) as steps:
            async for step in steps:
                if isinstance(step, Failed):
                    code = step.error.code if isinstance(step.error, ApiError) else 0
                    if code in (400, 401, 403, 404, 405) or (known is None and not code):
                        raise step.error
                if isinstance(step, (Failed, Connected)):
                    continue
                known = known or {}
                events: Any = _differences(known, step.snapshot) if isinstance(step, Listed) else step.events
                for what, entry in events:
                    if what == "DELETED":
                        known.pop(entry.key, None)
                    elif what != "BOOKMARK":
                        known[entry.key] = entry
                    else:
                        continue
                    yield what, decoder_for(kind)(entry.raw)

    async def create(self, obj: R) -> R:
        """Raises `AlreadyExists` if the name is taken. A review, which is not stored, needs no name."""
        bodies.require_object(obj, "create")
        self._require_verb(type(obj), "create")
        data, meta = bodies.new_object(obj), obj.metadata
        if meta.generate_name and not meta.name:
            data["metadata"]["name"] = bodies.generated_name(meta.generate_name, self._api.environment.random)
        endpoint = await self._api.endpoint(type(obj))
        name = data["metadata"].get("name", "") if endpoint.is_stored else "review"
        path = endpoint.collection(checked_key(type(obj), name, meta.namespace)[0])
        return decoder_for(type(obj))(await self._api.send("POST", path, encode(data), JSON))

    async def apply(self, obj: R, *, field_manager: str = "setpoint") -> R:
        """Forced server-side apply."""
        path = f"{await self._path(obj, 'apply')}?{APPLY_QUERY}&fieldManager={quote(field_manager, safe='')}"
        data = bodies.new_object(obj)
        if may_empty(type(obj), data):
            with suppress(ApiError, DecodeError):  # the apply has the last word
                stored = await self._api.fetch(type(obj), key_of(obj))
                if stored and (first := emptying_patch(data, stored, field_manager)):
                    await self._api.send("PATCH", path.partition("?")[0], first.body, first.content_type)
        return await self._patch(obj, path, bodies.Patch(bodies.apply_body(data), APPLY))

    async def update(self, old: R, new: R) -> R:
        """Changes only what differs. Raises `Conflict` if the object has changed since `old` was read."""
        bodies.check_update(old, new)
        path = await self._path(old, "update")
        has_status = (await self._api.endpoint(type(old))).has_status
        patch = bodies.update_patch(old, new, await self._stored(old, path), has_status=has_status)
        return await self._patch(old, path, patch)

    async def set_status(self, obj: R, status: object) -> R:
        """`update`, for the status."""
        path = await self._path(obj, "set_status")
        bodies.check_was_read(obj, "set_status")
        wanted = bodies.checked_status(obj, status)
        stored = await self._stored(obj, path)
        if (patch := bodies.status_patch(bodies.status_of(obj), wanted, stored, type(obj))) is None:
            return obj

        async def write(suffix: str) -> Entry:
            return entry_from(await self._send_patch(type(obj), path, patch, suffix))

        return (await self._api.write_status(type(obj), stored.version, write)).model(type(obj))

    async def patch(self, obj: R, changes: Mapping[str, Any], *, subresource: str | None = None) -> R:
        """A JSON merge patch, in wire names. None removes a key. It returns the object, never a Scale."""
        path = await self._path(obj, "patch")
        suffix = "" if subresource is None else bodies.check_subresource(subresource)
        patch = bodies.Patch(encode(bodies.patch_changes(obj, changes)), MERGE)
        answer = await self._send_patch(type(obj), path, patch, suffix)
        return decoder_for(type(obj))(await self._api.send("GET", path) if subresource == "scale" else answer)

    async def delete(self, obj: Resource, *, propagation: bodies.Propagation = "Background") -> None:
        """Deletes this very object, if `obj` has a UID. One that is already gone is no error."""
        bodies.check_propagation(propagation)
        path, uid = await self._path(obj, "delete"), obj.metadata.uid
        self._require_verb(type(obj), "delete")
        await self._remove(path, uid, "DELETE", "", bodies.delete_body(uid, None, propagation))

    async def logs(
        self, pod: Resource, *, container: str | None = None, tail: int | None = None, previous: bool = False
    ) -> str:
        """What a container has printed, or its last `tail` lines. `previous` is for its run before this."""
        query = pods.log_query(container, tail, previous)
        text = await self._api.send("GET", f"{await self._pod_path(pod, 'logs')}/log{query}")
        return text.decode(errors="replace")

    async def evict(self, pod: Resource) -> None:
        """`delete`, if the Pod's disruption budget allows. If not, an `ApiError` with code 429, at once."""
        path = await self._pod_path(pod, "evict")
        await self._remove(path, pod.metadata.uid, "POST", "/eviction", pods.eviction_body(pod))

    async def exec(
        self, pod: Resource, command: Sequence[str], *, container: str | None = None
    ) -> "subprocess.CompletedProcess[bytes]":
        """Runs a program in a container, with no shell and no input. An exit code above 0 is no error."""
        return await pods.run_command(self._api, await self._pod_path(pod, "exec"), command, container)

    async def _remove(self, path: str, uid: str | None, method: str, suffix: str, body: bytes) -> None:
        """A conflict with a successor of the same name means that the object is gone."""
        with suppress(NotFound):
            try:
                await self._api.send(method, path + suffix, body)
            except Conflict:
                if not uid or entry_from(await self._api.send("GET", path)).uid == uid:
                    raise

    async def _pod_path(self, pod: Resource, call: str) -> str:
        """The rights on a subresource are its own, so the Pod need not be writable."""
        bodies.require_object(pod, call)
        pods.require_pod(pod, call)
        return await self._path(pod, call, writing=False)

    def _require_verb(self, kind: type[Resource], verb: str) -> None:
        if (verbs := self._permit(kind, True)) is not None and verb not in verbs:
            raise UsageError(
                f"this write of a {kind.kind} needs the verb {verb}; add it to the verbs of its Scope"
            )

    def _selection(self, kind: type[Resource], namespace: str | None, labels: Labels | None) -> Selection:
        self._permit(kind, False)
        check_namespace(kind, namespace)
        return Selection(kind, namespace, None, as_selector(labels))

    async def _path(self, obj: Resource, call: str, *, writing: bool = True) -> str:
        bodies.require_object(obj, call)
        self._permit(type(obj), writing)
        namespace, name = key_of(obj)
        key = checked_key(type(obj), name, namespace)
        return (await self._api.endpoint(type(obj))).item(key)

    async def _stored(self, obj: Resource, path: str) -> Entry:
        """The whole JSON that `obj` was read from, with the fields that its model leaves out."""
        stored = entry_from(await self._api.send("GET", path))
        if obj.metadata.uid and stored.uid != obj.metadata.uid:
            raise Conflict(f"{describe(obj)} was deleted and made again since it was read; read it again")
        if str(stored.version) != obj.metadata.resource_version:
            raise bodies.stale(obj)
        return stored

    async def _patch(self, obj: R, path: str, patch: bodies.Patch | None) -> R:
        return decoder_for(type(obj))(await self._send_patch(type(obj), path, patch)) if patch else obj

    async def _send_patch(
        self, kind: type[Resource], path: str, patch: bodies.Patch, suffix: str = ""
    ) -> bytes:
        """Under a Scope whose verbs have update but no patch, it goes as a guarded PUT."""
        verbs = self._permit(kind, True)
        if verbs is None or "patch" in verbs or "update" not in verbs:
            self._require_verb(kind, "patch")
            return await self._api.send("PATCH", path + suffix, patch.body, patch.content_type)
        if patch.content_type == APPLY:
            raise UsageError(f"apply needs the verb patch on {kind.kind}; add it to its Scope, or use update")
        stored = await self._api.send("GET", path + suffix if suffix == "/scale" else path)
        return await self._api.send("PUT", path + suffix, bodies.put_body(kind, stored, patch).body)


def _differences(known: dict[Key, Entry], snapshot: Snapshot) -> list[tuple[str, Entry]]:
    """The events that a new list stands for."""
    uids = {entry.key: entry.uid for entry in snapshot.entries}
    events = [("DELETED", entry) for key, entry in known.items() if uids.get(key) != entry.uid]
    for entry in snapshot.entries:
        old = known.get(entry.key)
        if old is None or old.uid != entry.uid:
            events.append(("ADDED", entry))
        elif old.version != entry.version or entry.reads_unlike(old):
            events.append(("MODIFIED", entry))
    return events
