"""An earlier version of Database, which is still served. It has a switch for deletion, and no limit."""

from setpoint import Model, Resource

from . import api


class DatabaseSpec(Model):
    name: api.SqlName
    owner: api.RoleName
    drop_on_delete: bool = False


class Database(Resource, api_version="postgres.example.com/v1alpha1", columns=api.COLUMNS):
    spec: DatabaseSpec
    status: api.Status = api.Status()


def to_v1(old: Database) -> api.Database:
    spec = api.DatabaseSpec(
        name=old.spec.name,
        owner=old.spec.owner,
        deletion_policy="Delete" if old.spec.drop_on_delete else "Retain",
    )
    return api.Database(metadata=old.metadata, spec=spec, status=old.status)


def from_v1(new: api.Database) -> Database:
    """It leaves connectionLimit out, so the runtime keeps that in an annotation, and puts it back."""
    drops = new.spec.deletion_policy == "Delete"
    spec = DatabaseSpec(name=new.spec.name, owner=new.spec.owner, drop_on_delete=drops)
    return Database(metadata=new.metadata, spec=spec, status=new.status)
