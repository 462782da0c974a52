"""What an apply sends, and the digest by which a later pass knows that it was sent (G7)."""

from hashlib import blake2b

import msgspec

from setpoint._cache.children import OWNER_PREFIX
from setpoint._client import bodies
from setpoint._model.resource import Resource
from setpoint._reconcile.writes.managed_fields import Tree
from setpoint._spec.controller import DIGEST_PREFIX

_sorted_json = msgspec.json.Encoder(order="sorted").encode


def body_of(obj: Resource) -> Tree:
    """A copy of a stored object brings the runtime's own annotations along, and those are left out."""
    data = bodies.new_object(obj)
    meta = data["metadata"]
    if annotations := meta.pop("annotations", None):
        ours = DIGEST_PREFIX, OWNER_PREFIX
        if kept := {key: value for key, value in annotations.items() if not key.startswith(ours)}:
            meta["annotations"] = kept
    return data


def digest_of(data: Tree, secret: bool) -> str:
    if secret:  # a weak password could be guessed from its digest
        meta = {**data["metadata"], "annotations": sorted(data["metadata"].get("annotations", ()))}
        data = {**data, "metadata": meta, "data": sorted(data.get("data") or ())}
    return blake2b(_sorted_json(data), digest_size=10).hexdigest()
