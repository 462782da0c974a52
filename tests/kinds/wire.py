"""Comparing what a model sends with what the server stored."""

import json

from setpoint import from_dict, to_dict


def lost(stored, sent, path=""):
    """Where the two differ. Null, empty and absent are alike on the wire, but an empty object is not."""
    if isinstance(stored, dict) and isinstance(sent, dict):
        keys = (stored.keys() | sent.keys()) - {"managedFields"}
        return [
            each for key in sorted(keys) for each in lost(stored.get(key), sent.get(key), f"{path}.{key}")
        ]
    if isinstance(stored, list) and isinstance(sent, list) and len(stored) == len(sent):
        return [each for pair in zip(stored, sent, strict=True) for each in lost(*pair, f"{path}[]")]
    return (
        []
        if stored == sent or [stored, sent] in ([[], None], [None, []])
        else [f"{path}: {stored!r} became {sent!r}"]
    )


async def stored_objects(client, kind):
    """Every object of the kind, as the server's own JSON."""
    path = (await client._api.endpoint(kind)).collection(None)
    items = json.loads(await client._api.send("GET", path))["items"]
    return [{**each, "apiVersion": kind.api_version, "kind": kind.kind} for each in items]


def lost_in_round_trip(kind, stored):
    obj = from_dict(kind, stored)
    assert from_dict(kind, to_dict(obj)) == obj
    return lost(stored, to_dict(obj), f"{kind.kind} {obj.metadata.name}")
