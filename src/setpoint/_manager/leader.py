"""Leader election on a coordination.k8s.io Lease, by client-go's rules, so that the two can share one."""

import asyncio
import math
import socket
import uuid
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from typing import Any

from setpoint._cache.informer import REFUSAL_SECONDS
from setpoint._client.api import JSON, Api
from setpoint._client.endpoint import Endpoint
from setpoint._client.errors import AlreadyExists, ApiError, Conflict, Forbidden, NotFound, Unreachable
from setpoint._client.listing import Selection
from setpoint._client.watcher import Failed, Listed, Received, list_and_watch
from setpoint._model.errors import SetpointError
from setpoint._model.printable import logger_named
from setpoint._model.resource import untyped
from setpoint._model.wire import encode, parse
from setpoint._spec.options import Options

log = logger_named("setpoint")

_RELEASE_SECONDS = 0.5

_API_VERSION = "coordination.k8s.io/v1"
_LEASES = Endpoint(f"/apis/{_API_VERSION}", "leases", namespaced=True, has_status=False)
_FAILURES = (ApiError, Unreachable, TimeoutError)

Lease = dict[str, Any]  # as stored, so that a write keeps the fields that we know nothing of


class LeadLost(SetpointError):
    """Another replica may be leading by now."""


def _holder(lease: Lease | None) -> str:
    return (lease and lease["spec"].get("holderIdentity")) or ""


def _lease_from(body: bytes) -> Lease:
    with suppress(ValueError):
        lease = parse(body)
        if isinstance(lease, dict) and "metadata" in lease:
            return {**lease, "spec": lease.get("spec") or {}}
    raise Unreachable("the answer was not a Lease", sent=True)


