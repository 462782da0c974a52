"""examples/postgres, on a real API server and a real PostgreSQL."""

import asyncio
import os
import secrets
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import asyncpg
import msgspec
import pytest

from examples.postgres import controller, v1alpha1
from examples.postgres.api import Database, DatabaseSpec, Role, RoleSpec
from examples.postgres.passwords import ISSUED_AT
from setpoint import Invalid, ObjectMeta, Operator, find_condition
from setpoint.kinds.core_v1 import Secret
from setpoint.testing import eventually, install_crds, running
from tests.codegen.checks import ROOT
from tests.codegen.kubectl import kubectl
from tests.examples.postgres_server import local_postgres

TARGET = "examples/postgres/controller.py"


@pytest.fixture(scope="module")
def postgres():
    with local_postgres() as started:
        yield started


class Shop:
    def __init__(self, client, namespace, admin):
        self.client, self.namespace, self.admin = client, namespace, admin
        self.tag = secrets.token_hex(4)

    async def add_role(self, name, sql_name, **spec):
        meta = ObjectMeta(name=name, namespace=self.namespace)
        return await self.client.create(Role(metadata=meta, spec=RoleSpec(name=sql_name, **spec)))

    async def add_database(self, name, sql_name, owner, **spec):
        meta, spec = (
            ObjectMeta(name=name, namespace=self.namespace),
            DatabaseSpec(name=sql_name, owner=owner, **spec),
        )
        return await self.client.create(Database(metadata=meta, spec=spec))

    async def reason(self, obj):
        stored = await self.client.get(type(obj), obj.metadata.name, namespace=self.namespace)
        return find_condition(stored.status.conditions, "Ready").reason

    async def secret(self, role):
        return await self.client.get(Secret, f"{role}-credentials", namespace=self.namespace)

    async def can_log_in(self, role, database, secret=None):
        data = {key: value.decode() for key, value in (secret or await self.secret(role)).data.items()}
        try:
            session = await asyncpg.connect(user=data.pop("username"), database=database, **data)
        except asyncpg.PostgresError:
            return False
        await session.close()
        return True

    async def names(self):
        query = "SELECT rolname::text FROM pg_roles UNION ALL SELECT datname::text FROM pg_database"
        return sorted(row[0] for row in await self.admin.fetch(query) if self.tag in row[0])

    @asynccontextmanager
    async def running(self):
        async with running(controller.operator, self.client, watch_namespaces=[self.namespace]) as run:
            yield run


@pytest.fixture
async def shop(postgres, client, namespace, monkeypatch):
    for name, value in postgres[0].items():
        monkeypatch.setenv(name, value)
    for source in (controller.role_named, controller.database_named, controller.has_come):
        monkeypatch.setattr(source, "_every", 0.1)
    await install_crds(client, Role, Database, v1alpha1.Database)
    admin = await asyncpg.connect(database="postgres")
    yield Shop(client, namespace, admin)
    await admin.close()


@pytest.mark.parametrize("watching", [False, True])
async def test_the_readme_under_the_generated_rights(shop, install, cluster, client, namespace, watching):
    watched = [namespace] * watching
    installed = await install(TARGET, namespace, *(f"--watch-namespace={each}" for each in watched))
    everywhere = [
        rule for each in installed.objects if each["kind"] == "ClusterRole" for rule in each["rules"]
    ]
    assert all("resourceNames" in rule for rule in everywhere) == watching

    async def run_kubectl(*words):
        return await asyncio.to_thread(kubectl, cluster, "-n", namespace, *words)

    await installed.without_its_service(client)
    # The webhooks' own rights are tried behind a Service, in tests/webhooks.
    webhooks = Operator(controller.operator.name)
    webhooks._spec = msgspec.structs.replace(controller.operator._spec, controllers=[])
    limited = installed.running(controller.operator, client, watch_namespaces=watched, webhooks=False)
    async with running(webhooks, client), limited as run:
        await run_kubectl("apply", "-f", "examples/postgres/shop.yaml")
        await run_kubectl("wait", "--for=condition=Ready", "pgrole/shop", "pgdb/orders")
        assert await shop.can_log_in("shop", "orders")
        assert (await run_kubectl("get", "pgdb", "--no-headers")).split()[:3] == ["orders", "orders", "True"]
        await run_kubectl("delete", "-f", "examples/postgres/shop.yaml")
        await run.settled()
    assert not await shop.admin.fetch(
        "SELECT FROM pg_roles, pg_database WHERE 'shop' = rolname OR 'orders' = datname"
    )


async def test_what_is_changed_by_hand_is_mended(shop, postgres):
    role, database = f"r{shop.tag}", f"d{shop.tag}"
    await shop.add_role("a", role, connection_limit=5)
    async with shop.running() as run:
        await run.settled()
        await shop.admin.execute(f"DROP ROLE {role}")
        await eventually(lambda: shop.can_log_in("a", "postgres"))
        await shop.add_database("a", database, "a")
        await run.settled()
        server = controller.Server(shop.admin, "", "")
        right = await server.role(role), await server.database(database)
        for damage in (
            f"ALTER ROLE {role} PASSWORD 'guessed'",
            f"ALTER ROLE {role} NOLOGIN CONNECTION LIMIT 1",
            f"ALTER ROLE {role} SUPERUSER",
            f"ALTER ROLE {role} VALID UNTIL '2001-01-01'",
            f"ALTER DATABASE {database} OWNER TO admin",
            f"GRANT CONNECT ON DATABASE {database} TO PUBLIC",
            f"DROP DATABASE {database}",
        ):
            await shop.admin.execute(damage)

            async def is_right():
                return right == (await server.role(role), await server.database(database))

            await eventually(is_right)
        assert await shop.can_log_in("a", database)
        await run.settled()
        passes = run.passes()
        await asyncio.sleep(0.35)  # three polls that find nothing new
        assert (run.passes(), run.errors()) == (passes, 0)
    async with shop.running() as restarted:
        await restarted.settled()
        assert restarted.writes() == 0
    assert (await shop.secret("a")).data["password"] not in postgres[1].read_bytes()


