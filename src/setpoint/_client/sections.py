"""Cuts an object's JSON into its parts without scanning all of it. Half of a Pod is its `managedFields`.

Go writes a built-in kind's metadata first, with `managedFields` at its end, and its status last. A cut is
found by a text search, and proven by decoding what it leaves: a cut inside a string or at another depth
leaves no valid JSON. Whoever gets an error from a piece therefore decodes the whole.
"""

_MANAGED_FIELDS = b',"managedFields":['
_STATUS = b',"status":{'


def has_leading_metadata(raw: bytes) -> bool:
    """Whether it seems to be in Go's order. A custom resource's keys are sorted."""
    if raw.startswith(b'{"apiVersion"') or (start := raw.find(_MANAGED_FIELDS)) < 0:
        return False
    return raw.startswith(b"]}", raw.find(b"]", start))


def leading_metadata(raw: bytes) -> bytes:
    """The object up to its `managedFields`."""
    return raw[: raw.find(_MANAGED_FIELDS)] + b"}}"


def without_managed_fields(raw: bytes) -> bytes:
    start = raw.find(_MANAGED_FIELDS)
    return raw[:start] + raw[raw.find(b"]", start) + 1 :]


def trailing_status(raw: bytes) -> bytes:
    """The object from its status on; all of it, if it has none."""
    start = raw.rfind(_STATUS)
    return raw if start < 0 else b"{" + raw[start + 1 :]


def after_type(raw: bytes) -> bytes:
    """What an item of a list has in common with the same object in a watch event, which names its kind."""
    if raw.startswith((b'{"kind":', b'{"metadata":')):
        return raw[raw.find(b'"metadata":') :].rstrip()
    return raw.rstrip()
