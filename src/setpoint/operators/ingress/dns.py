"""DNSRecords: a router's wildcard record, the status of any record, and what that means for the router.

No cloud is called. Where publishing takes such a call, the status says that it has not happened.
"""

from collections.abc import Iterable
from datetime import datetime

from setpoint import Condition, ObjectMeta, find_condition, replace, with_condition
from setpoint.kinds.core_v1 import Service
from setpoint.operators.ingress import load_balancer, names
from setpoint.operators.ingress.config_api import (
    CloudLoadBalancerConfig,
    ClusterHosted,
    InfrastructureStatus,
    PlatformStatus,
    Zone,
)
from setpoint.operators.ingress.facts import fact, is_true
from setpoint.operators.ingress.operand_api import DNSRecord, DNSRecordSpec, DNSRecordStatus, ZoneStatus
from setpoint.operators.ingress.platform import Platform
from setpoint.operators.ingress.router import Router

_PUBLISHED = "Published"
_NO_CLOUD = (
    "This operator calls no cloud's DNS. Set dnsManagementPolicy: Unmanaged, "
    "and publish the record some other way."
)
_OUTDATED = " The zone still has an earlier version of it."

Claim = tuple[datetime | None, str, str]
"""A record's age, namespace and name. Of those with one DNS name, the least has it."""


def wildcard_record(router: Router, namespace: str | None, service: Service | None) -> DNSRecord | None:
    """None while the load balancer has no address that a record could hold."""
    first = next(iter(load_balancer.addresses(service)), None)
    if not router.has_load_balancer or first is None or bool(first.ip) == bool(first.hostname):
        return None
    meta = ObjectMeta(
        name=names.wildcard_record(router.name),
        namespace=namespace,
        labels={names.OWNER_LABEL: router.name},
        finalizers=(names.DNS_FINALIZER,),
    )
    spec = DNSRecordSpec(
        dns_name=f"*.{router.domain.removesuffix('.')}.",
        record_type="A" if first.ip else "CNAME",
        targets=(first.ip or first.hostname or "",),
        record_ttl=30,
        dns_management_policy=router.load_balancer.dns_management_policy or "Managed",
    )
    return DNSRecord(metadata=meta, spec=spec)


def claimed_names(record: DNSRecord) -> tuple[str, ...]:
    return () if record.metadata.deletion_timestamp else (record.spec.dns_name,)


def claim_of(record: DNSRecord) -> Claim:
    return record.metadata.creation_timestamp, record.metadata.namespace or "", record.metadata.name


def record_status(
    record: DNSRecord, claims: Iterable[Claim], platform: Platform, now: datetime
) -> DNSRecordStatus | None:
    if not record.spec.record_ttl or not platform.zones:
        return record.status
    stored = record.status or DNSRecordStatus()
    is_current = stored.observed_generation == record.metadata.generation
    first = min((claim_of(record), *claims))
    holder = None if first == claim_of(record) else "/".join(first[1:])
    entries = list(stored.zones)
    for zone in platform.zones:
        place = next((i for i, each in enumerate(entries) if each.dns_zone == zone), len(entries))
        entry = entries[place] if place < len(entries) else ZoneStatus(dns_zone=zone)
        if not (is_current and is_true(entry.conditions, _PUBLISHED)):
            verdict = _verdict(record, entry, holder, platform)
            entries[place : place + 1] = [
                replace(entry, conditions=with_condition(entry.conditions, verdict, now))
            ]
    return DNSRecordStatus(observed_generation=record.metadata.generation, zones=tuple(entries))


def _verdict(record: DNSRecord, entry: ZoneStatus, holder: str | None, platform: Platform) -> Condition:
    if record.spec.dns_management_policy == "Unmanaged":
        return fact(_PUBLISHED, None, "UnmanagedDNS", "The record is published by someone else")
    if holder and not is_true(entry.conditions, _PUBLISHED):
        return fact(_PUBLISHED, False, "DomainAlreadyInUse", f"The older DNSRecord {holder} has this name")
    if not platform.has_dns_provider:
        return fact(_PUBLISHED, True, "ProviderSuccess", "The platform has no DNS provider to tell")
    return fact(_PUBLISHED, False, "ProviderError", _NO_CLOUD + (_OUTDATED if _is_in_zone(entry) else ""))


