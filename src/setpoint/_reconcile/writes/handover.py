"""Moves fields onto an apply's record, or off it, by rewriting `managedFields`. No value changes here.

Taking over another manager's fields lets the next apply remove those that it leaves out. Giving one up lets
the next apply leave it out without removing it.
"""

import re
from collections.abc import Collection, Iterable
from typing import Any

from setpoint._client.api import MERGE
from setpoint._client.bodies import Patch, with_version
from setpoint._model.errors import UsageError
from setpoint._model.wire import encode
from setpoint._reconcile.writes.managed_fields import Members, Tree, applied_by, union
from setpoint._spec.controller import DIGEST_PREFIX

Step = str | tuple[str, str]
"""A key of a map; or a list item, by a field and its value."""

_STEP = r"""\.?([^.\[\]]+)|\[(\w+)=([^\]]*)\]|\[['"]([^\]]*)['"]\]"""


def paths_in(release: Iterable[str]) -> list[tuple[Step, ...]]:
    if isinstance(release, str):
        raise UsageError(f"release= takes a list of fields, as in release=[{release!r}]")
    paths = []
    for text in release:
        matches = list(re.finditer(_STEP, text)) if isinstance(text, str) else []
        if not matches or "".join(each[0] for each in matches) != text:
            raise UsageError(
                f"{text!r} in release= is not a field; write one like spec.replicas, "
                "spec.containers[name=app].resources or metadata.annotations['example.com/a']"
            )
        paths.append(tuple(each[1] or each[4] or (each[2], each[3]) for each in matches))
    return paths


def without(data: Any, path: tuple[Step, ...]) -> Any:
    """A copy of `data` that lacks that field."""
    step, rest = path[0], path[1:]
    if isinstance(step, str) and isinstance(data, dict) and step in data:
        kept = {key: value for key, value in data.items() if key != step}
        return {**data, step: without(data[step], rest)} if rest else kept
    if isinstance(step, tuple) and isinstance(data, list):
        return [without(i, rest) if _fits(i, step) else i for i in data if rest or not _fits(i, step)]
    return data


def handover_patch(
    stored: Tree, version: int, manager: str, former: Collection[str], released: list[tuple[Step, ...]]
) -> Patch | None:
    """What gives `manager` the fields of the `former` managers, and takes the `released` ones from it."""
    records = stored["metadata"].get("managedFields") or []
    taken = [each for each in records if each.get("manager") in former and not each.get("subresource")]
    if not (taken or released):
        return None
    before = applied_by(manager, stored)
    inherited = ({k: v for k, v in (each.get("fieldsV1") or {}).items() if k != "f:status"} for each in taken)
    fields = union([before, *inherited])
    for path in released:
        fields = _disowned(fields, stored, path)
    if not taken and fields == before:
        return None
    ours = (manager, "Apply", None)
    mine = [
        each
        for each in records
        if (each.get("manager"), each.get("operation"), each.get("subresource")) == ours
    ]
    record = {**(mine or taken)[0], "manager": manager, "operation": "Apply", "fieldsV1": fields}
    metadata: Tree = {"managedFields": [record, *(each for each in records if each not in (*mine, *taken))]}
    if taken:  # without its digest, the apply is sent even if this process dies first
        metadata["annotations"] = {DIGEST_PREFIX + manager: None}
    return Patch(encode(with_version({"metadata": metadata}, version)), MERGE)


def _fits(item: Any, step: tuple[str, str]) -> bool:
    return isinstance(item, dict) and str(item.get(step[0])) == step[1]


def _disowned(node: Tree, held: Any, path: tuple[Step, ...]) -> Tree:
    step, rest = path[0], path[1:]
    if isinstance(step, str):
        found = {f"f:{step}": held.get(step) if isinstance(held, dict) else None}
    else:
        found = {name: item for name, item in Members(node).among(held).items() if _fits(item, step)}
    result = dict(node)
    for name in found.keys() & node.keys():
        if rest and (child := _disowned(node[name], found[name], rest)):
            result[name] = child
        elif not rest or node[name]:  # an empty node is a field that is owned whole, and cannot be divided
            del result[name]
    return result
