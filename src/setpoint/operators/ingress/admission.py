"""Admission: records an IngressController's domain and strategy, and accepts or rejects it."""

from collections.abc import Iterator
from datetime import datetime

from setpoint import replace, with_condition
from setpoint.operators.ingress import api, tls
from setpoint.operators.ingress.api import IngressController, IngressControllerSpec, IngressControllerStatus
from setpoint.operators.ingress.facts import fact, is_true
from setpoint.operators.ingress.platform import Platform
from setpoint.operators.ingress.strategy import effective_strategy

ADMITTED = "Admitted"


def is_admitted(ic: IngressController) -> bool:
    """Whether the present generation has been admitted, and its record is whole."""
    status = ic.status
    if status is None or status.observed_generation != ic.metadata.generation or not held_domains(ic):
        return False
    if _is_invalid(ic.spec):  # an earlier release admitted it without looking at these fields
        return False
    strategy = status.endpoint_publishing_strategy
    return strategy is not None and (strategy.type != api.LOAD_BALANCER or strategy.load_balancer is not None)


def held_domains(ic: IngressController) -> tuple[str, ...]:
    """An IngressController holds its domain until it is rejected or gone."""
    status = ic.status
    return (status.domain,) if status and status.domain and is_true(status.conditions, ADMITTED) else ()


def domain_of(ic: IngressController, platform: Platform) -> str | None:
    return (ic.status.domain if ic.status else None) or ic.spec.domain or platform.domain or None


def admit(
    ic: IngressController, platform: Platform, rival: str | None, now: datetime, *, fips: bool
) -> IngressControllerStatus:
    """`rival` is the other IngressController that holds the domain."""
    stored, domain = ic.status or IngressControllerStatus(), domain_of(ic, platform)
    faults = [] if domain else ["domain is required"]
    faults += [f"conflicts with: {rival}"] if rival else []
    faults += [*tls.faults(ic.spec, platform, fips=fips), *_buffer_faults(ic.spec), *_pattern_faults(ic.spec)]
    verdict = fact(ADMITTED, False, "Invalid", "; ".join(faults)) if faults else fact(ADMITTED, True, "Valid")
    return replace(
        stored,
        domain=domain,
        endpoint_publishing_strategy=effective_strategy(
            ic.spec.endpoint_publishing_strategy, stored.endpoint_publishing_strategy, domain or "", platform
        ),
        observed_generation=ic.metadata.generation,
        conditions=with_condition(stored.conditions, verdict, now),
    )


def _is_invalid(spec: IngressControllerSpec) -> bool:
    """Whatever the cluster's config says."""
    return any((*tls.faults(spec, Platform(), fips=False), *_buffer_faults(spec), *_pattern_faults(spec)))


def _buffer_faults(spec: IngressControllerSpec) -> Iterator[str]:
    whole = spec.tuning.header_buffer_bytes or 32768
    reserved = spec.tuning.header_buffer_max_rewrite_bytes or 8192
    if whole <= reserved:
        yield (
            f"spec.tuningOptions.headerBufferBytes ({whole}) must be above "
            f"headerBufferMaxRewriteBytes ({reserved})"
        )


def _pattern_faults(spec: IngressControllerSpec) -> Iterator[str]:
    import re2  # of the `ingress` extra, whose absence the settings report

    options = re2.Options()
    options.log_errors = False
    for place, pattern in enumerate(spec.client_tls.allowed_subject_patterns if spec.client_tls else ()):
        try:
            re2.compile(pattern, options)
        except re2.error as error:
            why = error.args[0].decode(errors="replace").partition(":")[0]
            yield f"spec.clientTLS.allowedSubjectPatterns[{place}], {pattern!r}, is no RE2 expression: {why}"
