"""Which shard a key belongs to. Replicas of different releases must agree on it, so it can never change."""

from hashlib import sha256

from setpoint._client.entry import Key

SINGLETONS = -1
"""In place of a shard, for the keys that the holder of the operator's own Lease runs."""


def shard_of(key: Key, count: int) -> int:
    return int.from_bytes(sha256(f"{key[0]}/{key[1]}".encode()).digest()) % count
