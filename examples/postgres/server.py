"""All the SQL. Each call is safe to repeat, and a crash within one leaves nothing that the next cannot mend.

A role or database is ours if its comment is the `mark` of its object. Nothing else is changed or dropped.
Names reach a statement only through the server's own `format('%I')`.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Protocol

import asyncpg

_ROLE = """
    SELECT shobj_description(oid, 'pg_authid'), rolconnlimit, rolpassword, rolcanlogin,
           rolsuper OR rolcreatedb OR rolcreaterole OR rolreplication OR rolbypassrls,
           coalesce(rolvaliduntil <> 'infinity', false)
    FROM pg_authid WHERE rolname::text = $1
"""
_DATABASE = """
    SELECT shobj_description(oid, 'pg_database'), pg_get_userbyid(datdba), datconnlimit, datallowconn,
           has_database_privilege('public', oid, 'CONNECT')
    FROM pg_database WHERE datname::text = $1
"""
_PLAIN = "LOGIN NOSUPERUSER NOCREATEDB NOCREATEROLE NOREPLICATION NOBYPASSRLS VALID UNTIL 'infinity'"


@dataclass(frozen=True)
class RoleState:
    mark: str | None
    connection_limit: int
    verifier: str | None = field(repr=False)
    can_log_in: bool = True
    is_privileged: bool = False
    expires: bool = False


@dataclass(frozen=True)
class DatabaseState:
    mark: str | None
    owner: str
    connection_limit: int
    allows_connections: bool = True
    is_public: bool = False


class _Session(Protocol):
    async def execute(self, query: str, /) -> str: ...

    async def fetchval(self, query: str, /, *args: object) -> Any: ...


class Server:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]", host: str, port: str) -> None:
        self._pool, self.host, self.port = pool, host, port

    async def role(self, name: str) -> RoleState | None:
        row = await self._pool.fetchrow(_ROLE, name)
        return None if row is None else RoleState(*row)

    async def database(self, name: str) -> DatabaseState | None:
        row = await self._pool.fetchrow(_DATABASE, name)
        return None if row is None else DatabaseState(*row)

    async def put_role(self, name: str, wanted: RoleState) -> bool:
        """Makes or mends it. False if the name is someone else's."""
        async with self._pool.acquire() as session, session.transaction():
            if (row := await session.fetchrow(_ROLE, name)) is None:
                await _run(session, "CREATE ROLE %I", name)
                await _run(session, "COMMENT ON ROLE %I IS %L", name, wanted.mark)
            elif RoleState(*row).mark != wanted.mark:
                return False
            limit = f"CONNECTION LIMIT {wanted.connection_limit:d}"
            await _run(session, f"ALTER ROLE %I {limit} PASSWORD %L " + _PLAIN, name, wanted.verifier)
        return True

    async def retire_role(self, name: str, mark: str) -> bool:
        """Drops it. False if it still owns something, and can only be kept from logging in."""
        if (found := await self.role(name)) is None or found.mark != mark:
            return True
        await _run(self._pool, "ALTER ROLE %I NOLOGIN PASSWORD NULL", name)
        await self._pool.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename::text = $1", name
        )
        try:
            await _run(self._pool, "DROP ROLE IF EXISTS %I", name)
        except asyncpg.DependentObjectsStillExistError:
            return False
        return True

    async def put_database(self, name: str, wanted: DatabaseState) -> bool:
        """Makes or mends it. False if the name is someone else's."""
        found, current = await self.database(name), name
        if found is None:
            # No transaction can hold CREATE DATABASE, so it gets its name only together with its mark.
            current = _draft_name(wanted.mark)
            if await self.database(current) is None:
                await _run(self._pool, "CREATE DATABASE %I ALLOW_CONNECTIONS false", current)
        elif found.mark != wanted.mark:
            return False
        async with self._pool.acquire() as session, session.transaction():
            if current != name:
                await _run(session, "ALTER DATABASE %I RENAME TO %I", current, name)
                await _run(session, "COMMENT ON DATABASE %I IS %L", name, wanted.mark)
            limit = f"CONNECTION LIMIT {wanted.connection_limit:d}"
            await _run(session, "ALTER DATABASE %I OWNER TO %I", name, wanted.owner)
            await _run(session, "REVOKE ALL ON DATABASE %I FROM PUBLIC", name)
            await _run(session, f"ALTER DATABASE %I ALLOW_CONNECTIONS true {limit}", name)
        return True

    async def drop_draft(self, mark: str) -> None:
        """Removes what a `put_database` that was cut short left behind."""
        await _run(self._pool, "DROP DATABASE IF EXISTS %I", _draft_name(mark))

    async def drop_database(self, name: str, mark: str) -> None:
        if (found := await self.database(name)) is not None and found.mark == mark:
            await _run(self._pool, "DROP DATABASE IF EXISTS %I WITH (FORCE)", name)


def _draft_name(mark: str | None) -> str:
    # A tenant's name holds no control character, so none can be this one.
    return f"draft\t{hashlib.sha256(repr(mark).encode()).hexdigest()[:32]}"


async def _run(session: _Session, template: str, *words: str | None) -> None:
    await session.execute(await session.fetchval("SELECT format($1, VARIADIC $2::text[])", template, words))
