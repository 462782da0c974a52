"""Selection under a spread constraint by region."""

from collections.abc import Sequence
from typing import NamedTuple

from setpoint.operators.karmada.api import SpreadConstraint
from setpoint.operators.karmada.outcome import SchedulerError
from setpoint.operators.karmada.ranking import Candidate, in_rank_order
from setpoint.operators.karmada.request import Request


class Region(NamedTuple):
    name: str
    size: int
    merit: int


class Limits(NamedTuple):
    min_regions: int
    max_regions: int
    min_clusters: int

    def are_met(self, regions: int, clusters: int) -> bool:
        return self.min_regions <= regions <= self.max_regions and clusters >= self.min_clusters


def select_by_region(
    request: Request, ranked: list[Candidate], by_region: SpreadConstraint, by_cluster: SpreadConstraint
) -> list[Candidate]:
    limits = Limits(max(by_region.min_groups, 1), by_region.max_groups, max(by_cluster.min_groups, 0))
    if limits.max_regions <= 0:
        raise SchedulerError("the constraint by region selects none; give it a maxGroups")
    groups: dict[str, list[Candidate]] = {}
    for each in ranked:
        for name in each.profile.fields.get("region", ()):
            groups.setdefault(name, []).append(each)
    regions = [Region(name, len(group), _merit(request, group, limits)) for name, group in groups.items()]
    chosen = choose_regions(regions, limits)
    if not chosen:
        holding = f" that hold {limits.min_clusters} or more of them" if limits.min_clusters else ""
        raise SchedulerError(
            f"the feasible clusters lack {limits.min_regions} to {limits.max_regions} regions{holding}"
        )
    firsts = [groups[region.name][0] for region in chosen]
    others = in_rank_order(each for region in chosen for each in groups[region.name][1:])
    return firsts + others[: max(by_cluster.max_groups - len(firsts), 0)]


def _merit(request: Request, group: list[Candidate], limits: Limits) -> int:
    if request.placement.is_duplicated:
        counted = [each for each in group if each.room >= request.replicas]
        worth = len(counted)
    else:
        target = -(-request.replicas // limits.min_regions)
        counted, room = [], 0
        for each in group:
            counted.append(each)
            room += each.room
            if len(counted) >= max(limits.min_regions, limits.min_clusters) and room >= target:
                break
        worth = min(target, room)
    return 1000 * worth + sum(each.score for each in counted) // max(len(counted), 1)


def choose_regions(regions: Sequence[Region], limits: Limits) -> list[Region]:
    """The regions to use, best first; or none, if the limits cannot be met."""
    best = sorted(_best_option(regions, limits), key=lambda region: (-region.merit, region.name))
    # Karmada then moves on to any option that is a prefix of the one that it holds. A longer prefix
    # always sorts before a shorter one, so it ends at the shortest.
    prefixes = (best[:length] for length in range(1, len(best)))
    return next((prefix for prefix in prefixes if _is_option(prefix, limits)), best)


def _is_option(regions: Sequence[Region], limits: Limits) -> bool:
    """Whether they are enough, and would not be without the largest."""
    sizes = sorted(region.size for region in regions)
    return limits.are_met(len(sizes), sum(sizes)) and not limits.are_met(len(sizes) - 1, sum(sizes[:-1]))


def _best_option(regions: Sequence[Region], limits: Limits) -> list[Region]:
    """The option with most merit, then most clusters, then the earliest regions.

    There are exponentially many. But two beginnings with as many regions, and as many clusters towards
    the minimum, can go on in the same ways, so only the better of them is kept.
    """
    listed = sorted(regions, key=lambda region: (region.size, -region.merit, region.name))
    # Each value is (-merit, -clusters, places in the list), so that the least is the best.
    beginnings: dict[tuple[int, int], tuple[int, int, tuple[int, ...]]] = {(0, 0): (0, 0, ())}
    best = None
    for place, region in enumerate(listed):
        for merit, clusters, places in list(beginnings.values()):
            longer = (merit - region.merit, clusters - region.size, (*places, place))
            count, size = len(places) + 1, region.size - clusters
            if limits.are_met(count, size):
                best = min(best or longer, longer)
            elif count < limits.max_regions:
                state = count, min(size, limits.min_clusters)
                beginnings[state] = min(beginnings.get(state, longer), longer)
    return [listed[place] for place in best[2]] if best else []
