"""TLS profiles: which one holds, whether it is valid, and how the router is told of it."""

import re
from collections.abc import Iterator, Mapping

from setpoint.operators.ingress.api import IngressControllerSpec, TLSProfile, TLSSecurityProfile
from setpoint.operators.ingress.platform import Platform

_FIPS_SUITES = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384")
MODERN_SUITES = (*_FIPS_SUITES, "TLS_CHACHA20_POLY1305_SHA256")
TLS13_SUITES = (*MODERN_SUITES, "TLS_AES_128_CCM_SHA256", "TLS_AES_128_CCM_8_SHA256")
_GROUPS = ("X25519MLKEM768", "X25519", "secp256r1", "secp384r1")
_FIPS_GROUPS = ("secp256r1", "secp384r1", "secp521r1")


def _ephemeral(*ciphers: str) -> tuple[str, ...]:
    return tuple(f"ECDHE-{key}-{cipher}" for cipher in ciphers for key in ("ECDSA", "RSA"))


_INTERMEDIATE = (*MODERN_SUITES, *_ephemeral("AES128-GCM-SHA256", "AES256-GCM-SHA384", "CHACHA20-POLY1305"))
_OLD = (
    *_INTERMEDIATE,
    *_ephemeral("AES128-SHA256", "AES128-SHA", "AES256-SHA384", "AES256-SHA"),
    *("AES128-GCM-SHA256", "AES256-GCM-SHA384", "AES128-SHA256", "AES256-SHA256"),
    *("AES128-SHA", "AES256-SHA", "DES-CBC3-SHA"),
)
INTERMEDIATE = TLSProfile(ciphers=_INTERMEDIATE, min_tls_version="VersionTLS12", groups=_GROUPS)
_PROFILES = {
    "Modern": TLSProfile(ciphers=MODERN_SUITES, min_tls_version="VersionTLS13", groups=_GROUPS),
    "Intermediate": INTERMEDIATE,
    "Old": TLSProfile(ciphers=_OLD, min_tls_version="VersionTLS10", groups=_GROUPS),
}

_ROUTER_VERSIONS = {
    "VersionTLS10": "TLSv1.1",  # the lowest that the router has
    "VersionTLS11": "TLSv1.1",
    "VersionTLS12": "TLSv1.2",
    "VersionTLS13": "TLSv1.3",
}
_BULK_NAMES = {
    "AES128-GCM-SHA256": "AES_128_GCM_SHA256",
    "AES256-GCM-SHA384": "AES_256_GCM_SHA384",
    "AES128-SHA256": "AES_128_CBC_SHA256",
    "CHACHA20-POLY1305": "CHACHA20_POLY1305_SHA256",
    "AES128-SHA": "AES_128_CBC_SHA",
    "AES256-SHA": "AES_256_CBC_SHA",
    "DES-CBC3-SHA": "3DES_EDE_CBC_SHA",
}
# The router's metrics are served by Go, which knows these ciphers and no others.
_IANA_NAMES = {
    **{suite: suite for suite in MODERN_SUITES},
    **{f"ECDHE-RSA-{c}": f"TLS_ECDHE_RSA_WITH_{name}" for c, name in _BULK_NAMES.items()},
    **{
        f"ECDHE-ECDSA-{c}": f"TLS_ECDHE_ECDSA_WITH_{name}"
        for c, name in _BULK_NAMES.items()
        if "DES" not in c
    },
    **{c: f"TLS_RSA_WITH_{name}" for c, name in _BULK_NAMES.items() if "CHACHA" not in c},
}
_CIPHER = re.compile(r"!?[A-Za-z][A-Za-z0-9_+-]+")


def _resolved(given: TLSSecurityProfile | None) -> TLSProfile:
    if given is not None and given.type == "Custom":
        return given.custom or TLSProfile()
    return _PROFILES.get((given and given.type) or "", INTERMEDIATE)


def cluster_profile(platform: Platform) -> TLSProfile:
    return _resolved(platform.api_server.tls_security_profile)


def _effective(spec: IngressControllerSpec, platform: Platform) -> TLSSecurityProfile | None:
    own = spec.tls_security_profile
    return own if own and own.type else platform.api_server.tls_security_profile


def faults(spec: IngressControllerSpec, platform: Platform, *, fips: bool) -> Iterator[str]:
    """Why the effective profile cannot be admitted."""
    given = _effective(spec, platform)
    field = "spec.tlsSecurityProfile"
    if given is not spec.tls_security_profile:
        field = f"the APIServer's {field}"
    profile = _resolved(given)
    suites = [each for each in profile.ciphers if each in TLS13_SUITES]
    if fips and suites and not any(each in _FIPS_SUITES for each in suites):
        yield f"{field} has no TLS 1.3 suite that FIPS allows; add {' or '.join(_FIPS_SUITES)}"
    if given is None or given.type != "Custom":
        return
    if given.custom is None:
        yield f"{field}.custom is required with the type Custom"
        return
    if profile.min_tls_version not in _ROUTER_VERSIONS:
        yield f"{field}.custom.minTLSVersion must be one of {', '.join(_ROUTER_VERSIONS)}"
    if invalid := [repr(each) for each in profile.ciphers if not _CIPHER.fullmatch(each)]:
        yield f"{field}.custom.ciphers has invalid names: {', '.join(invalid)}"
    if not profile.ciphers:
        yield f"{field}.custom.ciphers is empty"
    elif profile.min_tls_version == "VersionTLS13":
        if not suites:
            yield f"{field}.custom.ciphers has no TLS 1.3 suite, which minTLSVersion calls for"
    elif len(suites) == len(profile.ciphers):
        yield f"{field}.custom.ciphers has only TLS 1.3 suites, but minTLSVersion is below 1.3"


def router_env(spec: IngressControllerSpec, platform: Platform, *, fips: bool) -> dict[str, str | None]:
    profile, cluster = _resolved(_effective(spec, platform)), cluster_profile(platform)
    suites = [each for each in profile.ciphers if each in (_FIPS_SUITES if fips else TLS13_SUITES)]
    groups = profile.groups or (*_GROUPS, "secp521r1")
    if fips:
        groups = tuple(each for each in groups if each not in ("X25519", "X25519MLKEM768")) or _FIPS_GROUPS
    return {
        "ROUTER_CIPHERS": ":".join(each for each in profile.ciphers if each not in TLS13_SUITES),
        "ROUTER_CIPHERSUITES": ":".join(suites) or None,
        "SSL_MIN_VERSION": _ROUTER_VERSIONS.get(profile.min_tls_version or "", "TLSv1.2"),
        "ROUTER_CURVES": ":".join(groups),
        "ROUTER_METRICS_TLS_MIN_VERSION": cluster.min_tls_version or "",
        "ROUTER_METRICS_TLS_CIPHERS": _iana_names(cluster) or _iana_names(INTERMEDIATE),
    }


def _iana_names(profile: TLSProfile) -> str:
    return ":".join(_IANA_NAMES[each] for each in profile.ciphers if each in _IANA_NAMES)


def profile_in(env: Mapping[str, str]) -> TLSProfile | None:
    """The profile that a router with this environment serves."""
    versions = {theirs: ours for ours, theirs in _ROUTER_VERSIONS.items()}
    if env.get("SSL_MIN_VERSION") not in versions:
        return None
    ciphers = f"{env.get('ROUTER_CIPHERS', '')}:{env.get('ROUTER_CIPHERSUITES', '')}".split(":")
    return TLSProfile(ciphers=tuple(filter(None, ciphers)), min_tls_version=versions[env["SSL_MIN_VERSION"]])
