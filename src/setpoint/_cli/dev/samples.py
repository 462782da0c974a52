"""`--apply`: applies a file's objects at the start and on each save, and puts back those that are deleted."""

import asyncio
import os
from contextlib import suppress
from itertools import count
from typing import Any

from setpoint._cli.dev.orders import say
from setpoint._client.client import Client
from setpoint._client.entry import key_of
from setpoint._model.errors import DefinitionError, SetpointError, UsageError
from setpoint._model.resource import Resource, describe, untyped
from setpoint._model.wire import from_dict
from setpoint._webhooks.configurations import Definition
from setpoint._yaml.documents import Document, read_documents

_LOOK_SECONDS, _LOOKS_PER_CHECK = 0.2, 5  # at the files; and at the cluster, which also tries a refusal again


class Samples:
    """An edit by hand stays until the next save, so a sample can be played with. No trouble ends it."""

    def __init__(self, client: Client, files: list[str]) -> None:
        self._client, self._files = client, files
        self._stamps: dict[str, object] = {}
        self._documents: dict[str, list[Document]] = {file: [] for file in files}
        self._applied: set[str] = set()  # each by its place in its file
        self._complaints: dict[str, str] = {}

    def definitions(self) -> list[dict[str, Any]]:
        """The CRDs among them, which the operator may need before it can start."""
        self._read_changes()
        return [each.data for each in self._all() if each.data.get("kind") == Definition.kind and _name(each)]

    async def keep_applied(self) -> None:
        for look in count() if self._files else ():
            if self._read_changes() or look % _LOOKS_PER_CHECK == 0:
                for document in self._all():
                    try:
                        await self._keep(document)
                        self._complaints.pop(document.where, None)
                    except (SetpointError, ValueError) as error:
                        if self._complaints.get(document.where) != (text := f"{document.where}: {error}"):
                            say(text)
                        self._complaints[document.where] = text
            await asyncio.sleep(_LOOK_SECONDS)

    def _all(self) -> list[Document]:
        return [each for documents in self._documents.values() for each in documents]

    def _read_changes(self) -> bool:
        changed = [file for file in self._files if self._stamps.get(file, "") != stamp_of(file)]
        for file in changed:
            self._stamps[file] = stamp_of(file)
            try:
                documents = list(read_documents([file]))
            except UsageError as error:
                say(str(error))
                continue
            self._applied -= {each.where for each in self._documents[file]}
            self._documents[file] = documents
        return bool(changed)

    async def _keep(self, document: Document) -> None:
        obj = await self._object(document)
        if document.where not in self._applied or not await self._client._api.fetch(type(obj), key_of(obj)):
            await self._client.apply(obj, field_manager="setpoint-dev")
            self._applied.add(document.where)
            say(f"applied {describe(obj)}")

    async def _object(self, document: Document) -> Resource:
        data = document.data
        if not (_name(document) and all(isinstance(data.get(each), str) for each in ("apiVersion", "kind"))):
            raise UsageError("give it an apiVersion, a kind and a metadata.name")
        meta = dict(data["metadata"])
        namespace = meta.pop("namespace", None) or self._client._namespace
        kind = untyped(data["apiVersion"], data["kind"])
        try:
            await self._client._api.endpoint(kind)
            meta["namespace"] = namespace
        except DefinitionError:
            kind = untyped(data["apiVersion"], data["kind"], namespaced=False)
        return from_dict(kind, {**data, "metadata": meta})


def _name(document: Document) -> str | None:
    meta = document.data.get("metadata")
    return meta["name"] if isinstance(meta, dict) and isinstance(meta.get("name"), str) else None


def stamp_of(file: str) -> object:
    """It differs after each save."""
    with suppress(OSError):
        found = os.stat(file)
        return found.st_ino, found.st_size, found.st_mtime_ns
    return None
