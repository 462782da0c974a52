"""The query and bytes of a server-side apply, which the server reads differently from every other write."""

import re
from contextlib import suppress
from typing import Any

from setpoint._model.errors import DecodeError
from setpoint._model.wire import encode, parse

APPLY_QUERY = "force=true&fieldValidation=Ignore"
"""An apply with an unknown field is refused anyway. Validation would only parse the body a second time, to
look for a key that comes twice, which takes the server 4% of a small apply."""

_YAML_WOULD_ALTER = "[\x7f-\x9f\u2028\u2029\ufffe\uffff]"
_REFUSED = rb'Invalid value: \\"null\\": ([^ "]+) in body must be of type'


def apply_body(data: dict[str, Any]) -> bytes:
    """The server reads an apply as YAML, which treats a few characters as line breaks or refuses them."""
    body = encode(data)
    if body.isascii() and 0x7F not in body:
        return body
    return re.sub(_YAML_WOULD_ALTER, lambda match: f"\\u{ord(match[0]):04x}", body.decode()).encode()


def without_refused_nulls(body: bytes, refusal: bytes) -> bytes | None:
    """The apply without the nulls that the server's answer names, or None if it sent none of them.

    A model cannot know whether a CRD lets a field be null. If not, other writes have the null pruned.
    """
    refused = re.findall(_REFUSED, refusal)
    paths = {re.sub(r"\[[0-9]+\]", "", path.decode(errors="replace")) for path in refused}
    with suppress(DecodeError):
        if paths and (mended := _without(sent := parse(body), paths, "")) != sent:
            return apply_body(mended)
    return None


def _without(data: Any, paths: set[str], above: str) -> Any:
    if isinstance(data, list):
        return [_without(each, paths, above) for each in data]
    if not isinstance(data, dict):
        return data
    kept = {key: value for key, value in data.items() if value is not None or above + key not in paths}
    return {key: _without(value, paths, f"{above}{key}.") for key, value in kept.items()}
