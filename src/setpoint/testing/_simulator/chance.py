"""Every decision that a seed makes.

A decision depends on the seed, on its site, and on how often that site has been asked. So taking one fault
out leaves the decisions elsewhere as they were, which is what lets a failure be shrunk.
"""

import asyncio
from collections.abc import Mapping
from hashlib import blake2b
from typing import NamedTuple

FaultId = tuple[str, int]
"""A site, and how often it has been asked by then."""

KINDS = ("slow", "refuse", "lose", "crash", "lag", "drop", "expire")
BUDGET = 8  # between two actions of the script; few enough that retries always win in the end
_RATES = (0.01, 0.03, 0.1, 0.3)


class Fault(NamedTuple):
    kind: str
    size: float  # from 0 to 1

    @property
    def seconds(self) -> float:
        return scaled(self.size, 0.02, 4.0)


Plan = Mapping[FaultId, Fault]


def scaled(fraction: float, least: float, most: float) -> float:
    """As likely in one order of magnitude as in another."""
    return round(float(least * (most / least) ** fraction), 6)


class Chance:
    def __init__(self, seed: int, plan: Plan | None) -> None:
        """The faults of `plan` happen, and no others. With no plan, the seed chooses."""
        self.fired: dict[FaultId, Fault] = {}
        self.budget = BUDGET
        self._seed, self._plan = seed, plan
        self._asked: dict[str, int] = {}
        # Each seed has only some kinds of fault. With all of them, a crash would mend what the others break.
        self._rates = {
            kind: _RATES[int(self.draw("rate") * len(_RATES))] for kind in KINDS if self.draw("kind") < 0.5
        }

    def draw(self, site: str) -> float:
        count = self._asked[site] = self._asked.get(site, 0) + 1
        digest = blake2b(f"{self._seed} {count} {site}".encode(), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48

    def latency(self, site: str) -> float:
        """Of one trip over a healthy network."""
        return scaled(self.draw(site), 0.0002, 0.005)

    async def pause(self, least: float, most: float) -> None:
        """Of the script. One in four is none at all."""
        if (drawn := self.draw("pause")) > 0.25:
            await asyncio.sleep(scaled((drawn - 0.25) / 0.75, least, most))

    def fault(self, site: str, *kinds: str) -> Fault | None:
        site = f"fault {site}"
        drawn = self.draw(site)
        name = site, self._asked[site]
        fault = self._choose(drawn, kinds) if self._plan is None else self._plan.get(name)
        if fault is not None:
            self.fired[name] = fault
        return fault

    def _choose(self, drawn: float, kinds: tuple[str, ...]) -> Fault | None:
        for kind in kinds if self.budget else ():
            rate = self._rates.get(kind, 0.0)
            if drawn < rate:
                self.budget -= 1
                return Fault(kind, drawn / rate)
            drawn -= rate
        return None

    def end_faults(self) -> None:
        self._plan = {}
