"""Keeps every DNSRecord's status, and the addresses from which a cluster serves its own DNS."""

from setpoint import Context, Operator, Pending, ReadContext, Scope
from setpoint.kinds.core_v1 import Service
from setpoint.operators.ingress import dns, load_balancer, names, outside, services
from setpoint.operators.ingress.config_api import ClusterOperator, Infrastructure
from setpoint.operators.ingress.controllers.common import (
    CHANGE_ONLY,
    CONFIGS,
    in_router_namespace,
    read_platform,
)
from setpoint.operators.ingress.facts import is_true
from setpoint.operators.ingress.operand_api import DNSRecord
from setpoint.operators.ingress.platform import AWS
from setpoint.operators.ingress.settings import Settings

_MACHINE_CONFIG = "machine-config"


def add_to(operator: Operator, settings: Settings) -> None:
    namespaces = tuple(dict.fromkeys((settings.namespace, names.ROUTER_NAMESPACE)))

    @operator.controller(Scope(DNSRecord, namespace=namespaces, optional=True), reads=CONFIGS)
    async def dns_record(ctx: Context, record: DNSRecord) -> None:
        if not record.metadata.deletion_timestamp:
            index = (dns.claimed_names, record.spec.dns_name)
            claims = ctx.list(DNSRecord, index=index, view=dns.claim_of)
            if status := dns.record_status(record, claims, read_platform(ctx), ctx.now()):
                await ctx.set_status(record, status)
        elif names.DNS_FINALIZER in record.metadata.finalizers:
            warning = dns.left_behind(record, read_platform(ctx)) if record.status else None
            await ctx.remove_finalizer(record, names.DNS_FINALIZER)
            if warning:
                ctx.log.warning("%s", warning)
                ctx.event("RecordLeftBehind", warning, warning=True)

    @operator.source(every=60, timeout=30, show=True)
    async def addresses(ctx: ReadContext, host: str) -> tuple[str, ...]:
        return await ctx.use(outside.network).resolve(host)

    @operator.singleton(
        reads=[*CONFIGS, Scope(ClusterOperator, name=_MACHINE_CONFIG), in_router_namespace(Service)],
        writes=[Scope(Infrastructure, name=names.CONFIG, verbs=CHANGE_ONLY)],
    )
    async def hosted_dns(ctx: Context) -> None:
        platform = read_platform(ctx)
        if not platform.hosts_its_own_dns:
            return
        if not ctx.get(ClusterOperator, _MACHINE_CONFIG, view=_is_at_rest):
            # A change of these addresses rolls out to every Node, which must not happen amid another rollout.
            raise Pending(f"the ClusterOperator {_MACHINE_CONFIG} is not Available, or is Progressing")
        service = ctx.get(Service, names.router(names.DEFAULT), namespace=names.ROUTER_NAMESPACE)
        ips: list[str] = []
        for each in load_balancer.addresses(services.if_ours(service, names.DEFAULT)):
            if platform.type == AWS and each.hostname:
                ips += await ctx.read(addresses, each.hostname)
            elif each.ip:
                ips.append(each.ip)
        infrastructure = ctx.get(Infrastructure, names.CONFIG)
        if ips and infrastructure and infrastructure.status:
            await ctx.set_status(infrastructure, dns.with_ingress_addresses(infrastructure.status, ips))


def _is_at_rest(operator: ClusterOperator) -> bool:
    conditions = operator.status.conditions if operator.status else ()
    return is_true(conditions, "Available") and not is_true(conditions, "Progressing")
