"""The operator. With PGHOST, PGUSER and PGPASSWORD set:

setpoint run examples/postgres/controller.py --webhooks 127.0.0.1:9443
"""

import os
from collections.abc import AsyncIterator
from datetime import datetime

import asyncpg

from setpoint import Context, Denied, ObjectMeta, Operator, Pending, ReadContext, Resource, Review, Scope
from setpoint.kinds.core_v1 import Secret

from . import v1alpha1
from .api import Database, Role
from .passwords import ISSUED_AT, Password, new_password, password_in, verifier_of
from .server import DatabaseState, RoleState, Server

LABELS = {"app.kubernetes.io/managed-by": "postgres-operator"}

operator = Operator("postgres-operator")
operator.conversion(v1alpha1.Database, Database)(v1alpha1.to_v1)
operator.conversion(Database, v1alpha1.Database)(v1alpha1.from_v1)


@operator.lifespan
async def server() -> AsyncIterator[Server]:
    if not (host := os.environ.get("PGHOST")):
        raise SystemExit("PGHOST is not set; give PGHOST, PGUSER and PGPASSWORD of a superuser")
    database = os.environ.get("PGDATABASE", "postgres")
    # It connects on first use, so a server that is down fails the passes and not the Pod.
    async with asyncpg.create_pool(database=database, min_size=0, timeout=10, command_timeout=60) as pool:
        yield Server(pool, host, os.environ.get("PGPORT", "5432"))


@operator.source(every=10, timeout=30)
async def role_named(ctx: ReadContext, name: str) -> RoleState | None:
    return await ctx.use(server).role(name)


@operator.source(every=10, timeout=30, show=True)
async def database_named(ctx: ReadContext, name: str) -> DatabaseState | None:
    return await ctx.use(server).database(name)


@operator.source(every=10, show=True)
async def has_come(ctx: ReadContext, moment: datetime) -> bool:
    return ctx.now() >= moment


def mark_of(obj: Resource) -> str:
    """Not the UID, so that an object that is made again, or restored from a backup, finds what it had."""
    return f"kubernetes: {obj.kind} {obj.metadata.namespace}/{obj.metadata.name}"


def taken(what: str, name: str) -> Pending:
    return Pending(f"PostgreSQL has a {what} {name!r} that is someone else's", reason="NameTaken")


async def drop_role(ctx: Context, role: Role) -> None:
    namespace, name = role.metadata.namespace, role.metadata.name
    owned = ctx.list(Database, namespace=namespace, index=(lambda each: [each.spec.owner], name))
    if owned:
        raise Pending(f"it still owns the Database {owned[0].metadata.name}", reason="InUse")
    if not ctx.dry_run and not await ctx.use(server).retire_role(role.spec.name, mark_of(role)):
        ctx.event("Retained", "The role still owns data, so it stays, but cannot log in.", warning=True)


@operator.controller(
    Role, reads=[Database], writes=[Scope(Secret, labels=LABELS)], finalize=drop_role, condition="Ready"
)
async def roles(ctx: Context, role: Role) -> None:
    name, mark = role.spec.name, mark_of(role)
    found = await ctx.read(role_named, name)
    if found is not None and found.mark != mark:
        raise taken("role", name)
    password = await publish_password(ctx, role)  # first, so that a crash cannot lose one that is in force
    wanted = RoleState(mark, role.spec.connection_limit, verifier_of(password.value, role.metadata.uid or ""))
    if found != wanted and not ctx.dry_run:
        is_ours = await ctx.use(server).put_role(name, wanted)
        role_named.invalidate(name)
        if not is_ours:
            raise taken("role", name)
        ctx.event("Updated" if found else "Created", f"The role {name!r} is as its spec says.")


async def publish_password(ctx: Context, role: Role) -> Password:
    name, namespace = f"{role.metadata.name}-credentials", role.metadata.namespace
    lasts = role.spec.rotate_every
    password = ctx.get(Secret, name, namespace=namespace, view=password_in)
    while password is None or (lasts and await ctx.read(has_come, password.issued_at + lasts)):
        password = new_password(ctx.now())  # whose own end the next turn subscribes to
    annotations, at = {ISSUED_AT: password.issued_at.isoformat()}, ctx.use(server)
    texts = {"host": at.host, "port": at.port, "username": role.spec.name}
    await ctx.apply(
        Secret(
            metadata=ObjectMeta(name=name, namespace=namespace, labels=LABELS, annotations=annotations),
            data={"password": password.value, **{key: text.encode() for key, text in texts.items()}},
        )
    )
    return password


@operator.validate(Database, reads=[Database], operations=["CREATE"])
async def one_of_a_name(ctx: Review, new: Database, old: Database | None) -> None:
    """It tells the writer at once. Two at the same moment get past it, and the second is then NameTaken."""
    for other in ctx.list(Database, index=(lambda each: [each.spec.name], new.spec.name)):
        if mark_of(other) != mark_of(new):
            raise Denied(f"another Database has the name {new.spec.name!r}", field="spec.name")


async def drop_database(ctx: Context, database: Database) -> None:
    if ctx.dry_run:
        return
    await ctx.use(server).drop_draft(mark_of(database))
    if database.spec.deletion_policy == "Delete":
        await ctx.use(server).drop_database(database.spec.name, mark_of(database))


@operator.controller(Database, reads=[Role], finalize=drop_database, condition="Ready")
async def databases(ctx: Context, database: Database) -> None:
    spec, mark = database.spec, mark_of(database)
    role = ctx.get(
        Role, spec.owner, namespace=database.metadata.namespace, view=lambda r: (r.spec.name, mark_of(r))
    )
    owner = await ctx.read(role_named, role[0]) if role else None
    if not (role and owner and owner.mark == role[1]):
        raise Pending(f"the Role {spec.owner} is not ready", reason="OwnerNotReady")
    found, wanted = (
        await ctx.read(database_named, spec.name),
        DatabaseState(mark, role[0], spec.connection_limit),
    )
    if found is not None and found.mark != mark:
        raise taken("database", spec.name)
    if found != wanted and not ctx.dry_run:
        is_ours = await ctx.use(server).put_database(spec.name, wanted)
        database_named.invalidate(spec.name)
        if not is_ours:
            raise taken("database", spec.name)
        ctx.event("Updated" if found else "Created", f"The database {spec.name!r} is as its spec says.")