class Elector:
    """One candidate for one Lease: `acquire`, then `hold`, then `release`.

    `check` raises unless a renewal was sent, and confirmed, within the renew deadline. Rivals wait for the
    longer lease duration, so a write that has passed `check` has that margin to land. A lost lead is final.
    """

    def __init__(self, api: Api, name: str, namespace: str, options: Options) -> None:
        self.name = name
        self.lease_duration = math.ceil(options.lease_duration)
        self.renew_deadline, self.retry_period = options.renew_deadline, options.retry_period
        self._api = api.branch()  # a renewal must not queue behind the passes' requests
        self._key, self._path = (namespace, name), _LEASES.item((namespace, name))
        self.title = f"the Lease {namespace}/{name}"
        self._clock = api.environment.monotonic
        unique = uuid.UUID(int=api.environment.random.getrandbits(128), version=4)
        self.identity = f"{socket.gethostname()}_{unique}"
        self._seen: Lease | None = None
        self._free_at = 0.0  # when its holder's time runs out, by our clock
        self._deadline: float | None = None  # until when we may write
        self._claimed = False  # we have sent a claim, which may have been stored
        self._ended = ""  # why we no longer lead; there is no way back
        self._last_failure = ""
        self._follows = ""  # how the identities end of those who take this Lease only after another

    def follow(self, first: "Elector") -> None:
        """Says that `acquire` is called only while `first` is held.

        A holder that took the two in the same order has then lost the lead already, so its claim on this
        one is not waited out as well.
        """
        self._follows = f"_after_{first.name}"
        self.identity = first.identity + self._follows

    @property
    def lapsed(self) -> bool:
        """We led, and did not renew in time. Any thread may ask."""
        return self._deadline is not None and self._clock() >= self._deadline

    @property
    def is_held(self) -> bool:
        return self._deadline is not None and not self._ended and not self.lapsed

    def check(self) -> None:
        if self.lapsed and not self._ended:
            cause = self._last_failure or "the process was frozen, or its event loop blocked"
            self._ended = f"it was not renewed within {self.renew_deadline:g} s ({cause})"
        if self._ended:
            raise LeadLost(f"lost {self.title}: {self._ended}")
        if self._deadline is None:
            raise LeadLost(f"this replica does not hold {self.title}")

    async def acquire(self) -> None:
        began, has_worked, freed = self._clock(), False, asyncio.Event()
        watching = asyncio.create_task(self._watch(freed))
        try:
            while True:
                freed.clear()
                try:
                    async with asyncio.timeout(self.renew_deadline):
                        if await self._try_to_take():
                            log.info("leading: %s holds %s", self.identity, self.title)
                            return
                    has_worked, self._last_failure = True, ""
                except _FAILURES as error:
                    refused = isinstance(error, ApiError) and error.code < 500 and error.code != 429
                    if refused and not has_worked and self._clock() - began >= REFUSAL_SECONDS:
                        cure = "; create it, or pass --lease-namespace" if isinstance(error, NotFound) else ""
                        raise SetpointError(f"cannot take {self.title}: {error}{cure}") from None
                    self._log_failure("take", error)
                pause = self.retry_period * (1 + self._api.environment.random.random() / 10)
                left = self._free_at - self._clock()
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(pause, left + 0.01) if left > 0 else pause):
                        await freed.wait()
        finally:
            watching.cancel()

    async def hold(self) -> None:
        tried = self._clock()
        while True:
            assert self._deadline is not None
            await asyncio.sleep(min(tried + self.retry_period, self._deadline) - self._clock())
            self.check()
            tried = self._clock()
            try:
                async with asyncio.timeout(self._deadline - tried):
                    await self._renew()
            except _FAILURES as error:
                self._log_failure("renew", error)
            self.check()

    async def release(self) -> None:
        lost, self._ended = self._ended or self.lapsed, self._ended or "it was released"
        if lost or not self._claimed:
            return
        try:
            async with asyncio.timeout(_RELEASE_SECONDS):
                if _holder(self._seen) != self.identity:
                    await self._read()  # our claim may have been cut short
                while _holder(self._seen) == self.identity:
                    try:
                        await self._write(holderIdentity="", leaseDurationSeconds=1)
                        log.info("released %s", self.title)
                    except (Conflict, NotFound):
                        await self._read()
        except _FAILURES as error:
            log.warning("cannot release %s, so it will run out: %s", self.title, str(error) or "no answer")

    async def _try_to_take(self) -> bool:
        await self._read()
        deposed = self._follows and _holder(self._seen).endswith(self._follows)
        if _holder(self._seen) != self.identity and self._clock() < self._free_at and not deposed:
            return False
        try:
            sent = await self._claim()
        except (Conflict, AlreadyExists):
            return False  # another candidate was quicker
        if self._clock() >= sent + self.renew_deadline:
            return False
        self._deadline, self._last_failure = sent + self.renew_deadline, ""
        return True

    async def _renew(self) -> None:
        try:
            sent = await self._claim()
        except (Conflict, AlreadyExists, NotFound):
            await self._read()
            if self._seen is not None and _holder(self._seen) != self.identity:
                self._ended = f"{_holder(self._seen) or 'nobody'} holds it now"
            self.check()
            sent = await self._claim()
        self.check()  # an answer that comes after the deadline does not restore the lead
        self._deadline, self._last_failure = sent + self.renew_deadline, ""

    async def _claim(self) -> float:
        """Returns a moment no later than the one at which any rival can have seen the claim."""
        sent, self._claimed = self._clock(), True
        fields: dict[str, object] = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.lease_duration,
        }
        if _holder(self._seen) != self.identity:
            before = self._seen["spec"].get("leaseTransitions") or 0 if self._seen else -1
            fields.update(acquireTime=self._now(), leaseTransitions=before + 1)
        await self._write(**fields)
        return sent

    async def _write(self, **fields: object) -> None:
        namespace, name = self._key
        new = {"apiVersion": _API_VERSION, "kind": "Lease", "metadata": {"name": name}, "spec": {}}
        lease: Lease = self._seen or new
        body = encode({**lease, "spec": {**lease["spec"], **fields, "renewTime": self._now()}})
        method, path = ("PUT", self._path) if self._seen else ("POST", _LEASES.collection(namespace))
        # Half the deadline, which leaves time for another try if this connection has gone silent.
        self._seen = _lease_from(await self._api.send(method, path, body, JSON, self.renew_deadline / 2))

    async def _read(self) -> None:
        before = self._seen
        try:
            self._seen = lease = _lease_from(
                await self._api.send("GET", self._path, timeout=self.renew_deadline / 2)
            )
        except NotFound:
            self._seen = None  # its holder may not know yet, so `_free_at` stands
            return
        if before is None or before["spec"] != lease["spec"]:
            # Timed from when we saw it change: renewTime is by another machine's clock.
            seconds = lease["spec"].get("leaseDurationSeconds") or self.lease_duration
            self._free_at = self._clock() + seconds if _holder(lease) else 0.0
        if _holder(lease) not in (_holder(before), "", self.identity) and self._deadline is None:
            log.info("standing by: %s holds %s", _holder(lease), self.title)

    async def _watch(self, freed: asyncio.Event) -> None:
        """Only hastens a takeover. Without the right to watch, the retries still find a free Lease."""
        selection = Selection(untyped(_API_VERSION, "Lease"), *self._key)
        async with aclosing(list_and_watch(self._api, selection)) as steps:
            async for step in steps:
                if isinstance(step, Failed) and isinstance(step.error, Forbidden):
                    return
                if isinstance(step, Listed):
                    changed = step.snapshot.entries
                else:
                    changed = [event.entry for event in step.events] if isinstance(step, Received) else []
                if any(entry.key == self._key and not _holder(_lease_from(entry.raw)) for entry in changed):
                    freed.set()

    def _now(self) -> str:
        # A MicroTime has exactly six fraction digits, even if they are zero.
        return datetime.fromtimestamp(self._api.environment.wall(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    def _log_failure(self, verb: str, error: Exception) -> None:
        if isinstance(error, TimeoutError) and self.lapsed and self._last_failure:
            return  # cut short by the deadline; the failure before says more
        failure = str(error) or "no answer"
        if failure != self._last_failure:
            log.warning("cannot %s %s: %s", verb, self.title, failure)
        self._last_failure = failure
