"""Registers the webhooks of a process outside any pod by its URL, and takes them back when it stops."""

import asyncio
import math
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress

from setpoint._client.api import JSON, Api
from setpoint._client.bodies import delete_body
from setpoint._client.errors import ApiError, Conflict, NotFound, Unreachable
from setpoint._client.listing import Selection, take_snapshot
from setpoint._client.tasks import TaskSet
from setpoint._model.errors import UsageError
from setpoint._model.printable import logger_named
from setpoint._model.resource import Resource, untyped
from setpoint._model.selectors import as_selector
from setpoint._model.wire import encode
from setpoint._spec.operator import OperatorSpec
from setpoint._spec.options import HostPort
from setpoint._webhooks import certificates
from setpoint._webhooks.configurations import (
    NAME_LABEL,
    Definition,
    Mutating,
    Object,
    Validating,
    configuration,
    configuration_kinds,
    configuration_name,
    conversion,
)
from setpoint._webhooks.conversion.converter import Converter
from setpoint._webhooks.definitions import client_config_of, disown, fetch_definition, patch_conversion
from setpoint._webhooks.probe import Probe
from setpoint._webhooks.reach import Home
from setpoint._webhooks.tls import Certificate
from setpoint._webhooks.upkeep import keep_up, settle

log = logger_named("setpoint")

_LEAVING_SECONDS = 1.5
_Service = untyped("v1", "Service")


class ByUrl:
    """The process that started last is the one that is called. When that stops, another takes its place.

    Nothing is registered where the same operator is installed behind a Service. A CRD's conversion is never
    taken back: without it the server would drop the fields that differ between versions.
    """

    def __init__(
        self,
        operator: OperatorSpec,
        api: Api,
        home: Home,
        probe: Probe,
        address: HostPort,
        converters: Sequence[Converter],
    ) -> None:
        self._operator, self._api, self._home, self._probe = operator, api, home, probe
        self._address = address._replace(host=_reachable(address.host))
        self._name = configuration_name(operator.name, "")
        self._kinds = configuration_kinds(operator)
        self._registered: list[type[Resource]] = []
        self._converters, self._is_new = converters, True
        self._converting: list[Converter] = []

    async def prepare(self, certificate: Certificate) -> None:
        self._identity = certificates.issue(self._address.host, self._api.environment.wall(), for_url=True)
        certificate.use(self._identity.certificate, self._identity.key)

    async def start(self, port: int, tasks: TaskSet) -> None:
        self._address = self._address._replace(port=port)
        if installed := await self._installation():
            log.warning("%s calls a Service, so this process is asked about no write", installed)
            self._kinds = []
        else:
            for unused in {Mutating, Validating}.difference(self._kinds):
                with suppress(ApiError):  # an earlier version of the operator, killed, may have left it
                    await self._api.send("DELETE", (await self._api.endpoint(unused)).item(("", self._name)))
        await settle(self._register)
        self._is_new = False
        for kind in self._kinds:
            await self._probe.wait(kind, self._where)
        for converter in self._converting:
            await self._probe.wait_for_conversion(converter, self._where)
        watched = [Selection(kind, None, self._name) for kind in self._kinds]
        watched += [Selection(Definition, None, each.conversions.crd_name) for each in self._converters]
        tasks.start(keep_up(self._api, watched, self._register))

    async def stop(self) -> None:
        """The port must still be open: the server calls it until the removal is in effect."""
        try:
            async with asyncio.timeout(_LEAVING_SECONDS):
                for kind in [each for each in self._registered if await self._remove(each)]:
                    with suppress(UsageError):
                        await self._probe.wait(kind, self._where)
                    self._registered.remove(kind)
        except (ApiError, Unreachable, TimeoutError) as error:
            kinds = ",".join(each.kind.lower() for each in self._registered)
            log.warning(
                "the webhooks may still be registered (%s); if so, run `kubectl delete %s %s`",
                *(str(error) or "no answer in time", kinds, self._name),
            )

    def _where(self, path: str) -> Object:
        return {"url": f"https://{self._address}{path}", "caBundle": b64encode(self._identity[0]).decode()}

    def _is_ours(self, client_config: Object) -> bool:
        return bool(client_config.get("caBundle") == self._where("")["caBundle"])

    async def _installation(self) -> str | None:
        for kind in self._kinds and (Mutating, Validating):
            labels = as_selector({NAME_LABEL: self._operator.name})
            for entry in (await take_snapshot(self._api, Selection(kind, None, None, labels))).entries:
                if any("service" in each["clientConfig"] for each in entry.parsed().get("webhooks", ())):
                    return f"the {kind.kind} {entry.key[1]}"
        return None

    async def _register(self) -> float:
        for kind in self._kinds:
            wanted = configuration(self._operator, kind, self._home, self._where)
            endpoint, stored = await self._api.endpoint(kind), await self._api.fetch(kind, ("", self._name))
            if stored is not None and not self._is_new:
                continue
            if stored is not None and any("service" in w["clientConfig"] for w in _webhooks(stored.parsed())):
                log.warning("the %s %s calls a Service, and is left as it is", kind.kind, self._name)
                continue
            if kind not in self._registered:  # first, since the write may be stored with no answer
                self._registered.append(kind)
            if stored is None:
                await self._api.send("POST", endpoint.collection(None), encode(wanted))
            else:
                wanted["metadata"]["resourceVersion"] = str(stored.version)
                await self._api.send("PUT", endpoint.item(stored.key), encode(wanted))
        for converter in self._converters:
            await self._register_conversion(converter)
        return math.inf

    async def _register_conversion(self, converter: Converter) -> None:
        stored = await fetch_definition(self._api, converter)
        if stored is None or len(stored.parsed()["spec"]["versions"]) < 2:
            return
        present = client_config_of(stored.parsed())
        if "url" in present and (self._is_ours(present) or not self._is_new):
            await disown(self._api, stored)
        elif "service" in present and await self._is_served(present):
            if self._is_new:
                log.warning("the CRD %s calls a Service, so this process converts nothing", stored.key[1])
        else:
            wanted = conversion(lambda path: {**self._where(path), "service": None})
            await patch_conversion(self._api, stored, wanted)
            self._converting += [converter] * self._is_new

    async def _is_served(self, client_config: Object) -> bool:
        """A CRD that was installed alone names a Service that does not exist, and has no CA but ours."""
        key = client_config["service"]["namespace"], client_config["service"]["name"]
        held = certificates.authorities_in(b64decode(client_config.get("caBundle") or ""), 0)
        return not all(map(certificates.is_for_url, held)) or bool(await self._api.fetch(_Service, key))

    async def _remove(self, kind: type[Resource]) -> bool:
        stored = await self._api.fetch(kind, ("", self._name))
        if stored is None or not any(self._is_ours(w["clientConfig"]) for w in _webhooks(stored.parsed())):
            return False
        with suppress(NotFound, Conflict):  # another process has taken it over
            path = (await self._api.endpoint(kind)).item(stored.key)
            await self._api.send("DELETE", path, delete_body(stored.uid, stored.version), JSON)
        return True


def _webhooks(stored: Object) -> list[Object]:
    return stored.get("webhooks") or []


def _reachable(host: str) -> str:
    return {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
