"""Patterns for the names that Kubernetes allows. Lengths that differ by use are checked by the caller."""

DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
DNS_SUBDOMAIN = rf"{DNS_LABEL}(\.{DNS_LABEL})*"
QUALIFIED_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
"""A label value, or what follows the slash in a label, annotation or finalizer."""


def is_reserved(group: str) -> bool:
    """Whether only Kubernetes itself may define kinds in this API group."""
    old = group in ("", "apps", "autoscaling", "batch", "extensions", "policy")
    return old or f".{group}".endswith((".k8s.io", ".kubernetes.io"))
