"""A replica may serve shards only while the operator's own Lease is renewed with the same number of them.

Whoever takes that Lease may therefore count on every shard stopping, and a replica that knows nothing of
shards never works beside one that does (G1).
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from setpoint._client.api import Api
from setpoint._client.errors import NotFound
from setpoint._manager.leader import FAILURES, LEASES, Elector, Lease, holder_of, lease_from
from setpoint._spec.options import Options

SHARDS_ANNOTATION = "setpoint.internal/shards"
"""On the operator's Lease: "N HOLDER". A holder that leaves its predecessor's in place thus sets no N."""


def shards_in(lease: Lease | None) -> tuple[int, str]:
    """The number of shards, or 0, and who set it."""
    text = ((lease and lease["metadata"].get("annotations")) or {}).get(SHARDS_ANNOTATION, "")
    count, _, holder = text.partition(" ")
    return int(count) if count.isascii() and count.isdigit() else 0, holder


class Mandate:
    """Goes by reads and not by a watch: a change between two reads was made after the first was sent."""

    def __init__(
        self, api: Api, leader: Elector, namespace: str, options: Options, changed: Callable[[], None]
    ) -> None:
        self.is_ours = False  # this replica holds the Lease, and has set the number
        self._api, self._leader, self._options, self._changed = api.branch(), leader, options, changed
        self._path, self._clock = LEASES.item((namespace, leader.name)), api.environment.monotonic
        self._last: tuple[float, Lease | None] | None = None
        self._deadline = 0.0
        self._reading = asyncio.Lock()

    @property
    def holds(self) -> bool:
        return self._leader.is_held if self.is_ours else self._clock() < self._deadline

    async def run(self) -> None:
        while True:
            if not self.is_ours:
                await self.read()
            await asyncio.sleep(self._options.retry_period / (2 if self.holds else 8))

    async def read(self) -> bool:
        """Returns whether the server answered."""
        async with self._reading:
            sent, lease, held = self._clock(), None, self.holds
            try:
                with suppress(NotFound):
                    lease = lease_from(
                        await self._api.send("GET", self._path, timeout=self._options.retry_period)
                    )
            except FAILURES:
                return False
            if lease is None or shards_in(lease) != (self._options.shards, holder_of(lease)):
                self._deadline = 0.0
            elif self._last is not None and (self._last[1] or {}).get("spec") != lease["spec"]:
                self._deadline = self._last[0] + self._options.renew_deadline
            self._last = sent, lease
            if held != self.holds:
                self._changed()
            return True


async def wait_out_old_shards(api: Api, leader: Elector, namespace: str, options: Options) -> None:
    """After taking the Lease from a holder with another number of shards: until none of those is served."""
    count, clock = shards_in(leader.predecessor)[0], api.environment.monotonic
    shards = [] if count == options.shards else list(range(count))
    while shards and (left := leader.predecessor_lapses_at - clock()) > 0:
        is_free = True
        try:
            path = LEASES.item((namespace, f"{leader.name}-shard-{shards[-1]}"))
            is_free = not holder_of(lease_from(await api.send("GET", path, timeout=left)))
        except NotFound:
            pass
        except FAILURES:  # without the right to read them, only time will tell
            is_free = False
        if is_free:
            shards.pop()
        else:
            await asyncio.sleep(min(left, options.retry_period / 4))
