"""What each cloud needs on the LoadBalancer Service, and what the Service tells of the load balancer.

Annotations are of three sorts. A *live* one is set, mended and removed. A *fixed* one takes a new Service
to change. An *initial* one is set at creation, and is then the user's.

In this module `stored` and `service` are the router's own Service, or None.
"""

from collections.abc import Iterator, Mapping
from ipaddress import ip_network

from setpoint import Condition, replace
from setpoint.kinds.core_v1 import Event, LoadBalancerIngress, Service, ServiceSpec
from setpoint.operators.ingress import api, go, names
from setpoint.operators.ingress.api import CLASSIC, NLB, LoadBalancerParameters, PublishingStrategy, Subnets
from setpoint.operators.ingress.facts import fact
from setpoint.operators.ingress.platform import AWS, AZURE, GCP, IBM_CLOUD, OPENSTACK, POWER_VS
from setpoint.operators.ingress.router import Router

Annotations = Mapping[str, str | None]
"""None stands for an annotation that must not be there."""

_A = "service.beta.kubernetes.io/aws-load-balancer-"
_I = "service.kubernetes.io/ibm-load-balancer-cloud-provider-"
INTERNAL = {
    AWS: (_A + "internal", "true"),
    AZURE: ("service.beta.kubernetes.io/azure-load-balancer-internal", "true"),
    GCP: ("cloud.google.com/load-balancer-type", "Internal"),
    IBM_CLOUD: (_I + "ip-type", "private"),
    POWER_VS: (_I + "ip-type", "private"),
    OPENSTACK: ("service.beta.kubernetes.io/openstack-internal-load-balancer", "true"),
}
RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
AUTO_DELETE = "ingress.operator.openshift.io/auto-delete-load-balancer"
FAILURE_REASON = "SyncLoadBalancerFailed"

_GLOBAL_ACCESS = "networking.gke.io/internal-load-balancer-allow-global-access"
_LIVE = (
    *(_A + each for each in ("healthcheck-interval", "connection-idle-timeout", "proxy-protocol")),
    *(_A + "additional-resource-tags", INTERNAL[AZURE][0], INTERNAL[GCP][0], _GLOBAL_ACCESS),
    _I + "enable-features",
)
_INITIAL_ON_AWS = {
    _A + "healthcheck-timeout": "4",
    _A + "healthcheck-unhealthy-threshold": "2",
    _A + "healthcheck-healthy-threshold": "2",
}
_TARGET_GROUPS = {
    "PROXY": "preserve_client_ip.enabled=false,proxy_protocol_v2.enabled=true",
    "TCP": "preserve_client_ip.enabled=true,proxy_protocol_v2.enabled=false",
}
_DUAL_STACKS = {"DualStackIPv4Primary": ("IPv4", "IPv6"), "DualStackIPv6Primary": ("IPv6", "IPv4")}


def _wanted_type(router: Router) -> str:
    return router.load_balancer.aws.type or CLASSIC


def _actual_type(router: Router, stored: Service | None) -> str:
    if stored is None:
        return _wanted_type(router)
    return NLB if stored.metadata.annotations.get(_A + "type") == "nlb" else CLASSIC


def is_nlb(router: Router, stored: Service | None) -> bool:
    return router.has_load_balancer and router.platform.type == AWS and _actual_type(router, stored) == NLB


def sends_proxy(router: Router, stored: Service | None) -> bool:
    """Whether the load balancer starts each connection with the PROXY protocol."""
    recorded = router.load_balancer
    if not router.has_load_balancer:
        return False
    if router.platform.type == AWS:
        return not is_nlb(router, stored) or recorded.nlb.protocol == "PROXY"
    ibm = recorded.provider.ibm
    return router.platform.type == IBM_CLOUD and ibm is not None and ibm.protocol == "PROXY"


