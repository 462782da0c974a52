"""Finds out when the API server acts on a change of a webhook's registration. Nothing reports that.

The server takes up configurations of one kind in order. So once a later, throwaway one has made it call us
about a dry run, those before it are in effect too, and the server can reach this process.
"""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

from setpoint._client.api import Api
from setpoint._client.errors import ApiError, Forbidden, Unreachable
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource, untyped
from setpoint._model.wire import encode
from setpoint._spec.webhook import DOMAIN, PROBE_PATH, Denied
from setpoint._webhooks import messages
from setpoint._webhooks.configurations import ClientConfig, Mutating, rule
from setpoint._webhooks.conversion.converter import Converter

_LABEL = f"{DOMAIN}/probe"
_Subject = untyped("v1", "LimitRange")  # valid with nothing in it, and rarely guarded
_LONGEST_SECONDS = 5.0  # someone else's webhook may refuse the dry run before ours is called
_BLIND_SECONDS = 0.5  # with no right to probe


class Probe:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._token = ""  # names the probe under way
        self._was_reviewed = self._was_converted = False

    async def answer(self, body: bytes) -> bytes:
        """Denies, so that the dry run goes no further."""
        self._was_reviewed |= self.is_in(body)
        return messages.denied(messages.admission_request(body).uid, [], Denied("this is a probe"), "", "")

    def is_in(self, body: bytes) -> bool:
        return bool(self._token) and self._token.encode() in body

    def take_conversion(self, body: bytes) -> bool:
        """Whether this ConversionReview is about the probe's dry run."""
        self._was_converted |= (is_ours := self.is_in(body))
        return is_ours

    async def wait(self, kind: type[Resource], where: ClientConfig) -> None:
        """Until all that was done to the configurations of this kind so far is in effect."""
        await self._try(kind, where, _Subject, _Subject, lambda: self._was_reviewed)

    async def wait_for_conversion(self, converter: Converter, where: ClientConfig) -> None:
        """A mutator of another version has an object converted before anything checks it."""
        group, stored = converter.conversions.crd_name.partition(".")[2], converter.conversions.stored
        served = [
            untyped(f"{group}/{version}", stored.kind, namespaced=stored.namespaced, plural=stored.plural)
            for version in converter.conversions.models
            if version in converter.schemas
        ]
        if len(served) > 1:
            await self._try(Mutating, where, served[0], served[1], lambda: self._was_converted)

    async def _try(
        self,
        kind: type[Resource],
        where: ClientConfig,
        guarded: type[Resource],
        written: type[Resource],
        is_done: Callable[[], bool],
    ) -> None:
        api, self._was_reviewed, self._was_converted = self._api, False, False
        self._token = token = f"probe-{secrets.token_hex(8)}"
        entry = {
            "name": f"{token}.{DOMAIN}",
            "clientConfig": where(PROBE_PATH),
            "rules": [rule(guarded, ("CREATE",))],
            "objectSelector": {"matchLabels": {_LABEL: token}},
            "timeoutSeconds": 4,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        endpoint, url = await api.endpoint(kind), where("")["url"]
        deadline = api.environment.monotonic() + _LONGEST_SECONDS
        try:
            body = {"metadata": {"name": token}, "webhooks": [entry]}
            await api.send("POST", endpoint.collection(None), encode(body))
            while not is_done() and api.environment.monotonic() < deadline:
                await self._dry_run(written, url)
                await asyncio.sleep(0 if is_done() else 0.01)
        except Forbidden:
            await asyncio.sleep(_BLIND_SECONDS)
        finally:
            self._token = ""
            with suppress(ApiError, Unreachable):
                await api.send("DELETE", endpoint.item(("", token)))

    async def _dry_run(self, kind: type[Resource], url: str) -> None:
        metadata = {"name": self._token, "labels": {_LABEL: self._token}}
        body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}
        try:
            path = (await self._api.endpoint(kind)).collection("default" if kind.namespaced else None)
            await self._api.send("POST", f"{path}?dryRun=All", encode(body))
        except Forbidden:
            raise
        except ApiError as error:
            if f'Post "{url}' in error.message and not any(w in error.message for w in ("x509", "tls:")):
                raise UsageError(
                    f"the API server cannot reach {url}: {error.message.rpartition(': ')[2]}; "
                    "give --webhooks an address that it can reach"
                ) from None
