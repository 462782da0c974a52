"""G10: reading an object in another version and writing it back loses nothing."""

import json
from random import Random

import pytest

from setpoint import DecodeError, Model, Resource, replace, to_dict
from setpoint._client.api import JSON
from setpoint._model.unconverted import ANNOTATION
from tests.seeds import seed_count
from tests.webhooks.shelves import Maker, OldSpec, OldStatus, Spec, shelves

# What each manager applies, in the versions that can say it.
APPLIED = {
    "maker": {
        "old": lambda n: {"maker": f"f{n}/s"},
        "new": lambda n: {"maker": {"firm": f"f{n}", "series": "s"}},
    },
    "tags": {"old": lambda n: {"tags": {"a": str(n)}}, "new": lambda n: {"marks": {"a": str(n)}}},
    "legacy": {"old": lambda n: {"legacy": f"l{n}"}},
    "lit": {"new": lambda n: {"lit": n % 2 == 0}},
}


class Editor:
    """Edits one shelf at random, and keeps its own account of what each version must then show."""

    def __init__(self, kit, at, seed):
        self.kit, self.client, self.random, self.meta = kit, at.client, Random(seed), at.meta(f"s{seed}")
        self.raw = {"old": kit.RawOld, "new": kit.RawNew}
        self.applied, self.steps = {}, []
        self.millimetres, self.rooms, self.colour, self.slots, self.dusty, self.load = (
            1000,
            [],
            None,
            [],
            None,
            None,
        )

    async def get(self, kind):
        return await self.client.get(kind, self.meta.name, namespace=self.meta.namespace)

    async def patch(self, version, changes):
        await self.client.patch(self.raw[version](metadata=self.meta), changes)

    async def apply(self, manager=None):
        manager = manager or self.random.choice(list(APPLIED))
        version, number = self.random.choice(list(APPLIED[manager])), self.random.randrange(4)
        self.steps.append(f"{manager} in {version}")
        self.applied[manager] = number
        labels = {manager: "x"} if self.random.random() < 0.5 else None
        body = {"spec": APPLIED[manager][version](number), "metadata": {"labels": labels}}
        await self.client.apply(self.raw[version](metadata=self.meta, body=body), field_manager=manager)

    async def resize(self):
        if self.random.random() < 0.5:
            self.millimetres = self.random.randrange(1000, 4000)
            await self.patch("new", {"spec": {"millimetres": self.millimetres}})
        else:
            metres = self.random.randrange(1, 4)
            self.millimetres = self.millimetres if metres == self.millimetres // 1000 else metres * 1000
            await self.patch("old", {"spec": {"metres": metres}})

    async def move(self):
        rooms = [f"r{self.random.randrange(99)}" for _ in range(self.random.randrange(1, 4))]
        if self.random.random() < 0.5:
            self.rooms = rooms
            await self.patch("new", {"spec": {"rooms": rooms}})
        else:
            self.rooms = [rooms[0], *self.rooms[1:]]
            await self.patch("old", {"spec": {"room": rooms[0]}})

    async def paint_through_a_partial_model(self):
        class Paint(Model):
            colour: str | None = None

        version = self.random.choice([self.kit.Old, self.kit.New]).api_version

        class Shelf(Resource, api_version=version, plural="shelves", external=True):
            spec: Paint

        self.colour, shelf = self.random.choice([None, "red", "blue"]), await self.get(Shelf)
        await self.client.update(shelf, replace(shelf, spec=Paint(colour=self.colour)))

    async def edit_slots(self):
        version, slots = self.random.choice(["old", "new"]), self.slots
        size, own = ("width", "note") if version == "old" else ("size", "locked")
        slots.insert(self.random.randint(0, len(slots)), {"name": f"n{len(self.steps)}", "size": 1})
        if len(slots) > 2 and self.random.random() < 0.5:
            slots.pop(self.random.randrange(len(slots)))
        if self.random.random() < 0.3:
            self.random.shuffle(slots)
        self.random.choice(slots).update(
            {"size": self.random.randrange(9), own: "x" if own == "note" else True}
        )
        await self.patch(version, {"spec": {"slots": self.slots_with(size, own)}})

    def slots_with(self, size, own):
        return [
            {"name": s["name"], size: s["size"], **({own: s[own]} if own in s else {})} for s in self.slots
        ]

    async def report(self):
        self.load = self.random.randrange(9)
        if self.random.random() < 0.5:
            await self.client.set_status(await self.get(self.kit.Old), OldStatus(load=self.load))
        else:
            self.dusty = True
            shelf = await self.get(self.kit.RawNew)
            await self.client.set_status(shelf, {"kilograms": self.load, "dusty": True})

    async def put_back(self):
        shelf = await self.get(self.random.choice(list(self.raw.values())))
        path = (await self.client._api.endpoint(type(shelf))).item((self.meta.namespace, self.meta.name))
        stored = json.loads(
            await self.client._api.send("PUT", path, json.dumps(to_dict(shelf)).encode(), JSON)
        )
        assert stored["metadata"]["generation"] == shelf.metadata.generation

    async def check(self):
        old, new = [to_dict(await self.get(each)) for each in self.raw.values()]
        shared = {"colour": self.colour}
        wanted = {
            "old": {"metres": self.millimetres // 1000, "room": next(iter(self.rooms), None), **shared},
            "new": {"millimetres": self.millimetres, "rooms": self.rooms, **shared},
        }
        wanted["old"]["slots"] = self.slots_with("width", "note")
        wanted["new"]["slots"] = self.slots_with("size", "locked")
        for manager, number in self.applied.items():
            for version, fields in APPLIED[manager].items():
                wanted[version].update(fields(number))
        for version, found in (("old", old), ("new", new)):
            assert found["spec"] == {k: v for k, v in wanted[version].items() if v not in (None, [])}, (
                self.steps
            )
        status = new.get("status", {})
        assert (status.get("kilograms"), status.get("dusty")) == (self.load, self.dusty), self.steps
        managers = {each["manager"] for each in new["metadata"]["managedFields"]}
        assert managers - {"setpoint"} == set(self.applied), self.steps

    async def play(self, steps):
        await self.apply("maker")
        edits = [self.resize, self.move, self.paint_through_a_partial_model, self.edit_slots, self.report]
        for _ in range(steps):
            edit = self.random.choice([*edits, self.put_back, self.apply, self.apply, self.apply])
            self.steps.append(edit.__name__)
            await edit()
            await self.check()


@pytest.mark.parametrize(
    "options", [{"strict": True}, {"strict": False, "storage": True}], ids=["new", "old"]
)
async def test_edits_in_either_version_lose_no_field_and_no_manager(play, options):
    kit = shelves(**options)

    async def script(at):
        for seed in range(seed_count(3)):
            await Editor(kit, at, seed).play(16)

    await play(kit.operator, script, crds=[kit.Old, kit.New])


async def test_what_a_manager_stops_applying_goes_although_another_uses_the_other_version(play):
    kit = shelves(strict=False)

    async def script(at):
        async def apply(kind, manager, **spec):
            await at.client.apply(kind(metadata=at.meta(), body={"spec": spec}), field_manager=manager)

        await apply(kit.RawNew, "new", maker={"firm": "f", "series": "s"}, lit=True)
        await apply(kit.RawOld, "old", metres=3, colour="red", room="hall", tags={"a": "1", "b": "2"})
        await apply(kit.RawOld, "old", room="hall", tags={"a": "1"})
        shelf = await at.client.get(kit.New, "a", namespace=at.namespace)
        assert shelf.spec == Spec(
            maker=Maker(firm="f", series="s"), lit=True, rooms=["hall"], marks={"a": "1"}
        )

    await play(kit.operator, script, crds=[kit.Old, kit.New])


async def test_a_conversion_that_loses_nothing_leaves_no_annotation(play):
    kit = shelves()

    async def script(at):
        made = await at.client.create(kit.Old(metadata=at.meta(), spec=OldSpec(maker="f/s", room="hall")))
        shelf = await at.client.get(kit.New, "a", namespace=at.namespace)
        assert shelf.spec.rooms == ("hall",) and shelf.metadata.annotations == made.metadata.annotations == {}

    await play(kit.operator, script, crds=[kit.Old, kit.New])


@pytest.mark.parametrize("storage", [False, True], ids=["new", "old"])
async def test_an_object_that_cannot_be_converted_harms_only_its_readers(play, storage):
    kit = shelves(storage=storage)

    async def script(at):
        client, spec = at.client, OldSpec(maker="no slash", legacy="kept", metres=2)
        await client.create(kit.Old(metadata=at.meta("good"), spec=OldSpec(maker="f/s")))
        bad = await client.apply(kit.Old(metadata=at.meta("bad"), spec=spec), field_manager="owner")
        stand_in, good = await client.list(kit.RawNew, namespace=at.namespace)
        assert (
            "spec" in good.body
            and "spec" not in stand_in.body
            and ANNOTATION in stand_in.metadata.annotations
        )

        class Lenient(Resource, api_version=kit.New.api_version, kind="Shelf", external=True):
            pass

        for model in (kit.New, Lenient):
            with pytest.raises(DecodeError):
                await client.get(model, "bad", namespace=at.namespace)
        bad = await client.get(kit.RawOld, "bad", namespace=at.namespace)
        assert bad.body["spec"] == to_dict(spec) and not bad.metadata.annotations
        assert "owner" in {each["manager"] for each in bad.body["metadata"]["managedFields"]}
        await client.patch(bad, {"spec": {"maker": "f/s"}})
        assert (await client.get(kit.New, "bad", namespace=at.namespace)).spec.millimetres == 2000

    await play(kit.operator, script, crds=[kit.Old, kit.New])
