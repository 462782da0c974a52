"""The parts that the operator's DaemonSets, Jobs and Deployment have in common."""

from collections.abc import Iterable

from setpoint import LabelSelector, ObjectMeta
from setpoint.kinds.apps_v1 import DaemonSet, DaemonSetSpec, DaemonSetUpdateStrategy
from setpoint.kinds.core_v1 import (
    HostPathVolumeSource,
    KeyToPath,
    PodSpec,
    PodTemplateSpec,
    SecretVolumeSource,
    Volume,
)


def daemon_set(
    name: str, namespace: str, pod: PodSpec, strategy: DaemonSetUpdateStrategy | None = None
) -> DaemonSet:
    labels = {"name": name}
    return DaemonSet(
        metadata=ObjectMeta(name=name, namespace=namespace),
        spec=DaemonSetSpec(
            selector=LabelSelector(match_labels=labels),
            template=PodTemplateSpec(metadata=ObjectMeta(labels=labels), spec=pod),
            update_strategy=strategy,
        ),
    )


def host_volume(name: str, path: str) -> Volume:
    return Volume(name=name, host_path=HostPathVolumeSource(path=path))


def secret_volume(
    name: str, secret: str, *, keys: Iterable[str] = (), mode: int | None = None, optional: bool | None = None
) -> Volume:
    items = tuple(KeyToPath(key=key, path=key) for key in keys)
    source = SecretVolumeSource(secret_name=secret, items=items, default_mode=mode, optional=optional)
    return Volume(name=name, secret=source)
