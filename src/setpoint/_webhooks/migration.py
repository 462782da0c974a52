"""Rewrites a kind's objects in the stored version, so that its CRD can drop the others."""

import asyncio
from collections.abc import Callable
from typing import Any

from setpoint._client.api import MERGE, Api
from setpoint._client.bodies import with_version
from setpoint._client.entry import Entry
from setpoint._client.errors import ApiError, Conflict, NotFound
from setpoint._client.listing import Selection, take_snapshot
from setpoint._model.errors import DecodeError, SetpointError, UsageError
from setpoint._model.joining import needs_converting
from setpoint._model.resource import Resource, group_of, path_of, untyped
from setpoint._model.unconverted import ANNOTATION
from setpoint._model.versions import crd_name, storage_version, version_of
from setpoint._model.wire import encode, parse
from setpoint._webhooks.configurations import Definition
from setpoint._webhooks.conversion.annotation import carried_in
from setpoint._webhooks.conversion.converter import Converter
from setpoint._webhooks.conversion.managers import records_in_its_version
from setpoint._webhooks.definitions import client_config_of

SETTLE_SECONDS = 2.0  # an API server stores in the old version until it has taken up the CRD
_WORKERS, _TRIES = 8, 10


class Migration:
    """Each write changes nothing but how one object is stored, so stopping at any point is safe.

    Call `check`, `find`, `rewrite` and `finish` in that order. The first two write nothing.
    """

    def __init__(self, api: Api, models: list[type[Resource]], converter: Converter | None) -> None:
        first = models[0]
        self.name, self.version = crd_name(first), storage_version(models)
        self.old_versions: list[str] = []
        self.problems: list[str] = []
        api_version = f"{group_of(first.api_version)}/{self.version}"
        self._kind = untyped(api_version, first.kind, namespaced=first.namespaced, plural=first.plural)
        self._api, self._converter = api, converter

    async def check(self) -> None:
        crd = (await self._definition()).parsed()
        self._generation = crd["metadata"]["generation"]
        stored = next(each["name"] for each in crd["spec"]["versions"] if each["storage"])
        if stored != self.version:
            raise UsageError(
                f"the cluster stores {self.name} in {stored}, and this operator in {self.version}; "
                "apply what `setpoint manifests` prints, or name the TARGET that is installed"
            )
        self.old_versions = [each for each in crd["status"]["storedVersions"] if each != stored]
        if self._converter is not None:
            self._converter.learn(crd["spec"])
        if self.old_versions and (self._converter or needs_converting(crd)) and not client_config_of(crd):
            raise self._unserved("its CRD names no webhook, so rewriting would drop fields")

    async def find(self) -> list[Entry]:
        """The objects that may need rewriting."""
        if self.old_versions:
            await asyncio.sleep(SETTLE_SECONDS)
        try:
            entries = (await take_snapshot(self._api, Selection(self._kind))).entries
        except ApiError as error:
            if "conversion webhook" not in error.message:
                raise
            raise self._unserved(error.message) from None
        return [each for each in entries if self.old_versions or self._has_old_records(each)]

    async def rewrite(self, entries: list[Entry], advance: Callable[[], None]) -> None:
        waiting = iter(entries)

        async def work() -> None:
            for entry in waiting:
                try:
                    await self._rewrite(entry)
                except (ApiError, UsageError) as error:
                    if "conversion webhook" in str(error):
                        raise self._unserved(str(error)) from None
                    self.problems.append(f"{self._kind.kind} {path_of(*entry.key)}: {error}")
                advance()

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_WORKERS):
                    group.create_task(work())
        except* SetpointError as errors:
            raise errors.exceptions[0] from None

    async def finish(self) -> None:
        """Trims `storedVersions`, unless an object was left out."""
        for tries_left in reversed(range(_TRIES if self.old_versions and not self.problems else 0)):
            stored = await self._definition()
            if stored.parsed()["metadata"]["generation"] != self._generation:
                raise UsageError(f"the CRD {self.name} was changed meanwhile; run this again")
            path = f"{(await self._api.endpoint(Definition)).item(stored.key)}/status"
            patch = with_version({"status": {"storedVersions": [self.version]}}, stored.version)
            try:
                await self._api.send("PATCH", path, encode(patch), MERGE)
                return
            except Conflict:
                if not tries_left:
                    raise

    async def _definition(self) -> Entry:
        if (stored := await self._api.fetch(Definition, ("", self.name))) is None:
            raise UsageError(f"the cluster has no CRD {self.name}; check the context")
        return stored

    async def _rewrite(self, entry: Entry | None) -> None:
        for tries_left in reversed(range(_TRIES)):
            if entry is None:
                return
            path, changes = (await self._api.endpoint(self._kind)).item(entry.key), self._changes(entry)
            try:
                await self._api.send("PATCH", path, encode(changes), MERGE)
                return
            except NotFound:
                return
            except Conflict:
                if not tries_left:
                    raise
                entry = await self._api.fetch(self._kind, entry.key)

    def _changes(self, entry: Entry) -> dict[str, Any]:
        try:
            stored = entry.parsed()
        except DecodeError:
            raise UsageError("it holds JSON that cannot be read; mend or delete it") from None
        carried = carried_in((stored["metadata"].get("annotations") or {}).get(ANNOTATION))
        if whole_in := carried.unfit or carried.incomplete:
            raise UsageError(f"it cannot be converted to {self.version}; mend it in {whole_in}, or delete it")
        if not self._has_old_records(entry):
            return {}
        records = records_in_its_version(stored, self._convert) or [{}]  # which is how to clear them
        return with_version({"metadata": {"managedFields": records}}, entry.version)

    def _convert(self, data: dict[str, Any], api_version: str) -> dict[str, Any]:
        known = self._converter.conversions.models if self._converter else {}
        if (
            self._converter is None
            or not {version_of(api_version), version_of(data["apiVersion"])} <= known.keys()
        ):
            return {**data, "apiVersion": api_version}
        converted: dict[str, Any] = parse(self._converter.convert(encode(data), api_version))
        return converted

    def _has_old_records(self, entry: Entry) -> bool:
        try:
            records = entry.parsed()["metadata"].get("managedFields") or ()
        except DecodeError:
            return False
        return any(each.get("apiVersion") != self._kind.api_version for each in records)

    def _unserved(self, why: str) -> UsageError:
        return UsageError(
            f"the conversion of {self.name} is not served: {why}; "
            "install the operator, or run it with --webhooks"
        )
