"""Short ways to make the operator's inputs, from wire-form fields, and fakes of its outside."""

from datetime import UTC, datetime
from functools import cache, partial
from itertools import count

from setpoint import ObjectMeta, from_dict, replace, to_dict
from setpoint._demo.ingress import cluster_config
from setpoint._model.diff import patched
from setpoint.kinds.core_v1 import Container, Namespace, Pod, PodSpec
from setpoint.operators.ingress import admission, certificates, names
from setpoint.operators.ingress.api import IngressController
from setpoint.operators.ingress.canary.check import Outcome
from setpoint.operators.ingress.controller import operator
from setpoint.operators.ingress.deployment import router_deployment
from setpoint.operators.ingress.names import POD_LABEL, ROUTER_NAMESPACE
from setpoint.operators.ingress.operand_api import RouteStatus
from setpoint.operators.ingress.platform import Platform
from setpoint.operators.ingress.router import router_of
from setpoint.operators.ingress.settings import Settings
from setpoint.testing import outside, simulate

NOW = datetime(2030, 1, 1, tzinfo=UTC)
NAMESPACE = names.OPERATOR_NAMESPACE
PLATFORM = Platform(domain="apps.test")
IMAGE = "example.test/router:1"
SETTINGS = Settings(image=IMAGE)
NAMESPACES = [
    Namespace(metadata=ObjectMeta(name=each))
    for each in (NAMESPACE, names.CONFIG_NAMESPACE, names.MANAGED_NAMESPACE)
]
CLUSTER = [*NAMESPACES, *cluster_config("apps.test")]


def make(kind, name, namespace=None, meta=None, **fields):
    return from_dict(kind, {"metadata": {"name": name, "namespace": namespace, **(meta or {})}, **fields})


def ingress_controller(name="default", strategy=None, annotations=None, **spec):
    if strategy:
        spec["endpointPublishingStrategy"] = {"type": strategy} if isinstance(strategy, str) else strategy
    return make(IngressController, name, NAMESPACE, {"annotations": annotations}, spec=spec)


def balanced(scope="External", ranges=(), **provider):
    """A LoadBalancerService strategy, with the parameters of at most one provider."""
    types = {"aws": "AWS", "gcp": "GCP", "ibm": "IBM", "openstack": "OpenStack"}
    balancer = {"scope": scope, "allowedSourceRanges": list(ranges)}
    for name in provider:
        balancer["providerParameters"] = {"type": types[name], **provider}
    return {"type": "LoadBalancerService", "loadBalancer": balancer}


def admitted(ic, platform=PLATFORM):
    return replace(ic, status=admission.admit(ic, platform, None, NOW, fips=False))


def router(*args, platform=PLATFORM, settings=SETTINGS, **spec):
    return router_of(admitted(ingress_controller(*args, **spec), platform), platform, settings)


def deployment(router, stored=None):
    return router_deployment(stored, router, None)


def router_pod(name):
    meta = ObjectMeta(name=name, namespace=ROUTER_NAMESPACE, labels={POD_LABEL: name})
    return Pod(metadata=meta, spec=PodSpec(containers=[Container(name="router", image=IMAGE)]))


def admission_by(*routers, host=None):
    """A Route's status."""
    admitted = [{"type": "Admitted", "status": "True"}]
    entries = [
        {"routerName": each, "host": host or f"{each}.test", "conditions": admitted} for each in routers
    ]
    return from_dict(RouteStatus, {"ingress": entries})


def edited(obj, patch):
    return from_dict(type(obj), patched(to_dict(obj), patch))


def verdicts(conditions):
    return {each.type: (each.status, each.reason) for each in conditions}


@cache
def key(number):
    return certificates.new_key()


class FakeKeys:
    """Four real keys in turn, since a new one for each certificate would take most of the tests' time."""

    def __init__(self):
        self._numbers = count()

    async def take(self):
        await outside("a key is made")
        return key(next(self._numbers) % 4)


class FakeNetwork:
    def __init__(self):
        self.outcome, self.ports, self.addresses = Outcome(milliseconds=30), [], {}

    async def probe(self, host, port):
        await outside("the canary is asked")
        self.ports.append(port)
        return self.outcome

    async def resolve(self, host):
        return self.addresses[host]


def fakes(network=None):
    return {"keys": FakeKeys(), "network": network or FakeNetwork()}


def simulated(*, network=None, canary_image=None, **options):
    made = partial(operator, image=IMAGE, release_version="1.0", canary_image=canary_image)
    simulate(made, overrides=fakes(network), **{"seeds": 1, "faults": False, **options})


def ic(world, name="default"):
    return world.get(IngressController, name, namespace=NAMESPACE)
