from examples.secret_copier import ACCEPT, COPY, TO, operator
from setpoint import AlreadyExists, ObjectMeta
from setpoint.kinds.core_v1 import Namespace, Secret
from setpoint.testing import simulate
from tests.seeds import seed_count


def place(name, team, accept="true"):
    return Namespace(metadata=ObjectMeta(name=name, labels={"team": team, ACCEPT: accept}))


def secret(namespace, name, value=b"", to=None):
    meta = ObjectMeta(name=name, namespace=namespace, annotations={} if to is None else {TO: to})
    return Secret(metadata=meta, data={"k": value})


async def script(world):
    client = world.client
    await client.create(place("new", "web"))
    while True:  # someone takes the name, at about the time when the operator wants it
        try:
            await client.create(secret("new", "a", b"theirs"))
            break
        except AlreadyExists:
            await client.delete(secret("new", "a"))
    await client.apply(secret("home", "a", b"2", "team=web"))
    await world.settled()
    await client.patch(secret("web", "a"), {"data": {"k": ""}})
    await client.apply(place("shop", "web"))
    await client.delete(secret("home", "b"))


def nothing_leaks_and_nothing_is_overwritten(world):
    assert not world.list(Secret, namespace="closed")
    held = world.get(Secret, "a", namespace="new")
    assert held is None or (COPY in held.metadata.labels) != (held.data == {"k": b"theirs"})


def the_copies_are_exact(world):
    found = {(each.metadata.namespace, each.metadata.name): each.data["k"] for each in world.list(Secret)}
    assert found == {("home", "a"): b"2", ("web", "a"): b"2", ("shop", "a"): b"2", ("new", "a"): b"theirs"}


def test_under_faults():
    places = [place("home", "none"), place("web", "web"), place("shop", "shop"), place("closed", "web", "no")]
    simulate(
        operator,
        objects=[*places, secret("home", "a", b"1", "team=web"), secret("home", "b", b"1", "")],
        script=script,
        always=[nothing_leaks_and_nothing_is_overwritten],
        at_rest=[the_copies_are_exact],
        seeds=seed_count(20),
    )
