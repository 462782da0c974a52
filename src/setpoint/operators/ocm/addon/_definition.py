"""What the library must be told about an add-on.

There are two sorts: one that an author describes to `addon_operator`, and the add-on manager's templates.
Neither needs its name before a pass, so one definition can serve any number of add-ons.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from setpoint import Context, Json, Resource
from setpoint.kinds import rbac_v1
from setpoint.kinds.certificates_v1 import CertificateSigningRequest
from setpoint.operators.ocm.addon import _configs as configs
from setpoint.operators.ocm.addon._hashes import Version, version_of
from setpoint.operators.ocm.addon._health import Prober
from setpoint.operators.ocm.addon._registration import CustomSigner, KubeClient
from setpoint.operators.ocm.api import ManagedCluster, ManagedClusterAddOn, Reference
from setpoint.operators.ocm.common import Kind, kind_of

Host = Callable[[ManagedCluster, ManagedClusterAddOn], str | None]


class Agent(NamedTuple):
    """Where one cluster's agent runs, and which credentials it asks for."""

    namespace: str
    registrations: Sequence[KubeClient | CustomSigner]


class Rendering(NamedTuple):
    manifests: Iterable[Json]
    manifest_configs: Sequence[Json]
    """The add-on's own, without those of its prober."""


class Definition(ABC):
    """The methods raise `Unconfigured` or `Unresolved` while a config that they need is not known."""

    kinds: Mapping[Kind, type[Resource]]
    """The supported kinds of config."""
    prober: Prober
    host: Host | None
    """None if hosted mode is off."""

    def version(self, ctx: Context, reference: Reference) -> Version | None:
        return configs.read(ctx, configs.whole(self.kinds[kind_of(reference)]), reference, version_of)

    def is_ready(self, ctx: Context, addon: ManagedClusterAddOn) -> bool:
        """Whether anything but hashing is to be done for this cluster."""
        return True

    @abstractmethod
    def agent(self, ctx: Context, cluster: ManagedCluster, addon: ManagedClusterAddOn) -> Agent | None:
        """None for an add-on with no registration."""

    @abstractmethod
    async def permit(
        self,
        ctx: Context,
        cluster: ManagedCluster,
        addon: ManagedClusterAddOn,
        subjects: tuple[rbac_v1.Subject, ...],
    ) -> bool:
        """Writes the agent's rights on the hub. False if a binding needs subjects and there are none."""

    @abstractmethod
    async def render(self, ctx: Context, cluster: ManagedCluster, addon: ManagedClusterAddOn) -> Rendering:
        """Raises `Malformed` for what only an edit can mend."""

    @abstractmethod
    def approves(
        self,
        ctx: Context,
        cluster: ManagedCluster,
        addon: ManagedClusterAddOn,
        csr: CertificateSigningRequest,
    ) -> bool: ...

    @abstractmethod
    async def sign(
        self,
        ctx: Context,
        cluster: ManagedCluster,
        addon: ManagedClusterAddOn,
        csr: CertificateSigningRequest,
    ) -> bytes | None:
        """The certificate in PEM, or None if the request is not this add-on's to sign."""
