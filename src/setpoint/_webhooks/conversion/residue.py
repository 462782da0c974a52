"""What a round trip through another version would lose, and how that is put back around an edit.

A residue leads from `base`, which is what the round trip gives, to the original. It is JSON, in three forms:

    {"was": digest, "is": value}    a value; either key is left out where that side has none
    {"in": {key: residue}}          a mapping
    {"of": [...], "items": [...]}   a list: the digest and name of each item of `base`; and for each original
                                    item, its place there and its residue, or else its value

The last two have "new" if `base` had no such mapping or list.
"""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import msgspec

from setpoint._model.diff import pair, same

Residue = dict[str, Any]
ABSENT: Any = object()

_sorted_json = msgspec.json.Encoder(order="sorted").encode


def _digest(value: Any) -> str | None:
    return None if value is ABSENT else blake2b(_sorted_json(value), digest_size=6).hexdigest()


def _names(item: Any) -> dict[str, Any]:
    known = (key for key in ("name", "type") if type(item) is dict and isinstance(item.get(key), (str, int)))
    return {key: item[key] for key in known}


def residue_of(base: Any, original: Any, *, by_item: bool = True) -> Residue | None:
    """None if nothing is lost. Without `by_item`, an edit of any part of a list replaces all of it."""
    if same(base, original):
        return None
    new = {"new": True} if base is ABSENT else {}
    if type(original) is dict and (type(base) is dict or new):
        base = {} if new else base
        found = (
            (key, residue_of(base.get(key, ABSENT), original.get(key, ABSENT), by_item=by_item))
            for key in {**base, **original}
        )
        return {"in": {key: each for key, each in found if each is not None}, **new}
    if by_item and type(original) is list and original and (type(base) is list or new):
        base = [] if new else base
        items = [
            {"is": item} if at is None else {"at": at, **(residue_of(base[at], item) or {})}
            for item, at in zip(original, _counterparts(base, original), strict=True)
        ]
        return {"of": [[_digest(each), _names(each)] for each in base], "items": items, **new}
    sides = {"was": _digest(base) or ABSENT, "is": original}
    return {key: value for key, value in sides.items() if value is not ABSENT}


def _counterparts(base: list[Any], original: list[Any]) -> list[int | None]:
    """Nothing was edited between these two, so what G8's rules leave unpaired is paired in order."""
    found = pair(list(map(_digest, base)), list(map(_digest, original)), base, original)
    free = sorted(set(range(len(base))).difference(found))
    for index, item in enumerate(original):
        if found[index] is None and free and (len(base) == len(original) or _is_part(base[free[0]], item)):
            found[index] = free.pop(0)
    return found


def _is_part(part: Any, whole: Any) -> bool:
    if type(part) is dict and type(whole) is dict:
        return all(key in whole and _is_part(each, whole[key]) for key, each in part.items())
    return same(part, whole)


def restored(now: Any, residue: Residue) -> Any:
    """`now` is `base`, perhaps edited. Wherever the edit left `base` alone, the original comes back."""
    if "in" in residue:
        if not (type(now) is dict or (now is ABSENT and "new" in residue)):
            return now
        held = {} if now is ABSENT else now
        merged = {**held, **{k: restored(held.get(k, ABSENT), each) for k, each in residue["in"].items()}}
        return {key: value for key, value in merged.items() if value is not ABSENT}
    if "items" in residue:
        if not (type(now) is list or now is ABSENT):  # an empty list is left off the wire
            return now
        items = list(_restored_items([] if now is ABSENT else now, residue))
        return items if items or now is not ABSENT else ABSENT
    if "was" not in residue and "is" not in residue:
        return now
    return residue.get("is", ABSENT) if _digest(now) == residue.get("was") else now


def _restored_items(now: list[Any], residue: Residue) -> Iterator[Any]:
    digests, names = [each[0] for each in residue["of"]], [each[1] for each in residue["of"]]
    places = pair(digests, list(map(_digest, now)), names, now)
    position = {at: index for index, at in enumerate(places) if at is not None}
    originals = {each["at"]: each for each in residue["items"] if "at" in each}

    def edited(index: int) -> Iterator[Any]:
        if (at := places[index]) in originals:
            yield restored(now[index], originals[at])
        elif at is None or digests[at] != _digest(now[index]):  # otherwise the round trip made it up
            yield now[index]

    # Each step is an index into `now`, or the residue of an item that the other version could not show.
    as_stored = [position.get(each["at"]) if "at" in each else each for each in residue["items"]]
    before: list[Any] = [each for each in as_stored if each is not None]
    after: list[Any] = list(range(len(now)))
    was_reordered = list(position) != sorted(position)
    for step in _interleaved(after, before) if was_reordered else _interleaved(before, after):
        yield from edited(step) if type(step) is int else [step["is"]]


def _interleaved(leading: list[Any], other: list[Any]) -> Iterator[Any]:
    """`leading`, with each step that only `other` has before the step that follows it there."""
    shared = {each for each in leading if type(each) is int}
    ahead: dict[int, list[Any]] = {}
    waiting: list[Any] = []
    for step in other:
        if type(step) is int and step in shared:
            ahead[step], waiting = waiting, []
        else:
            waiting.append(step)
    for step in leading:
        yield from ahead.get(step, ()) if type(step) is int else ()
        yield step
    yield from waiting