async def test_a_database_in_either_version(shop):
    await shop.add_role("a", f"r{shop.tag}")
    async with shop.running() as run:
        await shop.add_database("a", f"d{shop.tag}", "a", connection_limit=7)
        await run.settled()
        with pytest.raises(Invalid, match="another Database has the name"):
            await shop.add_database("b", f"d{shop.tag}", "a")
        old = await shop.client.get(v1alpha1.Database, "a", namespace=shop.namespace)
        await shop.client.patch(old, {"spec": {"dropOnDelete": True}})
        spec = (await shop.client.get(Database, "a", namespace=shop.namespace)).spec
        assert (spec.deletion_policy, spec.connection_limit) == ("Delete", 7)


async def test_a_password_is_rotated(shop):
    role = await shop.add_role("a", f"r{shop.tag}")
    async with shop.running() as run:
        await run.settled()
        first = await shop.secret("a")
        await shop.client.patch(first, {"metadata": {"annotations": {ISSUED_AT: None}}})
        await run.settled()
        assert await shop.can_log_in("a", "postgres") and not await shop.can_log_in("a", "postgres", first)
        second = await shop.secret("a")
        with pytest.raises(Invalid, match="at least 1m"):
            await shop.client.patch(role, {"spec": {"rotateEvery": "2s"}})
        issued_at = datetime.now(UTC) - timedelta(seconds=59.5)
        await shop.client.patch(second, {"metadata": {"annotations": {ISSUED_AT: issued_at.isoformat()}}})
        await shop.client.patch(role, {"spec": {"rotateEvery": "1m"}})

        async def has_rotated():
            return not await shop.can_log_in("a", "postgres", second) and await shop.can_log_in(
                "a", "postgres"
            )

        await eventually(has_rotated)


async def test_names_stay_identifiers(shop):
    role, database = f'{shop.tag}"; DROP ROLE admin; --', f"{shop.tag} 'Ü' %I \\ $1"
    made = [
        await shop.add_role("a", role),
        await shop.add_database("a", database, "a", deletion_policy="Delete"),
    ]
    async with shop.running() as run:
        await run.settled()
        assert await shop.names() == sorted([role, database]) and await shop.can_log_in("a", database)
        with pytest.raises(Invalid, match="cannot be changed"):
            await shop.client.patch(made[0], {"spec": {"name": "other"}})
        with pytest.raises(Invalid, match="at most 63 bytes"):
            await shop.add_role("b", "ü" * 32)
        for each in made:
            await shop.client.delete(each)
        await run.settled()
    assert await shop.names() == []


async def test_what_is_someone_elses_is_left_alone(shop):
    await shop.add_role("a", f"r{shop.tag}")
    await shop.add_role("other", f"o{shop.tag}")
    await shop.add_database("a", f"d{shop.tag}", "a")
    thieves = [
        await shop.add_role("b", "admin"),
        await shop.add_database("b", "postgres", "a", deletion_policy="Delete"),
        await shop.add_database("c", f"c{shop.tag}", "b"),
    ]
    async with shop.running() as run:
        await run.settled()
        assert [await shop.reason(each) for each in thieves] == ["NameTaken", "NameTaken", "OwnerNotReady"]
        assert not await shop.can_log_in("other", f"d{shop.tag}")
        for each in thieves:
            await shop.client.delete(each)
        await run.settled()
    await (await asyncpg.connect(database="postgres")).close()


async def test_retained_data_is_taken_up_again(shop):
    names = [f"d{shop.tag}", f"r{shop.tag}"]
    role, database = await shop.add_role("a", names[1]), await shop.add_database("a", names[0], "a")
    async with shop.running() as run:
        await run.settled()
        await shop.client.delete(role)
        await run.settled()
        assert await shop.reason(role) == "InUse"
        await shop.client.delete(database)
        await run.settled()
        assert await shop.names() == names and not await shop.can_log_in("a", names[0])
        await shop.add_role("a", names[1])
        await shop.add_database("a", names[0], "a")
        await run.settled()
        assert await shop.can_log_in("a", names[0])


async def test_a_creation_that_was_cut_short_is_finished(shop):
    name, count = f"d{shop.tag}", "SELECT count(*) FROM pg_database"
    before = await shop.admin.fetchval(count)
    async with asyncpg.create_pool(database="postgres", min_size=0) as pool:
        server = controller.Server(pool, "", "")
        with pytest.raises(asyncpg.UndefinedObjectError):
            await server.put_database(name, controller.DatabaseState(name, "no such role", -1))
        assert await server.database(name) is None
        assert await server.put_database(name, wanted := controller.DatabaseState(name, "admin", -1))
        assert (await server.database(name), await shop.admin.fetchval(count)) == (wanted, before + 1)


def test_without_a_server_it_says_what_to_set(shop, cluster):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    command = [sys.executable, "-m", "setpoint", "run", TARGET, f"--kubeconfig={cluster.kubeconfig}"]
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "PGHOST is not set" in done.stderr and "Traceback" not in done.stderr, (
        done.stderr
    )
