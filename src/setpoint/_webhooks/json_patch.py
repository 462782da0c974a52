"""The JSON Patch that a mutator answers with."""

from collections.abc import Iterator
from typing import Any

from setpoint._model.diff import same


def json_patch(before: Any, after: Any, path: str = "") -> Iterator[dict[str, Any]]:
    """The steps from `before` to `after`. None adds under a parent that is missing."""
    if before is after:
        return
    if type(before) is dict and type(after) is dict:
        for key in {**before, **after}:
            below = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in after:
                yield {"op": "remove", "path": below}
            elif key not in before:
                yield {"op": "add", "path": below, "value": after[key]}
            else:
                yield from json_patch(before[key], after[key], below)
    elif type(before) is list and type(after) is list and len(before) <= len(after):
        for at, item in enumerate(after):
            if at < len(before):
                yield from json_patch(before[at], item, f"{path}/{at}")
            else:
                yield {"op": "add", "path": f"{path}/-", "value": item}
    elif not same(before, after):
        yield {"op": "replace", "path": path, "value": after}
