"""Short ways to make the operator's inputs, from wire-form fields."""

from datetime import UTC, datetime

from setpoint import ObjectMeta, from_dict, replace, to_dict
from setpoint._model.diff import patched
from setpoint.kinds.core_v1 import Container, Pod, PodSpec
from setpoint.operators.ingress import admission
from setpoint.operators.ingress.api import POD_LABEL, ROUTER_NAMESPACE, IngressController
from setpoint.operators.ingress.deployment import router_deployment
from setpoint.operators.ingress.platform import Platform

NOW = datetime(2030, 1, 1, tzinfo=UTC)
NAMESPACE = "openshift-ingress-operator"
PLATFORM = Platform(domain="apps.test")
IMAGE = "example.test/router:1"


def ingress_controller(name="default", strategy=None, **spec):
    if strategy:
        spec["endpointPublishingStrategy"] = {"type": strategy} if isinstance(strategy, str) else strategy
    return from_dict(IngressController, {"metadata": {"name": name, "namespace": NAMESPACE}, "spec": spec})


def admitted(ic):
    return replace(ic, status=admission.admit(ic, admission.domain_of(ic, PLATFORM), None, NOW))


def router(*args, **spec):
    return admission.admitted_router(admitted(ingress_controller(*args, **spec)))


def deployment(router, platform=PLATFORM, stored=None):
    return router_deployment(stored, router, platform, IMAGE)


def router_pod(name):
    meta = ObjectMeta(name=name, namespace=ROUTER_NAMESPACE, labels={POD_LABEL: name})
    return Pod(metadata=meta, spec=PodSpec(containers=[Container(name="router", image=IMAGE)]))


def edited(obj, patch):
    return from_dict(type(obj), patched(to_dict(obj), patch))


def verdicts(conditions):
    return {each.type: (each.status, each.reason) for each in conditions}