def _is_in_zone(entry: ZoneStatus) -> bool:
    found = find_condition(entry.conditions, _PUBLISHED)
    return found is not None and (found.status == "True" or (found.message or "").endswith(_OUTDATED))


def left_behind(record: DNSRecord, platform: Platform) -> str | None:
    """What a deleted record leaves in a cloud's zones, having been published by the Go operator."""
    zones = [each.dns_zone for each in (record.status or DNSRecordStatus()).zones if _is_in_zone(each)]
    if not zones or not platform.has_dns_provider:
        return None
    spec = record.spec
    return (
        f"The {spec.record_type} record {spec.dns_name} for {', '.join(spec.targets)} is left in the zone "
        f"{_listed(zones)}: this operator calls no cloud's DNS, so remove it there"
    )


def _listed(zones: Iterable[Zone]) -> str:
    return ", ".join(zone.id or " ".join(map("=".join, zone.tags.items())) for zone in zones)


def conditions(router: Router, record: DNSRecord | None) -> list[Condition]:
    managed = "DNSManaged"
    if not router.platform.zones:
        return [fact(managed, False, "NoDNSZones", "The cluster's DNS config has no zones")]
    if not router.has_load_balancer:
        reason = "UnsupportedEndpointPublishingStrategy"
        return [fact(managed, False, reason, "The publishing strategy has no load balancer")]
    ready = _ready(record, router.platform.zones)
    if router.load_balancer.dns_management_policy == "Unmanaged":
        return [fact(managed, False, "UnmanagedLoadBalancerDNS", "The policy is Unmanaged"), ready]
    return [fact(managed, True, "Normal", "The cluster has zones, and the policy is Managed"), ready]


def _ready(record: DNSRecord | None, zones: tuple[Zone, ...]) -> Condition:
    ready = "DNSReady"
    if record is None:
        return fact(ready, False, "RecordNotFound", "The wildcard DNSRecord does not exist")
    if record.spec.dns_management_policy == "Unmanaged":
        return fact(ready, None, "UnmanagedDNS", "The record is published by someone else")
    if record.status is None or not record.status.zones:
        return fact(ready, False, "NoZones", "The record is in no zone")
    verdicts = [
        (each.dns_zone, found)
        for each in record.status.zones
        if any(_is_same_zone(each.dns_zone, zone) for zone in zones)
        and (found := find_condition(each.conditions, _PUBLISHED))
    ]
    for status, reason in (("False", "FailedZones"), ("Unknown", "UnknownZones")):
        if bad := [(zone, found) for zone, found in verdicts if found.status == status]:
            why = bad[0][1].message or bad[0][1].reason
            return fact(ready, False, reason, f"Published={status} in {_listed(z for z, _ in bad)}: {why}")
    return fact(ready, True, "NoFailedZones", "The record has failed in no zone")


def _is_same_zone(one: Zone, other: Zone) -> bool:
    name = one.tags.get("Name")
    return bool((one.id and one.id == other.id) or (name and name == other.tags.get("Name")))


def with_ingress_addresses(status: InfrastructureStatus, ips: Iterable[str]) -> InfrastructureStatus:
    """For a cluster that hosts its own DNS, and finds the default router's addresses here."""
    platform = status.platform_status or PlatformStatus()
    config = platform.cloud.cloud_load_balancer_config or CloudLoadBalancerConfig()
    wanted = tuple(dict.fromkeys(ips))
    if set(wanted) == set((config.cluster_hosted or ClusterHosted()).ingress_load_balancer_ips):
        return status
    config = replace(config, cluster_hosted=ClusterHosted(ingress_load_balancer_ips=wanted))
    cloud = replace(platform.cloud, cloud_load_balancer_config=config)
    return replace(status, platform_status=replace(platform, **{(platform.type or "").lower(): cloud}))
