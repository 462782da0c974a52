"""How many further replicas, or complete sets of components, fit on a cluster by its own figures."""

from collections.abc import Callable, Mapping, Sequence

from setpoint.operators.karmada.claims import Claims
from setpoint.operators.karmada.demand import Demand, Needs, demands_of, fitting, needs_of, total
from setpoint.operators.karmada.members import Member
from setpoint.operators.karmada.nodes import Pool
from setpoint.operators.karmada.request import Request

UNLIMITED = 2**31 - 1


def capacity_for(request: Request, claims: Claims) -> Callable[[Member], int]:
    """What to ask of each cluster. The binding's part of the work is done once."""
    spec, has_models = request.spec, request.features.resource_models
    if not request.takes_room:
        return lambda member: UNLIMITED
    if request.is_whole:
        demands = demands_of(spec.components)
        return lambda member: _sets(member, claims, demands, has_models)
    needs = needs_of(spec.replica_requirements)
    has_models &= spec.replica_requirements is not None
    return lambda member: _replicas(member, claims, needs, has_models)


def _replicas(member: Member, claims: Claims, needs: Needs, has_models: bool) -> int:
    left = _left(member, claims)
    if not (has_models and member.nodes):
        return fitting(left, needs)
    return max(min(left.get("pods", 0), _pool(member, claims).replicas(needs)), 0)


def _sets(member: Member, claims: Claims, demands: Sequence[Demand], has_models: bool) -> int:
    left = _left(member, claims)
    if not demands:
        return max(left.get("pods", 0), 0)
    bound = fitting(left, total(demands))
    return _pool(member, claims).sets(demands, bound) if has_models and member.nodes else bound


def _left(member: Member, claims: Claims) -> Mapping[str, int]:
    taken = claims.taken(member.profile.name)
    return {name: held - taken.get(name, 0) for name, held in member.left.items()} if taken else member.left


def _pool(member: Member, claims: Claims) -> Pool:
    pool = Pool(member.nodes)
    for claim in claims.on(member.profile.name):
        pool.pour(claim.demands)
    return pool
