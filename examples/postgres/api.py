"""The two kinds that tenants write."""

from datetime import timedelta
from typing import Annotated, Literal

from msgspec import Meta

from setpoint import Condition, Model, Resource

_NAME_RULES = [
    {"rule": "self == oldSelf", "message": "cannot be changed"},
    # PostgreSQL would cut a longer one short, and two names would become one.
    {"rule": "size(bytes(self)) <= 63", "message": "must be at most 63 bytes"},
]
SqlName = Annotated[
    str,
    Meta(
        min_length=1,
        max_length=63,
        pattern=r"^[^\x00-\x1f]*$",
        description="The name in PostgreSQL, exactly as written here.",
        extra_json_schema={"x-kubernetes-validations": _NAME_RULES},
    ),
]
RoleName = Annotated[str, Meta(min_length=1, description="The name of a Role in this namespace.")]
ConnectionLimit = Annotated[int, Meta(ge=-1, le=100_000, description="How many at once; -1 for no limit.")]
_LIFETIME_RULES = [{"rule": "duration(self) >= duration('1m')", "message": "must be at least 1m"}]
Lifetime = Annotated[
    timedelta | None,
    Meta(
        description="How long a password lasts, as in 720h.",
        extra_json_schema={"x-kubernetes-validations": _LIFETIME_RULES},
    ),
]

COLUMNS = {"SQL name": ".spec.name", "Ready": '.status.conditions[?(@.type=="Ready")].status'}


class Status(Model):
    observed_generation: int | None = None
    conditions: tuple[Condition, ...] = ()


class RoleSpec(Model):
    """A role that can log in. Its password is in the Secret NAME-credentials."""

    name: SqlName
    connection_limit: ConnectionLimit = -1
    rotate_every: Lifetime = None


class Role(Resource, api_version="postgres.example.com/v1", short_names=["pgrole"], columns=COLUMNS):
    spec: RoleSpec
    status: Status = Status()


class DatabaseSpec(Model):
    """A database that only its owner may connect to."""

    name: SqlName
    owner: RoleName
    connection_limit: ConnectionLimit = -1
    deletion_policy: Literal["Retain", "Delete"] = "Retain"


class Database(Resource, api_version="postgres.example.com/v1", short_names=["pgdb"], columns=COLUMNS):
    spec: DatabaseSpec
    status: Status = Status()
