"""Requests in raw JSON: retries, errors, warnings and discovery."""

import asyncio
import copy
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import msgspec

from setpoint._client.apply_body import without_refused_nulls
from setpoint._client.endpoint import Endpoint
from setpoint._client.entry import Entry, Key, entry_from
from setpoint._client.environment import Environment
from setpoint._client.errors import ApiError, NoSuchKind, NotFound, Unreachable, error_from
from setpoint._client.limiter import TokenBucket
from setpoint._client.scrubbing import Scrubber, is_about_secrets
from setpoint._client.transport import MAX_RETRY_AFTER, Channels, Fence, Transport
from setpoint._model.errors import DefinitionError
from setpoint._model.printable import logger_named
from setpoint._model.resource import AnyKind, Resource, require_kind

log = logger_named("setpoint")

JSON = "application/json"
MERGE = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY = "application/apply-patch+yaml"

_MAX_RETRIES = 10
_MAX_IN_FLIGHT = 64


class NotKubernetes(Unreachable):
    """Something else answers at the server's address."""


class _Served(msgspec.Struct, rename="camel"):
    name: str
    kind: str
    namespaced: bool
    verbs: list[str] | None = None
    short_names: list[str] | None = None


class _Discovery(msgspec.Struct):
    resources: list[_Served] | None = None


class _Share:
    """Bounds the requests under way. The first few are only counted, which costs less than a semaphore."""

    def __init__(self) -> None:
        self.spare = _MAX_IN_FLIGHT // 4
        self.slots = asyncio.Semaphore(_MAX_IN_FLIGHT - self.spare)


