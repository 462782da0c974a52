"""The kind that tenants write."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from setpoint import Condition, Json, Model, Resource


class Exposure(Model):
    host: str
    class_name: str | None = None


class Autoscaling(Model):
    """While this is set, the autoscaler decides the replicas."""

    max_replicas: Annotated[int, Meta(ge=1)]
    min_replicas: Annotated[int, Meta(ge=1)] = 1
    cpu_percent: Annotated[int, Meta(ge=1, description="Of the CPU that a Pod requests.")] = 80


class Monitoring(Model):
    """It has an effect only where the Prometheus operator is installed."""

    path: str = "/metrics"


class AppSpec(Model):
    image: Annotated[str, Meta(min_length=1)]
    env: Mapping[str, str] = {}
    port: Annotated[int, Meta(ge=1, le=65535)] = 8080
    replicas: Annotated[int, Meta(ge=0)] = 1
    migrate: Annotated[
        tuple[str, ...], Meta(description="A command that must succeed before a rollout.")
    ] = ()
    ingress: Exposure | None = None
    autoscale: Autoscaling | None = None
    monitor: Monitoring | None = None
    extras: Annotated[tuple[Mapping[str, Json], ...], Meta(description="Further manifests.")] = ()


class Release(Model):
    """What a migration clears for rolling out."""

    image: str
    env: Mapping[str, str] = {}
    port: int


class Failure(Model):
    """A migration that failed, with the end of its log."""

    job_uid: str
    log: str


class AppStatus(Model):
    release: Release | None = None
    failed_migration: Failure | None = None
    replicas: int = 0
    selector: str | None = None
    observed_generation: int | None = None
    conditions: tuple[Condition, ...] = ()


class App(
    Resource,
    api_version="apps.example.com/v1",
    scale=(".spec.replicas", ".status.replicas", ".status.selector"),
    columns={"Image": ".status.release.image", "Ready": '.status.conditions[?(@.type=="Ready")].reason'},
):
    spec: AppSpec
    status: AppStatus = AppStatus()
