"""Removes what makes the server refuse an apply that is valid in itself: a default, or someone's edit (G4).

The server merges an apply with what is stored, and the result can be invalid: two ports with one name, or a
rolling update's settings under the strategy Recreate. Dry runs find the fewest stored fields that must go.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

from setpoint._client.bodies import Patch, guarded_patch
from setpoint._client.errors import Conflict, Invalid
from setpoint._reconcile.writes.managed_fields import Members, Tree, records_of, union
from setpoint._reconcile.writes.target import Target

Path = tuple[str | int, ...]

_MOST_DRY_RUNS = 40
_OUTSIDE = ("apiVersion", "kind", "metadata", "status")


def repair_manager(manager: str) -> str:
    """Writes the patch. The apply that follows takes its fields over, so no second owner is left."""
    return f"{manager}:repair"


async def clear_the_way(target: Target[Any], wanted: Tree, stored: Tree, refusal: Invalid) -> bool:
    """Returns whether anything was in the way, and has been removed."""
    search = _Search(target, wanted, stored, refusal)
    if not search.foreign or await search.accepts(()):
        return False
    for distance in range(4):
        if (suspects := search.near_the_errors(distance)) and await search.accepts(suspects):
            patch = search.patch_without(await search.fewest(suspects, []))
            assert patch is not None
            await target.write("PATCH", search.path, patch)
            return True
    return False


class _Search:
    def __init__(self, target: Target[Any], wanted: Tree, stored: Tree, refusal: Invalid) -> None:
        self.path = target.path(manager=repair_manager(target.pass_.spec.manager))
        self.foreign: list[Path] = []  # what is stored beside the applied fields, as paths into `_merged`
        self._target, self._dry_runs = target, 0
        self._errors = {_names(field) for field, _ in refusal._fields} or {()}
        self._stored = {key: value for key, value in stored.items() if key not in _OUTSIDE}
        record = union(each.get("fieldsV1") or {} for each in records_of(stored))
        ours = {key: value for key, value in wanted.items() if key not in _OUTSIDE}
        self._merged = self._merge(self._stored, ours, record or None, ())

    def _merge(self, held: Any, wanted: Any, record: Tree | None, at: Path) -> Any:
        """As the server merges: what the records divide is merged, and anything else is replaced."""
        if isinstance(held, dict) and isinstance(wanted, dict) and record != {}:
            self.foreign += [(*at, key) for key in held if key not in wanted]
            below = record or {}
            ours = {k: self._merge(held.get(k), v, below.get(f"f:{k}"), (*at, k)) for k, v in wanted.items()}
            return {**held, **ours}
        if isinstance(held, list) and isinstance(wanted, list) and record and (members := Members(record)):
            theirs, items = members.among(held), []
            for index, item in enumerate(wanted):
                name = members.name_of(item) or ""
                items.append(
                    self._merge(theirs.pop(name, None), item, record.get(name) or None, (*at, index))
                )
            self.foreign += [(*at, len(items) + index) for index in range(len(theirs))]
            return [*items, *theirs.values()]
        return wanted

    def near_the_errors(self, distance: int) -> list[Path]:
        """What is foreign at or under a refused field, or under the field `distance` levels above one."""

        def is_near(path: Path) -> Iterator[bool]:
            names = tuple(step for step in path if isinstance(step, str))
            for error in self._errors:
                region = error[: max(len(error) - distance, 1)]
                yield names[: len(region)] == region[: len(names)]

        return [path for path in self.foreign if any(is_near(path))]

    def patch_without(self, removed: Collection[Path]) -> Patch | None:
        assert self._target.base is not None
        return guarded_patch(
            self._stored, _without(self._merged, set(removed), ()), self._target.base.version
        )

    async def accepts(self, removed: Collection[Path]) -> bool:
        if (patch := self.patch_without(removed)) is None:
            return True
        self._dry_runs += 1
        try:
            await self._target.cluster.api.send(
                "PATCH",
                f"{self.path}&dryRun=All",
                patch.body,
                patch.content_type,
                fence=self._target.pass_.fence,
            )
        except Invalid as refusal:
            self._errors.update(_names(field) for field, _ in refusal._fields)
            return False
        except Conflict:
            await self._target.refresh()
            raise
        return True

    async def fewest(self, suspects: list[Path], besides: list[Path]) -> list[Path]:
        """Those of `suspects` that must go, given that the server accepts their removal with `besides`."""
        if len(suspects) == 1 or self._dry_runs >= _MOST_DRY_RUNS:
            return suspects
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        for half in (first, second):
            if await self.accepts([*half, *besides]):
                return await self.fewest(half, besides)
        first = await self.fewest(first, [*second, *besides])
        return [*first, *await self.fewest(second, [*first, *besides])]


def _names(field: str) -> tuple[str, ...]:
    """A refused field's path without its indexes, which the server counts in its own merge."""
    return () if field == "<nil>" else tuple(filter(None, re.sub(r"\[[^\]]*\]", "", field).split(".")))


def _without(value: Any, removed: set[Path], at: Path) -> Any:
    if isinstance(value, dict):
        return {k: _without(v, removed, (*at, k)) for k, v in value.items() if (*at, k) not in removed}
    if isinstance(value, list):
        return [_without(v, removed, (*at, i)) for i, v in enumerate(value) if (*at, i) not in removed]
    return value
