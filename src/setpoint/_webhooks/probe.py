"""Finds out when the API server acts on a change of the webhook configurations. Nothing reports that.

The server takes up configurations of one kind in order. So once a later, throwaway one has made it call us
about a dry run, those before it are in effect too, and the server can reach this process.
"""

import asyncio
import secrets
from contextlib import suppress

from setpoint._client.api import Api
from setpoint._client.errors import ApiError, Forbidden, Unreachable
from setpoint._model.errors import UsageError
from setpoint._model.resource import Resource, untyped
from setpoint._model.wire import encode
from setpoint._spec.webhook import DOMAIN, PROBE_PATH, Denied
from setpoint._webhooks import messages
from setpoint._webhooks.configurations import ClientConfig, rule

_LABEL = f"{DOMAIN}/probe"
_Subject = untyped("v1", "LimitRange")  # valid with nothing in it, and rarely guarded
_BLIND_SECONDS = 0.5


class Probe:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._token = ""  # names the probe under way
        self._heard = False

    async def answer(self, body: bytes) -> bytes:
        """Denies, so that the dry run goes no further."""
        self._heard |= self.is_in(body)
        return messages.denied(messages.admission_request(body).uid, [], Denied("this is a probe"), "", "")

    def is_in(self, body: bytes) -> bool:
        return bool(self._token) and self._token.encode() in body

    async def wait(self, kind: type[Resource], where: ClientConfig) -> None:
        """Until all that was done to the configurations of this kind so far is in effect."""
        api, self._heard = self._api, False
        self._token = token = f"probe-{secrets.token_hex(8)}"
        entry = {
            "name": f"{token}.{DOMAIN}",
            "clientConfig": where(PROBE_PATH),
            "rules": [rule(_Subject, ("CREATE",))],
            "objectSelector": {"matchLabels": {_LABEL: token}},
            "timeoutSeconds": 5,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        endpoint = await api.endpoint(kind)
        try:
            body = {"metadata": {"name": token}, "webhooks": [entry]}
            await api.send("POST", endpoint.collection(None), encode(body))
            while not await self._is_heard(where(PROBE_PATH)["url"]):
                await asyncio.sleep(0.005)
        except Forbidden:
            await asyncio.sleep(_BLIND_SECONDS)
        finally:
            self._token = ""
            with suppress(ApiError, Unreachable):
                await api.send("DELETE", endpoint.item(("", token)))

    async def _is_heard(self, url: str) -> bool:
        path = f"{(await self._api.endpoint(_Subject)).collection('default')}?dryRun=All"
        body = {"metadata": {"name": self._token, "labels": {_LABEL: self._token}}}
        try:
            await self._api.send("POST", path, encode(body))
        except ApiError as error:
            if isinstance(error, Forbidden):
                raise
            if not self._heard and f'failed calling webhook "{self._token}' in error.message:
                raise UsageError(
                    f"the API server cannot reach {url.removesuffix(PROBE_PATH)}: "
                    f"{error.message.rpartition(': ')[2]}; give --webhooks an address that it can reach"
                ) from None
            if not self._heard:  # someone else's webhook came first, so ours may never be called
                await asyncio.sleep(_BLIND_SECONDS)
                return True
        return self._heard
