"""The operator's flags and environment, checked once for `run` and `render` alike."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from setpoint.operators.ingress import go, names

DEPRECATED_HAPROXY_VERSIONS = ("2.8",)
_FIPS_FLAG = Path("/proc/sys/crypto/fips_enabled")


class Settings(NamedTuple):
    image: str
    namespace: str = names.OPERATOR_NAMESPACE
    release_version: str = "unknown"
    canary_image: str | None = None
    haproxy_images: Mapping[str, str] = {}
    default_haproxy_version: str | None = None
    deprecated_haproxy_versions: tuple[str, ...] = DEPRECATED_HAPROXY_VERSIONS
    fips: bool = False


def settings_from(
    *,
    image: str,
    namespace: str = names.OPERATOR_NAMESPACE,
    release_version: str = "unknown",
    canary_image: str | None = None,
    haproxy_image: tuple[str, ...] = (),
    default_haproxy_version: str | None = None,
    deprecated_haproxy_version: tuple[str, ...] = DEPRECATED_HAPROXY_VERSIONS,
) -> Settings:
    """Raises `ValueError`, naming the flag."""
    if not all(map(find_spec, ("aiohttp", "cryptography", "re2"))):
        raise ValueError("the ingress operator needs further packages: pip install 'setpoint[ingress]'")
    _check_image("--image", image)
    if canary_image:
        _check_image("--canary-image", canary_image)
    images = _haproxy_images(haproxy_image)
    if images and not default_haproxy_version:
        raise ValueError(f"--haproxy-image needs --default-haproxy-version; give one of {', '.join(images)}")
    if default_haproxy_version and default_haproxy_version not in images:
        raise _no_image("--default-haproxy-version", default_haproxy_version)
    for version in deprecated_haproxy_version:
        if images and version not in images:
            raise _no_image("--deprecated-haproxy-version", version)
    return Settings(
        image=image,
        namespace=namespace,
        release_version=release_version,
        canary_image=canary_image or None,
        haproxy_images=images,
        default_haproxy_version=default_haproxy_version,
        deprecated_haproxy_versions=deprecated_haproxy_version,
        fips=_is_fips(),
    )


def _check_image(flag: str, image: str) -> None:
    if not image or image != image.strip():
        raise ValueError(f"{flag} is {image!r}; give an image, such as example.com/router:1")


def _haproxy_images(pairs: tuple[str, ...]) -> dict[str, str]:
    images: dict[str, str] = {}
    for pair in pairs:
        version, _, image = pair.partition("=")
        if not version or not image:
            raise ValueError(f"--haproxy-image is {pair!r}; write VERSION=IMAGE")
        _check_image("--haproxy-image", image)
        if images.setdefault(version, image) != image:
            raise ValueError(f"--haproxy-image gives two images for {version}; keep one")
    return images


def _no_image(flag: str, version: str) -> ValueError:
    return ValueError(f"{flag} is {version}, which has no image; add --haproxy-image {version}=IMAGE")


def _is_fips() -> bool:
    said = go.boolean(os.environ.get("FIPS_ENABLED"))
    if said is not None:
        return said
    try:
        return _FIPS_FLAG.read_text().startswith("1")
    except OSError:  # a kernel without FIPS support has no such file
        return False
