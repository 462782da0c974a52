"""Keeps the certificate of webhooks behind a Service in a Secret, and each `caBundle` in step with it.

Every replica does all of this, with guarded writes, so it needs no leader. A renewal refuses no write because
of its order: the new CA goes into every bundle; a moment later each replica switches to the new certificate;
and long after that the old CA is taken out.
"""

import asyncio
import math
from base64 import b64decode, b64encode
from collections.abc import Sequence

from setpoint._client.api import JSON_PATCH, Api
from setpoint._client.errors import ApiError, Unreachable
from setpoint._client.listing import Selection
from setpoint._client.tasks import TaskSet
from setpoint._model.printable import logger_named
from setpoint._model.resource import untyped
from setpoint._model.wire import encode
from setpoint._spec.operator import OperatorSpec
from setpoint._webhooks import certificates
from setpoint._webhooks.certificates import Identity
from setpoint._webhooks.configurations import (
    NAME_LABEL,
    Definition,
    Object,
    Service,
    configuration_kinds,
    configuration_name,
)
from setpoint._webhooks.conversion.converter import Converter
from setpoint._webhooks.definitions import (
    MANAGER,
    client_config_of,
    disown,
    fetch_definition,
    patch_conversion,
)
from setpoint._webhooks.tls import Certificate
from setpoint._webhooks.upkeep import keep_up, settle

log = logger_named("setpoint")

START_SECONDS, SWITCH_SECONDS = 0.5, 3.0  # for the API servers to take up a bundle, at start and at a renewal
OVERLAP_SECONDS = 600.0  # for every replica to have switched
REFUSAL_SECONDS = 5.0  # rights that were granted along with the Deployment may take a moment to hold

_Secret = untyped("v1", "Secret")
_KEYS = ("ca.crt", "tls.crt", "tls.key")


