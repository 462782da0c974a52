"""Leader election on a coordination.k8s.io Lease, by client-go's rules, so that the two can share one."""

import asyncio
import logging
import math
import socket
import uuid
from collections.abc import Collection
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
LEASES = Endpoint(f"/apis/{_API_VERSION}", "leases", namespaced=True, has_status=False)
FAILURES = (ApiError, Unreachable, TimeoutError)

Lease = dict[str, Any]  # as stored, so that a write keeps the fields that we know nothing of


class LeadLost(SetpointError):
    """Another replica may be leading by now."""


def holder_of(lease: Lease | None) -> str:
    return (lease and lease["spec"].get("holderIdentity")) or ""


def lease_from(body: bytes) -> Lease:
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

    def __init__(self, api: Api, name: str, namespace: str, options: Options, identity: str = "") -> None:
        self.name = name
        self.lease_duration = math.ceil(options.lease_duration)
        self.renew_deadline, self.retry_period = options.renew_deadline, options.retry_period
        self._api = api.branch()  # a renewal must not queue behind the passes' requests
        self._key, self._path = (namespace, name), LEASES.item((namespace, name))
        self.title = f"the Lease {namespace}/{name}"
        self._clock = api.environment.monotonic
        unique = uuid.UUID(int=api.environment.random.getrandbits(128), version=4)
        self.identity = identity or f"{socket.gethostname()}_{unique}"
        self.labels: dict[str, str] = {}  # to keep on the Lease
        self.annotations: dict[str, str | None] = {}  # likewise; None removes one
        self.predecessor: Lease | None = None  # as it was before we took it
        self.predecessor_lapses_at = 0.0  # by when all who relied on that record have stopped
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
                except FAILURES as error:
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

    async def take(self, free: Lease | None) -> bool:
        """One try at a Lease that the caller knows to be free at this version, or to be missing."""
        self._seen = free
        try:
            async with asyncio.timeout(self.renew_deadline):
                return await self._try_to_claim()
        except FAILURES as error:
            self._log_failure("take", error)
            return False

    async def publish(self) -> None:
        """Writes the annotations now, if it can. Otherwise the next renewal does."""
        with suppress(*FAILURES):
            await self._renew()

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
            except FAILURES as error:
                self._log_failure("renew", error)
            self.check()

    async def release(self, successor: str = "", *, handed_on: Collection[str] = ()) -> None:
        """Frees the Lease, or hands it to a candidate. It may have been handed to one of `handed_on`."""
        lost, self._ended = self._ended or self.lapsed, self._ended or "it was released"
        if not handed_on and (lost or not self._claimed):
            return
        ours = {self.identity, *(each + self._follows for each in handed_on)} - {successor + self._follows}
        try:
            async with asyncio.timeout(_RELEASE_SECONDS):
                if holder_of(self._seen) not in ours:
                    await self._read()  # our claim may have been cut short
                while self._seen is not None and holder_of(self._seen) in ours:
                    try:
                        if successor:
                            await self._write(**self._takeover(), holderIdentity=successor + self._follows)
                        else:
                            await self._write(holderIdentity="", leaseDurationSeconds=1)
                        log.log(logging.DEBUG if self.labels else logging.INFO, "released %s", self.title)
                    except (Conflict, NotFound):
                        await self._read()
        except FAILURES as error:
            log.warning("cannot release %s, so it will run out: %s", self.title, str(error) or "no answer")

    async def _try_to_take(self) -> bool:
        await self._read()
        deposed = self._follows and holder_of(self._seen).endswith(self._follows)
        if holder_of(self._seen) != self.identity and self._clock() < self._free_at and not deposed:
            return False
        if self.predecessor is None or holder_of(self._seen) != self.identity:
            self.predecessor = self._seen
            self.predecessor_lapses_at = self._free_at or self._clock() + self.lease_duration
        return await self._try_to_claim()

    async def _try_to_claim(self) -> bool:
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
            if self._seen is not None and holder_of(self._seen) != self.identity:
                self._ended = f"{holder_of(self._seen) or 'nobody'} holds it now"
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
        if holder_of(self._seen) != self.identity:
            fields.update(self._takeover())
        await self._write(**fields)
        return sent

    def _takeover(self) -> dict[str, object]:
        before = self._seen["spec"].get("leaseTransitions") or 0 if self._seen else -1
        return {"acquireTime": self._now(), "leaseTransitions": before + 1}

    async def _write(self, **fields: object) -> None:
        namespace, name = self._key
        new = {"apiVersion": _API_VERSION, "kind": "Lease", "metadata": {"name": name}, "spec": {}}
        lease: Lease = self._seen or new
        for key, ours in (("labels", self.labels), ("annotations", self.annotations)):
            if ours:
                merged = {
                    k: v for k, v in {**(lease["metadata"].get(key) or {}), **ours}.items() if v is not None
                }
                lease = {**lease, "metadata": {**lease["metadata"], key: merged}}
        body = encode({**lease, "spec": {**lease["spec"], **fields, "renewTime": self._now()}})
        method, path = ("PUT", self._path) if self._seen else ("POST", LEASES.collection(namespace))
        # Half the deadline, which leaves time for another try if this connection has gone silent.
        self._seen = lease_from(await self._api.send(method, path, body, JSON, self.renew_deadline / 2))

    async def _read(self) -> None:
        before = self._seen
        try:
            self._seen = lease = lease_from(
                await self._api.send("GET", self._path, timeout=self.renew_deadline / 2)
            )
        except NotFound:
            self._seen = None  # its holder may not know yet, so `_free_at` stands
            return
        if before is None or before["spec"] != lease["spec"]:
            # Timed from when we saw it change: renewTime is by another machine's clock.
            seconds = lease["spec"].get("leaseDurationSeconds") or self.lease_duration
            self._free_at = self._clock() + seconds if holder_of(lease) else 0.0
        if holder_of(lease) not in (holder_of(before), "", self.identity) and self._deadline is None:
            log.info("standing by: %s holds %s", holder_of(lease), self.title)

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
                    changed = [entry for _, entry in step.events] if isinstance(step, Received) else []
                holders = (holder_of(lease_from(entry.raw)) for entry in changed if entry.key == self._key)
                if any(holder in ("", self.identity) for holder in holders):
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
