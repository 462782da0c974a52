"""Image overrides: pulling an agent's images from a mirror."""

import json
from collections.abc import Iterable

from setpoint import DecodeError, Model, from_dict
from setpoint.operators.ocm.api import DeploymentConfigSpec, ManagedCluster, Registry
from setpoint.operators.ocm.common import Malformed

IMAGE_REGISTRIES = "open-cluster-management.io/image-registries"


class _Annotation(Model):
    registries: tuple[Registry, ...] = ()


def image_for(image: str, config: DeploymentConfigSpec, cluster: ManagedCluster) -> str:
    """The config's mirrors come first; the cluster's count only if those leave the image as it is."""
    mirrored = overridden(image, config.registries)
    return mirrored if mirrored != image else overridden(image, registries_of(cluster))


def overridden(image: str, registries: Iterable[Registry]) -> str:
    candidates = [_mirrored(image, each) for each in registries]
    return next((each for each in reversed(candidates) if each != image), image)


def _mirrored(image: str, registry: Registry) -> str:
    source, mirror = registry.source.removesuffix("/"), registry.mirror.removesuffix("/")
    if not source:
        last = image.rpartition("/")[2]
        return f"{mirror}/{last}" if mirror else last
    return mirror + image.removeprefix(source) if image.startswith(source) else image


def registries_of(cluster: ManagedCluster) -> tuple[Registry, ...]:
    try:
        data = json.loads(cluster.metadata.annotations.get(IMAGE_REGISTRIES, "null"))
        return () if data is None else from_dict(_Annotation, data).registries
    except (ValueError, RecursionError, DecodeError):
        raise Malformed(
            f"the annotation {IMAGE_REGISTRIES} of ManagedCluster {cluster.metadata.name} is malformed; "
            'write JSON like {"registries": [{"source": "a.example", "mirror": "b.example"}]}'
        ) from None
