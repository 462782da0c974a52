"""Shares replicas by weight, by the Sainte-Laguë rule."""

from collections.abc import Mapping
from heapq import heapify, heapreplace


def share(replicas: int, weights: Mapping[str, int], uid: str | None) -> dict[str, int]:
    """As if each replica in turn went to the greatest weight / (2 * share + 1). Shares of 0 are left out.

    Ties go to the smaller share, and then by name, in a direction that the workload's `uid` fixes. The
    cost follows the number of clusters, not of replicas.
    """
    names = sorted([name for name, weight in weights.items() if weight > 0], reverse=_is_odd(uid))
    if replicas <= 0 or not names:
        return {}
    listed = [weights[name] for name in names]
    total = sum(listed)
    # Rounding each proportion of some amount hands out exactly the quotients above a threshold, as the rule
    # would. It overshoots by at most half a replica a cluster, so aim that much lower.
    amount = max(2 * replicas - len(names), 0)
    shares = [(weight * amount + total) // (2 * total) for weight in listed]
    # Scaled by the square of the greatest divisor, different quotients round to different whole numbers.
    scale = -((2 * replicas + 1) ** 2)
    claims = [
        (weight * scale // (2 * held + 1), held, at)
        for at, (weight, held) in enumerate(zip(listed, shares, strict=True))
    ]
    heapify(claims)
    for _ in range(replicas - sum(shares)):
        at = claims[0][2]
        shares[at] = held = shares[at] + 1
        heapreplace(claims, (listed[at] * scale // (2 * held + 1), held, at))
    return {name: held for name, held in zip(names, shares, strict=True) if held}


def _is_odd(uid: str | None) -> bool:
    """Whether its 32-bit FNV-1a hash is odd.

    The hash starts odd and its multiplier is odd, so the last bit just flips with each odd byte.
    """
    return bool(uid) and sum((uid or "").encode()) % 2 == 0
