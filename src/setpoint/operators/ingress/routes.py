"""Routes' status: routers write their own entries there, but cannot take them back."""

from collections.abc import Mapping
from typing import NamedTuple

from setpoint import LabelSelector, find_condition, replace
from setpoint.kinds.apps_v1 import Deployment
from setpoint.operators.ingress.api import IngressControllerSpec, Misconfigured
from setpoint.operators.ingress.deployment import env_of
from setpoint.operators.ingress.environment import selector_env
from setpoint.operators.ingress.facts import is_true
from setpoint.operators.ingress.operand_api import Route, RouteIngress, RouteStatus
from setpoint.operators.ingress.rollout import Rollout


class Shard(NamedTuple):
    """An IngressController's selectors. One that is absent leaves out nothing."""

    routes: LabelSelector | None
    namespaces: LabelSelector | None

    def takes(self, labels: Mapping[str, str], namespace_labels: Mapping[str, str]) -> bool:
        """Raises `ValueError` for an invalid selector."""
        pairs = ((self.routes, labels), (self.namespaces, namespace_labels))
        return all(selector is None or selector.matches(held) for selector, held in pairs)


def _entries(route: Route) -> tuple[RouteIngress, ...]:
    return route.status.ingress if route.status else ()


def _is_a_verdict(entry: RouteIngress) -> bool:
    return find_condition(entry.conditions, "Admitted") is not None


def judged_by(route: Route) -> list[str | None]:
    """The routers that have admitted or rejected the Route."""
    return [each.router_name for each in _entries(route) if _is_a_verdict(each)]


def admitted_by(route: Route) -> dict[str | None, str]:
    """The routers that have admitted the Route, each with the host under which it has."""
    return {
        each.router_name: each.host or "" for each in _entries(route) if is_true(each.conditions, "Admitted")
    }


def cleared(route: Route, ic_name: str) -> RouteStatus:
    others = [each for each in _entries(route) if each.router_name != ic_name or not _is_a_verdict(each)]
    return replace(route.status or RouteStatus(), ingress=others)


def selectors_have_rolled_out(spec: IngressControllerSpec, deployment: Deployment) -> bool:
    """Until then an old Pod would write its entries again."""
    try:
        wanted = selector_env(spec)
    except Misconfigured:
        return False
    env, rollout = env_of(deployment), Rollout(deployment)
    return (
        all(env.get(name) == text for name, text in wanted.items())
        and rollout.is_observed
        and rollout.is_uniform
    )
