"""examples/postgres in the simulator: a fake server, and crashes between its calls."""

import asyncio
import dataclasses
import random
from datetime import timedelta

import pytest

from examples.postgres import controller, passwords, v1alpha1
from examples.postgres.api import Database, DatabaseSpec, Role, RoleSpec
from setpoint import ObjectMeta, find_condition
from setpoint.kinds.core_v1 import Secret
from setpoint.testing import outside, simulate
from tests.seeds import seed_count

ADMIN = controller.RoleState(None, -1, "theirs", is_privileged=True)


class FakeServer:
    host, port = "db.example.test", "5432"

    def __init__(self):
        self.roles, self.databases = {"admin": ADMIN}, {}

    async def _call(self, label, act):
        await outside(label)
        result = act()
        await outside(f"the answer to {label}")
        return result

    def role(self, name):
        return self._call(f"reading {name}", lambda: self.roles.get(name))

    def database(self, name):
        return self._call(f"reading {name}", lambda: self.databases.get(name))

    def put_role(self, name, wanted):
        return self._call(f"putting {name}", lambda: self._put(self.roles, name, wanted))

    def put_database(self, name, wanted):
        def put():
            if wanted.owner not in self.roles:
                raise LookupError(wanted.owner)
            return self._put(self.databases, name, wanted)

        return self._call(f"putting {name}", put)

    def retire_role(self, name, mark):
        def retire():
            if any(each.owner == name for each in self.databases.values()):
                return False
            self._drop(self.roles, name, mark)
            return True

        return self._call(f"retiring {name}", retire)

    def drop_draft(self, mark):
        return self._call("dropping a draft", lambda: None)

    def drop_database(self, name, mark):
        return self._call(f"dropping {name}", lambda: self._drop(self.databases, name, mark))

    def _put(self, held, name, wanted):
        if is_ours := held.get(name, wanted).mark == wanted.mark:
            held[name] = wanted
        return is_ours

    def _drop(self, held, name, mark):
        if name in held and held[name].mark == mark:
            del held[name]


@pytest.fixture(autouse=True)
def quick_hashing(monkeypatch):
    monkeypatch.setattr(passwords, "_ITERATIONS", 1)


def role(name, sql_name=None, **spec):
    return Role(
        metadata=ObjectMeta(name=name, namespace="default"), spec=RoleSpec(name=sql_name or name, **spec)
    )


def database(name, owner):
    spec = DatabaseSpec(name=name, owner=owner, deletion_policy="Delete")
    return Database(metadata=ObjectMeta(name=name, namespace="default"), spec=spec)


def play(objects, script, at_rest, seeds, **more):
    for seed in range(seed_count(seeds)):
        server = FakeServer()
        simulate(
            controller.operator,
            objects=objects,
            script=lambda world, server=server: script(world, server),
            at_rest=[lambda world, server=server: at_rest(world, server)],
            crds=[Role, Database, v1alpha1.Database],
            overrides={controller.server: server},
            seeds=[seed],
            **more,
        )


def agrees(world, server):
    """The server holds exactly what the objects ask for, and each Secret's password is in force."""
    wanted = {"admin": ADMIN}
    for each in world.list(Role):
        reason = find_condition(each.status.conditions, "Ready").reason
        assert reason == ("NameTaken" if each.spec.name == "admin" else "Reconciled")
        if reason == "Reconciled":
            secret = world.get(Secret, f"{each.metadata.name}-credentials", namespace="default")
            verifier = passwords.verifier_of(secret.data["password"], each.metadata.uid)
            wanted[each.spec.name] = controller.RoleState(
                controller.mark_of(each), each.spec.connection_limit, verifier
            )
    assert server.roles == wanted
    assert {name: each.owner for name, each in server.databases.items()} == {
        each.spec.name: each.spec.owner for each in world.list(Database)
    }
    assert len(world.list(Secret)) == len(wanted) - 1
    return True


def test_drift_and_deletions_come_to_rest():
    objects = [role("a"), role("b"), role("thief", "admin"), database("x", "a"), database("y", "b")]

    async def script(world, server):
        for _ in range(4):
            await asyncio.sleep(random.choice([0, 0.01, 1, 12]))
            match random.randrange(5):
                case 0:
                    server.databases.pop("x", None)
                    server.roles.pop("a", None)
                case 1 if "a" in server.roles:
                    server.roles["a"] = dataclasses.replace(server.roles["a"], verifier="by hand")
                case 2:
                    await world.client.delete(
                        Secret(metadata=ObjectMeta(name="a-credentials", namespace="default"))
                    )
                case _:
                    await world.client.patch(objects[0], {"spec": {"connectionLimit": random.randrange(9)}})
        for each in (objects[1], objects[4]):
            await world.client.delete(each)

    play(objects, script, agrees, 40)


def test_a_password_lasts_as_long_as_the_spec_says():
    async def script(world, server):
        seen = []
        for _ in range(7):
            await world.settled()
            agrees(world, server)
            seen.append(world.list(Secret)[0].data["password"])
            await asyncio.sleep(100)
        assert len(set(seen)) == 3 and seen[0] == seen[1]
        await world.client.patch(role("a"), {"spec": {"rotateEvery": None}})

    play([role("a", rotate_every=timedelta(seconds=250))], script, agrees, 10)