def annotations(router: Router, stored: Service | None) -> Annotations:
    """The changes to make to the stored annotations."""
    changes = {**dict.fromkeys(_LIVE), **_live(router, stored)}
    if stored is None:
        changes |= {**_fixed(router), **(_INITIAL_ON_AWS if router.platform.type == AWS else {})}
    elif router.platform.type == AWS and _A + "internal" in stored.metadata.annotations:
        changes[_A + "internal"] = _held(stored)[_A + "internal"]
    if router.spec.load_balancer.allowed_source_ranges:
        changes[RANGES] = None
    return changes


def _held(service: Service) -> Mapping[str, str]:
    """The annotations, with AWS's old way to say "internal" in its new spelling."""
    held = service.metadata.annotations
    return {**held, _A + "internal": "true"} if held.get(_A + "internal") == "0.0.0.0/0" else held


def _scope(router: Router) -> Annotations:
    if router.platform.type not in INTERNAL:
        return {}
    name, internal = INTERNAL[router.platform.type]
    external = "public" if router.platform.type in (IBM_CLOUD, POWER_VS) else None
    return {name: internal if router.load_balancer.scope == "Internal" else external}


def _live(router: Router, stored: Service | None) -> Annotations:
    platform, recorded = router.platform.type, router.load_balancer
    if platform == AWS:
        return _live_on_aws(router, stored)
    if platform == GCP and recorded.scope == "Internal" and recorded.provider.type == GCP:
        is_global = recorded.provider.gcp is not None and recorded.provider.gcp.client_access == "Global"
        return {**_scope(router), _GLOBAL_ACCESS: "true" if is_global else "false"}
    if platform in (AZURE, GCP):
        return _scope(router)
    return {_I + "enable-features": "proxy-protocol"} if sends_proxy(router, stored) else {}


