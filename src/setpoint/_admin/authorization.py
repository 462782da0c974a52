"""Asks the API server whether a caller may read a path, as Kubernetes' own components do for /metrics."""

import asyncio
from hashlib import sha256

from setpoint._client.api import Api
from setpoint._client.errors import ApiError, Unreachable
from setpoint._model.wire import encode, parse

_REMEMBERED_SECONDS, _MOST_REMEMBERED, _SECONDS = 30.0, 256, 10.0


class Authorizer:
    """Make it on the loop, and ask it from another thread."""

    def __init__(self, api: Api) -> None:
        self._api, self._loop = api, asyncio.get_running_loop()
        self._verdicts: dict[bytes, tuple[float, int]] = {}

    def status_for(self, header: str, path: str) -> int:
        """200, 401 or 403; or 503 if the API server does not say."""
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            return 401
        name, now = sha256(f"{path} {token}".encode()).digest(), self._api.environment.monotonic()
        until, status = self._verdicts.get(name, (now, 0))
        if now < until:
            return status
        review = asyncio.run_coroutine_threadsafe(self._review(token.strip(), path), self._loop)
        try:
            status = review.result(_SECONDS)
        except (ApiError, Unreachable, TimeoutError):
            review.cancel()
            return 503
        if len(self._verdicts) >= _MOST_REMEMBERED:
            self._verdicts.clear()
        self._verdicts[name] = now + _REMEMBERED_SECONDS, status
        return status

    async def _review(self, token: str, path: str) -> int:
        body = encode({"spec": {"token": token}})
        who = parse(await self._api.send("POST", "/apis/authentication.k8s.io/v1/tokenreviews", body))
        if not who["status"].get("authenticated"):
            return 401
        user = who["status"]["user"]
        spec = {key: user.get(key) for key in ("uid", "groups", "extra")}
        spec.update(user=user["username"], nonResourceAttributes={"verb": "get", "path": path})
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        verdict = parse(await self._api.send("POST", reviews, encode({"spec": spec})))
        return 200 if verdict["status"].get("allowed") else 403
