"""The running operator, as far as probes, metrics and the journal's routes may see it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from setpoint._cluster.cluster import Cluster
from setpoint._cluster.fleet import Fleet
from setpoint._controller.controller import Controller
from setpoint._controller.sources import SourceRunner
from setpoint._journal.journal import Journal

if TYPE_CHECKING:
    from setpoint._webhooks.webhooks import Webhooks


class ShardsView(Protocol):
    @property
    def count(self) -> int: ...

    @property
    def served(self) -> Sequence[int]: ...

    def holder_of(self, shard: int) -> str:
        """The identity of the replica that holds it; empty if none does."""


class OperatorView(Protocol):
    """Read-only. Other threads read it while the loop is blocked, so copy a container before looping."""

    @property
    def name(self) -> str: ...

    @property
    def cluster(self) -> Cluster: ...

    @property
    def fleet(self) -> Fleet: ...

    @property
    def sharder(self) -> ShardsView | None: ...

    @property
    def controllers(self) -> Sequence[Controller]: ...

    @property
    def sources(self) -> Sequence[SourceRunner]: ...

    @property
    def webhooks(self) -> "Webhooks | None": ...

    @property
    def entering(self) -> str | None:
        """The lifespan that has yet to yield, if any."""

    @property
    def journal(self) -> Journal: ...

    @property
    def leading(self) -> bool:
        """Whether this replica holds the operator's Lease, or needs none."""

    @property
    def leases(self) -> Mapping[str, bool]:
        """Each Lease that this replica contends for, and whether it holds it."""
