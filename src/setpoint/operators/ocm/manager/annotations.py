"""Copies a cluster's add-on annotations to its add-ons when they change, and at no other time.

A change is judged against what this process saw last or, after a start, against the record that the last
copy left on the add-on. An add-on that has no record is left as it is until the next change.
"""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

from setpoint import Context, replace
from setpoint.operators.ocm.api import (
    ADDON_GROUP,
    INSTALL_NAMESPACE,
    ClusterManagementAddOn,
    ManagedCluster,
    ManagedClusterAddOn,
)
from setpoint.operators.ocm.manager.layers import by_placements

RECORD = "setpoint.internal/cluster-annotations"

Annotations = Mapping[str, str]


class Seen(NamedTuple):
    """A cluster's add-on annotations, as one of its add-ons last knew them."""

    uid: str | None  # None while the add-on is being created
    digests: Annotations


async def follow_cluster(ctx: Context, addon: ManagedClusterAddOn, seen: dict[tuple[str, str], Seen]) -> None:
    meta = addon.metadata
    key = (meta.namespace or "", meta.name)
    of_cluster = ctx.get(ManagedCluster, key[0], view=addon_annotations)
    if of_cluster is None:
        return
    last, digests = seen.get(key), digests_of(of_cluster)
    before = last.digests if last and last.uid in (None, meta.uid) else recorded(meta.annotations)
    if before is not None and before != digests:
        if ctx.get(ClusterManagementAddOn, meta.name, view=by_placements):
            wanted = copied(meta.annotations, before, of_cluster)
        else:  # a record that stayed would pass for a change later on
            wanted = {name: value for name, value in meta.annotations.items() if name != RECORD}
        await ctx.update(addon, replace(addon, metadata=replace(meta, annotations=wanted)))
    seen[key] = Seen(meta.uid, digests)


def addon_annotations(cluster: ManagedCluster) -> dict[str, str]:
    return {key: value for key, value in cluster.metadata.annotations.items() if key.startswith(ADDON_GROUP)}


def digests_of(annotations: Annotations) -> dict[str, str]:
    return {key: sha256(value.encode()).hexdigest()[:16] for key, value in annotations.items()}


def recorded(held: Annotations) -> Annotations | None:
    try:
        digests = json.loads(held.get(RECORD, "null"))
    except (ValueError, RecursionError):
        return None
    return digests if isinstance(digests, dict) else None


def copied(held: Annotations, before: Annotations, cluster: Annotations) -> dict[str, str]:
    """An add-on's annotations with the cluster's, and without those that the cluster had `before`."""
    stale = {key for key in before if key.startswith(ADDON_GROUP)} - {INSTALL_NAMESPACE}
    kept = {key: value for key, value in held.items() if key not in stale}
    record = json.dumps(digests_of(cluster), sort_keys=True, separators=(",", ":"))
    return {**kept, **cluster, RECORD: record}
