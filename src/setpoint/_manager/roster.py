"""What one replica has seen of the Leases of all shards and replicas, and the share that follows from it."""

from collections.abc import Callable
from contextlib import aclosing
from hashlib import sha256
from typing import NamedTuple

from setpoint._client.api import Api
from setpoint._client.entry import Entry
from setpoint._client.listing import Selection
from setpoint._client.watcher import Failed, Listed, Received, list_and_watch
from setpoint._manager.leader import Lease, holder_of, lease_from
from setpoint._model.printable import logger_named
from setpoint._model.resource import untyped
from setpoint._model.selectors import as_selector

log = logger_named("setpoint")

GROUP_LABEL, COUNT_LABEL = "setpoint.internal/lease", "setpoint.internal/shards"


class _Seen(NamedTuple):
    lease: Lease
    free_at: float  # by our clock, from when we saw it change


class Roster:
    """Its view may be late. That costs time and never safety: a claim is guarded by the version seen."""

    def __init__(self, api: Api, name: str, namespace: str, count: int, changed: Callable[[], None]) -> None:
        self.labels = {GROUP_LABEL: name if len(name) <= 63 else sha256(name.encode()).hexdigest()[:32]}
        self.is_synced = False
        self._api, self._name, self._namespace, self._count = api.branch(), name, namespace, count
        self._changed, self._clock = changed, api.environment.monotonic
        self._seen: dict[str, _Seen] = {}

    def shard_name(self, shard: int) -> str:
        return f"{self._name}-shard-{shard}"

    def replica_name(self, identity: str) -> str:
        return f"{self._name}-replica-{sha256(identity.encode()).hexdigest()[:12]}"

    def lease(self, name: str) -> Lease | None:
        return seen.lease if (seen := self._seen.get(name)) else None

    def holder(self, name: str) -> str:
        """Empty if it is free."""
        seen = self._seen.get(name)
        return holder_of(seen.lease) if seen and self._clock() < seen.free_at else ""

    def replicas(self) -> list[str]:
        """The live ones with our number of shards. The one that renewed last is last."""
        return [
            holder
            for name, seen in sorted(self._seen.items(), key=lambda item: item[1].free_at)
            if seen.lease["metadata"].get("labels", {}).get(COUNT_LABEL) == str(self._count)
            and (holder := self.holder(name))
        ]

    def dead_replicas(self) -> list[Lease]:
        labelled = (
            name
            for name, seen in self._seen.items()
            if COUNT_LABEL in seen.lease["metadata"].get("labels", {})
        )
        return [self._seen[name].lease for name in labelled if not self.holder(name)]

    def share_of(self, identity: str) -> int:
        replicas = sorted({identity, *self.replicas()})
        return self._count // len(replicas) + (replicas.index(identity) < self._count % len(replicas))

    def next_expiry(self) -> float | None:
        return min(
            (seen.free_at for seen in self._seen.values() if seen.free_at > self._clock()), default=None
        )

    async def run(self) -> None:
        kind, failure = untyped("coordination.k8s.io/v1", "Lease"), ""
        selection = Selection(kind, self._namespace, None, as_selector(self.labels))
        async with aclosing(list_and_watch(self._api, selection)) as steps:
            async for step in steps:
                if isinstance(step, Listed):
                    for name in self._seen.keys() - {entry.key[1] for entry in step.snapshot.entries}:
                        del self._seen[name]
                    for entry in step.snapshot.entries:
                        self._note(entry)
                    self.is_synced = True
                    self._changed()
                elif isinstance(step, Received):
                    for what, entry in step.events:
                        if what == "DELETED":
                            self._seen.pop(entry.key[1], None)
                            self._changed()
                        elif what in ("ADDED", "MODIFIED"):
                            self._note(entry)
                elif isinstance(step, Failed) and failure != (failure := str(step.error)):
                    log.warning("cannot watch the Leases of the shards: %s", failure)

    def _note(self, entry: Entry) -> None:
        name, lease = entry.key[1], lease_from(entry.raw)
        before, holder = self._seen.get(name), self.holder(name)
        if before is not None and before.lease["spec"] == lease["spec"]:
            self._seen[name] = before._replace(lease=lease)
        else:
            self._seen[name] = _Seen(lease, self._clock() + (lease["spec"].get("leaseDurationSeconds") or 0))
        if holder != self.holder(name):
            self._changed()
