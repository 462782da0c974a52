"""The nodes that a cluster's resource models stand for, and how replicas are poured onto them."""

from collections.abc import Iterator, Sequence

from setpoint.operators.karmada.demand import Demand, Needs, fitting, total
from setpoint.operators.karmada.members import Nodes

Node = dict[str, int]
"""What one node has left."""


class Pool:
    """A cluster's nodes by ascending grade. A node is listed singly only once something is put on it."""

    def __init__(self, grades: Sequence[Nodes]) -> None:
        self._grades = grades
        self._used: list[list[Node]] = [[] for _ in grades]
        # What the nodes have left only falls, so one that was too full for some needs stays so.
        self._searches: dict[frozenset[tuple[str, int]], Iterator[Node]] = {}

    def replicas(self, needs: Needs) -> int:
        """How many fit."""
        return sum(
            (grade.count - len(used)) * fitting(grade.amounts, needs)
            + sum([fitting(node, needs) for node in used])
            for grade, used in zip(self._grades, self._used, strict=True)
        )

    def pour(self, demands: Sequence[Demand]) -> list[tuple[Node, Demand]] | None:
        """What went on which node; or None if some replicas found no place. What was placed stays."""
        placed = []
        for replicas, needs in demands:
            search = self._searches.setdefault(frozenset(needs.items()), self._with_room(needs))
            while replicas:
                if (node := next(search, None)) is None:
                    return None
                count = min(fitting(node, needs), replicas)
                _deduct(node, needs, count)
                placed.append((node, Demand(count, needs)))
                replicas -= count
        return placed

    def sets(self, demands: Sequence[Demand], limit: int) -> int:
        """Pours the set as often as it fits, up to `limit`, and says how often that was."""
        count = 0
        while count < limit and (placed := self.pour(demands)) is not None:
            # Further sets go on the same nodes in the same way, until one of those nodes runs short.
            nodes = {id(node): node for node, _ in placed}.values()
            taken = [(node, total([part for on, part in placed if on is node])) for node in nodes]
            repeats = min([limit - count - 1, *[fitting(node, amounts) for node, amounts in taken]])
            for node, amounts in taken:
                _deduct(node, amounts, repeats)
            count += 1 + repeats
        return count

    def _with_room(self, needs: Needs) -> Iterator[Node]:
        """The first node that has room, whenever it is asked."""
        for grade, used in zip(self._grades, self._used, strict=True):
            for at in range(grade.count):
                if at == len(used):
                    if not fitting(grade.amounts, needs):
                        break
                    used.append(dict(grade.amounts))
                while fitting(used[at], needs):
                    yield used[at]


def _deduct(node: Node, needs: Needs, times: int) -> None:
    for name, need in needs.items():
        node[name] -= times * need
