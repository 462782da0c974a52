"""The publishing strategy that admission records in the status, and that all else then reads."""

from setpoint import replace
from setpoint.operators.ingress import api, go, names
from setpoint.operators.ingress.api import (
    AWSParameters,
    GCPParameters,
    HostNetworkParameters,
    IngressControllerSpec,
    LoadBalancerParameters,
    ProtocolParameters,
    ProviderParameters,
    PublishingStrategy,
)
from setpoint.operators.ingress.platform import AWS, AZURE, GCP, IBM_CLOUD, OPENSTACK, POWER_VS, Platform


def default_spec(platform: Platform) -> IngressControllerSpec:
    """The spec with which the IngressController `default` is created."""
    strategy = None
    if platform.default_aws_type == api.NLB:
        provider = ProviderParameters(type=AWS, aws=AWSParameters(type=api.NLB))
        balancer = LoadBalancerParameters(
            scope="External", dns_management_policy="Managed", provider_parameters=provider
        )
        strategy = PublishingStrategy(type=api.LOAD_BALANCER, load_balancer=balancer)
    return IngressControllerSpec(replicas=platform.default_replicas, endpoint_publishing_strategy=strategy)


def effective_strategy(
    given: PublishingStrategy | None, recorded: PublishingStrategy | None, domain: str, platform: Platform
) -> PublishingStrategy:
    on_cloud = platform.type in (AWS, AZURE, GCP, IBM_CLOUD, POWER_VS)
    given = given or PublishingStrategy(type=api.LOAD_BALANCER if on_cloud else api.HOST_NETWORK)
    result = recorded or given
    # A spec that has moved to another type, which is not allowed, says nothing of the recorded one's
    # parameters. Resetting them would move a live router's ports, or open its load balancer.
    fallback = given if given.type == result.type else result
    match result.type:
        case api.HOST_NETWORK:
            host = given.host_network or fallback.host_network or HostNetworkParameters()
            host = HostNetworkParameters(
                protocol=host.protocol or "TCP",
                http_port=host.http_port or names.PORTS["http"],
                https_port=host.https_port or names.PORTS["https"],
                stats_port=host.stats_port or names.PORTS["metrics"],
            )
            return replace(result, host_network=host)
        case api.NODE_PORT:
            return replace(result, node_port=_with_protocol(given.node_port or fallback.node_port))
        case api.PRIVATE:
            return replace(result, private=_with_protocol(given.private or fallback.private))
        case api.LOAD_BALANCER:
            asked = given.load_balancer or fallback.load_balancer or LoadBalancerParameters()
            if recorded is None:
                balancer = _first(asked, platform)
            else:
                balancer = _updated(recorded.load_balancer or LoadBalancerParameters(), asked)
            unmanaged = (
                platform.type == OPENSTACK or platform.hosts_its_own_dns or platform.is_foreign(domain)
            )
            policy = "Unmanaged" if unmanaged else asked.dns_management_policy or "Managed"
            balancer = replace(balancer, scope=asked.scope or "External", dns_management_policy=policy)
            return replace(result, load_balancer=balancer)
    return result


def _with_protocol(given: ProtocolParameters | None) -> ProtocolParameters:
    return ProtocolParameters(protocol=(given.protocol if given else None) or "TCP")


def _first(asked: LoadBalancerParameters, platform: Platform) -> LoadBalancerParameters:
    if (asked.provider.type or (platform.default_aws_type and AWS)) != AWS:
        return asked
    aws = replace(asked.aws, type=asked.aws.type or platform.default_aws_type or api.CLASSIC)
    if aws.type == api.NLB:
        aws = replace(aws, network_load_balancer=replace(asked.nlb, protocol=asked.nlb.protocol or "PROXY"))
    else:
        classic = replace(asked.classic, connection_idle_timeout=_idle_timeout(asked))
        aws = replace(aws, classic_load_balancer=classic)
    return replace(asked, provider_parameters=replace(asked.provider, type=AWS, aws=aws))


def _updated(recorded: LoadBalancerParameters, asked: LoadBalancerParameters) -> LoadBalancerParameters:
    """A later admission changes only what a live load balancer can follow, or be replaced for."""
    provider = recorded.provider
    match asked.provider.type:
        case "AWS":
            provider = replace(provider, aws=_updated_aws(recorded, asked))
        case "GCP":
            provider = replace(provider, gcp=asked.provider.gcp or GCPParameters())
        case "IBM":
            provider = replace(provider, ibm=asked.provider.ibm or ProtocolParameters())
        case _:
            return recorded
    return replace(recorded, provider_parameters=replace(provider, type=provider.type or asked.provider.type))


def _updated_aws(recorded: LoadBalancerParameters, asked: LoadBalancerParameters) -> AWSParameters:
    if asked.aws.type != api.NLB:
        classic = replace(recorded.classic, connection_idle_timeout=_idle_timeout(asked))
        return replace(recorded.aws, type=api.CLASSIC, classic_load_balancer=classic)
    # Turning the PROXY protocol on unasked would break the connections of an NLB that predates the field.
    predates = recorded.aws.type == api.NLB and not recorded.nlb.protocol
    nlb = replace(recorded.nlb, protocol=asked.nlb.protocol or (None if predates else "PROXY"))
    return replace(recorded.aws, type=api.NLB, network_load_balancer=nlb)


def _idle_timeout(asked: LoadBalancerParameters) -> str | None:
    timeout = go.duration(asked.classic.connection_idle_timeout or "0") or 0
    return go.duration_text(timeout) if timeout > 0 else None


def storable(status: api.IngressControllerStatus) -> api.IngressControllerStatus:
    """The CRD refuses a record that is Internal and has public addresses, as it is until the Service goes."""
    strategy = status.endpoint_publishing_strategy
    balancer = strategy.load_balancer if strategy else None
    if strategy is None or balancer is None or balancer.scope != "Internal":
        return status
    provider = balancer.provider_parameters
    if provider and balancer.nlb.eip_allocations:
        aws = replace(balancer.aws, network_load_balancer=replace(balancer.nlb, eip_allocations=()))
        provider = replace(provider, aws=aws)
    if provider and provider.openstack:
        provider = replace(provider, openstack=api.OpenStackParameters())
    strategy = replace(strategy, load_balancer=replace(balancer, provider_parameters=provider))
    return replace(status, endpoint_publishing_strategy=strategy)