class ByService:
    """It registers nothing: `setpoint manifests` does. It touches only the entries that name its Service."""

    def __init__(
        self, operator: OperatorSpec, api: Api, service: Service, converters: Sequence[Converter]
    ) -> None:
        self._operator, self._api, self._service, self._converters = operator, api, service, converters
        self._name = configuration_name(operator.name, service.namespace)
        self._kinds = configuration_kinds(operator)
        self._clock, self._wall = api.environment.monotonic, api.environment.wall
        self._served: Identity | None = None
        self._newest: Identity | None = None
        self._bundled_at = self._switched_at = 0.0  # when the newest was in every bundle, and first served
        self._missed: set[str] = set()

    async def prepare(self, certificate: Certificate) -> None:
        self._certificate, began = certificate, self._clock()
        while self._served is None:
            try:
                seconds = await settle(self._round)
            except (ApiError, Unreachable):
                if self._clock() > began + REFUSAL_SECONDS:
                    raise
                seconds = 0.2
            await asyncio.sleep(seconds if self._served is None else 0)

    async def start(self, port: int, tasks: TaskSet) -> None:
        watched = [Selection(_Secret, self._service.namespace, self._service.secret)]
        watched += [Selection(kind, None, self._name) for kind in self._kinds]
        watched += [Selection(Definition, None, each.conversions.crd_name) for each in self._converters]
        tasks.start(keep_up(self._api, watched, self._round))

    async def stop(self) -> None:
        """The other replicas, or the next, go on."""

    async def _round(self) -> float:
        # The Secret is read last, so it is at least as new as any CA in these bundles.
        configurations = [(kind, await self._api.fetch(kind, ("", self._name))) for kind in self._kinds]
        definitions = [(each, await fetch_definition(self._api, each)) for each in self._converters]
        newest = await self._identity()
        if newest != self._newest:
            self._newest, self._bundled_at = newest, math.inf
        for kind, stored in configurations:
            entries = enumerate(stored.parsed().get("webhooks", ()) if stored else ())
            ours = {
                at: w["clientConfig"] for at, w in entries if self._service.is_named_by(w["clientConfig"])
            }
            self._expect(f"the {kind.kind} {self._name}", bool(ours))
            steps = [
                {"op": "add", "path": f"/webhooks/{at}/clientConfig/caBundle", "value": bundle}
                for at, client_config in ours.items()
                if (bundle := self._new_bundle(client_config, newest))
            ]
            if stored and steps:
                guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": str(stored.version)}
                path = f"{(await self._api.endpoint(kind)).item(stored.key)}?fieldManager={MANAGER}"
                await self._api.send("PATCH", path, encode([guard, *steps]), JSON_PATCH)
        for converter, stored in definitions:
            client_config = client_config_of(stored.parsed()) if stored else {}
            is_ours = self._service.is_named_by(client_config)
            self._expect(f"the CRD {converter.conversions.crd_name}", is_ours)
            if stored and is_ours and (bundle := self._new_bundle(client_config, newest)):
                await patch_conversion(self._api, stored, {"webhook": {"clientConfig": {"caBundle": bundle}}})
            elif stored and is_ours:
                await disown(self._api, stored)
        return self._switch_to(newest)

    async def _identity(self) -> Identity:
        """What the Secret holds. If that is missing, broken or due for renewal, a new one is put there."""
        service, now = self._service, self._wall()
        key, endpoint = (service.namespace, service.secret), await self._api.endpoint(_Secret)
        stored = await self._api.fetch(_Secret, key)
        held = stored.parsed() if stored else {}
        identity = Identity(*(b64decode((held.get("data") or {}).get(each) or "") for each in _KEYS))
        if now < certificates.renewal_time(identity, service.host):
            return identity
        identity = certificates.issue(service.host, now)
        data = {name: b64encode(value).decode() for name, value in zip(_KEYS, identity, strict=True)}
        if stored is None:
            metadata = {"name": service.secret, "labels": {NAME_LABEL: self._operator.name}}
            body = {"metadata": metadata, "type": "kubernetes.io/tls", "data": data}
            await self._api.send("POST", endpoint.collection(service.namespace), encode(body))
        else:
            await self._api.send("PUT", endpoint.item(key), encode({**held, "data": data}))
        log.info("made a certificate for %s, in the Secret %s", service.host, "/".join(key))
        return identity

    def _new_bundle(self, client_config: Object, newest: Identity) -> str | None:
        """None if the one that it has is right."""
        now = self._wall()
        held = certificates.authorities_in(b64decode(client_config.get("caBundle") or ""), now)
        wanted = certificates.authorities_in(newest.authority, now)
        if self._served != newest or self._clock() < self._switched_at + OVERLAP_SECONDS:
            wanted += [
                *certificates.authorities_in(self._served.authority if self._served else b"", now),
                *held,
            ]
        if set(wanted) == set(held):
            return None
        if self._served != newest:
            self._bundled_at = math.inf
        return b64encode(b"".join(dict.fromkeys(wanted))).decode()

    def _switch_to(self, newest: Identity) -> float:
        """Call this when every bundle has its CA. Gives the seconds until the next step is due."""
        now = self._clock()
        if self._served != newest:
            self._bundled_at = min(self._bundled_at, now)
            if (left := self._bundled_at + (SWITCH_SECONDS if self._served else START_SECONDS) - now) > 0:
                return left
            self._certificate.use(newest.certificate, newest.key)
            self._served, self._switched_at = newest, now
        renewal = certificates.renewal_time(newest, self._service.host) - self._wall()
        overlap = self._switched_at + OVERLAP_SECONDS - now
        return min(renewal, overlap) if overlap > 0 else renewal

    def _expect(self, what: str, is_there: bool) -> None:
        if is_there:
            self._missed.discard(what)
        elif what not in self._missed:
            self._missed.add(what)
            log.warning(
                "%s is missing, or does not name the Service %s; apply what `setpoint manifests` prints",
                *(what, "/".join(self._service)),
            )