def _live_on_aws(router: Router, stored: Service | None) -> Annotations:
    recorded, wants_nlb = router.load_balancer, _wanted_type(router) == NLB
    tags = ",".join(f"{each.key}={each.value}" for each in router.platform.cloud.resource_tags)
    found = {
        _A + "healthcheck-interval": "10" if wants_nlb else "5",
        _A + "additional-resource-tags": tags or None,
    }
    idle = go.duration(recorded.classic.connection_idle_timeout or "0") or 0
    if not wants_nlb and idle > 0:
        found[_A + "connection-idle-timeout"] = str((idle + go.SECOND // 2) // go.SECOND)
    if not is_nlb(router, stored):
        found[_A + "proxy-protocol"] = "*"
    elif recorded.nlb.protocol in _TARGET_GROUPS:  # never removed: AWS would keep the attributes anyway
        found[_A + "target-group-attributes"] = _TARGET_GROUPS[recorded.nlb.protocol]
    return found


def _fixed(router: Router) -> Annotations:
    if router.platform.type in (AZURE, GCP):
        return {}
    if router.platform.type != AWS:
        return _scope(router)
    wanted = _wanted_type(router)
    return {
        **_scope(router),
        _A + "type": "nlb" if wanted == NLB else None,
        _A + "subnets": ",".join(_asked_subnets(router, wanted)) or None,
        _A + "eip-allocations": ",".join(_asked_eips(router, wanted)) or None,
    }


def _asked_subnets(router: Router, aws_type: str) -> tuple[str, ...]:
    asked = router.spec.load_balancer
    subnets = (asked.nlb if aws_type == NLB else asked.classic).subnets or Subnets()
    return (*subnets.ids, *subnets.names)


def _asked_eips(router: Router, aws_type: str) -> tuple[str, ...]:
    return router.spec.load_balancer.nlb.eip_allocations if aws_type == NLB else ()


def _floating_ip(router: Router) -> str | None:
    asked = router.spec.load_balancer.provider.openstack
    return (asked.floating_ip or None) if asked and router.load_balancer.scope == "External" else None


def _entries(text: str | None) -> tuple[str, ...]:
    return tuple(filter(None, (each.strip() for each in (text or "").split(","))))


def _spec(service: Service | None) -> ServiceSpec:
    return (service and service.spec) or ServiceSpec()


def spec_for(spec: ServiceSpec, router: Router, stored: Service | None) -> ServiceSpec:
    """`spec` with the load balancer's own fields."""
    platform = router.platform
    if ranges := router.spec.load_balancer.allowed_source_ranges:  # without any, nothing is opened up
        spec = replace(spec, load_balancer_source_ranges=ranges)
    if platform.type == OPENSTACK and stored is None:
        spec = replace(spec, load_balancer_ip=_floating_ip(router))
    families = _DUAL_STACKS.get(platform.cloud.ip_family or "")
    if platform.type == AWS and families and router.load_balancer.aws.type:
        if _wanted_type(router) == NLB:
            return replace(spec, ip_family_policy="RequireDualStack", ip_families=families)
        return replace(spec, ip_family_policy="SingleStack", ip_families=("IPv4",))
    return spec


def is_to_be_replaced(router: Router, stored: Service | None) -> bool:
    """Whether something fixed differs, and the user has allowed the outage that a new Service means."""
    if stored is None or not router.has_load_balancer or AUTO_DELETE not in router.annotations:
        return False
    if router.platform.type == OPENSTACK and _spec(stored).load_balancer_ip != _floating_ip(router):
        return True
    held = _held(stored)
    return any(
        set(_entries(held.get(name))) != set(_entries(value)) for name, value in _fixed(router).items()
    )


def observed_strategy(router: Router, service: Service | None) -> PublishingStrategy:
    """The record, with the fields that tell what the Service has."""
    if not router.has_load_balancer:
        return router.strategy
    held = service.metadata.annotations if service else {}
    ranges = _spec(service).load_balancer_source_ranges or tuple(filter(_is_cidr, _entries(held.get(RANGES))))
    recorded = replace(router.load_balancer, allowed_source_ranges=ranges)
    provider = recorded.provider
    if router.platform.type == AWS and provider.aws:
        aws = _observed_aws(recorded, _actual_type(router, service), held)
        recorded = replace(recorded, provider_parameters=replace(provider, aws=aws))
    address = _spec(service).load_balancer_ip
    if (
        router.platform.type == OPENSTACK
        and provider.type in (None, OPENSTACK)
        and (address or provider.openstack)
    ):
        provider = replace(provider, type=OPENSTACK, openstack=api.OpenStackParameters(floating_ip=address))
        recorded = replace(recorded, provider_parameters=provider)
    return replace(router.strategy, load_balancer=recorded)


def _is_cidr(text: str) -> bool:
    """The CRD refuses a whole status for one range that is not."""
    try:
        ip_network(text, strict=False)
    except ValueError:
        return False
    return "/" in text


def _observed_aws(
    recorded: LoadBalancerParameters, actual: str, held: Mapping[str, str]
) -> api.AWSParameters:
    entries = _entries(held.get(_A + "subnets"))
    ids = tuple(each for each in entries if each.startswith("subnet-"))
    subnets = Subnets(ids=ids, names=tuple(each for each in entries if each not in ids)) if entries else None
    aws = recorded.aws
    other = api.AWSParameters(type=aws.type) if (aws.type or CLASSIC) == actual else aws
    if actual == NLB:
        nlb = replace(
            recorded.nlb, subnets=subnets, eip_allocations=_entries(held.get(_A + "eip-allocations"))
        )
        return replace(other, network_load_balancer=nlb if nlb != recorded.nlb else aws.network_load_balancer)
    classic = replace(recorded.classic, subnets=subnets)
    return replace(
        other, classic_load_balancer=classic if classic != recorded.classic else aws.classic_load_balancer
    )


def addresses(service: Service | None) -> tuple[LoadBalancerIngress, ...]:
    status = service.status if service else None
    return status.load_balancer.ingress if status and status.load_balancer else ()


def failure_in(event: Event) -> tuple[str | None, str, str] | None:
    """The Service's UID, the time and the message, if this is the cloud's report of a failure."""
    source = event.source.component if event.source else None
    if event.reason != FAILURE_REASON or source != "service-controller":
        return None
    return event.involved_object.uid, str(event.last_timestamp or ""), event.message or ""


def conditions(router: Router, service: Service | None, failure: str | None) -> list[Condition]:
    """`failure` is what the cloud's controller last said of this Service."""
    managed, progressing, evaluation = (
        "LoadBalancerManaged",
        "LoadBalancerProgressing",
        "EvaluationConditionsDetected",
    )
    stray = list(_stray_ranges(router, service)) if service and router.has_load_balancer else []
    found = [
        fact(evaluation, True, "OperandsEvaluationConditionsDetected", " ".join(stray))
        if stray
        else fact(evaluation, False, "NoEvaluationCondition", "Nothing needs evaluation")
    ]
    at_rest = fact(progressing, False, "LoadBalancerNotProgressing", "No change of a load balancer is due")
    if not router.has_load_balancer:
        reason = "EndpointPublishingStrategyExcludesManagedLoadBalancer"
        return [fact(managed, False, reason, "The publishing strategy has no load balancer"), at_rest, *found]
    found.append(fact(managed, True, "WantedByEndpointPublishingStrategy", "The publishing strategy has one"))
    found.append(_ready(service, failure))
    if service is None:
        return [*found, fact(progressing, True, "NoService", "This router has no LoadBalancer Service")]
    differences = [
        f"The load balancer's {what} is {have or 'unset'}, and {want or 'none'} is wanted."
        for what, have, want in _compared(router, service)
        if have != want
    ]
    if differences:
        differences.append(
            "To go on, which interrupts traffic and may change the address, run "
            f"`oc -n {names.ROUTER_NAMESPACE} delete svc/{service.metadata.name}`; or change the spec back."
        )
    causes = " ".join([*differences, *stray])
    return [*found, fact(progressing, True, "OperandsProgressing", causes) if causes else at_rest]


def _ready(service: Service | None, failure: str | None) -> Condition:
    ready = "LoadBalancerReady"
    if service is None:
        return fact(ready, False, "ServiceNotFound", "This router has no LoadBalancer Service")
    if any(each.ip or each.hostname for each in addresses(service)):
        return fact(ready, True, "LoadBalancerProvisioned", "The load balancer has an address")
    if failure is not None:
        return fact(ready, False, FAILURE_REASON, f"The service-controller reports: {failure}")
    return fact(ready, False, "LoadBalancerPending", "The load balancer has no address yet")


def _compared(router: Router, service: Service) -> Iterator[tuple[str, str | None, str | None]]:
    """Each aspect, with what the Service has and what is wanted."""
    held = _held(service)
    is_internal = any(held.get(name) == value for name, value in INTERNAL.values())
    yield "scope", "Internal" if is_internal else "External", router.load_balancer.scope
    if router.platform.type == AWS:
        actual = _actual_type(router, service)
        yield "type", actual, _wanted_type(router)
        lists = [("list of subnets", "subnets", _asked_subnets(router, actual))]
        lists += [("list of EIP allocations", "eip-allocations", _asked_eips(router, actual))] * (
            actual == NLB
        )
        for what, name, asked in lists:
            yield what, ",".join(sorted(_entries(held.get(_A + name)))), ",".join(sorted(asked))
    if router.platform.type == OPENSTACK:
        yield "floating IP", _spec(service).load_balancer_ip, _floating_ip(router)


def _stray_ranges(router: Router, service: Service) -> Iterator[str]:
    field = "spec.endpointPublishingStrategy.loadBalancer.allowedSourceRanges"
    name = service.metadata.name
    if annotated := service.metadata.annotations.get(RANGES):
        yield f"The Service {name} has the annotation {RANGES}={annotated}; give the ranges in {field}."
    ranges = _spec(service).load_balancer_source_ranges
    if ranges and not router.spec.load_balancer.allowed_source_ranges:
        yield (
            f"The Service {name} has the loadBalancerSourceRanges {','.join(ranges)}, and {field} has none; "
            f"give them there, or drop them with `oc -n {names.ROUTER_NAMESPACE} delete svc/{name}`."
        )
