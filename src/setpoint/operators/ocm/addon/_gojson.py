"""JSON byte for byte as Go writes it, so that a config has the hash that Go's add-ons give it."""

import json
from collections.abc import Mapping
from decimal import Decimal
from hashlib import sha256

from setpoint import Json

_NOT_HASHED = ("apiVersion", "kind", "metadata", "status")
_HTML_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def spec_hash(config: Mapping[str, Json]) -> str:
    content = {key: value for key, value in config.items() if key not in _NOT_HASHED}
    return sha256(go_json(content).encode()).hexdigest()


def go_json(value: Json) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{go_json(key)}:{go_json(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(go_json, value)) + "]"
    if isinstance(value, float):
        digits = Decimal(repr(value)).normalize()
        return format(digits, "f" if value == 0 or 1e-6 <= abs(value) < 1e21 else "e")
    return json.dumps(value, ensure_ascii=False).translate(_HTML_ESCAPES)
