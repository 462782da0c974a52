"""Shares an operator's keys among its live replicas, with nothing but Leases.

Each replica announces itself by a Lease, works out its own share, takes shards that are free until it has
that many, and gives up those that it has beyond it.
"""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct

from setpoint._client.api import Api
from setpoint._client.bodies import delete_body
from setpoint._client.entry import version_of
from setpoint._client.errors import NotFound
from setpoint._client.tasks import TaskSet
from setpoint._client.transport import Fence
from setpoint._controller.controller import Controller
from setpoint._manager.leader import FAILURES, LEASES, Elector, LeadLost, lease_from
from setpoint._manager.mandate import SHARDS_ANNOTATION, Mandate
from setpoint._manager.roster import COUNT_LABEL, Roster
from setpoint._manager.whereabouts import JOURNAL_ANNOTATION
from setpoint._model.printable import logger_named
from setpoint._spec.options import Options

log = logger_named("setpoint")

_CLAIMS_AT_ONCE = 8
_LEAVE_SECONDS = 0.5


class _Held(Struct, eq=False):
    elector: Elector
    renewing: "asyncio.Task[None]"
    is_served: bool = False
    is_retiring: bool = False


class Sharder:
    """This replica's part in the sharing.

    Invariants:
    - A shard's passes start only while its Lease and the mandate are held, and once the caches are current.
    - Its writes are fenced by both.
    - Its Lease is released only when its passes have ended. If either is lost, they are cancelled.
    """

    def __init__(
        self,
        api: Api,
        leader: Elector,
        namespace: str,
        options: Options,
        controllers: Sequence[Controller],
        catch_up: Callable[[], None],
    ) -> None:
        assert options.shards is not None
        self.count, self.identity, self._leader = options.shards, leader.identity, leader
        self._api, self._namespace, self._options = api.branch(), namespace, options
        self._controllers, self._catch_up, self._clock = controllers, catch_up, api.environment.monotonic
        self._wake, self._tasks = asyncio.Event(), TaskSet()
        self.roster = Roster(api, leader.name, namespace, self.count, self._wake.set)
        self.mandate = Mandate(api, leader, namespace, options, self._wake.set)
        self._held: dict[int, _Held] = {}
        self._presence: asyncio.Task[None] | None = None
        self._has_joined = self._stopping = False

    @property
    def served(self) -> list[int]:
        return sorted(shard for shard, held in list(self._held.items()) if held.is_served)

    def holder_of(self, shard: int) -> str:
        return self.roster.holder(self.roster.shard_name(shard))

    def check(self) -> None:
        if not self.mandate.holds:
            raise LeadLost("this replica serves no shard: the operator's Lease is not renewed for its shards")

    def fence_for(self, shard: int) -> Fence:
        return partial(self._check_shard, self._held[shard].elector)

    def _check_shard(self, elector: Elector) -> None:
        elector.check()
        self.check()

    async def lead(self, leader: Elector) -> None:
        """Sets the number of shards, as the holder of the operator's Lease."""
        leader.annotations[SHARDS_ANNOTATION] = f"{self.count} {self.identity}"
        await leader.publish()
        self.mandate.is_ours = True
        self._wake.set()

    async def run(self) -> None:
        for work in (self.roster.run(), self.mandate.run(), self._balance()):
            self._tasks.start(work)
        await self._tasks.first_failure()

    def stop(self) -> None:
        self._stopping = True

    async def leave(self, leaders: Sequence[Elector], *, release: bool) -> None:
        """`release` says that no pass is left. The operator's Lease goes to a peer, whose shards go on."""
        await self._tasks.cancel(0.1)
        if self._has_joined:
            await self._delete(self.roster.replica_name(self.identity))
        if release:
            await asyncio.gather(
                self._hand_on(leaders), *(held.elector.release() for held in self._held.values())
            )

    async def _hand_on(self, leaders: Sequence[Elector]) -> None:
        """A peer that is leaving too deletes its own Lease before it reads this one, so one of us notices."""
        tried = [self.identity]
        peers = [each for each in self.roster.replicas() if each != self.identity and self.mandate.holds]
        while True:
            successor = peers.pop() if peers else ""
            if successor:
                leaders[0].annotations[SHARDS_ANNOTATION] = f"{self.count} {successor}"
            for leader in reversed(leaders):
                await leader.release(successor, handed_on=tried)
            if not successor or await self._is_present(successor):
                return
            tried.append(successor)

    async def _is_present(self, identity: str) -> bool:
        path = LEASES.item((self._namespace, self.roster.replica_name(identity)))
        try:
            lease_from(await self._api.send("GET", path, timeout=_LEAVE_SECONDS))
        except FAILURES as error:
            return not isinstance(error, NotFound)
        return True

    async def _delete(self, name: str, version: str | None = None) -> None:
        body = delete_body(None, None if version is None else version_of(version))
        with suppress(*FAILURES):
            await self._api.send("DELETE", LEASES.item((self._namespace, name)), body, timeout=_LEAVE_SECONDS)

    async def _balance(self) -> None:
        while not self._stopping:
            self._wake.clear()
            if self.roster.is_synced and self.mandate.holds:
                await self._take_a_step()
            else:
                self._retire(list(self._held), patience=0)
            expiry = self.roster.next_expiry()
            pause = min(self._options.retry_period / 2, expiry - self._clock() + 0.01 if expiry else 60)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._wake.wait()

    async def _take_a_step(self) -> None:
        if self._presence is None or self._presence.done():
            await self._join()
        share = self.roster.share_of(self.identity)
        kept = sorted(shard for shard, held in self._held.items() if not held.is_retiring)
        self._retire(kept[share:], patience=self._options.lease_duration)
        free = [
            each
            for each in range(self.count)
            if each not in self._held and self.holder_of(each) in ("", self.identity)
        ]
        self._api.environment.random.shuffle(free)  # so that replicas seldom try for the same one
        while free and (lacking := min(share - len(kept), _CLAIMS_AT_ONCE)) > 0 and not self._stopping:
            tried, free = free[:lacking], free[lacking:]
            kept += [
                shard
                for shard, won in zip(tried, await asyncio.gather(*map(self._claim, tried)), strict=True)
                if won
            ]
        if any(not (held.is_served or held.is_retiring) for held in self._held.values()):
            await self._serve_new()
        for lease in self.roster.dead_replicas() if self.mandate.is_ours else ():
            await self._delete(lease["metadata"]["name"], lease["metadata"]["resourceVersion"])

    async def _join(self) -> None:
        name = self.roster.replica_name(self.identity)
        elector = self._elector(name, {COUNT_LABEL: str(self.count)})
        self._has_joined = True
        if await elector.take(self.roster.lease(name)):
            self._presence = self._tasks.start(self._renew(elector, None))

    async def _claim(self, shard: int) -> bool:
        elector = self._elector(name := self.roster.shard_name(shard), {})
        if self.holder_of(shard) not in ("", self.identity) or not await elector.take(
            self.roster.lease(name)
        ):
            return False
        self._held[shard] = _Held(elector, self._tasks.start(self._renew(elector, shard)))
        return True

    def _elector(self, name: str, labels: dict[str, str]) -> Elector:
        elector = Elector(self._api, name, self._namespace, self._options, self.identity)
        elector.labels = {**self.roster.labels, **labels}
        elector.annotations = {JOURNAL_ANNOTATION: self._leader.annotations.get(JOURNAL_ANNOTATION)}
        return elector

    async def _serve_new(self) -> None:
        # Whoever takes the operator's Lease then reads the shards. We do the reverse, so one sees the other.
        if not ((self.mandate.is_ours or await self.mandate.read()) and self.mandate.holds):
            return
        new = [shard for shard, held in self._held.items() if not (held.is_served or held.is_retiring)]
        for shard in new:
            self._held[shard].is_served = True
        log.info("serving the shards %s of %d", _listed(new), self.count)
        self._catch_up()
        for controller in self._controllers:
            self._tasks.start(controller.serve(new))

    async def _renew(self, elector: Elector, shard: int | None) -> None:
        try:
            await elector.hold()
        except LeadLost as error:
            log.warning("%s", error)
            if shard is not None:
                self._retire([shard], patience=0)
            self._wake.set()

    def _retire(self, shards: Collection[int], *, patience: float) -> None:
        """Their passes get `patience` seconds to end."""
        if new := [shard for shard in shards if not self._held[shard].is_retiring]:
            log.info("giving up the shards %s of %d", _listed(new), self.count)
            for controller in self._controllers:
                controller.retire(new)
        for shard in new:
            self._held[shard].is_served, self._held[shard].is_retiring = False, True
            self._tasks.start(self._release(shard, self._clock() + patience))

    async def _release(self, shard: int, deadline: float) -> None:
        held = self._held[shard]
        while passes := [each for controller in self._controllers for each in controller.passes_in([shard])]:
            if self._clock() >= deadline or not (held.elector.is_held and self.mandate.holds):
                for each in passes:
                    if each.task is not None:
                        each.task.cancel()
                        each.task = None
            await asyncio.sleep(0.02)
        held.renewing.cancel()
        await held.elector.release()
        del self._held[shard]
        self._wake.set()


def _listed(shards: Collection[int]) -> str:
    return ", ".join(map(str, sorted(shards)))