class Api:
    """One API server, spoken to in raw JSON.

    A read is repeated if its connection breaks; a write never is, since it may have been stored. Any request
    is repeated when the server asks for that with Retry-After. A write passes its fence just before each
    try leaves. Branches share the transport, what was discovered, and the count of requests.
    """

    def __init__(self, transport: Transport, environment: Environment | None = None) -> None:
        self.transport = transport
        self.environment = environment or Environment()
        self.requests = defaultdict[tuple[str, int], int](int)  # by method and status; 0 for no answer
        self._fence: Fence | None = None
        self._share = _Share()
        self._limiter: TokenBucket | None = None
        self._endpoints: dict[tuple[str, str], Endpoint] = {}
        self.endpoints: dict[type[Resource], Endpoint] = {}  # of the models that `endpoint` has checked
        self._discovering: dict[str, asyncio.Lock] = {}
        self._warned: set[str] = set()

    def branch(self, fence: Fence | None = None, limiter: TokenBucket | None = None) -> "Api":
        """The same server, but with a share of connections of its own, and `fence` before every write."""
        other = self.fenced(fence)
        other._share, other._limiter = _Share(), limiter
        return other

    def fenced(self, fence: Fence | None) -> "Api":
        """The same share of connections, with another fence."""
        other = copy.copy(self)
        other._fence = fence
        return other

    def for_metadata(self) -> "Api":
        """Its lists and watches ask for metadata alone. A server may still send more."""
        other = copy.copy(self)
        other.transport = self.transport.for_metadata()
        return other

    async def send(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        content_type: str = JSON,
        timeout: float = 35.0,
        fence: Fence | None = None,
    ) -> bytes:
        """The body of a successful answer. Raises `ApiError` or `Unreachable`."""
        fence = None if method == "GET" else fence or self._fence
        attempt, share = 0, self._share
        while True:
            attempt += 1
            if self._limiter is not None and (wait := self._limiter.reserve()):
                await asyncio.sleep(wait)
            if queued := not share.spare:
                await share.slots.acquire()
            else:
                share.spare -= 1
            try:
                response = await self.transport.request(method, path, body, content_type, timeout, fence)
            except Unreachable as error:
                self.requests[method, 0] += 1
                if method == "GET" and error.sent and attempt < 3:  # a write may have been stored
                    continue
                raise
            finally:
                if queued:
                    share.slots.release()
                else:
                    share.spare += 1
            status = response.status
            self.requests[method, status] += 1
            if status < 300 and not response.warnings:
                return response.body
            if is_about_secrets(path):
                Scrubber(body).scrub(response)
            for warning in response.warnings:
                self._warn(warning)
            if status < 300:
                return response.body
            if (
                status == 422
                and content_type == APPLY
                and (mended := without_refused_nulls(body, response.body))
            ):
                body = mended
                continue
            refusal = error_from(status, response.body)
            # A disruption budget's 429 is an answer, and may stay the same for ever.
            is_busy = (status == 429 or status >= 500) and "DisruptionBudget" not in refusal._causes
            if response.retry_after is None or attempt > _MAX_RETRIES or not is_busy:
                raise refusal
            await asyncio.sleep(min(response.retry_after, MAX_RETRY_AFTER))

    @asynccontextmanager
    async def channels(self, path: str) -> AsyncIterator[Channels]:
        """A WebSocket, as for `exec`. It can change things, so it passes the fence."""
        async with AsyncExitStack() as stack:
            try:
                opened = await stack.enter_async_context(self.transport.channels(path, self._fence))
            except (ApiError, Unreachable) as error:
                self.requests["GET", error.code if isinstance(error, ApiError) else 0] += 1
                raise
            self.requests["GET", 101] += 1
            yield opened

    async def fetch(self, kind: type[Resource], key: Key) -> Entry | None:
        """The object as it is now, or None."""
        try:
            return entry_from(await self.send("GET", (await self.endpoint(kind)).item(key)))
        except NotFound:
            return None

    async def write_status(
        self, kind: type[Resource], version: int, write: Callable[[str], Awaitable[Entry]]
    ) -> Entry:
        """Calls `write` with the suffix of the path that takes the status of an object at `version`.

        A CRD can gain or lose its status subresource at any time. The object's own path then drops the
        status in silence, or the subresource is not found; either is a reason to look the kind up again.
        """
        if (self.endpoints.get(kind) or await self.endpoint(kind)).has_status:
            try:
                return await write("/status")
            except ApiError as error:
                if error.code != 404 or (await self._look_up_again(kind)).has_status:
                    raise
            return await write("")
        entry = await write("")
        if entry.version == version and (await self._look_up_again(kind)).has_status:
            return await write("/status")
        return entry

    async def _look_up_again(self, kind: type[Resource]) -> Endpoint:
        if "." in kind.api_version:  # the group of every CRD has a dot
            self.forget(kind)
        return await self.endpoint(kind)

    async def endpoint(self, kind: type[Resource]) -> Endpoint:
        try:
            found = self._endpoints[kind.api_version, kind.kind]
        except (KeyError, AttributeError):
            require_kind(kind, "the client")
            found = await self._discover(kind.api_version, kind.kind)
        if found.namespaced != kind.namespaced:
            scope, needed = ("namespaced", "a") if found.namespaced else ("cluster-scoped", "no")
            cure = f"give the model {kind.__name__} namespaced={found.namespaced}"
            cure += f", or its manifest {needed} namespace" if issubclass(kind, AnyKind) else ""
            raise DefinitionError(f"{kind.kind} is {scope} on this server; {cure}")
        self.endpoints[kind] = found
        return found

    def discovered(self, kind: type[Resource]) -> Endpoint | None:
        return self._endpoints.get((kind.api_version, kind.kind))

    def forget(self, kind: type[Resource]) -> None:
        """Has the kind looked up again, as its CRD may have changed."""
        self._endpoints.pop((kind.api_version, kind.kind), None)
        self.endpoints.clear()

    async def _discover(self, api_version: str, kind: str) -> Endpoint:
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        async with self._discovering.setdefault(api_version, asyncio.Lock()):
            if (api_version, kind) not in self._endpoints:
                served = await self._served_at(root)
                self.endpoints.clear()
                names = {each.name for each in served}
                for each in served:
                    if "/" not in each.name:
                        has_status, is_stored = f"{each.name}/status" in names, each.verbs != ["create"]
                        short_names = tuple(each.short_names or ())
                        self._endpoints[api_version, each.kind] = Endpoint(
                            root, each.name, each.namespaced, has_status, is_stored, short_names
                        )
        if (api_version, kind) not in self._endpoints:
            raise NoSuchKind(f"the server has no kind {kind} in {api_version}; install its CRD")
        return self._endpoints[api_version, kind]

    async def _served_at(self, root: str) -> list[_Served]:
        try:
            return msgspec.json.decode(await self.send("GET", root), type=_Discovery).resources or []
        except (ValueError, RecursionError):
            pass
        except ApiError as error:
            if error.code != 404:
                raise
            if root != "/api/v1":  # which every API server has
                return []
        raise NotKubernetes(
            f"{self.transport.where} is not a Kubernetes API server; check the kubeconfig's server"
        )

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            if len(self._warned) >= 1000:
                self._warned.clear()
            self._warned.add(text)
            log.warning("the API server warns: %s", text)
