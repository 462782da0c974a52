"""The metadata that every object carries."""

from collections.abc import Mapping
from datetime import datetime

from setpoint._model.base import Model


class OwnerReference(Model):
    """Names an object whose deletion takes this one with it."""

    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class ObjectMeta(Model):
    """An object's name, labels and bookkeeping. `managedFields` is kept by writes, but not shown."""

    # A template's metadata has no name, yet `str | None` would burden every reader of a stored object.
    __omit_default__ = ("name",)

    name: str = ""
    namespace: str | None = None
    generate_name: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    generation: int | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()
