"""Field selectors, judged as the API server judges them: a field's value is compared as text."""

from typing import Any

Fields = tuple[tuple[str, str], ...]
"""Paths, each with the text that it must have."""

# Built-in kinds select on a few names that are not the paths of their fields.
_ALIASES = {
    ("Event", "source"): "source.component",
    ("Job", "status.successful"): "status.succeeded",
}
# Go leaves a zero out of the JSON, and still selects on it.
_ZEROS = {
    ("Job", "status.successful"): "0",
    ("Node", "spec.unschedulable"): "false",
    ("Pod", "spec.hostNetwork"): "false",
}


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def selector_text(fields: Fields) -> str:
    def escaped(value: str) -> str:
        return value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")

    return ",".join(f"{path}={escaped(value)}" for path, value in fields)


def has_fields(kind: str, data: Any, fields: Fields) -> bool:
    for path, wanted in fields:
        value = data
        for step in _ALIASES.get((kind, path), path).split("."):
            value = value.get(step) if isinstance(value, dict) else None
        if wanted != (_ZEROS.get((kind, path), "") if value is None else as_text(value)):
            return False
    return True
