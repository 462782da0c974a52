"""What a rendered manifest says of itself: its key, whether it is a hook, where it goes, and if it stays."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from setpoint import Json, Resource, to_dict
from setpoint.operators.ocm.api import ADDON_GROUP, PRE_DELETE, Workload
from setpoint.operators.ocm.common import Malformed

Manifest = Resource | Mapping[str, Json]

ORPHAN = f"{ADDON_GROUP}/deletion-orphan"
LOCATION = f"{ADDON_GROUP}/hosted-manifest-location"

Key = tuple[str, str, str, str]
"""API version, kind, namespace and name."""


class Identifier(NamedTuple):
    """How a ManifestWork names one of its objects."""

    group: str
    resource: str
    namespace: str
    name: str

    @classmethod
    def of(cls, wire: Mapping[str, Json]) -> "Identifier":
        return cls(*(wire.get(field) or "" for field in cls._fields))


class Parts(NamedTuple):
    """What one cluster gets."""

    deployed: list[Json]
    hooks: list[Json]


def checked(manifests: Iterable[Manifest]) -> list[Json]:
    """As the server will return them. Of two with one key, the later wins."""
    if isinstance(manifests, (Mapping, str, bytes)) or not isinstance(manifests, Iterable):
        raise Malformed(
            f"the add-on's function gave a {type(manifests).__name__}; return a list of manifests"
        )
    whole = [_checked(place, each) for place, each in enumerate(manifests)]
    return list(Workload(manifests=tuple({key_of(each): each for each in whole}.values())).manifests)


def key_of(manifest: Json) -> Key:
    meta: Json = manifest.get("metadata") or {}
    return manifest.get("apiVersion"), manifest.get("kind"), meta.get("namespace") or "", meta.get("name")


def identifier_of(manifest: Json) -> Identifier:
    api_version, kind, namespace, name = key_of(manifest)
    return Identifier(api_version.rpartition("/")[0], _plural(kind.lower()), namespace, name)


def parts_of(manifests: Sequence[Json]) -> Parts:
    return Parts([each for each in manifests if not _is_hook(each)], list(filter(_is_hook, manifests)))


def located(manifests: Sequence[Json], *, hosted: bool) -> tuple[list[Json], list[Json]]:
    """Those for the add-on's own cluster, and those for its host."""
    places: dict[str, list[Json]] = {"managed": [], "hosting": [], "none": []}
    for manifest in manifests:
        marks = (_marks(manifest, field).get(LOCATION) for field in ("annotations", "labels"))
        location = str(next(filter(None, marks), "managed"))
        if location not in places:
            raise Malformed(f"not supported manifest location: {location}")
        places[location if hosted else "managed"].append(manifest)
    return places["managed"], places["hosting"]


def delete_option(manifests: Iterable[Json]) -> Json:
    rules = [identifier_of(each)._asdict() for each in manifests if ORPHAN in _marks(each, "annotations")]
    if not rules:
        return None
    return {"propagationPolicy": "SelectivelyOrphan", "selectivelyOrphans": {"orphaningRules": rules}}


def _is_hook(manifest: Json) -> bool:
    marked = PRE_DELETE in _marks(manifest, "annotations") or PRE_DELETE in _marks(manifest, "labels")
    return marked and manifest["kind"] in ("Job", "Pod")


def _marks(manifest: Json, field: str) -> Mapping[str, Json]:
    return manifest["metadata"].get(field) or {}


def _plural(kind: str) -> str:
    """A guess: the hub does not know the managed cluster's kinds."""
    if kind == "endpoints":
        return kind
    if kind.endswith("s"):
        return f"{kind}es"
    return f"{kind[:-1]}ies" if kind.endswith("y") and kind[-2:-1] not in "aeiou" else f"{kind}s"


def _checked(place: int, manifest: Manifest) -> Json:
    if isinstance(manifest, Resource):
        data = to_dict(manifest)
    elif isinstance(manifest, Mapping):
        # Models inside it become JSON, and a YAML date becomes text.
        data = to_dict(Workload(manifests=(manifest,)))["manifests"][0]
    else:
        raise Malformed(f"manifest {place} is a {type(manifest).__name__}; give a Resource or a dict")
    if not isinstance(data.get("metadata"), dict) or not all(
        isinstance(part, str) and (part or at == 2) for at, part in enumerate(key_of(data))
    ):
        raise Malformed(f"manifest {place} is not a whole object; give it apiVersion, kind and metadata.name")
    if not all(isinstance(_marks(data, field), Mapping) for field in ("annotations", "labels")):
        raise Malformed(f"the labels and annotations of manifest {place} must be mappings")
    return data
