"""Spreads manifests over as many works as they need.

A manifest that leaves a work may be deleted on the cluster, so none ever moves.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import count

from setpoint import Json
from setpoint.operators.ocm.addon._gojson import go_json
from setpoint.operators.ocm.addon._manifests import Key, key_of

LIMIT = 409_600
"""Four fifths of what a hub accepts, which leaves a work room to grow."""


def size_of(manifest: Json) -> int:
    """As the hub counts it, for which `<`, `>` and `&` take six bytes each."""
    return len(go_json(manifest).encode())


def split(
    manifests: Sequence[Json], held: Mapping[str, Sequence[Json]], prefix: str, closed: Collection[str] = ()
) -> dict[str, list[Json]]:
    """The manifests of each work, by its name. A work that should go has none.

    `held` is what the works have now. New works are named `prefix` and a number. The `closed` ones, which
    are being deleted, take nothing new.
    """
    waiting = {key_of(each): each for each in manifests}
    works = {
        name: [waiting.pop(key) for key in map(key_of, held[name]) if key in waiting] for name in sorted(held)
    }
    if not waiting:
        return works
    sizes = {key: size_of(each) for key, each in waiting.items()}
    room = {name: LIMIT - sum(map(size_of, kept)) for name, kept in works.items() if name not in closed}
    free_names = (name for name in (f"{prefix}{number}" for number in count()) if name not in held)
    homes: dict[Key, str] = {}
    newest, total = None, 0
    for key in sorted(sizes, key=sizes.__getitem__, reverse=True):
        size, roomiest = sizes[key], max(room, key=room.__getitem__, default=None)
        if roomiest is not None and size < room[roomiest]:
            homes[key] = roomiest
            room[roomiest] -= size
            continue
        if newest is None or total + size >= LIMIT:
            newest, total = next(free_names), 0
        homes[key] = newest
        total += size
    for key, manifest in waiting.items():
        works.setdefault(homes[key], []).append(manifest)
    return works
